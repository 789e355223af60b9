//! Logic, shifts and bit fields.

use super::{with_integer, with_word};
use crate::decoder::{Decoder, Kind, op};
use crate::lanes::each;
use crate::simd::Op;
use crate::syntax::Operand;

pub fn decode(d: &mut Decoder, opcode: &str) -> Option<Op> {
    let of = d.next_type()?;
    match (opcode, of.kind, of.bits) {
        ("and", Kind::Predicate, _) => d.binary(|a: bool, b: bool| a & b),
        ("or", Kind::Predicate, _) => d.binary(|a: bool, b: bool| a | b),
        ("xor", Kind::Predicate, _) => d.binary(|a: bool, b: bool| a ^ b),
        ("not", Kind::Predicate, _) => d.unary(|a: bool| !a),
        ("and", Kind::Bits, _) => with_word!(of, |T| d.binary(|a: T, b: T| a & b)),
        ("or", Kind::Bits, _) => with_word!(of, |T| d.binary(|a: T, b: T| a | b)),
        ("xor", Kind::Bits, _) => with_word!(of, |T| d.binary(|a: T, b: T| a ^ b)),
        ("not", Kind::Bits, _) => with_word!(of, |T| d.unary(|a: T| !a)),
        ("shl", Kind::Bits, _) => with_word!(of, |T| d.binary(T::unbounded_shl)),
        ("shr", ..) => with_integer!(of, |T| d.binary(T::unbounded_shr)),
        ("popc", Kind::Bits, 32 | 64) => with_word!(of, |T| d.unary(T::count_ones)),
        ("clz", Kind::Bits, 32 | 64) => with_word!(of, |T| d.unary(T::leading_zeros)),
        ("shf", Kind::Bits, 32) => funnel_shift(d),
        ("bfe", Kind::Signed | Kind::Unsigned, 32 | 64) => with_integer!(of, |T| {
            d.ternary(|a: T, position: u32, length: u32| {
                let (shifted, unused) = (a.unbounded_shr(position & 0xff), T::BITS.saturating_sub(length & 0xff));
                shifted.unbounded_shl(unused).unbounded_shr(unused)
            })
        }),
        ("bfi", Kind::Bits, 32) => insert_field(d),
        // How nvcc spreads each byte's sign, in saturating arithmetic on bytes.
        ("prmt", Kind::Bits, 32) if d.peek(3) == Some(&Operand::Integer(0xba98)) => {
            d.ternary(|a: u32, _: u32, _: u32| where_set(a, 7))
        }
        ("prmt", Kind::Bits, 32) => permute(d),
        _ => None,
    }
}

fn funnel_shift(d: &mut Decoder) -> Option<Op> {
    let (left, wrap) = (d.one_of(&["l", "r"])? == "l", d.one_of(&["wrap", "clamp"])? == "wrap");
    d.ternary(move |low: u32, high: u32, amount: u32| {
        let amount = if wrap { amount & 31 } else { amount.min(32) };
        ((u64::from(high) << 32 | u64::from(low)) >> if left { 32 - amount } else { amount }) as u32
    })
}

fn insert_field(d: &mut Decoder) -> Option<Op> {
    let result = d.destination::<u32>()?;
    let sources = [d.source::<u32>()?, d.source::<u32>()?, d.source::<u32>()?, d.source::<u32>()?];
    op!(d, |warp| {
        let source = |index: usize| warp.words(sources[index].low);
        let (field, base, position, length) = (source(0), source(1), source(2), source(3));
        let words = each(|lane| {
            let position = position[lane] & 0xff;
            let mask = (!u32::MAX.unbounded_shl(length[lane] & 0xff)).unbounded_shl(position);
            base[lane] & !mask | field[lane].unbounded_shl(position) & mask
        });
        warp.set_words(result.low, words)
    })
}

/// All ones in each byte of a word that has this bit set.
#[inline(always)]
fn where_set(word: u32, bit: u32) -> u32 {
    (word >> bit & 0x0101_0101) * 0xff
}

fn permute(d: &mut Decoder) -> Option<Op> {
    let (result, a, b, selectors) =
        (d.destination::<u32>()?, d.source::<u32>()?, d.source::<u32>()?, d.source::<u32>()?);
    op!(d, |warp, unit| {
        // Each of the four selectors moves to the byte that it is for.
        let selectors = warp.words(selectors.low);
        let selectors = each(|lane| {
            let pairs = selectors[lane] & 0xff | selectors[lane] << 8 & 0xff_0000;
            (pairs | pairs << 4) & 0x0f0f_0f0f
        });
        let (a, b) = (unit.pick_bytes(*warp.words(a.low), selectors), unit.pick_bytes(*warp.words(b.low), selectors));
        warp.set(result, |lane| {
            let choose = |bit, clear: u32, set: u32| clear ^ (clear ^ set) & where_set(selectors[lane], bit);
            let picked = choose(2, a[lane], b[lane]);
            choose(3, picked, where_set(picked, 7))
        })
    })
}
