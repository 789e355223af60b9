//! The GPU that all the stand-ins share: its memory, and what happens when a kernel runs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use padgate_allocators::{HostPages, Pages};
use padgate_emulator::{Kernel, Launch, Regions, Stop};

use crate::{number, setting};

pub type Status = i32;
pub const INVALID_VALUE: Status = 1;
const OUT_OF_MEMORY: Status = 2;
const NO_CONTEXT: Status = 201;
const ILLEGAL_ADDRESS: Status = 700;
const LAUNCH_FAILED: Status = 719;

/// For this long, a new mapping on HIP drops writes.
const UNSETTLED: Duration = Duration::from_millis(2);

struct Mapping {
    end: u64,
    handle: u64,
    /// When access was granted.
    opened: Option<Instant>,
}

#[derive(Default)]
pub struct Gpu {
    pub is_hip: bool,
    pub has_context: bool,
    pages: HostPages,
    /// The end of each, by its aligned start.
    reservations: BTreeMap<u64, u64>,
    mappings: BTreeMap<u64, Mapping>,
    /// The size of each handle's memory, or 0 once it is released.
    handles: Vec<u64>,
    /// What the next synchronisation reports, if a launch is in flight.
    in_flight: Option<Status>,
    sticky: Option<Status>,
}

pub fn gpu() -> MutexGuard<'static, Gpu> {
    static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(Mutex::default);
    GPU.lock().unwrap()
}

/// The GPU, for a call that needs a context which has not failed.
pub fn current() -> Result<MutexGuard<'static, Gpu>, Status> {
    let gpu = gpu();
    gpu.sticky.or((!gpu.has_context).then_some(NO_CONTEXT)).map_or(Ok(gpu), Err)
}

pub fn valid(holds: bool) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(INVALID_VALUE) }
}

pub fn architecture() -> u32 {
    number("sm", 75) as u32
}

impl Gpu {
    pub fn granularity(&self) -> u64 {
        if self.is_hip { 4 << 10 } else { 2 << 20 }
    }

    pub fn free_bytes(&self) -> u64 {
        (number("free", 16 << 10) << 20).saturating_sub(self.handles.iter().sum())
    }

    pub fn reserve(&mut self, size: u64, alignment: u64) -> Result<u64, Status> {
        valid(size.is_multiple_of(self.granularity()) && (alignment == 0 || alignment.is_power_of_two()))?;
        let start = self
            .pages
            .reserve(size + self.granularity())
            .map_err(|_| OUT_OF_MEMORY)?
            .next_multiple_of(self.granularity());
        self.reservations.insert(start, start + size);
        Ok(start)
    }

    pub fn free_addresses(&mut self, range: Range<u64>) -> Result<(), Status> {
        assert!(!self.is_hip, "on ROCm, addresses that are freed and reserved again alias other buffers");
        valid(
            self.mappings.range(range.clone()).next().is_none()
                && self.reservations.remove(&range.start) == Some(range.end),
        )?;
        self.pages.release(range).map_err(|_| INVALID_VALUE)
    }

    pub fn create(&mut self, size: u64) -> Result<u64, Status> {
        valid(size > 0 && size.is_multiple_of(self.granularity()))?;
        if size > self.free_bytes() {
            return Err(OUT_OF_MEMORY);
        }
        self.handles.push(size);
        Ok(self.handles.len() as u64 - 1)
    }

    pub fn release(&mut self, handle: u64) -> Result<(), Status> {
        let is_mapped = self.mappings.values().any(|mapping| mapping.handle == handle);
        assert!(!(self.is_hip && is_mapped), "on ROCm, a handle must be unmapped before it is released");
        valid(self.handles.get_mut(handle as usize).is_some_and(|size| std::mem::take(size) > 0))
    }

    pub fn map(&mut self, range: Range<u64>, handle: u64) -> Result<(), Status> {
        let (&start, &end) = self.reservations.range(..=range.start).next_back().ok_or(INVALID_VALUE)?;
        valid(range.end <= end && range.start.is_multiple_of(self.granularity()))?;
        valid(self.handles.get(handle as usize) == Some(&(range.end - range.start)))?;
        assert!(
            self.mappings.range(start..end).next().is_none(),
            "ROCm mishandles a reservation with several mappings"
        );
        self.mappings.insert(range.start, Mapping { end: range.end, handle, opened: None });
        Ok(())
    }

