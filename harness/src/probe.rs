//! Names the scratch buffers and measures their data, by means that a GPU has too.

use padgate_cases::{Layout, Routing, Shape};
use padgate_devices::Owner;
use padgate_results::Buffer;
use padgate_variants::{BLOCK_BYTES, Tile};

use crate::observation::{Launch, Observation};

/// No byte equals both, so one of two runs shows the last byte that the op writes.
pub const FILLS: [u8; 2] = [0xa5, 0x5a];

/// The most first guesses that the fix-up kernel's formula gives.
const FIX_UP_GUESSES: i64 = 16;

/// More than any tile's load, or any reach into `ids_dst`.
pub fn ample_bytes(shape: &Shape) -> u64 {
    (256 << 10) + 8 * shape.n.next_multiple_of(32)
}

#[derive(Clone, Copy)]
pub struct Named {
    /// Its number among the scratch buffers.
    pub scratch: usize,
    pub data_bytes: i64,
    /// The padding that the subject itself asks for.
    pub built: i64,
}

pub struct Probe {
    pub tile: Tile,
    /// By [`Buffer`].
    pub buffers: [Option<Named>; 2],
    /// The `src1` and `ids_dst` of every MMQ launch of the case.
    pub padded: Vec<usize>,
    /// The runs that it was worked out from.
    runs: Vec<(Layout, Observation)>,
}

impl Probe {
    /// From clean runs with ample padding, one for each layout and with its own fill. An error says what is in doubt.
    pub fn new(shape: &Shape, launch: u8, runs: Vec<(Layout, Observation)>) -> Result<Self, String> {
        let first = &runs[0].1;
        let matmuls: Vec<_> = first.launches.iter().filter(|launch| launch.is_matmul()).collect();
        let matmul =
            *matmuls.get(usize::from(launch) - 1).ok_or("the run has fewer MMQ launches than the dry dispatch")?;
        if !runs.iter().all(|(_, run)| run.follows(first) && first.follows(run)) {
            return Err("the subject's buffers or kernels changed between the probe's runs".to_owned());
        }
        let written =
            |scratch: usize| runs.iter().map(|(_, run)| run.scratch[scratch].written as i64).max().unwrap_or(0);
        let observations: Vec<_> = runs.iter().map(|(_, run)| run).collect();
        let [src1, ids_dst] = roles(shape, &observations, matmul);
        let src1 = src1.ok_or("cannot tell which buffer is src1: none goes to both a quantise kernel and mul_mat_q")?;
        if ids_dst.is_none() && shape.experts.is_some() {
            return Err(
                "cannot tell which buffer is ids_dst: not exactly one holds a permutation of the rows".to_owned()
            );
        }
        let padded = matmuls.iter().flat_map(|matmul| roles(shape, &observations, matmul)).flatten().collect();
        let name = |buffer: Buffer, scratch: usize| {
            let data_bytes = buffer.round_up(written(scratch));
            Named { scratch, data_bytes, built: buffer.round_down(first.scratch[scratch].asked as i64 - data_bytes) }
        };
        let buffers = [Some(name(Buffer::Src1, src1)), ids_dst.map(|scratch| name(Buffer::IdsDst, scratch))];
        if buffers.iter().flatten().any(|named| named.data_bytes == 0) {
            return Err("the op wrote nothing to src1".to_owned());
        }
        Ok(Self {
            tile: matmul.tile().ok_or("cannot read the tile width from the name of mul_mat_q")?,
            buffers,
            padded,
            runs,
        })
    }

    /// Whether it has had only the first of [`FILLS`], so that another run has to try the second.
    pub fn lacks_second_fill(&self) -> bool {
        self.runs.len() < FILLS.len()
    }

    /// Whether a run that measured wrote nothing past the data.
    pub fn holds_data_of(&self, run: &Observation) -> bool {
        self.buffers.iter().flatten().all(|named| run.scratch[named.scratch].written as i64 <= named.data_bytes)
    }

    pub fn first_run(&self) -> &Observation {
        &self.runs[0].1
    }

    pub fn run_in(&self, layout: Layout) -> Option<&Observation> {
        self.runs.iter().find(|(own, _)| *own == layout).map(|(_, run)| run)
    }

    pub fn buffer_at(&self, scratch: usize) -> Option<Buffer> {
        Buffer::ALL
            .into_iter()
            .find(|&buffer| self.buffers[buffer as usize].is_some_and(|named| named.scratch == scratch))
    }

