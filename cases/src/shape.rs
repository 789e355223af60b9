//! An op and its sizes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{alternatives, grouped};
use crate::{Error, WeightType, refuse};

const MAX_M_OR_K: u64 = 1 << 20;
const MAX_N: u64 = 1 << 16;
const MAX_EXPERTS: u64 = 1 << 12;
/// Of activations, and of results.
const MAX_VALUES: u64 = 1 << 28;
const MAX_WEIGHTS: u64 = 1 << 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Experts {
    pub n_mats: u64,
    pub n_used: u64,
    /// Whether all the experts of a token multiply the same activations.
    pub broadcast: bool,
}

/// MUL_MAT, or MUL_MAT_ID if it has experts: `m` rows of `k` weights times `n` tokens.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub weight_type: String,
    pub experts: Option<Experts>,
    pub m: u64,
    pub n: u64,
    pub k: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// `None` for a case that was given as a string.
    pub name: Option<String>,
    pub shape: Shape,
}

impl Shape {
    pub fn n_mats(&self) -> u64 {
        self.experts.map_or(1, |experts| experts.n_mats)
    }

    pub fn n_used(&self) -> u64 {
        self.experts.map_or(1, |experts| experts.n_used)
    }

    /// How many rows of activations a token has.
    pub fn activations_per_token(&self) -> u64 {
        self.experts.filter(|experts| !experts.broadcast).map_or(1, |experts| experts.n_used)
    }

    /// How many columns the result has: one for each token and each expert that it picks.
    pub fn columns(&self) -> u64 {
        self.n * self.n_used()
    }

    pub fn multiplications(&self) -> u64 {
        self.columns() * self.m * self.k
    }

    /// Checks everything that does not depend on the subject. Afterwards no product of sizes overflows.
    pub fn check(&self) -> Result<(), Error> {
        let sizes = [
            ("m", self.m, MAX_M_OR_K),
            ("n", self.n, MAX_N),
            ("k", self.k, MAX_M_OR_K),
            ("n_mats", self.n_mats(), MAX_EXPERTS),
            ("n_used", self.n_used(), MAX_EXPERTS),
        ];
        if let Some((name, size, limit)) = sizes.into_iter().find(|(_, size, limit)| !(1..=*limit).contains(size)) {
            refuse!("{name}={size} is outside the limit of 1 to {}", grouped(limit));
        } else if self.n_used() > self.n_mats() {
            refuse!("n_used={} is above n_mats={}", self.n_used(), self.n_mats());
        }
        let totals = [
            ("weights (n_mats * m * k)", self.n_mats() * self.m * self.k, MAX_WEIGHTS),
            ("activations (n * n_used * k)", self.columns() * self.k, MAX_VALUES),
            ("results (n * n_used * m)", self.columns() * self.m, MAX_VALUES),
        ];
        match totals.into_iter().find(|(_, total, limit)| total > limit) {
            Some((name, total, limit)) => refuse!("{} {name} are over the limit of {}", grouped(total), grouped(limit)),
            None => Ok(()),
        }
    }

    /// Finds the weight type among a subject's, takes on its spelling, and checks `k` against its block.
    pub fn resolve<'a>(&mut self, types: &'a [WeightType]) -> Result<&'a WeightType, Error> {
        let Some(found) = types.iter().find(|known| known.name.eq_ignore_ascii_case(&self.weight_type)) else {
            let others = alternatives(&self.weight_type, types.iter().map(|known| known.name.as_str()));
            refuse!("unknown type '{}' for this subject; {others}", self.weight_type);
        };
        if !self.k.is_multiple_of(found.block_values) {
            refuse!("k={} is not a multiple of {}, the block of {}", self.k, found.block_values, found.name);
        }
        self.weight_type.clone_from(&found.name);
        Ok(found)
    }
}

/// The short form of test-backend-ops' string.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { weight_type, m, n, k, .. } = self;
        match self.experts {
            Some(Experts { n_mats, n_used, broadcast }) => {
                let b = u8::from(broadcast);
                write!(f, "MUL_MAT_ID(type_a={weight_type},type_b=f32,n_mats={n_mats},n_used={n_used},b={b},")?;
            }
            None => write!(f, "MUL_MAT(type_a={weight_type},type_b=f32,")?,
        }
        write!(f, "m={m},n={n},k={k})")
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => self.shape.fmt(f),
        }
    }
}
