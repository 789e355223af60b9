//! The ways in which a launch ends early, other than by a fault.

use crate::Site;

/// Why a kernel did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    #[error("the PTX has no kernel named {0}")]
    NoKernel(String),
    #[error("cannot read the PTX near `{0}`")]
    Syntax(String),
    #[error("the emulator does not know the instruction `{0}`")]
    UnknownInstruction(String),
    #[error("the emulator cannot run {0}")]
    Unsupported(&'static str),
    #[error("the launch is invalid: {0}")]
    InvalidLaunch(String),
    #[error("the kernel executed `trap`")]
    Trap,
    #[error("a {size}-byte access to {space} memory at {address:#x} is misaligned")]
    Misaligned { space: &'static str, address: u64, size: u32, lane: u32 },
    #[error("a {size}-byte access to {space} memory at {address:#x} is out of bounds")]
    OutOfBounds { space: &'static str, address: u64, size: u32, lane: u32 },
}

/// Where in a launch a thread was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub block: u64,
    pub thread: u32,
    pub site: Site,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stopped {
    pub stop: Stop,
    /// `None` if no block had begun.
    pub place: Option<Place>,
}

impl From<Stop> for Stopped {
    fn from(stop: Stop) -> Self {
        Self { stop, place: None }
    }
}

/// The result of one instruction. The box keeps it to one register.
pub(crate) type Step<T = ()> = Result<T, Box<Stop>>;
