//! What makes a case more than one plain matmul: batches, views, and fused ops.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::{Error, Shape, WeightType, refuse};

const MAX_FACTOR: u64 = 1 << 20;
const MAX_OUTPUTS: u64 = 8;
const IDENTITY: [u64; 4] = [0, 1, 2, 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Glu {
    Reglu,
    Geglu,
    Swiglu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fusion {
    /// The gate's matmul, through an activation, times the up matmul.
    Glu(Glu),
    /// That with SiLU, and then a down matmul from `m` values back to `k`.
    Ffn,
}

/// The fields have the names and meanings of test-backend-ops' parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Form {
    pub fusion: Option<Fusion>,
    pub type_b: String,
    /// How many matrices of weights there are along each batch dimension, and how often each is repeated.
    pub bs: [u64; 2],
    pub nr: [u64; 2],
    pub per: [u64; 4],
    /// If not 0, the operands are views of tensors with this many values in a row, or this many rows.
    pub k_v: u64,
    pub m_v: u64,
    pub pad: u64,
    pub offset_a: u64,
    /// The result is the sum of this many copies of the matmul.
    pub o: u64,
    pub src_overlap: bool,
    pub weights: bool,
    /// The weights are in a compute buffer, where ggml leaves their padding for the op to clear.
    pub compute: bool,
    pub ids_offset: bool,
    /// Some picks are -1, which gives a column of zeros.
    pub skip: bool,
    /// A token may pick one expert several times.
    pub dup: bool,
}

impl Default for Form {
    fn default() -> Self {
        let (type_b, [bs, nr]) = ("f32".to_owned(), [[1; 2]; 2]);
        let ([k_v, m_v, pad, offset_a], [src_overlap, weights, compute, ids_offset, skip, dup]) = ([0; 4], [false; 6]);
        Self {
            fusion: None,
            type_b,
            bs,
            nr,
            per: IDENTITY,
            k_v,
            m_v,
            pad,
            offset_a,
            o: 1,
            src_overlap,
            weights,
            compute,
            ids_offset,
            skip,
            dup,
        }
    }
}

/// Where a tensor's values lie in the tensor that holds them. Strides and the offset are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub base: [u64; 4],
    pub base_bytes: u64,
    pub sizes: [u64; 4],
    pub strides: [u64; 4],
    pub offset: u64,
    block: [u64; 2],
}

impl Storage {
    fn new(base: [u64; 4], sizes: [u64; 4], of: &WeightType) -> Self {
        let row = base[0] / of.block_values * of.block_bytes;
        let strides = [of.block_bytes, row, row * base[1], row * base[1] * base[2]];
        Self {
            base,
            base_bytes: strides[3] * base[3],
            sizes,
            strides,
            offset: 0,
            block: [of.block_values, of.block_bytes],
        }
    }

    fn permuted(sizes: [u64; 4], per: [u64; 4], of: &WeightType) -> Self {
        let mut storage = Self::new(per.map(|axis| sizes[axis as usize]), sizes, of);
        // Each allowed permutation is its own inverse.
        storage.strides = per.map(|axis| storage.strides[axis as usize]);
        storage
    }

    /// The same values with nothing between them.
    pub fn compact(&self) -> Self {
        let [block_values, block_bytes] = self.block;
        Self::new(self.sizes, self.sizes, &WeightType { block_values, block_bytes, ..WeightType::default() })
    }

    pub fn is_view(&self) -> bool {
        self.base != self.sizes || !self.strides.is_sorted()
    }

    fn blocks_in_row(&self) -> u64 {
        self.sizes[0] / self.block[0]
    }

    fn fits(&self) -> bool {
        let counts = [self.blocks_in_row(), self.sizes[1], self.sizes[2], self.sizes[3]];
        self.offset + self.block[1] + (0..4).map(|axis| (counts[axis] - 1) * self.strides[axis]).sum::<u64>()
            <= self.base_bytes
    }

    /// Where in the base each stretch of `bytes` goes. They are whole rows, from row number `first` on.
    pub fn stretches<'a>(&'a self, first: u64, bytes: &'a [u8]) -> impl Iterator<Item = (u64, &'a [u8])> {
        let ([_, rows, matrices, _], [by_block, by_row, by_matrix, by_sample]) = (self.sizes, self.strides);
        let row_bytes = (self.blocks_in_row() * self.block[1]) as usize;
        let run = if self.is_view() { row_bytes } else { bytes.len() };
        let stretch = if by_block == self.block[1] { run } else { self.block[1] as usize };
        (first..).zip(bytes.chunks(run)).flat_map(move |(row, bytes)| {
            let start = self.offset
                + row % rows * by_row
                + row / rows % matrices * by_matrix
                + row / rows / matrices * by_sample;
            (0..).map(move |index| start + index * by_block).zip(bytes.chunks(stretch))
        })
    }
}

impl Form {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// How many matmuls the result's columns come from, side by side.
    pub fn batches(&self) -> u64 {
        self.bs[0].saturating_mul(self.bs[1]).saturating_mul(self.nr[0]).saturating_mul(self.nr[1])
    }

