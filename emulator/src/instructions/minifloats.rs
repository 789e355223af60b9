//! Floating-point formats of 4, 8 and 16 bits that the host has no instructions for.

use half::{bf16, f16};

use crate::decoder::Decoder;
use crate::simd::Op;

/// A format with a sign, subnormals and no infinity.
#[derive(Clone, Copy)]
pub struct Minifloat {
    exponent_bits: u32,
    mantissa_bits: u32,
    /// The code of the greatest value. The one above it, if there is room, is NaN.
    greatest: u32,
}

pub const E2M1: Minifloat = Minifloat { exponent_bits: 2, mantissa_bits: 1, greatest: 7 };
pub const E4M3: Minifloat = Minifloat { exponent_bits: 4, mantissa_bits: 3, greatest: 0x7e };

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

impl Minifloat {
    const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The value of the low bits of `code`.
    #[inline(always)]
    pub fn value(self, code: u32) -> f32 {
        let (sign, magnitude) = (code >> (self.bits() - 1) & 1, code & ((1 << (self.bits() - 1)) - 1));
        let exponent = (magnitude >> self.mantissa_bits).max(1);
        let steps = magnitude - ((exponent - 1) << self.mantissa_bits);
        let size = steps as f32 * power_of_two(exponent as i32 - self.bias() - self.mantissa_bits as i32);
        if magnitude > self.greatest { f32::NAN } else { f32::from_bits(size.to_bits() | sign << 31) }
    }

    /// The nearest code, with ties to even. Anything too large becomes the greatest.
    #[inline(always)]
    fn code(self, value: f32) -> u32 {
        let size = value.abs().min(self.value(self.greatest));
        let exponent = ((size.to_bits() >> 23) as i32 - 127).max(1 - self.bias());
        let steps = (size * power_of_two(self.mantissa_bits as i32 - exponent)).round_ties_even() as u32;
        let magnitude = (((exponent + self.bias() - 1) as u32) << self.mantissa_bits) + steps;
        if value.is_nan() {
            (1 << (self.bits() - 1)) - 1
        } else {
            magnitude | value.to_bits() >> 31 << (self.bits() - 1)
        }
    }
}

/// A power of two, in 8 bits.
#[inline(always)]
pub fn ue8m0(code: u32) -> f32 {
    f32::from_bits(match code & 0xff {
        0 => 1 << 22,
        0xff => f32::NAN.to_bits(),
        exponent => exponent << 23,
    })
}

/// The forms of `cvt` to and from these formats. Of a pair, the first operand goes in the upper half.
pub fn convert(d: &mut Decoder) -> Option<Op> {
    let (mnemonic, brain) = (d.statement.mnemonic, |value| u32::from(bf16::from_f32(value).to_bits()));
    d.require(&Vec::from_iter(mnemonic.split('.').skip(1)))?;
    let pack =
        |d: &mut Decoder, format: Minifloat| d.binary(move |a, b| format.code(a) << format.bits() | format.code(b));
    let unpack = |d: &mut Decoder, format: Minifloat| {
        let half = move |code| u32::from(f16::from_f32_const(format.value(code)).to_bits());
        d.unary(move |codes: u32| half(codes >> format.bits()) << 16 | half(codes))
    };
    match mnemonic {
        "cvt.rn.satfinite.e2m1x2.f32" => pack(d, E2M1),
        "cvt.rn.satfinite.e4m3x2.f32" => pack(d, E4M3),
        "cvt.rn.f16x2.e2m1x2" => unpack(d, E2M1),
        "cvt.rn.f16x2.e4m3x2" => unpack(d, E4M3),
        "cvt.rn.bf16x2.ue8m0x2" => {
            d.unary(|codes: u32| ue8m0(codes >> 8).to_bits() & 0xffff_0000 | ue8m0(codes).to_bits() >> 16)
        }
        "cvt.rn.bf16.f32" => d.unary(brain),
        "cvt.rn.bf16x2.f32" => d.binary(move |a, b| brain(a) << 16 | brain(b)),
        _ => None,
    }
}

pub fn is_conversion(mnemonic: &str) -> bool {
    mnemonic.starts_with("cvt.rn.bf16") || mnemonic.contains(".e2m1") || mnemonic.contains(".e4m3")
}
