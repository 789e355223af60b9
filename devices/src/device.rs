//! What the Rig needs of a device.

use padgate_allocators::{AllocationError, Buffer};
use padgate_emulator::{Access, Stop};
use serde::{Deserialize, Serialize};

use crate::Launch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Allocation(#[from] AllocationError),
    #[error("{kernel}: {stop}")]
    Stopped { kernel: String, stop: Stop },
    #[error("a copy of {bytes} bytes at {address:#x} lies outside every buffer")]
    Copy { address: u64, bytes: u64 },
    #[error("the GPU reported an illegal memory access")]
    Fault,
    #[error("{0}")]
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties {
    pub model: String,
    /// 80 for sm_80.
    pub architecture: u32,
    pub sms: u32,
    /// The most shared memory that a block can opt in to.
    pub shared_bytes: u32,
    /// `None` if the device is emulated.
    pub uuid: Option<String>,
    pub driver: Option<String>,
}

/// What the emulator saw of a launch. A GPU gives an empty one.
#[derive(Default)]
pub(crate) struct Trace {
    pub warp_instructions: u64,
    /// The start of each buffer that was touched, and its furthest access.
    pub furthest: Vec<(u64, Access)>,
}

/// Every call has finished its work on the device when it returns.
pub(crate) trait Device: Send {
    fn properties(&self) -> &Properties;
    /// A buffer of `size` bytes that ends at a guard.
    fn allocate(&mut self, size: u64) -> Result<Buffer, Error>;
    fn free(&mut self, start: u64) -> Result<(), Error>;
    /// Frees everything.
    fn clear(&mut self) -> Result<(), Error>;
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error>;
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Error>;
    fn fill(&mut self, address: u64, bytes: u64, value: u8) -> Result<(), Error>;
    fn launch(&mut self, launch: &Launch, host_threads: usize) -> Result<Trace, Error>;
}