    /// The reach that the emulator's trace shows in one layout.
    pub fn traced_reach(&self, buffer: Buffer, layout: Layout) -> Option<i64> {
        let Named { scratch, data_bytes, .. } = self.buffers[buffer as usize]?;
        let end =
            self.run_in(layout)?.launches.iter().filter_map(|launch| Some(launch.furthest_in(scratch)?.end)).max()?;
        Some(buffer.round_up(end as i64 - data_bytes).max(0))
    }

    /// If the trace shows one of these paddings to be short, the block of each launch that goes furthest there.
    pub fn faulting_blocks(&self, layout: Layout, padding: [Option<i64>; 2]) -> Vec<u64> {
        let is_short = |&buffer: &Buffer| {
            padding[buffer as usize].zip(self.traced_reach(buffer, layout)).is_some_and(|(own, reach)| own < reach)
        };
        let short = Buffer::ALL.into_iter().find(is_short).and_then(|buffer| self.buffers[buffer as usize]);
        let Some((named, run)) = short.zip(self.run_in(layout)) else { return Vec::new() };
        run.launches.iter().map(|launch| launch.furthest_in(named.scratch).map_or(0, |own| own.block)).collect()
    }

    /// Paddings that the reach is likely to be, greatest first: the trace's, or else the formulas'.
    pub fn guesses(&self, buffer: Buffer, shape: &Shape, routing: Routing, seed: u64) -> Vec<i64> {
        let layouts = routing.layouts(shape).iter();
        if let Some(traced) = layouts.clone().filter_map(|&layout| self.traced_reach(buffer, layout)).max() {
            return vec![traced];
        }
        let columns = layouts.map(|layout| layout.last_tile_columns(shape, seed, self.tile.width as u64) as i64);
        let mut guesses: Vec<_> = columns.map(|columns| matmul_reach(buffer, self.tile, columns)).chain([0]).collect();
        if buffer == Buffer::IdsDst {
            let tiles = fix_up_reach(self.tile, shape) / (4 * self.tile.width);
            guesses.extend((1..=tiles).rev().take(FIX_UP_GUESSES as usize).map(|tiles| 4 * self.tile.width * tiles));
        }
        guesses.sort_unstable_by_key(|&guess| -guess);
        guesses
    }
}

/// The reach of a matmul that loads whole tiles, when the last holds `columns`.
pub fn matmul_reach(buffer: Buffer, tile: Tile, columns: i64) -> i64 {
    match buffer {
        Buffer::Src1 => tile.load_bytes() - columns * BLOCK_BYTES,
        Buffer::IdsDst => 4 * (tile.width - columns),
    }
}

/// The most that a fix-up kernel reads past `ids_dst`, if it loads the tiles of experts that have no rows.
pub fn fix_up_reach(tile: Tile, shape: &Shape) -> i64 {
    4 * shape.n.next_multiple_of(tile.width as u64) as i64
}

/// The fewest columns that the worst routing leaves in the last tile.
pub fn fewest_columns(shape: &Shape, tile: Tile) -> i64 {
    Routing::Worst.layouts(shape)[0].last_tile_columns(shape, 0, tile.width as u64) as i64
}

/// Which scratch buffers are one launch's `src1` and `ids_dst`, as far as these runs of one case show beyond doubt.
fn roles(shape: &Shape, runs: &[&Observation], matmul: &Launch) -> [Option<usize>; 2] {
    let received = || (0..runs[0].scratch.len()).filter(|&scratch| matmul.receives(scratch));
    let is_quantised =
        |&scratch: &usize| runs[0].launches.iter().any(|launch| launch.is_quantise() && launch.receives(scratch));
    let is_row_map = |&scratch: &usize| {
        runs.iter().map(|run| &run.scratch[scratch]).all(|own| own.permutation && own.written == 4 * shape.columns())
    };
    let row_maps: Vec<_> = received().filter(is_row_map).collect();
    let ids_dst = (row_maps.len() == 1 && shape.experts.is_some()).then(|| row_maps[0]);
    [received().filter(is_quantised).max_by_key(|&scratch| runs[0].scratch[scratch].asked), ids_dst]
}

/// What findings call a buffer of a run that measured its scratch.
pub fn buffer_name(shape: &Shape, run: &Observation, owner: Owner) -> String {
    let scratch = match owner {
        Owner::Tensor(index) => return run.tensors[index].0.clone(),
        Owner::Scratch(scratch) => scratch,
    };
    let role = |(launch, matmul)| {
        Some(Buffer::ALL[roles(shape, &[run], matmul).iter().position(|&own| own == Some(scratch))?].label(launch))
    };
    (1..)
        .zip(run.launches.iter().filter(|launch| launch.multiplies()))
        .find_map(role)
        .unwrap_or(format!("scratch.{scratch}"))
}
