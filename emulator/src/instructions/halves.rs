//! Half-precision arithmetic.

use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, each};
use crate::simd::Op;

/// The one NaN that these instructions give.
const NAN: f32 = f32::from_bits(0x7fff_ffff);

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
    op!(d, |warp, unit| {
        let mut words = [0; LANES];
        for shift in [0, 16] {
            let (a, b) = (warp.words(a.low), warp.words(b.low));
            let (a, b) =
                (unit.widen_halves(each(|lane| a[lane] >> shift)), unit.widen_halves(each(|lane| b[lane] >> shift)));
            let halves = unit
                .narrow_to_halves(each(|lane| Some(f(a[lane], b[lane])).filter(|own| !own.is_nan()).unwrap_or(NAN)));
            words = each(|lane| words[lane] | halves[lane] << shift);
        }
        warp.set_words(result.low, words)
    })
}
