//! The one way in which a subject reaches a device.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use padgate_allocators::Buffer;
use padgate_emulator::Stop;
use serde::{Deserialize, Serialize};

use crate::device::{Device, Trace};
use crate::emulated::Emulated;
use crate::gpu::Gpu;
use crate::guards::{ALIGNMENT, aligned};
use crate::{DeviceName, DeviceOptions, Error, Event, Furthest, Guards, Launch, Overrun, Owner, Profile, Properties};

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
    fn guards(&self) -> Option<&Guards> {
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

struct State {
    device: Box<dyn Device>,
    setup: Setup,
    report: Box<dyn FnMut(Event) + Send>,
    /// The addresses of each scratch buffer since [`Rig::begin`].
    scratch: Vec<Range<u64>>,
    /// Each live buffer of a run that is not dry, with the size that was asked for.
    live: Vec<(Owner, u64, Range<u64>)>,
    tensors: usize,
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
            DeviceName::Cpu => Box::new(Emulated::cpu()),
            DeviceName::Gpu(vendor, _) => Box::new(Gpu::open(vendor, options.room, &mut report)?),
        };
        let properties = Arc::new(device.properties().clone());
        let setup = Setup { mode: Mode::Dry, host_threads: 1 };
        let state = State {
            device,
            setup,
            report: Box::new(report),
            scratch: Vec::new(),
            live: Vec::new(),
            tensors: 0,
            slab: 0..0,
        };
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
        (state.live, state.tensors) = (Vec::new(), 0);
        state.device.clear()?;
        state.device.wait_for_room(&mut state.report)
    }

    pub fn report(&self, event: Event) {
        (self.state().report)(event);
    }

    /// Whether tensors need guards even where the subject's own runtime could allocate them.
    pub fn guards_tensors(&self) -> bool {
        matches!(&self.state().setup.mode, Mode::Guarded(guards) if guards.check)
    }

    pub fn allocate_tensor(&self, name: &str, asked: u64) -> Result<u64, Error> {
        let state = &mut *self.state();
        let buffer = state.allocate(Owner::Tensor(state.tensors), asked, 0)?;
        let start = buffer.bytes.start;
        state.tensors += 1;
        (state.report)(Event::Tensor { name: name.to_owned(), asked, buffer });
        Ok(start)
    }

    pub fn free_tensor(&self, start: u64) -> Result<(), Error> {
        self.state().free(start)
    }

    /// Stands in for the subject's pool.
    pub fn allocate_scratch(&self, asked: u64) -> Result<u64, Error> {
        let state = &mut *self.state();
        let buffer = if self.is_dry() {
            state.overlapping(asked)?
        } else {
            state.allocate(Owner::Scratch(state.scratch.len()), asked, STOCK_SLACK)?
        };
        let start = buffer.bytes.start;
        state.scratch.push(buffer.bytes.clone());
        (state.report)(Event::Scratch { asked, buffer });
        Ok(start)
    }

    pub fn free_scratch(&self, start: u64) -> Result<(), Error> {
        if self.is_dry() { Ok(()) } else { self.state().free(start) }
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
        let scratch = launch
            .pointers()
            .filter(|&pointer| pointer != 0)
            .filter_map(holding)
            .fold(0, |bits, scratch| bits | 1 << scratch);
        let threads = launch.block.iter().fold(1, |product: u32, &size| product.saturating_mul(size));
        (state.report)(Event::Launching { signature: launch.kernel.signature.clone(), threads, scratch });
        if matches!(state.setup.mode, Mode::Inventory) {
            (state.report)(Event::Siblings { kernels: launch.kernel.siblings() });
        }
        if state.setup.mode.is_dry() {
            return Ok(());
        }
        let trace = state.device.launch(launch, state.setup.host_threads);
        if let Err(Error::Stopped { stop: Stop::OutOfBounds { .. } | Stop::Misaligned { .. }, .. }) = trace {
            (state.report)(Event::BadAccess);
        }
        state.report_trace(trace?);
        Ok(())
    }
}

