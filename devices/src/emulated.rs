//! The emulator, or a subject's own CPU code, as a device over `mprotect` guards.

use std::collections::HashMap;

use padgate_allocators::{Arena, Buffer, HostPages, Pages};
use padgate_emulator::{Regions, Stop};

use crate::device::{Device, Trace};
use crate::{DeviceName, DeviceOptions, Error, Launch, Profile, Properties};

pub(crate) struct Emulated {
    properties: Properties,
    arena: Arena<HostPages>,
    /// By mangled name.
    decoded: HashMap<String, padgate_emulator::Kernel>,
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
        Self { properties, arena: Arena::new(pages), decoded: HashMap::new() }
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
        self.bytes(address, bytes.len() as u64).map(|target| target.copy_from_slice(bytes))
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.bytes(address, bytes.len() as u64).map(|source| bytes.copy_from_slice(source))
    }

    fn fill(&mut self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        self.bytes(address, bytes).map(|target| target.fill(value))
    }

    fn launch(&mut self, launch: &Launch, host_threads: usize) -> Result<Trace, Error> {
        if !self.properties.emulated {
            return match launch.forward.map(|forward| forward()) {
                Some(0) => Ok(Trace::default()),
                _ => Err(Error::Other("the CPU backend failed to compute".to_owned())),
            };
        }
        let signature = &launch.kernel.signature;
        let stopped = |stop| Error::Stopped { kernel: signature.name.clone(), stop };
        if !self.decoded.contains_key(&signature.mangled) {
            let kernel = (launch.kernel.ptx)()?.kernel(&signature.mangled).map_err(stopped)?;
            self.decoded.insert(signature.mangled.clone(), kernel);
        }
        let kernel = &self.decoded[&signature.mangled];
        let (wanted, limit) =
            (kernel.static_shared_bytes().saturating_add(launch.shared_bytes), self.properties.shared_bytes);
        if wanted > limit {
            return Err(stopped(Stop::InvalidLaunch(format!("{wanted} bytes of shared memory exceed {limit}"))));
        }
        let arguments: Vec<_> =
            kernel.parameter_sizes().enumerate().map(|(index, size)| launch.argument(index, size)).collect();
        let (grid, block, dynamic_shared_bytes) = (launch.grid, launch.block, launch.shared_bytes);
        let reserved = self.arena.buffers().map(|buffer| buffer.reserved.clone()).collect();
        #[allow(unsafe_code)]
        // SAFETY: the arena's reservations hold guards and buffers, and a slice of a buffer would borrow `self`.
        let regions = unsafe { Regions::new(reserved) };
        let launch = padgate_emulator::Launch { grid, block, dynamic_shared_bytes, arguments: &arguments };
        let trace = kernel.launch(&launch, &regions, host_threads).map_err(stopped)?;
        let touched = self.arena.buffers().zip(trace.nearest.into_iter().zip(trace.furthest));
        Ok(Trace {
            warp_instructions: trace.warp_instructions,
            touched: touched
                .filter_map(|(buffer, (nearest, furthest))| Some((buffer.bytes.start, [nearest?, furthest?])))
                .collect(),
        })
    }
}
