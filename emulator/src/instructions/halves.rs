//! Half-precision arithmetic.

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, Words, each};
use crate::simd::Op;

/// The `f16` that starts at bit `shift` of each word.
#[inline(always)]
pub fn widen(words: &Words, shift: u32) -> [f32; LANES] {
    let mut singles = [0.0; LANES];
    each(|lane| (words[lane] >> shift) as u16).reinterpret_cast::<f16>().convert_to_f32_slice(&mut singles);
    singles
}

/// Each value rounded to the nearest `f16`, in the low half of a word.
#[inline(always)]
pub fn narrow(singles: &[f32; LANES]) -> Words {
    let mut halves = [f16::ZERO; LANES];
    halves.convert_from_f32_slice(singles);
    each(|lane| halves[lane].to_bits().into())
}

/// An `f16` is computed as a pair, since nothing reads the upper half of its slot.
pub fn decode(d: &mut Decoder, opcode: &str) -> Option<Op> {
    d.flag("rn");
    match opcode {
        "add" => pairwise(d, |a, b| a + b),
        "sub" => pairwise(d, |a, b| a - b),
        "mul" => pairwise(d, |a, b| a * b),
        _ => None,
    }
}

/// An `f32` has more than twice the digits of an `f16`, so rounding through it gives the nearest `f16`.
fn pairwise(d: &mut Decoder, f: impl Fn(f32, f32) -> f32 + Send + Sync + 'static) -> Option<Op> {
    let (result, a, b) = (d.destination::<u32>()?, d.source::<u32>()?, d.source::<u32>()?);
    op!(d, |warp| {
        let mut words = [0; LANES];
        for shift in [0, 16] {
            let (a, b) = (widen(warp.words(a.low), shift), widen(warp.words(b.low), shift));
            let halves = narrow(&each(|lane| f(a[lane], b[lane])));
            words = each(|lane| words[lane] | halves[lane] << shift);
        }
        warp.set_words(result.low, words)
    })
}
