//! `ldmatrix` and `mma.sync`.
//!
//! Both work in 8×8 fragments. Lane `4g + t` holds word `t` of row `g`: four bytes of a row of A, four bytes of a
//! column of B, or, in two registers, columns `2t` and `2t + 1` of the sums.

use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, QUADS, Words, each};
use crate::memories::{Address, Space, reach};
use crate::simd::Op;
use crate::stop::{Step, Stop};
use crate::warp::Warp;
use crate::{Deed, VectorUnit};

/// The top bit of each byte.
pub const SIGNS: u32 = 0x8080_8080;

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
    const NOT_SHARED: Stop = Stop::Unsupported("`ldmatrix` outside shared memory");
    let (space, fragments) = (d.modifier(Space::named), destinations::<N>(d)?);
    let address = Address::decode(d, space)?;
    op!(d, |warp, unit, memories| {
        whole(warp)?;
        if address.first_space(&warp.slots) != Space::Shared {
            return Err(NOT_SHARED.into());
        }
        // Each of the first 8 N lanes gives the address of one 16-byte row.
        let lanes = u32::MAX >> (LANES - 8 * N);
        let located = address.locate(reach!(warp, memories), unit, 16, Deed::Read, lanes)?;
        if located.lanes != lanes {
            return Err(NOT_SHARED.into());
        }
        for (fragment, slot) in fragments.into_iter().enumerate() {
            warp.slots[slot as usize].0 = located.rows(unit, 8 * fragment);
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

/// For each of the two columns of a lane's sums, each of the four words of that column in a fragment of B.
#[inline(always)]
fn columns(unit: VectorUnit, b: &Words) -> [[Words; 4]; 2] {
    let quads: [_; QUADS] = bytemuck::cast(*b);
    macro_rules! of_columns {
 ($($column:literal)*) => { unit.transpose([$(unit.join([quads[$column]; QUADS])),*]) };
 }
    [of_columns!(0 2 4 6), of_columns!(1 3 5 7)]
}

/// `A`, `B` and `C` count the registers of each operand.
fn multiply_fragments<const A: usize, const B: usize, const C: usize>(d: &mut Decoder) -> Option<Op> {
    let (results, a, b, c) = (destinations::<C>(d)?, sources::<A>(d)?, sources::<B>(d)?, sources::<C>(d)?);
    op!(d, |warp, unit| {
        whole(warp)?;
        // Each byte of A is made unsigned by adding 128, which adds `excess` to the sums of a column.
        let (mut sums, mut excess) = ([[0; LANES]; C], [[0; LANES]; 2]);
        for depth in 0..B {
            let columns = columns(unit, warp.words(b[depth]));
            macro_rules! for_words {
                ($($word:literal)*) => {$(
                    for (column, excess) in excess.iter_mut().enumerate() {
                        *excess = unit.dot_bytes(*excess, [SIGNS; LANES], columns[column][$word]);
                    }
                    for (register, sums) in sums.iter_mut().enumerate() {
                        let rows = warp.words(a[depth * C / 2 + register / 2]);
                        let row = unit.spread::<{ 0x55 * $word }>(each(|lane| rows[lane] ^ SIGNS));
                        *sums = unit.dot_bytes(*sums, row, columns[register % 2][$word]);
                    }
                )*};
            }
            for_words!(0 1 2 3);
        }
        for (register, sums) in sums.iter_mut().enumerate() {
            let before = warp.words(c[register]);
            *sums = each(|lane| sums[lane].wrapping_add(before[lane]).wrapping_sub(excess[register % 2][lane]));
        }
        for register in 0..C {
            warp.slots[results[register] as usize].0 = sums[register];
        }
    })
}
