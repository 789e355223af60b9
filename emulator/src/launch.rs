//! Spreads a launch's blocks over host threads.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::block::Runner;
use crate::{Access, Hazard, Kernel, Regions, Scrutiny, Stop, Stopped};

const MAX_THREADS: u64 = 1024;
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Above any GPU's. The limit of a given GPU is for the caller to apply.
const MAX_SHARED_BYTES: u32 = 1 << 24;

pub struct Launch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// The bytes of each argument.
    pub arguments: &'a [Vec<u8>],
    pub scrutiny: Scrutiny,
    /// The block to start with, if one is expected to fault. The rest follow in order, and then those before it.
    pub first_block: u64,
}

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |product, size| u64::from(size).saturating_mul(product))
}

impl Launch<'_> {
    pub(crate) fn threads(&self) -> u64 {
        volume(self.block)
    }
}

/// What a finished launch did.
#[derive(Debug)]
pub struct Trace {
    pub warp_instructions: u64,
    /// For each region, its furthest access. Of equal ones, it is the first in the lowest block.
    pub furthest: Vec<Option<Access>>,
    /// And its access at the lowest address.
    pub nearest: Vec<Option<Access>>,
    /// And whether it was written to.
    pub written: Vec<bool>,
    /// The first race and the first missed barrier, each in the lowest block that has one.
    pub hazards: Vec<Hazard>,
}

impl Trace {
    fn of(runners: &[Runner], regions: usize) -> Self {
        let views = || runners.iter().map(|runner| &runner.gang.memories.global.touched);
        let furthest = |region: usize| {
            views()
                .filter_map(|view| Some(view[region].ends?[1]))
                .max_by_key(|access| (access.edge, Reverse(access.block)))
        };
        let nearest = |region: usize| {
            views().filter_map(|view| Some(view[region].ends?[0])).min_by_key(|access| (access.edge, access.block))
        };
        let first = |kind: fn(&Runner) -> Option<Hazard>| runners.iter().filter_map(kind).min_by_key(|own| own.block);
        Self {
            warp_instructions: runners.iter().map(|runner| runner.instructions).sum(),
            furthest: (0..regions).map(furthest).collect(),
            nearest: (0..regions).map(nearest).collect(),
            written: (0..regions).map(|region| views().any(|view| view[region].written)).collect(),
            hazards: first(|runner| runner.race).into_iter().chain(first(|runner| runner.missed_barrier)).collect(),
        }
    }
}

impl Kernel {
    /// Runs the kernel on up to `host_threads` threads. An access to a guard raises SIGSEGV and does not return.
    pub fn launch(&self, launch: &Launch, regions: &Regions, host_threads: usize) -> Result<Trace, Stopped> {
        self.check(launch)?;
        let mut parameters = vec![0; self.layout.parameters.last().map_or(0, |last| last.end)];
        for (bytes, argument) in self.layout.parameters.iter().zip(launch.arguments) {
            parameters[bytes.clone()].copy_from_slice(argument);
        }
        let (blocks, next) = (volume(launch.grid), AtomicU64::new(0));
        let work = || {
            let mut runner = Runner::new(self, launch, &parameters, regions);
            loop {
                let block = next.fetch_add(1, Ordering::Relaxed);
                if block >= blocks {
                    return Ok(runner);
                }
                if let Err(stopped) = runner.run_block((block + launch.first_block % blocks) % blocks) {
                    next.store(blocks, Ordering::Relaxed);
                    return Err(stopped);
                }
            }
        };
        let shares = std::thread::scope(|scope| {
            let helpers =
                (1..blocks.min(host_threads as u64)).map(|_| std::thread::Builder::new().spawn_scoped(scope, work));
            // If the system has no thread to give, the others do its share.
            let helpers: Vec<_> = helpers.flatten().collect();
            let own = work();
            let joined =
                helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
            Vec::from_iter(joined.chain([own]))
        });
        let stops = shares.iter().filter_map(|share| share.as_ref().err());
        match stops.min_by_key(|stopped| stopped.place.map(|place| place.block)) {
            Some(stopped) => Err(stopped.clone()),
            None => Ok(Trace::of(&Vec::from_iter(shares.into_iter().flatten()), regions.len())),
        }
    }

    /// Applies the limits that every CUDA device has.
    fn check(&self, launch: &Launch) -> Result<(), Stop> {
        let Launch { grid, block, .. } = launch;
        let max_threads = self.max_threads().map_or(MAX_THREADS, |own| MAX_THREADS.min(own.into()));
        let problem = if grid.iter().zip(MAX_GRID).any(|(&size, limit)| size == 0 || size > limit) {
            format!("the grid {grid:?} is empty or exceeds {MAX_GRID:?}")
        } else if !(1..=max_threads).contains(&launch.threads()) || block[2] > 64 {
            format!("the block {block:?} is empty, exceeds {max_threads} threads, or is over 64 deep")
        } else if launch.dynamic_shared_bytes > MAX_SHARED_BYTES {
            format!("{} bytes of shared memory", launch.dynamic_shared_bytes)
        } else if !self.parameter_sizes().eq(launch.arguments.iter().map(Vec::len)) {
            return Err(Stop::Unsupported("a launch whose arguments do not match the kernel's parameters"));
        } else {
            return Ok(());
        };
        Err(Stop::InvalidLaunch(problem))
    }
}
