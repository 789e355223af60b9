//! Which experts each token picks.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::inputs::{Random, Stream};
use crate::{Form, Shape};

/// A pick of no expert: -1 to ggml.
pub(crate) const SKIPPED: u32 = u32::MAX;

/// What the user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Routing {
    /// Whichever of [`Layout::Packed`] and [`Layout::Spilled`] reaches further in a buffer.
    #[default]
    Worst,
    Uniform,
    /// Upstream calls this invalid input.
    Repeated,
}

/// One way to fill in the picks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Layout {
    /// There are no experts.
    #[default]
    Dense,
    /// Every token picks the first `n_used` experts.
    Packed,
    /// The same with one row moved to the next expert, so that the last tile holds one column.
    Spilled,
    /// Each token picks at random.
    Uniform,
    /// The same, but each token's first two picks are both the first expert.
    Repeated,
}

impl Routing {
    /// The layouts to try. Of two that reach equally far, the first counts.
    pub fn layouts(self, shape: &Shape) -> &'static [Layout] {
        match (shape.experts, self) {
            (None, _) => &[Layout::Dense],
            (Some(experts), Self::Repeated) if experts.n_used > 1 => &[Layout::Repeated],
            (Some(_), Self::Uniform | Self::Repeated) => &[Layout::Uniform],
            (Some(experts), Self::Worst) if experts.n_used == experts.n_mats => &[Layout::Packed],
            (Some(_), Self::Worst) => &[Layout::Spilled, Layout::Packed],
        }
    }
}

impl Layout {
    /// The expert, or in a batch the matrix, of each column of the result. A token's `n_used` columns are adjacent.
    pub fn picks(self, shape: &Shape, seed: u64) -> Vec<u32> {
        let Form { bs, nr, .. } = shape.form;
        if shape.experts.is_none() {
            let matrix =
                |batch: u64| (batch % (bs[0] * nr[0]) / nr[0] + batch / (bs[0] * nr[0]) / nr[1] * bs[0]) as u32;
            return (0..shape.columns()).map(|column| matrix(column / shape.n)).collect();
        }
        let (n_mats, n_used) = (shape.n_mats() as usize, shape.n_used() as usize);
        let (mut order, mut random): (Vec<_>, _) = ((0..n_mats as u32).collect(), Random::new(seed, Stream::Picks));
        let mut picks = Vec::with_capacity(shape.columns() as usize);
        for _ in 0..shape.n {
            if matches!(self, Self::Uniform | Self::Repeated) {
                (0..n_used).for_each(|slot| order.swap(slot, slot + random.below(n_mats - slot)));
            }
            picks.extend_from_slice(&order[..n_used]);
        }
        if self == Self::Repeated {
            picks.chunks_mut(n_used).for_each(|token| token.iter_mut().take(2).for_each(|pick| *pick = 0));
        }
        if let (Self::Spilled, Some(last)) = (self, picks.last_mut()) {
            *last += 1;
        }
        for (is_set, replacement) in [(shape.form.dup, 0), (shape.form.skip, SKIPPED)] {
            picks.iter_mut().filter(|_| is_set && random.below(3) == 0).for_each(|pick| *pick = replacement);
        }
        picks
    }

    /// How many columns the last tile with any holds, at tile width `tile`.
    pub fn last_tile_columns(self, shape: &Shape, seed: u64, tile: u64) -> u64 {
        let rows = match self {
            Self::Dense | Self::Packed => shape.n,
            Self::Spilled => 1,
            Self::Uniform | Self::Repeated => {
                let picks = self.picks(shape, seed);
                let last = picks.iter().max();
                picks.iter().filter(|&pick| Some(pick) == last).count() as u64
            }
        };
        rows.saturating_sub(1) % tile.max(1) + 1
    }
}
