//! Single-precision arithmetic. An `.approx` form gives the exact result, which is within its stated error.

use crate::decoder::Decoder;
use crate::simd::Op;

const SIGN: u32 = 1 << 31;

/// What an instruction does with subnormal inputs and results.
#[derive(Clone, Copy)]
pub struct Subnormals {
    /// The bits of a subnormal that survive.
    kept: u32,
}

impl Subnormals {
    pub fn of(decoder: &mut Decoder) -> Self {
        Self { kept: if decoder.flag("ftz") { SIGN } else { u32::MAX } }
    }

    #[inline(always)]
    pub fn flush(self, value: f32) -> f32 {
        let bits = value.to_bits();
        f32::from_bits(if bits & f32::INFINITY.to_bits() == 0 { bits & self.kept } else { bits })
    }
}

pub fn single(d: &mut Decoder, opcode: &str) -> Option<Op> {
    let s = Subnormals::of(d);
    macro_rules! flushed {
        ($shape:ident, |$($operand:ident),*| $body:expr) => {
            d.$shape(#[inline(always)] move |$($operand: f32),*| {
                $(let $operand = s.flush($operand);)*
                s.flush($body)
            })
        };
    }
    match (opcode, d.one_of(&["rn", "rz", "approx", "full"])) {
        ("add", None | Some("rn")) => flushed!(binary, |a, b| a + b),
        ("add", Some("rz")) => flushed!(binary, |a, b| add_towards_zero(a, b)),
        ("sub", None | Some("rn")) => flushed!(binary, |a, b| a - b),
        ("mul", None | Some("rn")) => flushed!(binary, |a, b| a * b),
        ("fma" | "mad", Some("rn")) => flushed!(ternary, |a, b, c| a.mul_add(b, c)),
        ("div", Some("rn" | "full")) => flushed!(binary, |a, b| a / b),
        // Defined as a * (1 / b), with 0 for the reciprocal of anything above 2^126.
        ("div", Some("approx")) => flushed!(binary, |a, b| a * Subnormals { kept: SIGN }.flush(b.recip())),
        ("rcp", Some("rn" | "approx")) => flushed!(unary, |a| a.recip()),
        ("sqrt", Some("rn" | "approx")) => flushed!(unary, |a| a.sqrt()),
        ("lg2", Some("approx")) => flushed!(unary, |a| a.log2()),
        ("ex2", Some("approx")) => flushed!(unary, |a| a.exp2()),
        ("tanh", Some("approx")) => flushed!(unary, |a| a.tanh()),
        ("abs", None) => flushed!(unary, |a| a.abs()),
        ("neg", None) => flushed!(unary, |a| -a),
        ("min", None) => {
            flushed!(binary, |a, b| if a == b { f32::from_bits(a.to_bits() | b.to_bits()) } else { a.min(b) })
        }
        ("max", None) => {
            flushed!(binary, |a, b| if a == b { f32::from_bits(a.to_bits() & b.to_bits()) } else { a.max(b) })
        }
        ("copysign", None) => d.binary(|sign: f32, magnitude: f32| magnitude.copysign(sign)),
        _ => None,
    }
}

/// Rounds to nearest, works out the exact error of that, and steps back if it went away from zero.
#[inline(always)]
fn add_towards_zero(a: f32, b: f32) -> f32 {
    let sum = a + b;
    let (larger, smaller) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let error = smaller - (sum - larger);
    let overshot = (error < 0.0) & (sum > 0.0) | (error > 0.0) & (sum < 0.0);
    f32::from_bits(sum.to_bits() - u32::from(overshot))
}
