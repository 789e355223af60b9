//! The one way in which a subject reaches a device.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use padgate_allocators::Buffer;
use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::emulated::Emulated;
use crate::gpu::Gpu;
use crate::{DeviceName, DeviceOptions, Error, Event, Furthest, Launch, Profile, Properties};

/// What CUDA and HIP promise of any allocation.
const ALIGNMENT: u64 = 256;
/// What lies behind a scratch buffer in a `stock` run of a subject with no pool of its own, as if inside a pool.
const STOCK_SLACK: u64 = 2 << 20;
/// How many scratch buffers [`Event::Launching`] can tell apart.
const NAMED_SCRATCH: usize = u64::BITS as usize;

/// How large to make a scratch buffer, and so where its guard goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Size {
    Asked,
    Ample,
    Exactly(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guards {
    /// For each scratch buffer in order. Any further ones are ample.
    pub sizes: Vec<Size>,
    /// The padding of tensors and of ample scratch buffers.
    pub ample_bytes: u64,
    /// The byte that scratch buffers start full of.
    pub fill: u8,
    /// Whether to report [`Event::Measured`].
    pub measure: bool,
}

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
    fn is_dry(&self) -> bool {
        matches!(self, Self::Dry | Self::Inventory)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub mode: Mode,
    pub host_threads: usize,
}

struct State {
    device: Box<dyn Device>,
    setup: Setup,
    report: Box<dyn FnMut(Event) + Send>,
    /// The addresses of each scratch buffer since [`Rig::begin`].
    scratch: Vec<Range<u64>>,
    /// The memory that all the scratch buffers of a dry dispatch overlap in.
    slab: Range<u64>,
}

/// A handle to one device. Clones share it.
#[derive(Clone)]
pub struct Rig {
    state: Arc<Mutex<State>>,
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
            DeviceName::Gpu(vendor, _) => Box::new(Gpu::open(vendor, options.room, &mut report)?),
        };
        let properties = Arc::new(device.properties().clone());
        let setup = Setup { mode: Mode::Dry, host_threads: 1 };
        let state = State { device, setup, report: Box::new(report), scratch: Vec::new(), slab: 0..0 };
        Ok(Self {
            state: Arc::new(Mutex::new(state)),
            name,
            properties,
            flags: Arc::new([true, false].map(AtomicBool::new)),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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
        self.state().device.is_spent()
    }

    /// Starts the next dry dispatch, keeping the tensors of the last.
    pub fn renumber_scratch(&self) {
        self.state().scratch.clear();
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
        let state = &mut *self.state();
        self.flags[0].store(setup.mode.is_dry(), Ordering::Relaxed);
        self.flags[1].store(matches!(setup.mode, Mode::Stock), Ordering::Relaxed);
        (state.setup, state.scratch, state.slab) = (setup, Vec::new(), 0..0);
        state.device.clear()?;
        state.device.wait_for_room(&mut state.report)
    }

    pub fn report(&self, event: Event) {
        (self.state().report)(event);
    }

    pub fn allocate_tensor(&self, size: u64) -> Result<u64, Error> {
        let mut state = self.state();
        let padding = if let Mode::Guarded(guards) = &state.setup.mode { guards.ample_bytes } else { 0 };
        let buffer = state.device.allocate(aligned(size.saturating_add(padding)))?;
        let start = buffer.bytes.start;
        (state.report)(Event::Tensor { buffer });
        Ok(start)
    }

    pub fn free_tensor(&self, start: u64) -> Result<(), Error> {
        self.state().device.free(start)
    }

    /// Stands in for the subject's pool.
    pub fn allocate_scratch(&self, asked: u64) -> Result<u64, Error> {
        let state = &mut *self.state();
        let buffer = match &state.setup.mode {
            Mode::Dry | Mode::Inventory => state.overlapping(asked)?,
            Mode::Stock => state.device.allocate(aligned(asked.saturating_add(STOCK_SLACK)))?,
            Mode::Guarded(guards) => {
                let buffer = state.device.allocate(match guards.sizes.get(state.scratch.len()) {
                    Some(Size::Asked) => asked.saturating_add(3) & !3,
                    Some(Size::Ample) | None => aligned(asked.saturating_add(guards.ample_bytes)),
                    Some(&Size::Exactly(size)) => size,
                })?;
                state.device.fill(buffer.bytes.start, buffer.size(), guards.fill)?;
                buffer
            }
        };
        let start = buffer.bytes.start;
        state.scratch.push(buffer.bytes.clone());
        (state.report)(Event::Scratch { asked, buffer });
        Ok(start)
    }

    pub fn free_scratch(&self, start: u64) -> Result<(), Error> {
        if self.is_dry() {
            return Ok(());
        }
        let state = &mut *self.state();
        let Mode::Guarded(guards) = &state.setup.mode else { return state.device.free(start) };
        if let Some(scratch) = state.scratch.iter().position(|bytes| bytes.start == start).filter(|_| guards.measure) {
            let mut bytes = vec![0; (state.scratch[scratch].end - start) as usize];
            state.device.read(start, &mut bytes)?;
            let written = bytes.iter().rposition(|&byte| byte != guards.fill).map_or(0, |last| last + 1);
            let permutation = is_permutation(&bytes[..written.next_multiple_of(4).min(bytes.len())]);
            (state.report)(Event::Measured { scratch, written: written as u64, permutation });
        }
        state.device.free(start)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.state().device.write(address, bytes)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.state().device.read(address, bytes)
    }

    pub fn fill(&self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        if self.is_dry() { Ok(()) } else { self.state().device.fill(address, bytes, value) }
    }

    /// Runs a kernel to its end.
    pub fn launch(&self, launch: &Launch) -> Result<(), Error> {
        let state = &mut *self.state();
        let named = &state.scratch[..state.scratch.len().min(NAMED_SCRATCH)];
        // Where buffers overlap, as in a dry dispatch, a later one starts further on.
        let holding = |pointer: u64| named.iter().rposition(|bytes| bytes.start == pointer || bytes.contains(&pointer));
        let scratch = launch.pointers().filter_map(holding).fold(0, |bits, scratch| bits | 1 << scratch);
        let threads = launch.block.iter().fold(1, |product: u32, &size| product.saturating_mul(size));
        (state.report)(Event::Launching { signature: launch.kernel.signature.clone(), threads, scratch });
        if matches!(state.setup.mode, Mode::Inventory) {
            (state.report)(Event::Siblings { kernels: launch.kernel.siblings() });
        }
        if state.setup.mode.is_dry() {
            return Ok(());
        }
        let trace = state.device.launch(launch, state.setup.host_threads)?;
        let furthest = trace.furthest.into_iter().filter_map(|(start, access)| {
            let scratch = state.scratch.iter().position(|bytes| bytes.start == start)?;
            let (end, write, block, thread) =
                (access.end.checked_sub(start)?, access.write, access.block, access.thread);
            Some(Furthest { scratch, end, write, block, thread })
        });
        let event = Event::Launched { warp_instructions: trace.warp_instructions, furthest: furthest.collect() };
        (state.report)(event);
        Ok(())
    }
}

impl State {
    /// A scratch buffer for a dry dispatch: real memory, in case the host code copies to it, at an address of its own.
    fn overlapping(&mut self, asked: u64) -> Result<Buffer, Error> {
        let offset = self.scratch.len() as u64 * ALIGNMENT;
        let needed = aligned(asked.saturating_add(offset + 1));
        if needed > self.slab.end - self.slab.start {
            self.slab = self.device.allocate(needed.checked_next_power_of_two().unwrap_or(needed))?.bytes;
        }
        let bytes = self.slab.start + offset..self.slab.start + offset + asked;
        Ok(Buffer { mapped: bytes.clone(), reserved: bytes.clone(), bytes })
    }
}

fn aligned(size: u64) -> u64 {
    size.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX)
}

fn is_permutation(bytes: &[u8]) -> bool {
    let entries = bytes.as_chunks().0;
    let mut seen = vec![false; entries.len()];
    let mut is_new = |entry: u32| seen.get_mut(entry as usize).is_some_and(|seen| !std::mem::replace(seen, true));
    !entries.is_empty() && entries.iter().all(|&entry| is_new(u32::from_le_bytes(entry)))
}
