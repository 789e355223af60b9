//! Runs blocks, a warp at a time from barrier to barrier.

use crate::bank::Bank;
use crate::barriers::Barriers;
use crate::global::Global;
use crate::kernel::{End, Kernel};
use crate::lanes::{LANES, each};
use crate::memories::Memories;
use crate::race::History;
use crate::slots::Special;
use crate::warp::{Slot, Warp};
use crate::{Hazard, Launch, Place, Regions, Site, Stop, Stopped};

/// Lanes that are about to enter the same segment.
#[derive(Clone, Copy)]
struct Path {
    segment: usize,
    lanes: u32,
}

fn join(paths: &mut Vec<Path>, segment: usize, lanes: u32) {
    match paths.iter_mut().find(|path| path.segment == segment) {
        Some(path) => path.lanes |= lanes,
        None if lanes != 0 => paths.push(Path { segment, lanes }),
        None => {}
    }
}

/// A warp while another runs.
struct Parked {
    slots: Box<[Slot]>,
    local: Bank,
    /// Its lanes that have not exited, all at the start or just past a barrier.
    paths: Vec<Path>,
}

/// What one host thread needs in order to run blocks, reused from each to the next.
pub struct Runner<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    parked: Vec<Parked>,
    runnable: Vec<Path>,
    pub warp: Warp,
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

impl<'a> Runner<'a> {
    pub fn new(kernel: &'a Kernel, launch: &'a Launch<'a>, parameters: &[u8], regions: &Regions) -> Self {
        let park = |first_thread: usize| {
            let mut slots = vec![Slot::default(); kernel.slots.count as usize].into_boxed_slice();
            for (&(word, _), &slot) in &kernel.slots.literals {
                slots[slot as usize].0 = [word; LANES];
            }
            for (&special, &slot) in &kernel.slots.specials {
                slots[slot as usize].0 = each(|lane| match special {
                    Special::Thread(axis) => coordinate((first_thread + lane) as u64, launch.block, axis),
                    Special::BlockSize(axis) => launch.block[axis],
                    Special::GridSize(axis) => launch.grid[axis],
                    Special::Lane => lane as u32,
                    Special::LanesBelow => (1 << lane) - 1,
                    Special::Block(_) => 0,
                });
            }
            Parked { slots, local: Bank::local(kernel.layout.local_bytes), paths: Vec::new() }
        };
        let shared_bytes = kernel.layout.static_shared_bytes + launch.dynamic_shared_bytes;
        let mut warp = Warp {
            slots: Box::default(),
            active: 0,
            live: 0,
            taken: 0,
            any_arriving: false,
            any_released: false,
            memories: Memories {
                shared: Bank::common("shared", vec![0; shared_bytes as usize]),
                local: Bank::local(0),
                parameters: Bank::common("parameter", parameters.to_vec()),
                global: Global::new(regions, &kernel.layout.tables),
                offsets: Slot::default(),
            },
        };
        warp.memories.shared.history = launch.scrutiny.races.then(|| Box::new(History::new(shared_bytes as usize)));
        let parked = (0..launch.threads() as usize).step_by(LANES).map(park).collect();
        Self {
            kernel,
            launch,
            parked,
            runnable: Vec::new(),
            warp,
            instructions: 0,
            barriers: Barriers::default(),
            race: None,
            missed_barrier: None,
        }
    }

