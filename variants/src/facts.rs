//! What a rule can refer to. All of it is observed from the subject or given by the case.

use serde::{Deserialize, Serialize};

/// B: the size of one block of `src1`.
pub const BLOCK_BYTES: i64 = 144;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tile {
    /// J
    pub width: i64,
    pub threads: i64,
}

impl Tile {
    /// T: the bytes that one load of a tile reads, with every thread taking whole words.
    pub fn load_bytes(self) -> i64 {
        let stride = 4 * self.threads.max(1);
        (self.width * BLOCK_BYTES + stride - 1) / stride * stride
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    /// The tile that was launched.
    pub tile: Tile,
    /// Every tile that the subject has for this type and kind of `m`, launched or not, narrowest first.
    pub configured: &'a [Tile],
    pub m: i64,
    pub n: i64,
    pub k: i64,
    pub n_mats: i64,
    pub n_used: i64,
    /// 1 when broadcast, `n_used` otherwise, and `n` for a dense case.
    pub ne11: i64,
    /// What the subject asks for beyond the data, in bytes: of `src1`, and of `ids_dst`.
    pub built: [i64; 2],
}

type Variable = (&'static str, fn(&Facts) -> i64);

pub(crate) const WIDEST_LOAD: &str = "Tmax";

pub(crate) const VARIABLES: [Variable; 14] = [
    ("J", |facts| facts.tile.width),
    ("threads", |facts| facts.tile.threads),
    ("B", |_| BLOCK_BYTES),
    ("T", |facts| facts.tile.load_bytes()),
    (WIDEST_LOAD, |facts| facts.configured.iter().map(|tile| tile.load_bytes()).max().unwrap_or(0)),
    ("m", |facts| facts.m),
    ("n", |facts| facts.n),
    ("k", |facts| facts.k),
    ("n_mats", |facts| facts.n_mats),
    ("n_used", |facts| facts.n_used),
    ("ne11", |facts| facts.ne11),
    ("ne12", |facts| facts.n),
    ("built_src1_bytes", |facts| facts.built[0]),
    ("built_ids_dst_entries", |facts| facts.built[1] / 4),
];

impl Facts<'_> {
    /// Jmax: the widest configured tile no wider than `limit`, or 0.
    pub(crate) fn widest(&self, limit: i64) -> i64 {
        let limit = limit.min(512) / 8 * 8;
        self.configured.iter().rev().map(|tile| tile.width).find(|&width| width <= limit).unwrap_or(0)
    }
}
