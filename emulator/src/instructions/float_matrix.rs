//! `mma.sync` on floating-point elements, with `f32` sums.
//!
//! With `E` elements to a register, lane `4g + t` holds elements `tE` to `tE + E - 1` of a stretch of row `g` of A, or
//! of column `g` of B. A's registers alternate between rows `g` and `g + 8`.

use super::matrix::{destinations, sources, whole};
use super::minifloats::{E2M1, E4M3, ue8m0};
use crate::VectorUnit;
use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, Words, each};
use crate::simd::Op;
use crate::syntax::Operand;

/// Gives one element of each lane's register.
trait Elements: Fn(VectorUnit, &Words, u32) -> [f32; LANES] + Send + Sync + 'static {}
impl<F: Fn(VectorUnit, &Words, u32) -> [f32; LANES] + Send + Sync + 'static> Elements for F {}

/// Gives the scale of the 16 elements with some number, from a register of scales.
type Scale = fn(u32, usize) -> f32;

pub fn multiply(d: &mut Decoder) -> Option<Op> {
    let mnemonic = d.statement.mnemonic;
    d.require(&Vec::from_iter(mnemonic.split('.').skip(1)))?;
    macro_rules! elements {
        (|$word:ident, $index:ident| $value:expr) => {
            |_, words: &Words, $index: u32| {
                each(|lane| {
                    let $word = words[lane];
                    $value
                })
            }
        };
    }
    let halves =
        |unit: VectorUnit, words: &Words, index: u32| unit.widen_halves(each(|lane| words[lane] >> (16 * index)));
    let nibbles = elements!(|word, index| E2M1.value(word >> (4 * index)));
    match mnemonic.strip_prefix("mma.sync.aligned.")? {
        "m16n8k8.row.col.f32.f16.f16.f32" => fragments::<2, 1>(d, 2, halves, None),
        "m16n8k16.row.col.f32.f16.f16.f32" => fragments::<4, 2>(d, 2, halves, None),
        "m16n8k16.row.col.f32.bf16.bf16.f32" => {
            fragments::<4, 2>(d, 2, elements!(|word, index| f32::from_bits(word >> (16 * index) << 16)), None)
        }
        "m16n8k8.row.col.f32.tf32.tf32.f32" => {
            fragments::<4, 2>(d, 1, elements!(|word, _index| f32::from_bits(word & !0x1fff)), None)
        }
        "kind::mxf4.block_scale.scale_vec::2X.m16n8k64.row.col.f32.e2m1.e2m1.f32.ue8m0" => {
            fragments::<4, 2>(d, 8, nibbles, Some(|scales, group| ue8m0(scales >> (group / 2 * 8))))
        }
        "kind::mxf4nvf4.block_scale.scale_vec::4X.m16n8k64.row.col.f32.e2m1.e2m1.f32.ue4m3" => {
            fragments::<4, 2>(d, 8, nibbles, Some(|scales, group| E4M3.value(scales >> (8 * group) & 0x7f)))
        }
        _ => None,
    }
}

/// A register of scales, with the selectors that take its first bytes from the first lanes of each four.
fn scales(d: &mut Decoder) -> Option<u32> {
    let slot = d.source::<u32>()?.low;
    (d.vector(2)? == [Operand::Integer(0), Operand::Integer(0)]).then_some(slot)
}

/// `A` and `B` count the registers of each operand.
fn fragments<const A: usize, const B: usize>(
    d: &mut Decoder,
    per_register: u32,
    elements: impl Elements,
    scale: Option<Scale>,
) -> Option<Op> {
    let (results, a, b, c) = (destinations::<4>(d)?, sources::<A>(d)?, sources::<B>(d)?, sources::<4>(d)?);
    let scaling = match scale {
        Some(scale) => Some((scale, scales(d)?, scales(d)?)),
        None => None,
    };
    op!(d, |warp, unit| {
        whole(warp)?;
        let mut sums = [[0.0; LANES]; 4];
        for (sums, slot) in sums.iter_mut().zip(c) {
            *sums = each(|lane| f32::from_bits(warp.words(slot)[lane]));
        }
        for depth in 0..B {
            // For rows g, rows g + 8, and columns: the factor of each lane's elements.
            let mut factors = [[1.0; LANES]; 3];
            if let Some((scale, a, b)) = scaling {
                for (factors, (slot, holder)) in factors.iter_mut().zip([(a, 0), (a, 1), (b, 0)]) {
                    *factors = each(|lane| scale(warp.words(slot)[lane & !3 | holder], 2 * depth + lane % 4 / 2));
                }
            }
            for index in 0..per_register {
                let mut values = factors;
                for (values, slot) in values.iter_mut().zip([a[2 * depth], a[2 * depth + 1], b[depth]]) {
                    let elements = elements(unit, warp.words(slot), index);
                    *values = each(|lane| values[lane] * elements[lane]);
                }
                accumulate(&mut sums, &values);
            }
        }
        for (slot, sums) in results.into_iter().zip(sums) {
            warp.set_words(slot, each(|lane| sums[lane].to_bits()));
        }
    })
}

#[inline(always)]
fn accumulate(sums: &mut [[f32; LANES]; 4], [upper, lower, columns]: &[[f32; LANES]; 3]) {
    macro_rules! for_holders {
        ($($holder:literal)*) => {$(
            for (register, sums) in sums.iter_mut().enumerate() {
                let rows = if register < 2 { upper } else { lower };
                *sums = each(|lane| sums[lane] + rows[lane & !3 | $holder] * columns[8 * (lane & 3) + 4 * (register % 2) + $holder]);
            }
        )*};
    }
    // Written out, so that each permutation of lanes is a constant.
    for_holders!(0 1 2 3);
}
