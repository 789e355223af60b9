//! A row of `runs.tsv`.

use std::fmt;
use std::str::FromStr;

use padgate_cases::{Layout, Routing};
use serde::{Deserialize, Serialize};
use strum::EnumString;

use crate::Buffer;
use crate::tsv::by_name;

/// The route that the gate judges.
pub const MMQ: &str = "MMQ";
/// The `fault_buffer` of a fault that a GPU gave no address for, when more than one guard was close.
pub const UNKNOWN_BUFFER: &str = "unknown";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Mode {
    GuardSrc1,
    GuardIdsDst,
    #[default]
    Guard,
    Stock,
}

impl Mode {
    /// The mode that pads these buffers by a rule, and any other amply.
    pub fn padding(padding: [Option<i64>; 2]) -> Self {
        match padding {
            [Some(_), None] => Self::GuardSrc1,
            [None, Some(_)] => Self::GuardIdsDst,
            _ => Self::Guard,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
pub enum Role {
    #[default]
    Probe,
    Subject,
    Control,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Outcome {
    /// It ended and matched the reference.
    Clean,
    Fault,
    WrongResult,
    /// A dry dispatch showed that the case goes to other kernels.
    Rerouted,
    #[default]
    NotRun,
}

/// Each variant of a case, with its padding of each buffer once the probe has shown what that is.
///
/// In a file: `as-built=18432/0 padded-tile=3072/60`, or just the names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Paddings(pub Vec<(String, Option<[i64; 2]>)>);

impl From<Paddings> for String {
    fn from(paddings: Paddings) -> Self {
        let item = |(name, padding): (String, Option<[i64; 2]>)| match padding {
            Some([src1, ids_dst]) => format!("{name}={src1}/{ids_dst}"),
            None => name,
        };
        paddings.0.into_iter().map(item).collect::<Vec<_>>().join(" ")
    }
}

impl TryFrom<String> for Paddings {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let item = |item: &str| {
            let Some((name, padding)) = item.split_once('=') else { return Some((item.to_owned(), None)) };
            let (src1, ids_dst) = padding.split_once('/')?;
            Some((name.to_owned(), Some([src1.parse::<i32>().ok()?.into(), ids_dst.parse::<i32>().ok()?.into()])))
        };
        let items = text.split_whitespace().map(|text| item(text).ok_or(format!("'{text}' is not NAME=BYTES/BYTES")));
        items.collect::<Result<_, _>>().map(Self)
    }
}

/// One run. The first seven fields are the columns that users' own files have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub case: String,
    pub variant: String,
    #[serde(deserialize_with = "by_name")]
    pub mode: Mode,
    pub rep: u32,
    pub passed: u8,
    pub illegal_access: u8,
    pub memcheck_errors: Option<u64>,
    #[serde(deserialize_with = "by_name")]
    pub role: Role,
    #[serde(deserialize_with = "by_name")]
    pub outcome: Outcome,
    pub seed: u64,
    #[serde(deserialize_with = "by_name")]
    pub routing: Routing,
    pub nmse: Option<f32>,
    /// The kernel that was running when the run ended, or else the matmul's.
    pub kernel: String,
    pub fault_buffer: String,
    /// `None` is ample.
    pub src1_pad_bytes: Option<i64>,
    pub ids_dst_pad_bytes: Option<i64>,
    #[serde(deserialize_with = "by_name")]
    pub layout: Layout,
    pub column_error: Option<f32>,
    /// `read` or `write`, for a fault that the device can say it of.
    pub access: String,
    /// How far past the data the faulting kernel goes when nothing stops it, and the thread that goes there.
    pub bytes_past: Option<i64>,
    pub block: Option<u64>,
    pub thread: Option<u32>,
    pub warp_instructions: Option<u64>,
    /// The MMQ launch whose buffers the run pads, from 1, and how many the case has.
    pub launch: u8,
    pub launches: u8,
    /// The fields from here to `variants` are filled in only by the runs that begin a case.
    pub shape: String,
    pub route: String,
    pub tile: Option<u32>,
    pub threads: Option<u32>,
    pub src1_data_bytes: Option<i64>,
    pub ids_dst_data_bytes: Option<i64>,
    /// How often each control has to fault.
    pub reps: Option<u32>,
    pub variants: Paddings,
    /// Why the outcome is not `clean`.
    pub detail: String,
    /// 1 if the gate has no more runs to make of this case. It is last, so that a torn row lacks it.
    pub ends_case: u8,
}

impl Run {
    pub fn set_outcome(&mut self, outcome: Outcome, detail: impl fmt::Display) {
        self.outcome = outcome;
        (self.passed, self.illegal_access) = ((outcome == Outcome::Clean).into(), (outcome == Outcome::Fault).into());
        self.detail = detail
            .to_string()
            .split(|c: char| c.is_control())
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
    }

    pub fn padding(&self, buffer: Buffer) -> Option<i64> {
        [self.src1_pad_bytes, self.ids_dst_pad_bytes][buffer as usize]
    }

    pub fn data_bytes(&self, buffer: Buffer) -> Option<i64> {
        [self.src1_data_bytes, self.ids_dst_data_bytes][buffer as usize]
    }

    /// The padding with which the run faulted on `buffer`, if it did and that was not ample.
    pub fn faulted_with(&self, buffer: Buffer) -> Option<i64> {
        self.padding(buffer).filter(|_| self.outcome == Outcome::Fault && self.fault_buffer == buffer.name())
    }

    /// Whether it faulted on anything but a buffer that it padded by a rule.
    pub fn is_stray_fault(&self) -> bool {
        self.outcome == Outcome::Fault
            && Buffer::from_str(&self.fault_buffer).ok().and_then(|b| self.padding(b)).is_none()
    }
}

/// Whether these runs of one case leave nothing for a resumed gate to do. A case that was `not-run` is tried again.
pub fn is_complete(runs: &[Run]) -> bool {
    runs.last().is_some_and(|last| match last.outcome {
        Outcome::Rerouted | Outcome::WrongResult => true,
        Outcome::NotRun => false,
        Outcome::Clean | Outcome::Fault => last.ends_case == 1,
    })
}
