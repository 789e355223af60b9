//! `ldmatrix` and `mma.sync`.
//!
//! Both work in 8×8 fragments. Lane `4g + t` holds word `t` of row `g`: four bytes of a row of A, four bytes of a
//! column of B, or, in two registers, columns `2t` and `2t + 1` of the sums.

use super::memory::{Address, Space};
use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, Words, each};
use crate::simd::Op;
use crate::stop::{Step, Stop};
use crate::warp::Warp;
use crate::{Deed, VectorUnit};

#[inline(always)]
pub fn whole(warp: &Warp) -> Step {
    if warp.active == u32::MAX {
        Ok(())
    } else {
        Err(Stop::Unsupported("a matrix instruction in part of a warp").into())
    }
}

pub fn destinations<const N: usize>(d: &mut Decoder) -> Option<[u32; N]> {
    d.vector(N)?.iter().map(|part| Some(d.writable(part)?.low)).collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub fn sources<const N: usize>(d: &mut Decoder) -> Option<[u32; N]> {
    d.vector(N)?.iter().map(|part| Some(d.readable::<u32>(part)?.low)).collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub fn load(d: &mut Decoder) -> Option<Op> {
    d.require(&["sync", "aligned", "m8n8", "b16"])?;
    match d.one_of(&["x1", "x2", "x4"])? {
        "x1" => load_fragments::<1>(d),
        "x2" => load_fragments::<2>(d),
        _ => load_fragments::<4>(d),
    }
}

fn load_fragments<const N: usize>(d: &mut Decoder) -> Option<Op> {
    let (space, fragments) = (d.modifier(Space::named), destinations::<N>(d)?);
    let address = Address::decode(d, space)?;
    op!(d, |warp, unit| {
        whole(warp)?;
        // Each of the first 8 N lanes gives the address of one 16-byte row.
        if address.locate(warp, unit, 16, Deed::Read, u32::MAX >> (LANES - 8 * N))? != Space::Shared {
            return Err(Stop::Unsupported("`ldmatrix` outside shared memory").into());
        }
        for (fragment, slot) in fragments.into_iter().enumerate() {
            let mut bytes = [[0; 16]; 8];
            for (row, bytes) in bytes.iter_mut().enumerate() {
                *bytes = warp.shared.bytes(8 * fragment + row, 0);
            }
            warp.set_words(slot, bytemuck::cast(bytes));
        }
    })
}

pub fn multiply(d: &mut Decoder) -> Option<Op> {
    if !d.statement.mnemonic.ends_with(".row.col.s32.s8.s8.s32") {
        return None;
    }
    d.require(&["sync", "aligned", "row", "col", "s32", "s8", "s8", "s32"])?;
    match d.one_of(&["m8n8k16", "m16n8k16", "m16n8k32"])? {
        "m8n8k16" => multiply_fragments::<1, 1, 2>(d),
        "m16n8k16" => multiply_fragments::<2, 1, 4>(d),
        _ => multiply_fragments::<4, 2, 4>(d),
    }
}

/// The even and the odd bytes of each word, sign-extended to 16 bits.
#[inline(always)]
fn byte_pairs(words: &Words) -> [Words; 2] {
    let halves: [i16; 2 * LANES] = bytemuck::cast(*words);
    let (mut even, mut odd) = (halves, halves);
    for index in 0..2 * LANES {
        (even[index], odd[index]) = (halves[index] << 8 >> 8, halves[index] >> 8);
    }
    [bytemuck::cast(even), bytemuck::cast(odd)]
}

/// Adds the product of an 8×16 fragment of A and a 16×8 fragment of B to two registers of sums.
#[inline(always)]
fn accumulate(unit: VectorUnit, sums: &mut [Words], a: &Words, b: &Words) {
    let (a, b) = (byte_pairs(a), byte_pairs(b));
    macro_rules! for_words {
        ($($word:literal)*) => {$(
            for parity in 0..2 {
                let row = each(|lane| a[parity][lane & !3 | $word]);
                for column in 0..2 {
                    let products = unit.dot_halves(row, each(|lane| b[parity][8 * (lane & 3) + 4 * column + $word]));
                    sums[column] = each(|lane| sums[column][lane].wrapping_add(products[lane]));
                }
            }
        )*};
    }
    // Written out, so that each permutation of lanes is a constant.
    for_words!(0 1 2 3);
}

/// `A`, `B` and `C` count the registers of each operand.
fn multiply_fragments<const A: usize, const B: usize, const C: usize>(d: &mut Decoder) -> Option<Op> {
    let (results, a, b, c) = (destinations::<C>(d)?, sources::<A>(d)?, sources::<B>(d)?, sources::<C>(d)?);
    op!(d, |warp, unit| {
        whole(warp)?;
        let mut sums = [[0; LANES]; C];
        for (rows, sums) in sums.chunks_exact_mut(2).enumerate() {
            let mut pair = [*warp.words(c[2 * rows]), *warp.words(c[2 * rows + 1])];
            for depth in 0..B {
                accumulate(unit, &mut pair, warp.words(a[depth * C / 2 + rows]), warp.words(b[depth]));
            }
            sums.copy_from_slice(&pair);
        }
        for (slot, sums) in results.into_iter().zip(sums) {
            warp.set_words(slot, sums);
        }
    })
}
