//! `mov` and `cvta`.

use super::with_word;
use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, each};
use crate::memories::Space;
use crate::simd::Op;
use crate::syntax::Operand;

pub fn mov(d: &mut Decoder) -> Option<Op> {
    let of = d.next_type()?;
    match (d.peek(0)?, d.peek(1)?) {
        (_, Operand::Vector(parts)) => pack(d, of.bits, parts.len()),
        (Operand::Vector(parts), _) => unpack(d, of.bits, parts.len()),
        _ => with_word!(of, |T| d.unary(|a: T| a)),
    }
}

/// The width of each of `count` parts of a value.
fn part_bits(bits: u32, count: usize) -> Option<u32> {
    matches!((bits, count), (16, 2) | (32 | 64, 2 | 4)).then(|| bits / count as u32)
}

fn pack(d: &mut Decoder, bits: u32, count: usize) -> Option<Op> {
    let (width, result) = (part_bits(bits, count)?, d.operand().and_then(|operand| d.writable(operand))?);
    let parts: Vec<_> = d.vector(count)?.iter().map(|part| d.readable::<u32>(part)).collect::<Option<_>>()?;
    let mask = u32::MAX >> (32 - width);
    op!(d, |warp| {
        for (slot, parts) in [result.low, result.high].into_iter().zip(parts.chunks((32 / width) as usize)) {
            let mut words = [0; LANES];
            for (index, part) in parts.iter().enumerate() {
                let part = warp.words(part.low);
                words = each(|lane| words[lane] | (part[lane] & mask) << (index as u32 * width));
            }
            warp.set_words(slot, words);
        }
    })
}

fn unpack(d: &mut Decoder, bits: u32, count: usize) -> Option<Op> {
    let width = part_bits(bits, count)?;
    let parts: Vec<_> = d.vector(count)?.iter().map(|part| d.writable(part)).collect::<Option<_>>()?;
    let whole = if bits == 64 { d.source::<u64>() } else { d.source::<u32>() }?;
    op!(d, |warp| {
        for (index, part) in parts.iter().enumerate() {
            let first_bit = index as u32 * width;
            let words = warp.words(if first_bit < 32 { whole.low } else { whole.high });
            let words = each(|lane| words[lane] >> (first_bit % 32));
            warp.set_words(part.low, words);
        }
    })
}

pub fn convert_address(d: &mut Decoder) -> Option<Op> {
    d.require(&["u64"])?;
    let window = d.modifier(Space::named)?.window();
    let change = if d.flag("to") { window.wrapping_neg() } else { window };
    d.unary(move |address: u64| address.wrapping_add(change))
}
