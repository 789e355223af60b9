//! The one way in which a subject reaches a device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::emulated::Emulated;
use crate::gpu::Gpu;
use crate::ledger::Ledger;
use crate::{DeviceName, DeviceOptions, Error, Event, Guards, Launch, Owner, Profile, Properties};

/// What lies behind a scratch buffer in a `stock` run of a subject with no pool of its own, as if inside a pool.
const STOCK_SLACK: u64 = 2 << 20;
/// How many scratch buffers [`Event::Launching`] can tell apart.
const NAMED_SCRATCH: usize = u64::BITS as usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mode {
    /// Launches are logged and skipped.
    Dry,
    /// A dry dispatch that also reports [`Event::Siblings`].
    Inventory,
    /// The subject keeps its own pool, so nothing is guarded.
    Stock,
    Guarded(Guards),
}

impl Mode {
    pub(crate) fn guards(&self) -> Option<&Guards> {
        if let Self::Guarded(guards) = self { Some(guards) } else { None }
    }

    fn is_dry(&self) -> bool {
        matches!(self, Self::Dry | Self::Inventory)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub mode: Mode,
    pub host_threads: usize,
}

/// A handle to one device. Clones share it.
#[derive(Clone)]
pub struct Rig {
    ledger: Arc<Mutex<Ledger>>,
    name: DeviceName,
    properties: Arc<Properties>,
    /// Whether the run is dry, and whether it is stock. A sweep asks millions of times, so this takes no lock.
    flags: Arc<[AtomicBool; 2]>,
}

impl Rig {
    /// Opens a device, in a process that has its [`DeviceName::environment`]. Events go to `report`.
    pub fn open(options: DeviceOptions, mut report: impl FnMut(Event) + Send + 'static) -> Result<Self, Error> {
        let name = options.device;
        let device: Box<dyn Device> = match name {
            DeviceName::Emulated(architecture) => {
                let profile =
                    Profile::of(architecture).ok_or_else(|| Error::Other(format!("{name} has no profile")))?;
                Box::new(Emulated::new(profile, &options))
            }
            DeviceName::Cpu => Box::new(Emulated::cpu()),
            DeviceName::Gpu(vendor, _) => Box::new(Gpu::open(vendor, options.room, &mut report)?),
        };
        let properties = Arc::new(device.properties().clone());
        let ledger = Ledger::new(device, Box::new(report));
        Ok(Self {
            ledger: Arc::new(Mutex::new(ledger)),
            name,
            properties,
            flags: Arc::new([true, false].map(AtomicBool::new)),
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    pub fn is_dry(&self) -> bool {
        self.flags[0].load(Ordering::Relaxed)
    }

    pub fn is_stock(&self) -> bool {
        self.flags[1].load(Ordering::Relaxed)
    }

    pub fn is_emulated(&self) -> bool {
        self.name.is_emulated()
    }

    /// Whether the process should end, to give back what the device holds on to.
    pub fn is_spent(&self) -> bool {
        self.ledger().device.is_spent()
    }

    /// Starts the next dry dispatch, keeping the tensors of the last.
    pub fn renumber_scratch(&self) {
        self.ledger().scratch.clear();
    }

    /// Reports an error that cannot be returned, because C code is in the way, and ends the process.
    pub fn abort(&self, error: &Error) -> ! {
        self.report(error.into());
        // Exit handlers would call back into a runtime that is in no state for it.
        let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
        std::process::abort()
    }

    /// Starts a run. Every buffer of the last one is gone.
    pub fn begin(&self, setup: Setup) -> Result<(), Error> {
        let ledger = &mut *self.ledger();
        self.flags[0].store(setup.mode.is_dry(), Ordering::Relaxed);
        self.flags[1].store(matches!(setup.mode, Mode::Stock), Ordering::Relaxed);
        ledger.begin(setup)
    }

    pub fn report(&self, event: Event) {
        (self.ledger().report)(event);
    }

    /// Whether tensors need guards even where the subject's own runtime could allocate them.
    pub fn guards_tensors(&self) -> bool {
        matches!(&self.ledger().setup.mode, Mode::Guarded(guards) if guards.check)
    }

    pub fn allocate_tensor(&self, name: &str, asked: u64) -> Result<u64, Error> {
        let ledger = &mut *self.ledger();
        let buffer = ledger.allocate(Owner::Tensor(ledger.tensors.len()), asked, 0)?;
        let start = buffer.bytes.start;
        ledger.tensors.push(name.to_owned());
        (ledger.report)(Event::Tensor { name: name.to_owned(), asked, buffer });
        Ok(start)
    }

    pub fn free_tensor(&self, start: u64) -> Result<(), Error> {
        self.ledger().free(start)
    }

    /// Stands in for the subject's pool.
    pub fn allocate_scratch(&self, asked: u64) -> Result<u64, Error> {
        let ledger = &mut *self.ledger();
        let buffer = if self.is_dry() {
            ledger.overlapping(asked)?
        } else {
            ledger.allocate(Owner::Scratch(ledger.scratch.len()), asked, STOCK_SLACK)?
        };
        let start = buffer.bytes.start;
        ledger.scratch.push(buffer.bytes.clone());
        (ledger.report)(Event::Scratch { asked, buffer });
        Ok(start)
    }

    pub fn free_scratch(&self, start: u64) -> Result<(), Error> {
        if self.is_dry() { Ok(()) } else { self.ledger().free(start) }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.ledger().writing(address).write(address, bytes)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.ledger().device.read(address, bytes)
    }

    pub fn fill(&self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        if self.is_dry() { Ok(()) } else { self.ledger().writing(address).fill(address, bytes, value) }
    }

    /// Says that nothing has set these bytes of a tensor, so that they take poison.
    pub fn leave_unset(&self, address: u64, bytes: u64) -> Result<(), Error> {
        self.ledger().leave_unset(address, bytes)
    }

    /// Runs an op whose inputs are in place.
    pub fn compute<T>(&self, op: impl FnOnce() -> T) -> T {
        self.ledger().forget_writes();
        op()
    }

    /// Whether the input at this address is to be compared with what it was. The emulator knows of every write.
    pub fn doubts(&self, address: u64) -> bool {
        let ledger = self.ledger();
        ledger.setup.mode.guards().is_some_and(|guards| guards.watch.inputs)
            && (!self.is_emulated() || ledger.was_written(address))
    }

    /// Reports a flaw unless these bytes are still at this address.
    pub fn compare(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.ledger().compare(address, bytes)
    }

    /// Runs a kernel to its end.
    pub fn launch(&self, launch: &Launch) -> Result<(), Error> {
        let ledger = &mut *self.ledger();
        let named = &ledger.scratch[..ledger.scratch.len().min(NAMED_SCRATCH)];
        // Where buffers overlap, as in a dry dispatch, a later one starts further on.
        let holding = |pointer: u64| named.iter().rposition(|bytes| bytes.start == pointer || bytes.contains(&pointer));
        let scratch = launch
            .pointers()
            .filter(|&pointer| pointer != 0)
            .filter_map(holding)
            .fold(0, |bits, scratch| bits | 1 << scratch);
        let threads = launch.block.iter().fold(1, |product: u32, &size| product.saturating_mul(size));
        (ledger.report)(Event::Launching { signature: launch.kernel.signature.clone(), threads, scratch });
        if matches!(ledger.setup.mode, Mode::Inventory) {
            (ledger.report)(Event::Siblings { kernels: launch.kernel.siblings() });
        }
        if ledger.setup.mode.is_dry() {
            return Ok(());
        }
        ledger.launch(launch)
    }
}
