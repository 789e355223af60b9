//! Global memory, which is this process's own.
//!
//! A compiler deletes a load whose value is unused, and a deleted load never faults, so every access is `asm!`.
#![allow(unsafe_code)]

use std::arch::asm;
use std::ops::Range;

use crate::VectorUnit;
use crate::lanes::{LANES, Words, each, members, pin};
use crate::stop::{Step, Stop};
use crate::warp::split;

/// Addresses that a kernel may try: a buffer together with its guards.
pub type Region = Range<u64>;

/// All the addresses that a launch may try. An access anywhere else stops it.
pub struct Regions(Vec<Region>);

impl Regions {
    /// # Safety
    ///
    /// While a launch uses the result, each byte of each region must either be memory that no Rust reference points
    /// to, or be inaccessible, so that touching it ends the process.
    pub unsafe fn new(regions: Vec<Region>) -> Self {
        Self(regions)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

/// An access at one end of all those to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The address just past the furthest access, or that of the nearest.
    pub edge: u64,
    pub write: bool,
    /// The block's index in the grid, with x varying fastest.
    pub block: u64,
    /// The thread's index in the block, likewise.
    pub thread: u32,
}

/// Lanes' addresses that [`Global::locate`] has checked for accesses of `size` bytes.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Located {
    /// Invariant: each, with the `size` bytes from it, lies in a region, or in a table if `write` is false. An inactive
    /// lane repeats an active one's.
    addresses: [u64; LANES],
    size: u32,
    write: bool,
    active: u32,
}

/// One host thread's view of global memory.
pub(crate) struct Global {
    /// The launch's regions, then the kernel's read-only tables.
    regions: Vec<Region>,
    writable: usize,
    pub furthest: Vec<Option<Access>>,
    pub nearest: Vec<Option<Access>>,
    pub written: Vec<bool>,
    pub block: u64,
    pub first_thread: u32,
    /// From the last call of [`Global::locate`] that succeeded.
    pub located: Located,
}

impl Global {
    /// The kernel that owns `tables` outlives the launch, and so the result.
    pub fn new(regions: &Regions, tables: &[crate::symbols::Table]) -> Self {
        let all: Vec<_> = regions.0.iter().cloned().chain(tables.iter().map(|table| table.region())).collect();
        Self {
            furthest: vec![None; all.len()],
            nearest: vec![None; all.len()],
            written: vec![false; all.len()],
            regions: all,
            writable: regions.len(),
            block: 0,
            first_thread: 0,
            located: Located::default(),
        }
    }

    /// Checks and traces the active lanes' accesses of `size` bytes.
    #[inline(always)]
    pub fn locate(
        &mut self,
        unit: VectorUnit,
        mut addresses: [u64; LANES],
        size: u32,
        write: bool,
        active: u32,
    ) -> Step {
        let first = addresses[active.trailing_zeros() as usize % LANES];
        if active != u32::MAX {
            addresses = each(|lane| if active >> lane & 1 == 1 { addresses[lane] } else { first });
        }
        // Lanes are nearly always within 2 GiB of each other, where 32 bits are enough to compare them.
        let origin = first.wrapping_sub(1 << 31);
        let (offsets, far) = split(|lane| addresses[lane].wrapping_sub(origin));
        let is_plain = unit.highest(each(|lane| far[lane] | addresses[lane] as u32 & (size - 1))) == 0;
        let (least, greatest) = (!unit.highest(each(|lane| !offsets[lane])), unit.highest(offsets));
        let [lowest, highest] = [least, greatest].map(|offset| origin.wrapping_add(offset.into()));
        match self.region(lowest, highest, size, write) {
            Some(region) if is_plain && lowest <= highest && !self.is_nearest(region, lowest) => {
                if write {
                    self.written[region] = true;
                }
                if self.is_furthest(region, highest, size) {
                    let from_end = each(|lane| {
                        u32::from(offsets[lane] == greatest && active >> lane & 1 == 1) * (LANES - lane) as u32
                    });
                    self.trace(region, highest + u64::from(size), write, LANES as u32 - unit.highest(from_end));
                }
            }
            _ => self.locate_each(addresses, size, write, active)?,
        }
        self.located = Located { addresses, size, write, active };
        pin(&mut self.located.addresses);
        Ok(())
    }

