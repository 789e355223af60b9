use std::collections::BTreeSet;

use padgate_cases::{Accuracy, Codec, Inputs, Layout, Limits, Routing, Shape, WeightType};

/// Four values to a block, a byte each.
struct Bytes(WeightType);

impl Codec for Bytes {
    fn weight_type(&self) -> &WeightType {
        &self.0
    }
    fn blocks(&self, noise: &[f32]) -> Vec<u8> {
        noise.iter().map(|value| (value * 127.0) as i8 as u8).collect()
    }
    fn dequantise(&self, blocks: &[u8]) -> Vec<f32> {
        blocks.iter().map(|&byte| f32::from(byte as i8)).collect()
    }
}

fn codec() -> Bytes {
    Bytes(WeightType { name: "bytes".to_owned(), block_values: 4, block_bytes: 4, ..WeightType::default() })
}

fn routed(rest: &str) -> Shape {
    format!("MUL_MAT_ID(type_a=bytes,n_mats=5,{rest})").parse().unwrap()
}

fn inputs(shape: &Shape, seed: u64) -> Inputs {
    Inputs::new(shape, seed, &codec(), None, Inputs::palette(seed, &codec()))
}

fn weights(inputs: &Inputs, expert: u32) -> Vec<u8> {
    inputs.weights(0, &[expert]).next().unwrap().1.to_vec()
}

#[test]
fn adjacent_experts_come_in_one_piece() {
    let inputs = inputs(&routed("n_used=2,m=8,n=2,k=32"), 1);
    let [first, second, last] = [1, 2, 4].map(|expert| weights(&inputs, expert));
    assert_eq!(
        Vec::from_iter(inputs.weights(0, &[4, 2, 1, 2])),
        [(1, [first, second].concat().into()), (4, last.into())]
    );
}

#[test]
fn a_reference_made_from_another_is_the_same() {
    for shape in
        [routed("n_used=3,b=1,m=7,n=6,k=24"), "MOE_FFN(type_a=bytes,n_mats=5,n_used=2,m=8,n=3,k=12)".parse().unwrap()]
    {
        let (inputs, [packed, uniform]) =
            (inputs(&shape, 1), [Layout::Packed, Layout::Uniform].map(|own| own.picks(&shape, 1)));
        let made = inputs.reference_from(&uniform, (&packed, &inputs.reference(&packed)));
        assert!(Accuracy::of(&made, &inputs.reference(&uniform), shape.result_rows() as usize).column < 1e-9);
    }
}

#[test]
fn the_reference_is_the_plain_product() {
    let dense = "MUL_MAT(type_a=bytes,m=70,n=3,k=4096)".parse().unwrap();
    for shape in [routed("n_used=3,b=0,m=7,n=6,k=24"), routed("n_used=3,b=1,m=7,n=6,k=24"), dense] {
        let (inputs, picks, k) = (inputs(&shape, 1), Layout::Uniform.picks(&shape, 1), shape.k as usize);
        let mut expected = Vec::new();
        for (column, &expert) in picks.iter().enumerate() {
            let row = if shape.experts.is_some_and(|experts| experts.broadcast) { column / 3 } else { column };
            let (weights, activations) =
                (codec().dequantise(&weights(&inputs, expert)), &inputs.activations()[row * k..]);
            expected.extend(
                weights.chunks(k).map(|weights| weights.iter().zip(activations).map(|(a, b)| a * b).sum::<f32>()),
            );
        }
        assert!(Accuracy::of(&inputs.reference(&picks), &expected, shape.m as usize).column < 1e-9);
    }
}

#[test]
fn inputs_follow_the_seed_and_differ_between_experts() {
    let shape = routed("n_used=2,m=8,n=2,k=32");
    assert_eq!(weights(&inputs(&shape, 1), 0), weights(&inputs(&shape, 1), 0));
    assert_ne!(weights(&inputs(&shape, 1), 0), weights(&inputs(&shape, 1), 1));
    assert_ne!(weights(&inputs(&shape, 1), 0), weights(&inputs(&shape, 2), 0));
    assert_ne!(inputs(&shape, 1).activations(), inputs(&shape, 2).activations());
}

#[test]
fn one_lost_column_in_thousands_is_wrong_though_the_mean_is_fine() {
    let shape = routed("n_used=4,m=64,n=2000,k=32");
    let reference = inputs(&shape, 1).reference(&Layout::Packed.picks(&shape, 1));
    let judge = |change: fn(&mut Vec<f32>)| {
        let mut result = reference.clone();
        change(&mut result);
        let accuracy = Accuracy::of(&result, &reference, 64);
        (accuracy.nmse < 5e-4, accuracy.objection(Limits::Ordinary).unwrap_or_default())
    };
    assert_eq!(judge(|result| result.iter_mut().for_each(|value| *value *= 1.01)), (true, String::new()));
    assert!(
        matches!(judge(|result| result[640..704].fill(0.0)), (true, text) if text.starts_with("column 10 has error"))
    );
    assert!(judge(|result| result[65] = f32::NAN).1.starts_with("column 1 holds a NaN"));
    assert!(!judge(|result| result.truncate(64)).1.is_empty());
}

#[test]
fn routings_are_as_described() {
    let shape = routed("n_used=2,m=1,n=3,k=4");
    assert_eq!(Layout::Packed.picks(&shape, 1), [0, 1, 0, 1, 0, 1]);
    assert_eq!(Layout::Spilled.picks(&shape, 1), [0, 1, 0, 1, 0, 2]);
    assert_eq!([Layout::Packed, Layout::Spilled].map(|layout| layout.last_tile_columns(&shape, 1, 8)), [3, 1]);
    assert_eq!(Routing::Worst.layouts(&routed("n_used=5,m=1,n=3,k=4")), [Layout::Packed]);
    let uniform = Layout::Uniform.picks(&routed("n_used=4,m=1,n=50,k=4"), 1);
    assert!(uniform.chunks(4).all(|token| BTreeSet::from_iter(token).len() == 4));
    assert!(BTreeSet::from_iter(uniform).into_iter().eq(0..5));
    assert!(Layout::Repeated.picks(&routed("n_used=3,m=1,n=9,k=4"), 1).chunks(3).all(|token| token[..2] == [0, 0]));
}