    pub fn run_block(&mut self, block: u64) -> Result<(), Stopped> {
        self.warp.memories.shared.fill(self.launch.scrutiny.fill);
        self.warp.memories.global.block = block;
        for (index, parked) in self.parked.iter_mut().enumerate() {
            parked.slots[..self.kernel.slots.lasting as usize].fill(Slot::default());
            parked.local.fill(self.launch.scrutiny.fill);
            for (&special, &slot) in &self.kernel.slots.specials {
                if let Special::Block(axis) = special {
                    parked.slots[slot as usize].0 = [coordinate(block, self.launch.grid, axis); LANES];
                }
            }
            let lanes = (self.launch.threads() as usize - index * LANES).min(LANES);
            parked.paths.push(Path { segment: 0, lanes: u32::MAX >> (LANES - lanes) });
        }
        while self.parked.iter().any(|parked| !parked.paths.is_empty()) {
            for index in 0..self.parked.len() {
                self.swap(index);
                self.run_to_barrier(index)?;
                self.swap(index);
            }
            self.warp.any_released = std::mem::take(&mut self.warp.any_arriving);
            self.barriers.release();
            if let Some((offset, parties)) =
                self.warp.memories.shared.history.as_mut().and_then(|history| history.settle())
            {
                (self.race, self.warp.memories.shared.history) =
                    (Some(Hazard { block, offset: Some(offset), parties }), None);
            }
        }
        if let Some(parties) = std::mem::take(&mut self.barriers).flaw.filter(|_| self.launch.scrutiny.barriers) {
            self.missed_barrier.get_or_insert(Hazard { block, offset: None, parties });
        }
        Ok(())
    }

    fn swap(&mut self, index: usize) {
        std::mem::swap(&mut self.warp.slots, &mut self.parked[index].slots);
        std::mem::swap(&mut self.warp.memories.local, &mut self.parked[index].local);
    }

    /// Runs one warp until each of its lanes has exited or arrived at a barrier.
    ///
    /// The earliest path goes first, so that paths meet again where branches join. One at a collective segment goes
    /// last, because its partners may be in code that nvcc placed further on.
    fn run_to_barrier(&mut self, index: usize) -> Result<(), Stopped> {
        let Self { kernel, warp, runnable, parked, instructions, barriers, .. } = self;
        let waiting = &mut parked[index].paths;
        runnable.append(waiting);
        warp.live = runnable.iter().fold(0, |lanes, path| lanes | path.lanes);
        let first_thread = (index * LANES) as u32;
        warp.memories.global.first_thread = first_thread;
        warp.memories.shared.history.iter_mut().for_each(|history| history.party.thread = first_thread);
        let order = |path: &Path| (kernel.segments[path.segment].collective, path.segment);
        while let Some(first) = (0..runnable.len()).min_by_key(|&index| order(&runnable[index])) {
            let Path { segment: mut current, lanes } = runnable.swap_remove(first);
            warp.active = lanes;
            loop {
                let segment = &kernel.segments[current];
                for (position, op) in segment.ops.iter().enumerate() {
                    if let Err(stop) = op(warp) {
                        return Err(stopped(*stop, warp, segment.sites[position]));
                    }
                }
                if let Some(site) = segment.last_stretch {
                    barriers.finish(first_thread + lanes.trailing_zeros(), site);
                }
                *instructions += segment.instructions;
                current = match segment.end {
                    End::Jump(target) => target,
                    End::Branch(target) if warp.taken == lanes => target,
                    End::Branch(_) if warp.taken == 0 => current + 1,
                    End::Branch(target) => {
                        join(runnable, target, warp.taken);
                        break join(runnable, current + 1, lanes & !warp.taken);
                    }
                    End::Barrier(site) => {
                        site.into_iter().for_each(|site| barriers.wait(first_thread + lanes.trailing_zeros(), site));
                        break join(waiting, current + 1, lanes);
                    }
                    End::Exit => break warp.live &= !lanes,
                };
                if !runnable.is_empty() {
                    break join(runnable, current, lanes);
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn stopped(stop: Stop, warp: &Warp, site: Site) -> Stopped {
    let lane = match stop {
        Stop::Misaligned { lane, .. } | Stop::OutOfBounds { lane, .. } => lane,
        _ => warp.active.trailing_zeros(),
    };
    Stopped {
        stop,
        place: Some(Place {
            block: warp.memories.global.block,
            thread: warp.memories.global.first_thread + lane,
            site,
        }),
    }
}