    #[inline(always)]
    fn region(&self, lowest: u64, highest: u64, size: u32, write: bool) -> Option<usize> {
        let end = highest.checked_add(size.into())?;
        let allowed = if write { &self.regions[..self.writable] } else { &self.regions[..] };
        allowed.iter().position(|region| region.start <= lowest && end <= region.end)
    }

    #[inline(always)]
    fn is_furthest(&self, region: usize, address: u64, size: u32) -> bool {
        self.furthest[region].is_none_or(|access| access.edge < address + u64::from(size))
    }

    #[inline(always)]
    fn is_nearest(&self, region: usize, address: u64) -> bool {
        self.nearest[region].is_none_or(|access| address < access.edge)
    }

    #[inline(always)]
    fn trace(&mut self, region: usize, end: u64, write: bool, lane: u32) {
        self.furthest[region] = Some(Access { edge: end, write, block: self.block, thread: self.first_thread + lane });
    }

    #[inline(never)]
    fn locate_each(&mut self, addresses: [u64; LANES], size: u32, write: bool, active: u32) -> Step {
        let mut region = 0;
        for lane in members(active) {
            let address = addresses[lane];
            if !address.is_multiple_of(size.into()) {
                return Err(Box::new(Stop::Misaligned { space: "global", address, size, lane: lane as u32 }));
            }
            let same = |known: &Region| known.start <= address && address.saturating_add(size.into()) <= known.end;
            if !self.regions[..self.writable].get(region).is_some_and(same) {
                let found = self.region(address, address, size, write);
                region = found.ok_or(Stop::OutOfBounds { space: "global", address, size, lane: lane as u32 })?;
            }
            self.written[region] |= write;
            if self.is_nearest(region, address) {
                let (block, thread) = (self.block, self.first_thread + lane as u32);
                self.nearest[region] = Some(Access { edge: address, write, block, thread });
            }
            if self.is_furthest(region, address, size) {
                self.trace(region, address + u64::from(size), write, lane as u32);
            }
        }
        Ok(())
    }
}

impl Located {
    /// For each lane, the `N` bytes that lie `skip` past its address, zero-extended.
    #[inline(always)]
    pub fn gather<const N: usize>(&self, skip: u32) -> Words {
        assert!(skip + N as u32 <= self.size);
        each(|lane| {
            let (address, word);
            address = self.addresses[lane] + u64::from(skip);
            // SAFETY: by the invariant and the assertion, the bytes are readable or the read ends the process.
            unsafe {
                match N {
                    1 => {
                        asm!("movzx {:e}, byte ptr [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly))
                    }
                    2 => {
                        asm!("movzx {:e}, word ptr [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly))
                    }
                    _ => {
                        asm!("mov {:e}, dword ptr [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly))
                    }
                }
            }
            word
        })
    }

    /// For each active lane, stores the low `N` bytes of its word `skip` past its address.
    #[inline(always)]
    pub fn scatter<const N: usize>(&self, skip: u32, words: &Words) {
        assert!(self.write && skip + N as u32 <= self.size);
        for lane in members(self.active) {
            let (address, word) = (self.addresses[lane] + u64::from(skip), words[lane]);
            // SAFETY: by the invariant and the assertion, no Rust reference points to the bytes, or the write ends
            // the process.
            unsafe {
                match N {
                    1 => asm!("mov byte ptr [{}], {:l}", in(reg) address, in(reg) word, options(nostack)),
                    2 => asm!("mov word ptr [{}], {:x}", in(reg) address, in(reg) word, options(nostack)),
                    _ => asm!("mov dword ptr [{}], {:e}", in(reg) address, in(reg) word, options(nostack)),
                }
            }
        }
    }
}
