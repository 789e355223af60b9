//! Runs blocks, from barrier to barrier.
//!
//! The warps that are at one segment run it as a gang, each instruction for all of them in turn. A kernel's loop has
//! more instructions than a processor can predict calls to, and this shares the cost of each call.

use crate::bank::Bank;
use crate::barriers::Barriers;
use crate::global::Global;
use crate::kernel::{End, Kernel};
use crate::lanes::{LANES, each, members};
use crate::memories::Memories;
use crate::paths::Paths;
use crate::race::History;
use crate::slots::Special;
use crate::warp::{Gang, Slot, Warp};
use crate::{Hazard, Launch, Place, Regions, Site, Stop, Stopped};

/// The segment of a warp whose lanes have all exited or come to a barrier.
const NOWHERE: usize = usize::MAX;

#[derive(Default)]
struct Course {
    /// The next for the warp's active lanes.
    segment: usize,
    /// Its other lanes that can run, and those that are just past a barrier.
    runnable: Paths,
    waiting: Paths,
}

/// What one host thread needs in order to run blocks, reused from each to the next.
pub struct Runner<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    pub gang: Gang,
    /// One for each warp.
    courses: Vec<Course>,
    pub instructions: u64,
    barriers: Barriers,
    /// The first of each kind.
    pub race: Option<Hazard>,
    pub missed_barrier: Option<Hazard>,
}

/// One coordinate of the item with this index, x varying fastest.
fn coordinate(index: u64, sizes: [u32; 3], axis: usize) -> u32 {
    let stride: u64 = sizes[..axis].iter().map(|&size| u64::from(size)).product();
    (index / stride % u64::from(sizes[axis])) as u32
}

fn warp(kernel: &Kernel, launch: &Launch, first_thread: u32) -> Warp {
    let mut slots = vec![Slot::default(); kernel.slots.count as usize].into_boxed_slice();
    for (&(word, _), &slot) in &kernel.slots.literals {
        slots[slot as usize].0 = [word; LANES];
    }
    for (&special, &slot) in &kernel.slots.specials {
        slots[slot as usize].0 = each(|lane| match special {
            Special::Thread(axis) => coordinate(u64::from(first_thread) + lane as u64, launch.block, axis),
            Special::BlockSize(axis) => launch.block[axis],
            Special::GridSize(axis) => launch.grid[axis],
            Special::Lane => lane as u32,
            Special::LanesBelow => (1 << lane) - 1,
            Special::Block(_) => 0,
        });
    }
    Warp { slots, first_thread, active: 0, live: 0, taken: 0, local: Bank::local(kernel.layout.local_bytes) }
}

impl<'a> Runner<'a> {
    pub fn new(kernel: &'a Kernel, launch: &'a Launch<'a>, parameters: &[u8], regions: &Regions) -> Self {
        let shared_bytes = (kernel.layout.static_shared_bytes + launch.dynamic_shared_bytes) as usize;
        let mut shared = Bank::common("shared", vec![0; shared_bytes]);
        shared.history = launch.scrutiny.races.then(|| Box::new(History::new(shared_bytes)));
        let memories = Memories {
            shared,
            parameters: Bank::common("parameter", parameters.to_vec()),
            global: Global::new(regions, &kernel.layout.tables),
            offsets: Slot::default(),
            any_arriving: false,
            any_released: false,
        };
        let warps =
            Vec::from_iter((0..launch.threads() as u32).step_by(LANES).map(|first| warp(kernel, launch, first)));
        let courses = warps.iter().map(|_| Course::default()).collect();
        let (gang, barriers) = (Gang { warps, members: 0, memories }, Barriers::default());
        Self { kernel, launch, gang, courses, instructions: 0, barriers, race: None, missed_barrier: None }
    }

