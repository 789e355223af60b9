//! Pages of this process, guarded with `mprotect`.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, mprotect, munmap};

use crate::{Arena, Pages};

/// Anonymous memory. It acts only inside its own reservations.
#[derive(Default)]
pub struct HostPages {
    /// Invariant: each range is a mapping that `reserve` made and nothing has unmapped.
    reservations: Vec<Range<u64>>,
}

impl HostPages {
    fn owned(&self, range: &Range<u64>) -> io::Result<(NonNull<c_void>, usize)> {
        let inside = |own: &Range<u64>| own.start <= range.start && range.start < range.end && range.end <= own.end;
        NonNull::new(std::ptr::with_exposed_provenance_mut(range.start as usize))
            .filter(|_| self.reservations.iter().any(inside))
            .map(|start| (start, (range.end - range.start) as usize))
            .ok_or_else(|| io::Error::other("the range is not reserved"))
    }
}

impl Pages for HostPages {
    fn granularity(&self) -> u64 {
        4096
    }

    /// Wide enough that a 32-bit index of floats lands in a guard, whichever way it wraps.
    fn guard_bytes(&self) -> u64 {
        16 << 30
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        let length = NonZeroUsize::new(bytes as usize).ok_or(io::ErrorKind::InvalidInput)?;
        let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
        // SAFETY: with no address given, the kernel picks a range that nothing uses.
        let start = unsafe { mmap_anonymous(None, length, ProtFlags::PROT_NONE, flags) }?;
        let start = start.as_ptr().expose_provenance() as u64;
        self.reservations.push(start..start + bytes);
        Ok(start)
    }

    fn map(&mut self, range: Range<u64>) -> io::Result<()> {
        let (start, length) = self.owned(&range)?;
        // SAFETY: the range lies in one of `reservations`.
        Ok(unsafe { mprotect(start, length, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE) }?)
    }

    fn unmap(&mut self, range: Range<u64>) -> io::Result<()> {
        let (start, length) = self.owned(&range)?;
        // SAFETY: the range lies in one of `reservations`. A slice of it borrows the arena that owns `self`, so none
        // is alive.
        unsafe {
            mprotect(start, length, ProtFlags::PROT_NONE)?;
            Ok(madvise(start, length, MmapAdvise::MADV_DONTNEED)?)
        }
    }

    fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        let (start, length) = self.owned(&range)?;
        self.reservations.retain(|own| !own.contains(&range.start));
        // SAFETY: as in `unmap`.
        Ok(unsafe { munmap(start, length) }?)
    }
}

impl Arena<HostPages> {
    /// The `len` bytes at `address`, if one live buffer holds them all.
    pub fn bytes_mut(&mut self, address: u64, len: u64) -> Option<&mut [u8]> {
        self.holding(address, len)?;
        let start = std::ptr::with_exposed_provenance_mut(address as usize);
        // SAFETY: a live buffer is mapped and initialised, and stays so while the slice borrows the arena.
        Some(unsafe { std::slice::from_raw_parts_mut(start, len as usize) })
    }
}

/// Has memory put behind bytes that are about to be written: at once, and in huge pages where they fit.
pub fn populate(bytes: &[u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    const WORTH_A_CALL: usize = 32 << 10;
    let Range { start, end } = bytes.as_ptr_range();
    for (advice, unit, least) in
        [(libc::MADV_HUGEPAGE, HUGE_PAGE, HUGE_PAGE), (libc::MADV_POPULATE_WRITE, 4096, WORTH_A_CALL)]
    {
        let first = start.map_addr(|address| address.next_multiple_of(unit));
        let length = (end.addr() / unit * unit).saturating_sub(first.addr());
        if length >= least {
            // SAFETY: neither changes any byte. A kernel that refuses them only makes the write slower.
            unsafe { libc::madvise(first.cast_mut().cast(), length, advice) };
        }
    }
}
