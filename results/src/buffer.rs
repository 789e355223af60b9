//! The two buffers that the gate watches.

use padgate_cases::{Routing, Shape};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Buffer {
    #[default]
    Src1,
    IdsDst,
}

impl Buffer {
    /// In the order of every array that has an item for each.
    pub const ALL: [Self; 2] = [Self::Src1, Self::IdsDst];

    /// Those that the op has.
    pub fn of(shape: &Shape) -> &'static [Self] {
        if shape.experts.is_some() { &Self::ALL } else { &[Self::Src1] }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// As results name it in MMQ launch number `launch` of a case: `src1`, then `src1.2`.
    pub fn label(self, launch: u32) -> String {
        if launch > 1 { format!("{self}.{launch}") } else { self.to_string() }
    }

    /// Its alignment, in bytes.
    pub fn step(self) -> i64 {
        match self {
            Self::Src1 => 16,
            Self::IdsDst => 4,
        }
    }

    pub fn round_down(self, bytes: i64) -> i64 {
        bytes - bytes.rem_euclid(self.step())
    }

    pub fn round_up(self, bytes: i64) -> i64 {
        self.round_down(bytes + self.step() - 1)
    }
}

/// Whether a reach of 0 can only mean that the kernel bounds its own loads, so that a control may cut into the data.
///
/// That takes a partial last tile, and a `k` that fills `src1` to its last plane.
pub fn may_cut_data(shape: &Shape, routing: Routing, seed: u64, tile: u64) -> bool {
    shape.k.is_multiple_of(512)
        && routing.layouts(shape).iter().any(|layout| layout.last_tile_columns(shape, seed, tile) < tile)
}