    pub fn run_block(&mut self, block: u64) -> Result<(), Stopped> {
        self.begin(block);
        while self.courses.iter().any(|course| !course.waiting.is_empty()) {
            for (course, warp) in self.courses.iter_mut().zip(&mut self.gang.warps) {
                std::mem::swap(&mut course.runnable, &mut course.waiting);
                course.turn(warp, self.kernel);
            }
            while let Some(earliest) =
                self.courses.iter().map(|course| course.segment).min().filter(|&own| own != NOWHERE)
            {
                self.run_segment(earliest)?;
            }
            let memories = &mut self.gang.memories;
            memories.any_released = std::mem::take(&mut memories.any_arriving);
            self.barriers.release();
            if let Some((offset, parties)) = memories.shared.history.as_mut().and_then(|history| history.settle()) {
                (self.race, memories.shared.history) = (Some(Hazard { block, offset: Some(offset), parties }), None);
            }
        }
        if let Some(parties) = std::mem::take(&mut self.barriers).flaw.filter(|_| self.launch.scrutiny.barriers) {
            self.missed_barrier.get_or_insert(Hazard { block, offset: None, parties });
        }
        Ok(())
    }

    fn begin(&mut self, block: u64) {
        let (Kernel { slots, .. }, Launch { grid, scrutiny, .. }) = (self.kernel, self.launch);
        self.gang.memories.shared.fill(scrutiny.fill);
        self.gang.memories.shared.history.iter_mut().for_each(|history| history.begin_block());
        self.gang.memories.global.block = block;
        for (course, warp) in self.courses.iter_mut().zip(&mut self.gang.warps) {
            slots.unset.iter().for_each(|&slot| warp.slots[slot] = Slot::default());
            warp.local.fill(scrutiny.fill);
            warp.live = !u32::MAX.unbounded_shl(self.launch.threads() as u32 - warp.first_thread);
            course.waiting.join(0, warp.live);
        }
        for (&special, &slot) in &slots.specials {
            if let Special::Block(axis) = special {
                let words = [coordinate(block, *grid, axis); LANES];
                self.gang.warps.iter_mut().for_each(|warp| warp.slots[slot as usize].0 = words);
            }
        }
    }

    fn run_segment(&mut self, current: usize) -> Result<(), Stopped> {
        let Self { kernel, gang, courses, barriers, .. } = self;
        let segment = &kernel.segments[current];
        gang.members = courses.iter().rev().fold(0, |bits, course| bits << 1 | u32::from(course.segment == current));
        for (position, op) in segment.ops.iter().enumerate() {
            if let Err(stop) = op(gang) {
                return Err(stopped(*stop, gang, segment.sites[position]));
            }
        }
        for index in members(gang.members) {
            let (course, warp) = (&mut courses[index], &mut gang.warps[index]);
            let (lanes, thread) = (warp.active, warp.first_thread + warp.active.trailing_zeros());
            self.instructions += segment.instructions;
            segment.last_stretch.into_iter().for_each(|site| barriers.finish(thread, site));
            let next = match segment.end {
                End::Jump(target) => Some(target),
                End::Branch(target) if warp.taken == lanes => Some(target),
                End::Branch(target) => {
                    if warp.taken != 0 {
                        course.runnable.join(target, warp.taken);
                        warp.active &= !warp.taken;
                    }
                    Some(current + 1)
                }
                End::Barrier(site) => {
                    site.into_iter().for_each(|site| barriers.wait(thread, site));
                    course.waiting.join(current + 1, lanes);
                    None
                }
                End::Exit => {
                    warp.live &= !lanes;
                    None
                }
            };
            match next {
                Some(next) if course.runnable.is_empty() => course.segment = next,
                _ => {
                    next.into_iter().for_each(|next| course.runnable.join(next, warp.active));
                    course.turn(warp, kernel);
                }
            }
        }
        Ok(())
    }
}

impl Course {
    /// Makes the warp's next path its active one.
    fn turn(&mut self, warp: &mut Warp, kernel: &Kernel) {
        let path = self.runnable.take(&kernel.segments);
        (self.segment, warp.active) = path.map_or((NOWHERE, 0), |path| (path.segment, path.lanes));
    }
}

/// The gang is down to the warp that stopped.
#[cold]
fn stopped(stop: Stop, gang: &Gang, site: Site) -> Stopped {
    let warp = &gang.warps[gang.members.trailing_zeros() as usize];
    let lane = match stop {
        Stop::Misaligned { lane, .. } | Stop::OutOfBounds { lane, .. } => lane,
        _ => warp.active.trailing_zeros(),
    };
    Stopped { stop, place: Some(Place { block: gang.memories.global.block, thread: warp.first_thread + lane, site }) }
}
