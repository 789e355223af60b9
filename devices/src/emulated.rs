//! The emulator, or a subject's own CPU code, as a device over `mprotect` guards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use padgate_allocators::{Arena, Buffer, HostPages, Pages};
use padgate_emulator::{Module, Regions, Stop, Stopped};

use crate::device::{Device, Emulation, Trace};
use crate::{DEFAULT_SHARED_BYTES, DeviceName, DeviceOptions, Error, Flaw, Launch, Profile, Properties};

/// More kernels than any one case launches. Each takes up to a few megabytes.
const MAX_DECODED: usize = 12;

pub(crate) struct Emulated {
    properties: Properties,
    arena: Arena<HostPages>,
    /// The kernels that ran last, oldest first, each with its mangled name and its module.
    decoded: VecDeque<(String, padgate_emulator::Kernel, Arc<Module>)>,
}

impl Emulated {
    pub fn new(profile: &Profile, options: &DeviceOptions) -> Self {
        let pages = HostPages::default();
        let properties = Properties {
            model: format!("emulated sm_{}", profile.architecture),
            architecture: profile.architecture,
            sms: options.sms.unwrap_or(profile.sms),
            shared_bytes: options.shared_bytes.unwrap_or(profile.shared_bytes),
            granularity: Some(pages.granularity()),
            emulated: true,
            uuid: None,
            driver: None,
        };
        Self { properties, arena: Arena::new(pages), decoded: VecDeque::new() }
    }

    /// The same memory, for code that runs on it natively.
    pub fn cpu() -> Self {
        let mut own = Self::new(&Profile::all()[0], &DeviceName::Cpu.into());
        own.properties = Properties {
            model: "this processor".to_owned(),
            architecture: 0,
            sms: 0,
            shared_bytes: 0,
            emulated: false,
            ..own.properties
        };
        own
    }

    fn bytes(&mut self, address: u64, bytes: u64) -> Result<&mut [u8], Error> {
        self.arena.bytes_mut(address, bytes).ok_or(Error::Copy { address, bytes })
    }

    fn populated(&mut self, address: u64, bytes: u64) -> Result<&mut [u8], Error> {
        self.bytes(address, bytes).inspect(|bytes| padgate_allocators::populate(bytes))
    }
}

impl Device for Emulated {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&mut self, size: u64) -> Result<Buffer, Error> {
        Ok(self.arena.allocate(size)?)
    }

    fn free(&mut self, start: u64) -> Result<(), Error> {
        Ok(self.arena.free(start)?)
    }

    fn clear(&mut self) -> Result<(), Error> {
        Ok(self.arena.clear()?)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.populated(address, bytes.len() as u64).map(|target| target.copy_from_slice(bytes))
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.bytes(address, bytes.len() as u64).map(|source| bytes.copy_from_slice(source))
    }

    fn fill(&mut self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        self.populated(address, bytes).map(|target| target.fill(value))
    }

    fn launch(&mut self, launch: &Launch, emulation: Emulation) -> Result<Trace, Error> {
        let Emulation { host_threads, scrutiny, first_block } = emulation;
        if !self.properties.emulated {
            return match launch.forward.map(|forward| forward()) {
                Some(0) => Ok(Trace::default()),
                _ => Err(Error::Other("the CPU backend failed to compute".to_owned())),
            };
        }
        let (signature, module) = (&launch.kernel.signature, (launch.kernel.ptx)()?);
        let stopped = |stopped: Stopped, shared_bytes| Error::Stopped {
            kernel: signature.name.clone(),
            flaw: Flaw::of_stop(&stopped, &module, shared_bytes).map(Box::new),
            stop: stopped.stop,
        };
        let known = self.decoded.iter().position(|(name, ..)| *name == signature.mangled);
        let entry = match known.and_then(|index| self.decoded.remove(index)) {
            Some(entry) => entry,
            None => {
                let kernel = module.kernel(&signature.mangled).map_err(|stop| stopped(stop.into(), 0))?;
                (signature.mangled.clone(), kernel, module.clone())
            }
        };
        if self.decoded.len() == MAX_DECODED {
            self.decoded.pop_front();
        }
        let (_, kernel, _) = self.decoded.push_back_mut(entry);
        let (own, allowed) = (kernel.static_shared_bytes(), launch.kernel.allowed_shared_bytes.load(Ordering::Relaxed));
        let wanted = own.saturating_add(launch.shared_bytes);
        let limit = own.saturating_add(allowed).max(DEFAULT_SHARED_BYTES).min(self.properties.shared_bytes);
        if wanted > limit {
            let stop =
                Stop::InvalidLaunch(format!("{wanted} bytes of shared memory exceed the {limit} that it is allowed"));
            return Err(stopped(stop.into(), wanted));
        }
        let arguments: Vec<_> =
            kernel.parameter_sizes().enumerate().map(|(index, size)| launch.argument(index, size)).collect();
        let (grid, block, dynamic_shared_bytes) = (launch.grid, launch.block, launch.shared_bytes);
        let reserved = self.arena.buffers().map(|buffer| buffer.reserved.clone()).collect();
        #[allow(unsafe_code)]
        // SAFETY: the arena's reservations hold guards and buffers, and a slice of a buffer would borrow `self`.
        let regions = unsafe { Regions::new(reserved) };
        let launch = padgate_emulator::Launch {
            grid,
            block,
            dynamic_shared_bytes,
            arguments: &arguments,
            scrutiny,
            first_block,
        };
        let trace = kernel.launch(&launch, &regions, host_threads).map_err(|own| stopped(own, wanted))?;
        let touched = self.arena.buffers().enumerate().filter_map(|(index, buffer)| {
            Some((buffer.bytes.start, [trace.nearest[index]?, trace.furthest[index]?], trace.written[index]))
        });
        Ok(Trace {
            warp_instructions: trace.warp_instructions,
            touched: touched.collect(),
            flaws: trace.hazards.iter().map(|hazard| Flaw::of_hazard(hazard, &module)).collect(),
        })
    }
}