    pub fn set_access(&mut self, range: Range<u64>) -> Result<(), Status> {
        self.mappings.get_mut(&range.start).filter(|mapping| mapping.end == range.end).ok_or(INVALID_VALUE)?.opened =
            Some(Instant::now());
        self.pages.map(range).map_err(|_| OUT_OF_MEMORY)
    }

    pub fn unmap(&mut self, range: Range<u64>) -> Result<(), Status> {
        assert!(self.in_flight.is_none(), "memory was unmapped under a launch");
        valid(self.mappings.remove(&range.start).is_some_and(|mapping| mapping.end == range.end))?;
        self.pages.unmap(range).map_err(|_| INVALID_VALUE)
    }

    /// Undoes the runtime's own allocation.
    pub fn free(&mut self, start: u64) -> Result<(), Status> {
        let &Mapping { end, handle, .. } = self.mappings.get(&start).ok_or(INVALID_VALUE)?;
        self.unmap(start..end).and(self.release(handle)).and(self.free_addresses(start..end))
    }

    /// Where `size` bytes at `address` can be reached from the host, or `None` if a write there would be dropped.
    pub fn locate(&self, address: u64, size: u64) -> Result<Option<*mut u8>, Status> {
        let mapping = self.mappings.range(..=address).next_back().filter(|(_, mapping)| address + size <= mapping.end);
        let opened = mapping.and_then(|(_, mapping)| mapping.opened).ok_or(INVALID_VALUE)?;
        Ok((!self.is_hip || opened.elapsed() > UNSETTLED).then_some(address as *mut u8))
    }

    /// # Safety
    ///
    /// `arguments` points to a pointer to each of the kernel's arguments.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        grid: [u32; 3],
        block: [u32; 3],
        shared: u32,
        arguments: *const *const u8,
    ) {
        // SAFETY: the caller vouches for it.
        let argument =
            |(position, size)| unsafe { std::slice::from_raw_parts(*arguments.add(position), size) }.to_vec();
        let arguments: Vec<_> = kernel.parameter_sizes().enumerate().map(argument).collect();
        let open = self.mappings.iter().filter(|(_, mapping)| mapping.opened.is_some());
        // SAFETY: these are our own mappings, to which there is no reference.
        let regions = unsafe { Regions::new(open.map(|(&start, mapping)| start..mapping.end).collect()) };
        let status = match kernel
            .launch(
                &Launch {
                    grid,
                    block,
                    dynamic_shared_bytes: shared,
                    arguments: &arguments,
                    scrutiny: Default::default(),
                    first_block: 0,
                },
                &regions,
                2,
            )
            .map_err(|stopped| stopped.stop)
        {
            Ok(_) => 0,
            Err(Stop::OutOfBounds { space: "global", address, .. }) => fault(address & !0xfff),
            Err(stop) => panic!("{stop}"),
        };
        self.in_flight = Some(self.in_flight.unwrap_or(0).max(status));
    }

    /// A launch's error comes out only here, and then from every later call.
    pub fn synchronise(&mut self) -> Result<(), Status> {
        self.sticky = self.in_flight.take().filter(|&status| status != 0);
        self.sticky.map_or(Ok(()), Err)
    }
}

fn fault(page: u64) -> Status {
    match setting("fault").as_deref() {
        Some("abort") => eprintln!(
            "Memory access fault by GPU node-1 (Agent handle: 0x55d0) on address {page:#x}. Reason: Page not present."
        ),
        Some("abort-new") => eprintln!(
            ":0:rocdevice.cpp :3586: Memory Fault Error [host: h, GPU index: 0, faulting addr: {page:#x}, kernel: k]"
        ),
        Some("hang") => std::thread::sleep(Duration::MAX),
        Some("launch-error") => return LAUNCH_FAILED,
        Some("ignore") => return 0,
        _ => return ILLEGAL_ADDRESS,
    }
    std::process::abort()
}