impl State {
    /// With no guards to place, the buffer gets `slack`.
    fn allocate(&mut self, owner: Owner, asked: u64, slack: u64) -> Result<Buffer, Error> {
        let (guards, granularity) =
            (self.setup.mode.guards(), self.device.properties().granularity.unwrap_or(ALIGNMENT));
        let size = guards.map_or(aligned(asked.saturating_add(slack)), |guards| guards.size(owner, asked, granularity));
        let buffer = self.device.allocate(size)?;
        // A tensor's own bytes are left alone, since most of the weights may never be touched.
        let kept = if matches!(owner, Owner::Tensor(_)) { asked } else { 0 };
        if let Some(guards) = guards.filter(|guards| guards.check || kept == 0) {
            self.device.fill(buffer.bytes.start + kept, size - kept, guards.fill)?;
        }
        self.live.push((owner, asked, buffer.bytes.clone()));
        Ok(buffer)
    }

    fn free(&mut self, start: u64) -> Result<(), Error> {
        let found = self.live.iter().position(|(.., bytes)| bytes.start == start).map(|index| self.live.remove(index));
        if let Some(((owner, asked, bytes), guards)) = found.zip(self.setup.mode.guards()) {
            // The bytes from `offset` on, up to the last that differs from the fill.
            let mut changed = |offset: u64| {
                let mut contents = vec![0; bytes.end.saturating_sub(start + offset) as usize];
                if !contents.is_empty() {
                    self.device.read(start + offset, &mut contents)?;
                }
                let written = contents.iter().rposition(|&byte| byte != guards.fill).map_or(0, |last| last + 1);
                Ok::<_, Error>((written, contents))
            };
            if let (Owner::Scratch(scratch), true) = (owner, guards.measure) {
                let (written, contents) = changed(0)?;
                let permutation = is_permutation(&contents[..written.next_multiple_of(4).min(contents.len())]);
                (self.report)(Event::Measured { scratch, written: written as u64, permutation });
            }
            if guards.check
                && let (written @ 1.., _) = changed(asked)?
            {
                (self.report)(Event::Overrun(Overrun { owner, bytes: written as i64, write: true, place: None }));
            }
        }
        self.device.free(start)
    }

    fn report_trace(&mut self, trace: Trace) {
        let mut all = Vec::new();
        for (start, [nearest, furthest]) in trace.touched {
            let Some(&(owner, asked, _)) = self.live.iter().find(|(.., bytes)| bytes.start == start) else { continue };
            if let (Owner::Scratch(scratch), Some(end)) = (owner, furthest.edge.checked_sub(start)) {
                all.push(Furthest {
                    scratch,
                    end,
                    write: furthest.write,
                    block: furthest.block,
                    thread: furthest.thread,
                });
            }
            let outside = [
                (nearest, (nearest.edge as i64 - start as i64).min(0)),
                (furthest, (furthest.edge as i64 - (start + asked) as i64).max(0)),
            ];
            for (access, bytes) in outside
                .into_iter()
                .filter(|(_, bytes)| *bytes != 0 && self.setup.mode.guards().is_some_and(|guards| guards.check))
            {
                (self.report)(Event::Overrun(Overrun {
                    owner,
                    bytes,
                    write: access.write,
                    place: Some((access.block, access.thread)),
                }));
            }
        }
        (self.report)(Event::Launched { warp_instructions: trace.warp_instructions, furthest: all });
    }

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

fn is_permutation(bytes: &[u8]) -> bool {
    let entries = bytes.as_chunks().0;
    let mut seen = vec![false; entries.len()];
    let mut is_new = |entry: u32| seen.get_mut(entry as usize).is_some_and(|seen| !std::mem::replace(seen, true));
    !entries.is_empty() && entries.iter().all(|&entry| is_new(u32::from_le_bytes(entry)))
}
