//! An op and its sizes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{alternatives, excerpt, grouped};
use crate::{Error, Form, Fusion, WeightType, refuse};

const MAX_M_OR_K: u64 = 1 << 20;
const MAX_N: u64 = 1 << 16;
const MAX_EXPERTS: u64 = 1 << 12;
/// Of activations, and of results.
const MAX_VALUES: u64 = 1 << 28;
/// Of weights, and of the tensor that activations are a view of. Only the parts that are used take memory.
const MAX_SPARSE_VALUES: u64 = 1 << 34;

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
    #[serde(default, skip_serializing_if = "Form::is_plain")]
    pub form: Form,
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

    /// How many matrices each set of weights has.
    pub fn matrices(&self) -> u64 {
        self.n_mats() * self.form.bs[0] * self.form.bs[1]
    }

    /// How many sets of weights there are: up, then gate, then down.
    pub fn weight_sets(&self) -> u32 {
        self.form.fusion.map_or(1, |fusion| if fusion == Fusion::Ffn { 3 } else { 2 })
    }

    /// The `m` and `k` of one set of weights.
    pub fn rows_and_depth(&self, set: u32) -> [u64; 2] {
        if set == 2 { [self.k, self.m] } else { [self.m, self.k] }
    }

    /// How many values a column of the result has.
    pub fn result_rows(&self) -> u64 {
        self.rows_and_depth(self.weight_sets() - 1)[0]
    }

    /// The sizes of the matmul that is launch `launch` of `launches`, from 1.
    pub fn of_launch(&self, launch: u32, launches: u32) -> Self {
        if self.form.fusion != Some(Fusion::Ffn) || launch < launches {
            return self.clone();
        }
        Self {
            m: self.k,
            k: self.m,
            experts: self.experts.map(|experts| Experts { broadcast: false, ..experts }),
            ..self.clone()
        }
    }

    /// How many rows of activations a token has.
    pub fn activations_per_token(&self) -> u64 {
        self.experts.filter(|experts| !experts.broadcast).map_or(1, |experts| experts.n_used)
    }

    /// How many columns the result has: one for each token and each expert that it picks.
    pub fn columns(&self) -> u64 {
        self.n * self.n_used() * self.form.batches()
    }

    pub fn multiplications(&self) -> u64 {
        self.columns() * self.m * self.k * u64::from(self.weight_sets()) * self.form.o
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
        self.form.check(self)?;
        // Views and overlaps make tensors larger than their values.
        let (m, k) = (self.m.max(self.form.m_v), self.k.max(self.form.k_v));
        let rows = self.columns().max(self.form.batches() * m * u64::from(self.form.src_overlap));
        let totals = [
            ("weights (n_mats * m * k)", self.matrices() * m * k, MAX_SPARSE_VALUES),
            ("activations (n * n_used * k)", rows * self.k, MAX_VALUES),
            ("values around the activations (n * k_v)", rows * k, MAX_SPARSE_VALUES),
            ("results (n * n_used * m)", self.columns() * self.m, MAX_VALUES),
        ];
        match totals.into_iter().find(|(_, total, limit)| total > limit) {
            Some((name, total, limit)) => refuse!("{} {name} are over the limit of {}", grouped(total), grouped(limit)),
            None => Ok(()),
        }
    }

    /// Finds both types among a subject's, takes on their spelling, and checks the sizes against their blocks.
    pub fn resolve<'a>(&mut self, types: &'a [WeightType]) -> Result<&'a WeightType, Error> {
        let (a, plain) = (
            WeightType::find(&self.weight_type, types)?,
            WeightType { name: "f32".to_owned(), block_values: 1, block_bytes: 4, ..WeightType::default() },
        );
        let b = if self.form.type_b == plain.name {
            WeightType::find(&plain.name, types).unwrap_or(&plain)
        } else {
            WeightType::find(&self.form.type_b, types)?
        };
        (self.weight_type, self.form.type_b) = (a.name.clone(), b.name.clone());
        self.check_storage(a, b).map(|()| a)
    }

    /// The type of the weights, and that of the activations unless it is `f32`.
    pub fn types(&self) -> impl Iterator<Item = &str> {
        [&*self.weight_type].into_iter().chain((self.form.type_b != "f32").then_some(&*self.form.type_b))
    }

    pub fn op(&self) -> &'static str {
        match (self.form.fusion, self.experts) {
            (Some(Fusion::Ffn), _) => "MOE_FFN",
            (Some(Fusion::Glu(_)), _) => "MUL_MAT_GLU",
            (None, Some(_)) => "MUL_MAT_ID",
            (None, None) => "MUL_MAT",
        }
    }

    /// As test-backend-ops prints them. With `in_full`, a dense op's plain batches and views are spelt out too.
    pub fn parameters(&self, in_full: bool) -> String {
        let Self { weight_type, m, n, k, form, .. } = self;
        let mut text = format!("type_a={weight_type},type_b={},", form.type_b);
        if let Some(Experts { n_mats, n_used, broadcast }) = self.experts {
            text += &format!("n_mats={n_mats},n_used={n_used},b={},", u8::from(broadcast));
        }
        text += &format!("m={m},n={n},k={k}");
        let always = if in_full && self.op() == "MUL_MAT" { 5 } else { 0 };
        for (position, (own, plain)) in form.parameters().into_iter().zip(Form::default().parameters()).enumerate() {
            if position < always || own != plain {
                text += &format!(",{}={}", own.0, own.1);
            }
        }
        text
    }
}

impl WeightType {
    pub fn find<'a>(name: &str, types: &'a [Self]) -> Result<&'a Self, Error> {
        let others = || alternatives(name, types.iter().map(|known| known.name.as_str()));
        let found = types.iter().find(|known| known.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error(format!("unknown type '{}' for this subject; {}", excerpt(name), others())))
    }
}

/// The short form of test-backend-ops' string.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}({})", self.op(), self.parameters(false))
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
