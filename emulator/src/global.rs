//! Global memory, which is this process's own.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::lanes::{LANES, Words};
use crate::located::Located;
use crate::memories::Request;
use crate::stop::{Step, Stop};
use crate::warp::Slot;
use crate::{Deed, VectorUnit};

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

/// What has been done to a region.
#[derive(Clone)]
pub(crate) struct Touched {
    region: Region,
    /// The nearest access and the furthest.
    pub ends: Option<[Access; 2]>,
    pub written: bool,
}

/// One host thread's view of global memory.
pub(crate) struct Global {
    /// The launch's regions, then the kernel's read-only tables.
    pub touched: Vec<Touched>,
    writable: usize,
    /// The region of the last access, which is tried first.
    last: usize,
    pub block: u64,
}

impl Global {
    /// The kernel that owns `tables` outlives the launch, and so the result.
    pub fn new(regions: &Regions, tables: &[crate::symbols::Table]) -> Self {
        let all = regions.0.iter().cloned().chain(tables.iter().map(|table| table.region()));
        let touched = all.map(|region| Touched { region, ends: None, written: false }).collect();
        Self { touched, writable: regions.len(), last: 0, block: 0 }
    }

    /// Checks and traces the accesses of those lanes that are in the same region as the first.
    #[inline(always)]
    pub fn locate<'a>(&'a mut self, unit: VectorUnit, request: Request, offsets: &'a mut Slot) -> Step<Located<'a>> {
        let Request { offset, size, mut lanes, deed, .. } = request;
        let (write, space, mut lows) = (deed != Deed::Read, "global", request.words(unit));
        let address = |lane: u32| offset.wrapping_add(request.lows[lane as usize % LANES].into());
        let misaligned =
            lanes & unit.nonzero(unit.and(unit.add(lows, unit.splat(offset as u32)), unit.splat(size - 1)));
        if misaligned != 0 {
            let lane = misaligned.trailing_zeros();
            return Err(Box::new(Stop::Misaligned { space, address: address(lane), size, lane }));
        }
        let (lane, count) = (lanes.trailing_zeros(), if write { self.writable } else { self.touched.len() });
        let (allowed, first) = (&mut self.touched[..count], address(lane));
        let holds = |own: &Touched| own.region.start <= first && first.saturating_add(size.into()) <= own.region.end;
        if !allowed.get(self.last).is_some_and(holds) {
            let Some(found) = allowed.iter().position(holds) else {
                return Err(Box::new(Stop::OutOfBounds { space, address: first, size, lane }));
            };
            self.last = found;
        }
        let Touched { region, ends, written } = &mut allowed[self.last];
        *written |= write;
        let beyond = match ends {
            Some([nearest, furthest]) => outside(unit, lows, request, nearest.edge..furthest.edge),
            None => lanes,
        };
        if beyond != 0 {
            lanes &= !outside(unit, lows, request, region.clone());
            lows = unit.only(lows, lanes, request.first());
            let [least, most] = unit.extremes(lows);
            let others = [unit.differing(lows, unit.splat(least)), unit.differing(lows, unit.splat(most))];
            let access = |low: u32, past: u32, others: u32| Access {
                edge: offset.wrapping_add(low.into()) + u64::from(past),
                write,
                block: self.block,
                thread: request.first_thread + (lanes & !others).trailing_zeros(),
            };
            let (least, most) = (access(least, 0, others[0]), access(most, size, others[1]));
            let [nearest, furthest] = ends.get_or_insert([least, most]);
            if least.edge < nearest.edge {
                *nearest = least;
            }
            if most.edge > furthest.edge {
                *furthest = most;
            }
        }
        offsets.0 = lows;
        // SAFETY: each access lies between two earlier ones to the region, or was just held against its ends. A region
        // is as `Regions::new` demands, and a table is only read.
        Ok(unsafe { Located::new(offset, offsets, size, write, lanes) })
    }
}

/// The lanes whose accesses are not inside a range. It is part of a region that one of them is in.
#[inline(always)]
fn outside(unit: VectorUnit, lows: Words, Request { offset, size, .. }: Request, range: Region) -> u32 {
    let least = (range.start.wrapping_sub(offset) as i64).max(0);
    let most = (range.end.wrapping_sub(offset) as i64 - i64::from(size)).min(u32::MAX.into());
    if least > most { u32::MAX } else { unit.outside(lows, least as u32, most as u32) }
}
