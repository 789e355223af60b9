//! The CPU reference, and how far a result is from it.

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::routing::SKIPPED;
use crate::{Fusion, Glu, Inputs};

/// How many dequantised weights exist at once on a thread. They fit in its cache.
const SLICE_VALUES: usize = 1 << 17;

/// The limit on [`Accuracy::column`], as a multiple of the limit on NMSE. A lost column has an error of about 1.
pub const COLUMN_LIMIT: f64 = 10.0;

/// The byte that `dst` starts full of. As a float it is a NaN that no arithmetic gives of itself.
pub const UNWRITTEN: u8 = 0xff;

impl Inputs {
    /// The values of each column of the result, from dequantised weights and exact activations.
    pub fn reference(&self, picks: &[u32]) -> Vec<f32> {
        let (form, mut result) = (&self.shape.form, self.product(0, picks, self.activations()));
        let Some(fusion) = form.fusion else { return result.into_iter().map(|value| value * form.o as f32).collect() };
        for (up, gate) in result.iter_mut().zip(self.product(1, picks, self.activations())) {
            *up *= match fusion {
                Fusion::Glu(Glu::Reglu) => gate.max(0.0),
                Fusion::Glu(Glu::Geglu) => gate / (1.0 + (-1.595_769 * (gate + 0.044_715 * gate.powi(3))).exp()),
                Fusion::Glu(Glu::Swiglu) | Fusion::Ffn => gate / (1.0 + (-gate).exp()),
            };
        }
        if fusion == Fusion::Ffn { self.product(2, picks, &result) } else { result }
    }

    /// The same, from the reference of other picks, whose columns stay where the pick does.
    pub fn reference_from(&self, picks: &[u32], (others, known): (&[u32], &[f32])) -> Vec<f32> {
        let changed =
            Vec::from_iter(picks.iter().zip(others).map(|(&own, &other)| if own == other { SKIPPED } else { own }));
        let (mut result, rows) = (self.reference(&changed), self.shape.result_rows() as usize);
        for (column, (own, known)) in result.chunks_mut(rows).zip(known.chunks(rows)).enumerate() {
            if picks[column] == others[column] {
                own.copy_from_slice(known);
            }
        }
        result
    }

    /// Multiplies one set of weights by rows of `activations`, each of which serves the same number of adjacent
    /// columns.
    fn product(&self, set: u32, picks: &[u32], activations: &[f32]) -> Vec<f32> {
        let [m, k] = self.shape.rows_and_depth(set).map(|size| size as usize);
        let columns_per_row = picks.len() * k / activations.len();
        let activations = ArrayView2::from_shape((picks.len() / columns_per_row, k), activations);
        let activations = activations.expect("there is a pick for each column");
        let mut columns = vec![Vec::new(); self.shape.matrices() as usize];
        (0..picks.len())
            .filter(|&column| picks[column] != SKIPPED)
            .for_each(|column| columns[picks[column] as usize].push(column));

        let slice_rows = (SLICE_VALUES / k).max(32);
        let multiply = |(expert, columns): (usize, &Vec<usize>)| {
            let rows: Vec<_> = columns.iter().map(|column| column / columns_per_row).collect();
            let (activations, blocks) = (activations.select(Axis(0), &rows), self.blocks_of(set, expert as u32));
            let slices = blocks.par_chunks(slice_rows * self.blocks_in(k as u64)).map(|blocks| {
                let values = self.values_of(blocks);
                let weights = Array2::from_shape_vec((values.len() / k, k), values).expect("slices are whole rows");
                activations.dot(&weights.t())
            });
            (expert, slices.collect::<Vec<_>>())
        };
        let used = columns.par_iter().enumerate().filter(|(_, columns)| !columns.is_empty());
        let mut result = vec![0.0; picks.len() * m];
        for (expert, slices) in used.map(multiply).collect::<Vec<_>>() {
            for (slice, products) in slices.iter().enumerate() {
                for (&column, products) in columns[expert].iter().zip(products.rows()) {
                    result[column * m + slice * slice_rows..]
                        .iter_mut()
                        .zip(products)
                        .for_each(|(to, from)| *to = *from);
                }
            }
        }
        result
    }
}

/// Mean squared errors, each divided by the mean square of the whole reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    /// Over the whole result. `f64::MAX` if any value is not finite.
    pub nmse: f64,
    /// Over the worst column.
    pub column: f64,
    pub worst_column: usize,
    /// How many values the op left as they were, and the row and column of the first.
    pub unwritten: Option<[usize; 3]>,
}

#[derive(Clone, Copy)]
pub enum Limits {
    Ordinary,
    Fused,
    /// Through this many matmuls, whose errors add up.
    FourBitActivations(u32),
}

impl Limits {
    /// The limit on NMSE, which is upstream's.
    pub fn nmse(self) -> f64 {
        match self {
            Self::Ordinary => 5e-4,
            Self::Fused => 5e-3,
            Self::FourBitActivations(matmuls) => 2e-2 * f64::from(matmuls),
        }
    }
}

/// In several sums side by side, which a compiler can keep in vectors.
fn sum_of_squares(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    let mut add = |a: &[f32], b: &[f32]| {
        for (sum, (&a, &b)) in sums.iter_mut().zip(a.iter().zip(b)) {
            *sum += term(a.into(), b.into()).powi(2);
        }
    };
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    sums.iter().sum()
}

impl Accuracy {
    /// Compares results whose columns hold `m` values. One of the wrong length is as wrong as can be.
    pub fn of(result: &[f32], reference: &[f32], m: usize) -> Self {
        let total = sum_of_squares(reference, reference, |value, _| value);
        let relative = |error: f64| if error == 0.0 { 0.0 } else { (error / total).min(f64::MAX) };
        let (mut sum, mut worst) = (if result.len() == reference.len() { 0.0 } else { f64::MAX }, (0.0, 0));
        for (column, (result, reference)) in result.chunks(m).zip(reference.chunks(m)).enumerate() {
            let error = sum_of_squares(result, reference, |a, b| a - b);
            // `min` turns NaN into the other value.
            let error = error.min(f64::INFINITY);
            sum += error;
            if error > worst.0 {
                worst = (error, column);
            }
        }
        let is_unwritten = |value: &f32| value.to_ne_bytes() == [UNWRITTEN; 4];
        let first = sum.is_infinite().then(|| result.iter().position(is_unwritten)).flatten();
        Self {
            nmse: relative(sum),
            column: relative(worst.0 * (reference.len() / m) as f64),
            worst_column: worst.1,
            unwritten: first
                .map(|first| [result.iter().filter(|value| is_unwritten(value)).count(), first % m, first / m]),
        }
    }

    /// Why the result is wrong, if it is.
    pub fn objection(&self, limits: Limits) -> Option<String> {
        let Self { nmse, column, worst_column, .. } = *self;
        let (limit, column_limit) = (limits.nmse(), limits.nmse() * COLUMN_LIMIT);
        if nmse == f64::MAX {
            Some(format!("column {worst_column} holds a NaN or an infinity, or was never written"))
        } else if nmse > limit {
            Some(format!("NMSE {nmse:.1e} is over the limit of {limit:.0e}; the worst column is {worst_column}"))
        } else if column > column_limit {
            Some(format!("column {worst_column} has error {column:.1e}, over the limit of {column_limit:.0e}"))
        } else {
            None
        }
    }
}
