//! A real GPU as a device. CUDA and HIP are two tables of calls under this one implementation.

#[cfg(test)]
mod abi;
mod calls;
mod driver;
mod hiprtc;
mod pages;
mod turn;
mod vendor;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use driver::NO_SUCH_GPU;
use driver::{Driver, Loaded};
pub use hiprtc::compile as compile_hip;
use padgate_allocators::{Arena, Buffer};

use pages::DevicePages;
pub use turn::lock_path;
pub use vendor::{HIP_RUNTIME, Vendor, fault_in_log};

use crate::device::{Device, Emulation, Trace};
use crate::{Error, Event, Kernel, Launch, Properties, Room};

/// ROCm may keep a mapping's memory for as long as its addresses are reserved. A worker that has mapped this much
/// there is replaced.
const QUARANTINE_BYTES: u64 = 1 << 30;
/// No kernel that is launched through the driver has more parameters.
const MAX_ARGUMENTS: usize = 16;

pub(crate) struct Gpu {
    arena: Arena<DevicePages>,
    driver: Arc<Driver>,
    properties: Properties,
    room: Room,
    mapped_bytes: u64,
    /// By the HIP source or PTX that they were made from.
    modules: HashMap<String, Loaded>,
    _turn: File,
}

/// Describes the GPU without taking any of its memory, or a turn on it.
pub fn survey(vendor: Vendor) -> Result<Properties, Error> {
    Driver::open(vendor)?.properties()
}

impl Gpu {
    pub fn open(vendor: Vendor, room: Room, report: &mut dyn FnMut(Event)) -> Result<Self, Error> {
        let driver = Arc::new(Driver::open(vendor)?);
        let properties = driver.properties()?;
        let no_vmm =
            || Error::Other(format!("{} has no virtual memory management, so it can have no guards", properties.model));
        let granularity = properties.granularity.ok_or_else(no_vmm)?;
        let waiting =
            || report(Event::Waiting { reason: "waiting for another padgate to finish with the GPU".to_owned() });
        let turn = turn::take(properties.uuid.as_deref().unwrap_or_default(), waiting)?;
        driver.enter()?;
        let arena = Arena::new(DevicePages::new(driver.clone(), granularity));
        Ok(Self { arena, driver, properties, room, mapped_bytes: 0, modules: HashMap::new(), _turn: turn })
    }

    fn function(&mut self, kernel: &Kernel) -> Result<Loaded, Error> {
        let source = match (self.driver.vendor, &kernel.source) {
            (Vendor::Cuda, _) => (kernel.ptx)()?.text().to_owned(),
            (Vendor::Hip, Some(source)) => source(),
            (Vendor::Hip, None) => return Err(Error::Other("HIP cannot run PTX".to_owned())),
        };
        let module = match self.modules.get(&source) {
            Some(&module) => module,
            None if self.driver.vendor == Vendor::Cuda => self.driver.load_module(source.as_bytes())?,
            None => self.driver.load_module(&hiprtc::compile(&source, &[])?)?,
        };
        self.modules.insert(source, module);
        self.driver.function(module, &kernel.signature.mangled)
    }

    /// The subject's streams do not wait for the driver's, so all work ends before a step and after it.
    fn alone(&self, step: impl FnOnce(&Driver) -> Result<(), Error>) -> Result<(), Error> {
        self.driver.synchronise()?;
        step(&self.driver)?;
        self.driver.synchronise()
    }
}

impl Device for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn wait_for_room(&mut self, report: &mut dyn FnMut(Event)) -> Result<(), Error> {
        let (Room { min_free_mib, wait_seconds }, start) = (self.room, Instant::now());
        while let free_mib = self.driver.free_bytes()? >> 20
            && free_mib < min_free_mib
        {
            if start.elapsed() >= Duration::from_secs(wait_seconds) {
                return Err(Error::Other(format!("the GPU has {free_mib} MiB free, and --min-free is {min_free_mib}")));
            }
            report(Event::Waiting { reason: format!("waiting for the GPU to have {min_free_mib} MiB free") });
            std::thread::sleep(turn::POLL);
        }
        Ok(())
    }

    fn is_spent(&self) -> bool {
        self.driver.vendor == Vendor::Hip && self.mapped_bytes > QUARANTINE_BYTES
    }

    fn allocate(&mut self, size: u64) -> Result<Buffer, Error> {
        let buffer = self.arena.allocate(size)?;
        self.mapped_bytes += buffer.mapped.end - buffer.mapped.start;
        Ok(buffer)
    }

    fn free(&mut self, start: u64) -> Result<(), Error> {
        Ok(self.arena.free(start)?)
    }

    fn clear(&mut self) -> Result<(), Error> {
        Ok(self.arena.clear()?)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.alone(|driver| driver.write(address, bytes))
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.alone(|driver| driver.read(address, bytes))
    }

    fn fill(&mut self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        if bytes == 0 { Ok(()) } else { self.alone(|driver| driver.fill(address, bytes, value)) }
    }

    fn launch(&mut self, launch: &Launch, _: Emulation) -> Result<Trace, Error> {
        match launch.forward {
            Some(forward) => self.alone(|driver| driver.check("launch", forward()))?,
            None => {
                let function = self.function(launch.kernel)?;
                let mut arguments: [_; MAX_ARGUMENTS] = std::array::from_fn(|position| launch.arguments.word(position));
                self.alone(|driver| {
                    driver.launch(function, launch.grid, launch.block, launch.shared_bytes, &mut arguments)
                })?;
            }
        }
        Ok(Trace::default())
    }
}
