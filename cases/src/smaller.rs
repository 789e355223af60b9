//! Reduces a shape for as long as it keeps some property.

use std::collections::BTreeSet;

use crate::{Experts, Form, Shape};

/// A `k` that is a multiple of this stays one, so that the case can still give a `pass` once its fault is mended.
const WHOLE_K: u64 = 512;

/// Sizes below `size`, least first: powers of two, and each plus one, which leaves a tile with one row.
fn below(size: u64) -> impl Iterator<Item = u64> {
    let sizes = (0..=size.ilog2()).flat_map(|power| [1 << power, (1 << power) + 1]);
    BTreeSet::from_iter(sizes.filter(|&own| own < size)).into_iter()
}

/// The ways to reduce a shape, each as candidates with the least first. Those that save most time come first.
const WAYS: [fn(&Shape) -> Vec<Shape>; 6] = [
    |shape| {
        let step = if shape.k.is_multiple_of(WHOLE_K) { WHOLE_K } else { 1 };
        below(shape.k.div_ceil(step)).map(|k| Shape { k: k * step, ..shape.clone() }).collect()
    },
    |shape| below(shape.m).map(|m| Shape { m, ..shape.clone() }).collect(),
    |shape| with_experts(shape, Shape::n_used, |experts, n_used| Experts { n_used, ..experts }),
    |shape| below(shape.n).map(|n| Shape { n, ..shape.clone() }).collect(),
    |shape| with_experts(shape, Shape::n_mats, |experts, n_mats| Experts { n_mats, ..experts }),
    |shape| {
        let (fusion, plain) = (shape.form.fusion, Form::default());
        let forms = [
            plain.clone(),
            Form { fusion, ..plain.clone() },
            Form { bs: plain.bs, nr: plain.nr, ..shape.form.clone() },
        ];
        forms.into_iter().take_while(|form| *form != shape.form).map(|form| Shape { form, ..shape.clone() }).collect()
    },
];

fn with_experts(shape: &Shape, size: fn(&Shape) -> u64, set: fn(Experts, u64) -> Experts) -> Vec<Shape> {
    below(size(shape)).map(|size| Shape { experts: shape.experts.map(|own| set(own, size)), ..shape.clone() }).collect()
}

/// A shape that `holds`, as `shape` does, and of which no one size can be made less. `holds` sees only valid shapes.
pub fn shrink<E>(mut shape: Shape, mut holds: impl FnMut(&Shape) -> Result<bool, E>) -> Result<Shape, E> {
    loop {
        let before = shape.clone();
        for way in WAYS {
            for candidate in way(&shape) {
                if candidate.check().is_ok() && holds(&candidate)? {
                    shape = candidate;
                    break;
                }
            }
        }
        if shape == before {
            return Ok(shape);
        }
    }
}
