//! What the Rig needs of a device.

use padgate_allocators::{AllocationError, Buffer};
use padgate_emulator::{Access, Scrutiny, Stop};
use serde::{Deserialize, Serialize};

use crate::{DeviceName, Event, Flaw, Launch};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Allocation(#[from] AllocationError),
    #[error("{kernel}: {stop}")]
    Stopped { kernel: String, stop: Stop, flaw: Option<Box<Flaw>> },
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
    /// The unit in which memory is mapped. A GPU with none can have no guards.
    pub granularity: Option<u64>,
    /// Whether kernels run on the emulator, as they also do behind the drivers that stand in for GPUs in tests.
    pub emulated: bool,
    pub uuid: Option<String>,
    pub driver: Option<String>,
}

/// The free memory that a GPU must have before each run, and how long to wait for it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Room {
    pub min_free_mib: u64,
    pub wait_seconds: u64,
}

/// A device, and how to use it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeviceOptions {
    pub device: DeviceName,
    /// These two replace an emulated GPU's own.
    pub sms: Option<u32>,
    pub shared_bytes: Option<u32>,
    pub room: Room,
}

impl From<DeviceName> for DeviceOptions {
    fn from(device: DeviceName) -> Self {
        Self { device, sms: None, shared_bytes: None, room: Room::default() }
    }
}

/// What the emulator saw of a launch. A GPU gives an empty one.
#[derive(Default)]
pub(crate) struct Trace {
    pub warp_instructions: u64,
    /// The start of each buffer that was touched, its nearest and furthest access, and whether any was a write.
    pub touched: Vec<(u64, [Access; 2], bool)>,
    pub flaws: Vec<Flaw>,
}

/// How the emulator runs a launch. A GPU has no such choices.
#[derive(Clone, Copy)]
pub(crate) struct Emulation {
    pub host_threads: usize,
    pub scrutiny: Scrutiny,
    pub first_block: u64,
}

/// Every call has finished its work on the device when it returns.
pub(crate) trait Device: Send {
    fn properties(&self) -> &Properties;
    fn wait_for_room(&mut self, _report: &mut dyn FnMut(Event)) -> Result<(), Error> {
        Ok(())
    }
    /// Whether it holds on to so much that only ending the process gives back.
    fn is_spent(&self) -> bool {
        false
    }
    /// A buffer of `size` bytes that ends at a guard.
    fn allocate(&mut self, size: u64) -> Result<Buffer, Error>;
    fn free(&mut self, start: u64) -> Result<(), Error>;
    /// Frees everything.
    fn clear(&mut self) -> Result<(), Error>;
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error>;
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Error>;
    fn fill(&mut self, address: u64, bytes: u64, value: u8) -> Result<(), Error>;
    fn launch(&mut self, launch: &Launch, emulation: Emulation) -> Result<Trace, Error>;
}
