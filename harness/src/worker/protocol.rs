//! What the supervisor and a worker say to each other: a line of JSON each time.

use padgate_cases::{Accuracy, Layout, Shape, WeightType};
use padgate_devices::{DeviceOptions, Event, Properties, Setup};
use serde::{Deserialize, Serialize};

use crate::dispatch::catalogue::Entry;
use crate::dispatch::tally::{Tally, TallyRequest};
use crate::dispatch::walk::{Position, Space};
use crate::subject::SubjectFiles;

/// The first line that a worker reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub subject: SubjectFiles,
    pub options: DeviceOptions,
    pub jobs: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Describe a GPU and take nothing of it. No other request may come before this one.
    Survey,
    Describe,
    /// Read a byte of a scratch buffer that asks for `size`.
    ReadByte {
        size: u64,
        offset: u64,
        setup: Setup,
    },
    Run(RunRequest),
    Catalogue(Space),
    Tally(TallyRequest),
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub shape: Shape,
    pub seed: u64,
    pub layout: Layout,
    pub setup: Setup,
    /// The palette of this type and seed, if it has to be another build's.
    pub palette: Option<Vec<u8>>,
    /// Send back the bits of the result and the palette, and skip the reference.
    pub keep_result: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub version: String,
    pub types: Vec<WeightType>,
    pub properties: Properties,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Properties(Properties),
    Description(Description),
    Byte(u8),
    Catalogue(Vec<Entry>),
    /// With the shape at which it stopped, if one has to be measured first.
    Tally(Tally, Option<Box<(Position, Entry)>>),
    Finished(Finished),
}

/// A dry dispatch has none of these.
#[derive(Default, Serialize, Deserialize)]
pub struct Finished {
    pub accuracy: Option<Accuracy>,
    /// A hash of the result, in a run that checks.
    pub digest: Option<u64>,
    /// These two answer `keep_result`.
    pub palette: Option<Vec<u8>>,
    pub result: Option<Vec<u32>>,
}

/// A request is answered by any number of events, and then a reply unless one of them ended it.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Event(Event),
    /// A copy of the worker takes this request, so a fault leaves the worker itself alive.
    Apart,
    /// If the worker is `spent`, a new one should take the next request.
    Reply {
        reply: Reply,
        spent: bool,
    },
}