    /// The names and values of its parameters, in upstream's order.
    pub(crate) fn parameters(&self) -> Vec<(&'static str, String)> {
        let list = |values: &[u64]| format!("{values:?}").replace(' ', "");
        let lists = [("bs", list(&self.bs)), ("nr", list(&self.nr)), ("per", list(&self.per))];
        let numbers = [
            ("k_v", self.k_v),
            ("o", self.o),
            ("src_overlap", self.src_overlap.into()),
            ("m_v", self.m_v),
            ("pad", self.pad),
            ("offset_a", self.offset_a),
            ("weights", self.weights.into()),
            ("compute", self.compute.into()),
            ("ids_offset", self.ids_offset.into()),
            ("skip", self.skip.into()),
            ("dup", self.dup.into()),
        ];
        let glu = if let Some(Fusion::Glu(glu)) = self.fusion { glu } else { Glu::Swiglu };
        lists
            .into_iter()
            .chain(numbers.map(|(name, number)| (name, number.to_string())))
            .chain([("glu_op", glu.to_string())])
            .collect()
    }

    pub(crate) fn check(&self, shape: &Shape) -> Result<(), Error> {
        let Self { bs, nr, per, k_v, m_v, pad, offset_a, o, .. } = *self;
        let moved = per.iter().zip(IDENTITY).filter(|(own, plain)| **own != *plain).count();
        let is_swap = per.iter().all(|&axis| axis < 4) && per.map(|axis| per[axis as usize]) == IDENTITY && moved <= 2;
        if bs.contains(&0)
            || nr.contains(&0)
            || [self.batches(), k_v, m_v, pad, offset_a].iter().any(|&size| size > MAX_FACTOR)
        {
            refuse!("a batch is empty, or the batches, k_v, m_v, pad or offset_a are over the limit of {MAX_FACTOR}");
        } else if !(1..=MAX_OUTPUTS).contains(&o) {
            refuse!("o={o} is outside the limit of 1 to {MAX_OUTPUTS}");
        } else if !is_swap {
            refuse!("per={per:?} does not swap two of the axes 0 to 3");
        } else if (k_v != 0 && k_v < shape.k) || (m_v != 0 && m_v < shape.m) {
            refuse!("k_v or m_v is below the size that it holds");
        } else if [moved > 0, self.src_overlap, k_v + m_v > 0].iter().filter(|&&is_set| is_set).count() > 1 {
            refuse!("only one of per, src_overlap and a view can be given");
        } else if self.weights && self.compute {
            refuse!("only one of weights and compute can be given");
        } else if pad + offset_a > 0 && k_v + m_v == 0 {
            refuse!("pad and offset_a need k_v or m_v");
        }
        Ok(())
    }
}

impl Shape {
    /// The weights of matmul number `set`: up, gate, then down.
    pub fn weight_storage(&self, set: u32, of: &WeightType) -> Storage {
        let (Form { bs, per, k_v, m_v, pad, offset_a, .. }, [m, k]) = (self.form.clone(), self.rows_and_depth(set));
        let sizes = if self.experts.is_some() { [k, m, self.n_mats(), 1] } else { [k, m, bs[0], bs[1]] };
        if per != IDENTITY {
            return Storage::permuted(sizes, per, of);
        } else if self.form.src_overlap {
            return Storage { sizes, offset: 0, ..self.activation_storage(of) };
        }
        let mut storage =
            Storage::new([k.max(k_v), m.max(m_v + u64::from(m_v > 0 && pad > 0)), sizes[2], sizes[3]], sizes, of);
        storage.offset = offset_a;
        if m_v > 0 {
            storage.strides[2] = m_v * storage.strides[1] + pad;
        }
        storage
    }

    pub fn activation_storage(&self, of: &WeightType) -> Storage {
        let (Form { bs, nr, per, k_v, .. }, &Self { m, n, k, .. }) = (self.form.clone(), self);
        let sizes = if self.experts.is_some() {
            [k, self.activations_per_token(), n, 1]
        } else {
            [k, n, bs[0] * nr[0], bs[1] * nr[1]]
        };
        if per != IDENTITY {
            Storage::permuted(sizes, per, of)
        } else if self.form.src_overlap {
            Storage {
                offset: k / of.block_values * of.block_bytes,
                ..Storage::new([2 * k, m.max(n), sizes[2], sizes[3]], sizes, of)
            }
        } else {
            Storage::new([k.max(k_v), sizes[1], sizes[2], sizes[3]], sizes, of)
        }
    }

    /// Each token's picks are the first of a row that has room for every expert, as after a sort.
    pub fn pick_storage(&self, of: &WeightType) -> Storage {
        let before = u64::from(self.form.ids_offset);
        Storage {
            offset: 4 * before,
            ..Storage::new([self.n_mats() + before, self.n, 1, 1], [self.n_used(), self.n, 1, 1], of)
        }
    }

    /// Checks the form against the types of the weights and the activations.
    pub(crate) fn check_storage(&self, a: &WeightType, b: &WeightType) -> Result<(), Error> {
        let form = &self.form;
        let down = self.m * u64::from(form.fusion == Some(Fusion::Ffn));
        for (name, size, of) in
            [("k", self.k, a), ("k", self.k, b), ("k_v", form.k_v, a), ("k_v", form.k_v, b), ("m", down, a)]
        {
            if !size.is_multiple_of(of.block_values) {
                refuse!("{name}={size} is not a multiple of {}, the block of {}", of.block_values, of.name);
            }
        }
        if form.per[0] != 0 && a.block_values * b.block_values > 1 {
            refuse!("per={:?} splits the blocks of a quantised type", form.per);
        } else if form.src_overlap && a != b {
            refuse!("src_overlap needs one type for both operands");
        } else if !self.weight_storage(0, a).fits() {
            refuse!("pad or offset_a takes the view past its tensor");
        }
        Ok(())
    }
}
