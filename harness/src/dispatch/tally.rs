//! Compares each variant's padding with the predicted reach, shape by shape.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use padgate_cases::{Shape, SubjectError};
use padgate_results::Buffer;
use padgate_variants::{BLOCK_BYTES, Tile, Variant};
use serde::{Deserialize, Serialize};

use super::catalogue::{Entry, cost};
use super::walk::{Dispatched, Pattern, Position, Space, Walker};
use crate::probe::{fewest_columns, fix_up_reach, matmul_reach};
use crate::rules;

/// How many of the smallest short shapes are kept, to be run under guards.
const CANDIDATES: usize = 32;

/// What a measured run showed of one buffer, for all shapes of its pattern.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BufferModel {
    pub scratch: usize,
    pub bytes_per_column: i64,
    /// False for a kernel that bounds its loads.
    pub loads_whole_tiles: bool,
    pub fix_up_reads_past: bool,
}

/// By [`Buffer`].
pub type Model = [Option<BufferModel>; 2];

impl BufferModel {
    pub fn reach(&self, buffer: Buffer, shape: &Shape, tile: Tile) -> i64 {
        let mut reach =
            if self.loads_whole_tiles { matmul_reach(buffer, tile, fewest_columns(shape, tile)) } else { 0 };
        // An 8-bit kernel takes k in steps of 256, and so may leave the last planes of src1 unread.
        let planes = |step| (shape.k.next_multiple_of(step) / 128) as i64;
        if buffer == Buffer::Src1 && self.bytes_per_column == planes(512) * BLOCK_BYTES {
            reach -= (planes(512) - planes(256)) * BLOCK_BYTES * shape.columns() as i64;
        }
        let has_empty_experts = shape.n_used() < shape.n_mats();
        reach.max(if self.fix_up_reads_past && has_empty_experts { fix_up_reach(tile, shape) } else { 0 })
    }
}

/// The shapes of one variant and buffer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Count {
    pub shapes: u64,
    pub short: u64,
    /// The greatest shortfall.
    pub worst_bytes: i64,
    /// The smallest short shapes, smallest first.
    pub candidates: Vec<Shape>,
    pub types: BTreeSet<String>,
    /// Each run of short shapes: its `n_used`, with 0 for dense, and its first and last `n`.
    pub tokens: Vec<(u64, u64, u64)>,
}

impl Count {
    #[inline]
    fn add_short(&mut self, shape: &Shape, shortfall: i64) {
        (self.short, self.worst_bytes) = (self.short + 1, self.worst_bytes.max(shortfall));
        let n_used = shape.experts.map_or(0, |experts| experts.n_used);
        match self.tokens.last_mut() {
            Some((own, _, last)) if *own == n_used && *last + 1 == shape.n => *last = shape.n,
            _ => self.begin_run(shape, n_used),
        }
    }

    #[cold]
    fn begin_run(&mut self, shape: &Shape, n_used: u64) {
        self.types.insert(shape.weight_type.clone());
        self.tokens.push((n_used, shape.n, shape.n));
    }

    /// Gives the new ceiling.
    fn add_candidate(&mut self, shape: &Shape) -> u64 {
        self.candidates.insert(self.candidates.partition_point(|own| cost(own) <= cost(shape)), shape.clone());
        self.candidates.truncate(CANDIDATES);
        self.ceiling()
    }

    /// A shape that costs this much or more is not among the smallest.
    pub fn ceiling(&self) -> u64 {
        self.candidates.get(CANDIDATES - 1).map_or(u64::MAX, cost)
    }

    pub fn merge(&mut self, other: Self) {
        (self.shapes, self.short) = (self.shapes + other.shapes, self.short + other.short);
        self.worst_bytes = self.worst_bytes.max(other.worst_bytes);
        self.types.extend(other.types);
        self.candidates.extend(other.candidates);
        self.candidates.sort_by_key(cost);
        self.candidates.truncate(CANDIDATES);
        self.tokens.extend(other.tokens);
        self.tokens.sort_unstable();
        self.tokens.dedup_by(|next, kept| {
            (next.0 == kept.0 && next.1 <= kept.2 + 1).then(|| kept.2 = kept.2.max(next.2)).is_some()
        });
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// For each variant, for each buffer.
    pub counts: Vec<[Count; 2]>,
    pub compared: u64,
    /// Shapes that go to other kernels.
    pub rerouted: u64,
    /// Shapes whose pattern could not be measured.
    pub unmeasured: u64,
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.counts.resize(self.counts.len().max(other.counts.len()), Default::default());
        self.counts
            .iter_mut()
            .flatten()
            .zip(other.counts.into_iter().flatten())
            .for_each(|(own, other)| own.merge(other));
        (self.compared, self.rerouted) = (self.compared + other.compared, self.rerouted + other.rerouted);
        self.unmeasured += other.unmeasured;
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TallyRequest {
    /// With one `m`.
    pub space: Space,
    pub start: Position,
    pub variants: Vec<Variant>,
    pub configured: Vec<Tile>,
    /// The [`Count::ceiling`] so far of each variant and buffer.
    pub ceilings: Vec<[u64; 2]>,
    /// A pattern has no model if its measurement failed.
    pub models: Vec<(Pattern, Option<Model>)>,
}

/// Tallies up to the first shape whose pattern has not been measured, and gives that shape too.
pub fn tally(walker: &Walker, request: &TallyRequest) -> Result<(Tally, Option<(Position, Entry)>), SubjectError> {
    let mut tally = Tally { counts: vec![Default::default(); request.variants.len()], ..Tally::default() };
    let (mut current, mut unknown, mut ceilings) = (None, None, request.ceilings.clone());
    let rerouted =
        walker.walk(&request.space, request.start, |Dispatched { position, shape, seen, pattern, is_new }| {
            if is_new {
                current = request.models.iter().find(|(known, _)| known == pattern).map(|(_, model)| model);
            }
            let Some(model) = current else {
                unknown = Some((position, Entry { pattern: pattern.clone(), shape: shape.clone() }));
                return Ok(ControlFlow::Break(()));
            };
            let Some(model) = model else {
                tally.unmeasured += 1;
                return Ok(ControlFlow::Continue(()));
            };
            tally.compared += 1;
            let built = model.map(|own| {
                own.map_or(0, |own| {
                    seen.scratch[own.scratch].asked as i64 - own.bytes_per_column * shape.columns() as i64
                })
            });
            if built.iter().any(|&padding| padding < 0) {
                return Err(
                    format!("{shape} asks for less than the data that a measured run leads one to expect").into()
                );
            }
            let reaches = Buffer::ALL.map(|buffer| Some(model[buffer as usize]?.reach(buffer, shape, pattern.tile)));
            let (facts, cost) = (rules::facts(shape, pattern.tile, &request.configured, built), cost(shape));
            for ((variant, counts), ceilings) in request.variants.iter().zip(&mut tally.counts).zip(&mut ceilings) {
                let paddings = rules::padding(variant, &facts).map_err(|cause| format!("case {shape}: {cause}"))?;
                for index in 0..Buffer::ALL.len() {
                    let Some(reach) = reaches[index] else { continue };
                    counts[index].shapes += 1;
                    if paddings[index] < reach {
                        counts[index].add_short(shape, reach - paddings[index]);
                        if cost < ceilings[index] {
                            ceilings[index] = ceilings[index].min(counts[index].add_candidate(shape));
                        }
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
    // This also joins the runs that rows with one `n_used` repeat.
    let mut tidy = Tally { rerouted, ..Tally::default() };
    tidy.merge(tally);
    Ok((tidy, unknown))
}
