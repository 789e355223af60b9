//! Integer arithmetic.

use super::matrix::SIGNS;
use super::{with_integer, with_word};
use crate::decoder::{Decoder, Kind, Type, op};
use crate::lanes::{LANES, each};
use crate::simd::Op;

pub fn decode(d: &mut Decoder, opcode: &str, of: Type) -> Option<Op> {
    match (opcode, d.one_of(&["lo", "hi", "wide"])) {
        ("add", None) if of.bits == 64 => d.binary(add_by_halves),
        ("add", None) => with_word!(of, |T| d.binary(T::wrapping_add)),
        ("sub", None) => with_word!(of, |T| d.binary(T::wrapping_sub)),
        ("neg", None) => with_word!(of, |T| d.unary(T::wrapping_neg)),
        ("mul", Some("lo")) => with_word!(of, |T| d.binary(T::wrapping_mul)),
        ("mad", Some("lo")) => with_word!(of, |T| d.ternary(|a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c))),
        ("mul", Some("hi")) => {
            with_integer!(of, |T, Wide| d.binary(|a: T, b: T| ((Wide::from(a) * Wide::from(b)) >> T::BITS) as T))
        }
        ("mul" | "mad", Some("wide")) => widening(d, of, opcode == "mad"),
        ("min", None) => with_integer!(of, |T| d.binary(T::min)),
        ("max", None) => with_integer!(of, |T| d.binary(T::max)),
        ("abs", None) if of.kind == Kind::Signed => with_integer!(of, |T| d.unary(|a: T| a.abs_diff(0) as T)),
        // PTX leaves the result of a division by zero to the machine. NVIDIA's give all ones.
        ("div", None) => with_integer!(of, |T| d.costly_binary(|a: T, b| if b == 0 { !0 } else { a.wrapping_div(b) })),
        ("rem", None) => with_integer!(of, |T| d.costly_binary(|a: T, b| if b == 0 { !0 } else { a.wrapping_rem(b) })),
        _ => None,
    }
}

/// A register keeps its halves apart, and this saves putting them together.
#[inline(always)]
fn add_by_halves(a: u64, b: u64) -> u64 {
    let low = (a as u32).wrapping_add(b as u32);
    let high = ((a >> 32) as u32).wrapping_add((b >> 32) as u32).wrapping_add((low < a as u32).into());
    u64::from(high) << 32 | u64::from(low)
}

fn widening(d: &mut Decoder, of: Type, add: bool) -> Option<Op> {
    macro_rules! from_to {
        ($narrow:ty, $wide:ty) => {{
            let product = |a: $narrow, b: $narrow| <$wide>::from(a) * <$wide>::from(b);
            if add { d.ternary(move |a, b, c| product(a, b).wrapping_add(c)) } else { d.binary(product) }
        }};
    }
    match (of.kind, of.bits) {
        (Kind::Signed, 16) => from_to!(i16, i32),
        (Kind::Signed, 32) => from_to!(i32, i64),
        (Kind::Unsigned, 16) => from_to!(u16, u32),
        (Kind::Unsigned, 32) => from_to!(u32, u64),
        _ => None,
    }
}

/// `dp4a`
pub fn dot_bytes(d: &mut Decoder) -> Option<Op> {
    let mut is_signed = || d.one_of(&["s32", "u32"]).map(|name| name == "s32");
    // Flipping a byte's top bit adds 128 to a signed one, or takes 128 from an unsigned one.
    let (a_flip, b_flip) = (if is_signed()? { SIGNS } else { 0 }, if is_signed()? { 0 } else { SIGNS });
    let (result, a, b, c) = (d.destination::<u32>()?, d.source::<u32>()?, d.source::<u32>()?, d.source::<u32>()?);
    op!(d, |warp, unit| {
        let (a, b) = (warp.words(a.low), warp.words(b.low));
        let (a, b) = (each(|lane| a[lane] ^ a_flip), each(|lane| b[lane] ^ b_flip));
        let sums = unit.dot_bytes(*warp.words(c.low), a, b);
        let excess = unit.dot_bytes(unit.dot_bytes([0; LANES], a, [b_flip; LANES]), [a_flip; LANES], b);
        let constant = u32::from(a_flip & b_flip != 0) * 4 * 128 * 128;
        warp.set(result, |lane| sums[lane].wrapping_sub(excess[lane]).wrapping_sub(constant))
    })
}
