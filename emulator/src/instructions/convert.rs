//! `cvt`.

use super::float::Subnormals;
use super::with_integer;
use crate::decoder::{Decoder, Kind, Type, op};
use crate::lanes::each;
use crate::simd::Op;

/// Keeps the low bits of a word that a type has, and extends them as its sign says.
#[derive(Clone, Copy)]
pub struct Extension {
    mask: u64,
    sign: u64,
}

impl Extension {
    pub fn of(of: Type) -> Self {
        Self { mask: u64::MAX >> (64 - of.bits), sign: u64::from(of.kind == Kind::Signed) << (of.bits - 1) }
    }

    #[inline(always)]
    pub fn to_64(self, bits: u64) -> u64 {
        (bits & self.mask ^ self.sign).wrapping_sub(self.sign)
    }

    #[inline(always)]
    pub fn to_32(self, bits: u32) -> u32 {
        (bits & self.mask as u32 ^ self.sign as u32).wrapping_sub(self.sign as u32)
    }
}

pub fn decode(d: &mut Decoder) -> Option<Op> {
    let (to, from) = (d.next_type()?, d.next_type()?);
    if to.is_integer() && from.is_integer() {
        return between_integers(d, to, from);
    }
    let (rounding, s) = (d.one_of(&["rn", "rni", "rzi", "rmi", "rpi"]), Subnormals::of(d));
    match ((to.kind, to.bits), (from.kind, from.bits), rounding) {
        ((Kind::Float, 32), (Kind::Float, 32), None) => d.unary(move |a| s.flush(a)),
        ((Kind::Float, 64), (Kind::Float, 32), None) => d.unary(move |a| f64::from(s.flush(a))),
        ((Kind::Float, 32), (Kind::Float, 64), Some("rn")) => d.unary(move |a: f64| s.flush(a as f32)),
        ((Kind::Float, 32), (Kind::Brain, _), None) => d.unary(move |a: u32| s.flush(f32::from_bits(a << 16))),
        ((Kind::Float, 32), (Kind::Float, 16), None) => {
            let (result, a) = (d.destination::<f32>()?, d.source::<u32>()?);
            op!(d, |warp, unit| {
                let singles = unit.widen_halves(*warp.words(a.low));
                warp.set(result, |lane| singles[lane])
            })
        }
        ((Kind::Float, 16), (Kind::Float, 32), Some("rn")) => to_half(d, move |a| s.flush(f32::from_bits(a))),
        // An integer that `f32` rounds is far above the greatest `f16`.
        ((Kind::Float, 16), (Kind::Signed, 32), Some("rn")) => to_half(d, |a| a as i32 as f32),
        ((Kind::HalfPair, _), (Kind::Float, 32), Some("rn")) => to_half_pair(d),
        ((Kind::Float, 32), (Kind::Signed | Kind::Unsigned, 8), Some("rn")) => {
            let extension = Extension::of(from);
            d.unary(move |a| extension.to_32(a) as i32 as f32)
        }
        ((Kind::Float, 32), _, Some("rn")) => with_integer!(from, |T| d.unary(|a: T| a as f32)),
        (_, (Kind::Float, 32), Some("rni")) => to_whole(d, to, move |a| s.flush(a).round_ties_even()),
        (_, (Kind::Float, 32), Some("rzi")) => to_whole(d, to, move |a| s.flush(a).trunc()),
        (_, (Kind::Float, 32), Some("rmi")) => to_whole(d, to, move |a| s.flush(a).floor()),
        (_, (Kind::Float, 32), Some("rpi")) => to_whole(d, to, move |a| s.flush(a).ceil()),
        _ => None,
    }
}

fn between_integers(d: &mut Decoder, to: Type, from: Type) -> Option<Op> {
    let (first, second) = (Extension::of(from), Extension::of(to));
    let wide_result = d.peek(0).and_then(|operand| d.writable(operand))?.is_wide();
    match (wide_result, from.bits == 64) {
        (true, true) => d.unary(move |a| second.to_64(a)),
        (true, false) if to.bits == 64 => {
            let signs = u32::from(from.kind == Kind::Signed).wrapping_neg();
            d.unary(move |a| {
                let low = first.to_32(a);
                u64::from((low as i32 >> 31) as u32 & signs) << 32 | u64::from(low)
            })
        }
        (true, false) => d.unary(move |a: u32| second.to_64(first.to_64(a.into()))),
        (false, _) => d.unary(move |a| second.to_32(first.to_32(a))),
    }
}

/// Like PTX, `as` saturates and turns NaN into 0.
fn to_whole(d: &mut Decoder, to: Type, round: impl Fn(f32) -> f32 + Send + Sync + 'static) -> Option<Op> {
    match (to.kind, to.bits) {
        (Kind::Float, 32) => d.unary(round),
        (Kind::Signed, 32) => d.unary(move |a| round(a) as i32),
        (Kind::Unsigned, 32) => d.unary(move |a| round(a) as u32),
        _ => None,
    }
}

fn to_half(d: &mut Decoder, single: impl Fn(u32) -> f32 + Send + Sync + 'static) -> Option<Op> {
    let (result, a) = (d.destination::<u32>()?, d.source::<u32>()?);
    op!(d, |warp, unit| {
        let a = warp.words(a.low);
        let halves = unit.narrow_to_halves(each(|lane| single(a[lane])));
        warp.set_words(result.low, halves)
    })
}

fn to_half_pair(d: &mut Decoder) -> Option<Op> {
    let (result, upper, lower) = (d.destination::<u32>()?, d.source::<f32>()?, d.source::<f32>()?);
    op!(d, |warp, unit| {
        let (upper, lower) = (warp.view(upper), warp.view(lower));
        let (upper, lower) =
            (unit.narrow_to_halves(each(|lane| upper.at(lane))), unit.narrow_to_halves(each(|lane| lower.at(lane))));
        warp.set(result, |lane| upper[lane] << 16 | lower[lane])
    })
}
