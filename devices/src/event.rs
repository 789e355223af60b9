//! What the Rig reports as a run goes on. Each event is out before the next step, which may end the process.

use std::sync::Arc;

use padgate_allocators::Buffer;
use serde::{Deserialize, Serialize};

use crate::{Error, Flaw, Owner, Signature};

/// Scratch buffers are numbered from 0 in the order in which the subject asks its pool for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// The device is not free yet. This repeats until it is.
    Waiting { reason: String },
    /// The subject made a tensor.
    Tensor { name: String, asked: u64, buffer: Buffer },
    /// The last launch went outside what was asked for, or, when a buffer is freed, some launch wrote there.
    Overrun(Overrun),
    /// The subject asked its pool for the next scratch buffer.
    Scratch { asked: u64, buffer: Buffer },
    /// A scratch buffer was freed in a run that measures.
    Measured {
        scratch: usize,
        /// The offset just past the last byte that differs from the fill.
        written: u64,
        /// Whether the written 32-bit entries are 0 to one less than their count, in some order.
        permutation: bool,
    },
    /// A kernel is about to start. Bit `i` of `scratch` says that it receives scratch buffer `i`.
    Launching { signature: Arc<Signature>, threads: u32, scratch: u64 },
    /// The kernels of the same name in its module that are not stubs, each with its most threads if it states that.
    Siblings { kernels: Vec<(Signature, Option<u32>)> },
    /// It finished. Only the emulator can say what it did.
    Launched { warp_instructions: u64, furthest: Vec<Furthest> },
    /// The subject handed work to a library whose kernels it does not carry.
    Library { name: String },
    /// Of the last launch, unless an input changed. Any but that, a race or a missed barrier stops the run next.
    Flaw(Box<Flaw>),
    /// A GPU reported an illegal access. Its process can do no more.
    Faulted,
    /// The run cannot go on, for another cause.
    Stopped { reason: String },
}

impl From<&Error> for Event {
    fn from(error: &Error) -> Self {
        match error {
            Error::Fault => Self::Faulted,
            other => Self::Stopped { reason: other.to_string() },
        }
    }
}

/// A launch's furthest access to one scratch buffer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Furthest {
    pub scratch: usize,
    /// The offset just past it.
    pub end: u64,
    pub write: bool,
    pub block: u64,
    pub thread: u32,
}

/// The furthest that a kernel went outside the bytes that were asked for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Overrun {
    pub owner: Owner,
    /// Past the end, or if negative in front of the start.
    pub bytes: i64,
    pub write: bool,
    /// The block and thread, if the emulator saw it. Otherwise it is a change in the slack.
    pub place: Option<(u64, u32)>,
}
