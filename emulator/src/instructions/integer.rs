//! Integer arithmetic.

use super::{with_integer, with_word};
use crate::decoder::{Decoder, Kind, Type};
use crate::simd::Op;

pub fn decode(d: &mut Decoder, opcode: &str, of: Type) -> Option<Op> {
    match (opcode, d.one_of(&["lo", "hi", "wide"])) {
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
    let mut sign_mask = || d.one_of(&["s32", "u32"]).map(|name| if name == "s32" { -1 } else { 0xff });
    let (a_mask, b_mask) = (sign_mask()?, sign_mask()?);
    let byte = |word: i32, index: u32, mask: i32| (word << (24 - 8 * index) >> 24) & mask;
    d.ternary(move |a, b, c: i32| {
        let product = |index| byte(a, index, a_mask) * byte(b, index, b_mask);
        c.wrapping_add(product(0) + product(1) + product(2) + product(3))
    })
}
