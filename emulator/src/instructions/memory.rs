//! `ld` and `st`.

use super::convert::Extension;
use crate::Deed;
use crate::decoder::{Decoder, Type, op};
use crate::lanes::{LANES, each};
use crate::memories::{Address, Space, reach};
use crate::simd::Op;
use crate::syntax::Operand;
use crate::warp::{Register, split};

/// Expands `$body` for each group of the active lanes that is located together.
macro_rules! by_groups {
    (
        $warp:ident, $unit:ident, $memories:ident, $address:ident, $size:expr, $deed:expr, |$located:ident| $body:expr
    ) => {{
        let mut left = $warp.active;
        while left != 0 {
            #[allow(unused_mut)]
            let mut $located = $address.locate(reach!($warp, $memories), $unit, $size, $deed, left)?;
            left &= !$located.lanes;
            $body;
        }
    }};
}

/// The space, element type and number of elements. Hints about caches change nothing here.
fn shape(d: &mut Decoder) -> Option<(Option<Space>, Type, usize)> {
    let is_hint = |name: &str| {
        ["nc", "volatile", "weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt"].contains(&name)
            || name.starts_with("L1::")
            || (name.starts_with("L2::") && name != "L2::cache_hint")
    };
    while d.modifier(|name| is_hint(name).then_some(())).is_some() {}
    let count = d.modifier(|name| name.strip_prefix('v')?.parse().ok().filter(|count| [2, 4, 8].contains(count)));
    Some((d.modifier(Space::named), d.next_type().filter(|of| of.bits >= 8)?, count.unwrap_or(1)))
}

/// The slots of the elements, in the order of their words in memory.
fn word_slots(elements: &[Register], of: Type) -> Option<Vec<u32>> {
    let words = if of.bits == 64 { 2 } else { 1 };
    let fits = elements.iter().all(|element| element.is_wide() || words == 1);
    fits.then(|| elements.iter().flat_map(|element| [element.low, element.high].into_iter().take(words)).collect())
}

pub fn load(d: &mut Decoder) -> Option<Op> {
    let (space, of, count) = shape(d)?;
    let elements: Vec<_> = d.vector(count)?.iter().map(|part| d.writable(part)).collect::<Option<_>>()?;
    let (address, size) = (Address::decode(d, space)?, of.bits / 8 * count as u32);
    if of.bits == 64 || (of.bits == 32 && !elements.iter().any(|element| element.is_wide())) {
        let slots = word_slots(&elements, of)?;
        return match size {
            4 => load_words::<4, 1>(d, address, slots),
            8 => load_words::<8, 2>(d, address, slots),
            16 => load_words::<16, 4>(d, address, slots),
            32 => load_words::<16, 8>(d, address, slots),
            _ => None,
        };
    }
    match size {
        1 => load_extending::<1>(d, address, elements, of),
        2 => load_extending::<2>(d, address, elements, of),
        4 => load_extending::<4>(d, address, elements, of),
        8 => load_extending::<8>(d, address, elements, of),
        16 => load_extending::<16>(d, address, elements, of),
        _ => None,
    }
}

/// Loads `WORDS` words, `N` bytes at a time.
fn load_words<const N: usize, const WORDS: usize>(d: &mut Decoder, address: Address, slots: Vec<u32>) -> Option<Op> {
    let slots: [u32; WORDS] = slots.try_into().ok()?;
    op!(d, |warp, unit, memories| by_groups!(warp, unit, memories, address, 4 * WORDS as u32, Deed::Read, |located| {
        for first in 0..WORDS.div_ceil(4) {
            let words = located.gather::<N>(unit, (N * first) as u32);
            for index in 0..N / 4 {
                warp.slots[slots[4 * first + index] as usize].set(words[index], located.lanes);
            }
        }
    }))
}

/// Loads `N` bytes of elements into wider registers.
fn load_extending<const N: usize>(d: &mut Decoder, address: Address, elements: Vec<Register>, of: Type) -> Option<Op> {
    let extension = Extension::of(of);
    op!(d, |warp, unit, memories| by_groups!(warp, unit, memories, address, N as u32, Deed::Read, |located| {
        let words = located.gather::<N>(unit, 0);
        for (index, element) in (0..).zip(&elements) {
            let (words, shift) =
                (words[if N > 4 { index * of.bits / 32 % 4 } else { 0 } as usize], index * of.bits % 32);
            warp.slots[element.low as usize].set(each(|lane| extension.to_32(words[lane] >> shift)), located.lanes);
            if element.is_wide() {
                let (_, high) = split(|lane| extension.to_64((words[lane] >> shift).into()));
                warp.slots[element.high as usize].set(high, located.lanes);
            }
        }
    }))
}

pub fn store(d: &mut Decoder) -> Option<Op> {
    let (space, of, count) = shape(d).filter(|(space, ..)| *space != Some(Space::Parameters))?;
    let (address, parts) = (Address::decode(d, space)?, d.vector(count)?);
    let readable = |part| if of.bits == 64 { d.readable::<u64>(part) } else { d.readable::<u32>(part) };
    let slots = word_slots(&parts.iter().map(readable).collect::<Option<Vec<_>>>()?, of)?;
    match of.bits {
        8 => store_slots::<1>(d, address, slots),
        16 => store_slots::<2>(d, address, slots),
        _ => store_slots::<4>(d, address, slots),
    }
}

/// Stores the low `N` bytes of each slot, one after another.
fn store_slots<const N: usize>(d: &mut Decoder, address: Address, slots: Vec<u32>) -> Option<Op> {
    op!(d, |warp, unit, memories| by_groups!(
        warp,
        unit,
        memories,
        address,
        (N * slots.len()) as u32,
        Deed::Write,
        |located| {
            for (index, &slot) in slots.iter().enumerate() {
                located.scatter::<N>(unit, (N * index) as u32, &warp.slots[slot as usize].0);
            }
        }
    ))
}

/// `cp.async`. The copy is made at once, so there is never anything to wait for.
pub fn copy(d: &mut Decoder) -> Option<Op> {
    d.require(&["async"])?;
    match d.one_of(&["commit_group", "wait_all", "wait_group"]) {
        Some("wait_group") => return d.source::<u32>().and(op!(d, |_| {})),
        Some(_) => return op!(d, |_| {}),
        None => d.one_of(&["ca", "cg"]).and(d.require(&["shared", "global"]))?,
    }
    d.one_of(&["L2::64B", "L2::128B", "L2::256B"]);
    let (target, source) = (Address::decode(d, Some(Space::Shared))?, Address::decode(d, Some(Space::Global))?);
    let &Operand::Integer(size @ (4 | 8 | 16)) = d.operand()? else { return None };
    op!(d, |warp, unit, memories| by_groups!(warp, unit, memories, source, size as u32, Deed::Read, |located| {
        let (mut words, lanes) = ([[0; LANES]; 4], located.lanes);
        match size {
            16 => words = located.gather::<16>(unit, 0),
            _ => {
                for (skip, words) in (0..size as u32).step_by(4).zip(&mut words) {
                    *words = located.gather::<4>(unit, skip)[0];
                }
            }
        }
        let mut located = target.locate(reach!(warp, memories), unit, size as u32, Deed::Write, lanes)?;
        for (skip, words) in (0..size as u32).step_by(4).zip(&words) {
            located.scatter::<4>(unit, skip, words);
        }
    }))
}

/// `atom` on shared memory, where a block's lanes take their turns on one host thread.
pub fn shared_atomic(d: &mut Decoder) -> Option<Op> {
    d.require(&["shared"])?;
    let combine: fn(u32, u32) -> u32 = match (d.one_of(&["or", "add"])?, d.one_of(&["b32", "u32", "s32"])?) {
        ("or", _) => |a, b| a | b,
        _ => u32::wrapping_add,
    };
    let (result, address, operand) =
        (d.destination::<u32>()?, Address::decode(d, Some(Space::Shared))?, d.source::<u32>()?);
    op!(d, |warp, unit, memories| by_groups!(warp, unit, memories, address, 4, Deed::Atomic, |located| {
        let mut words = warp.slots[operand.low as usize].0;
        located.update::<4>(unit, 0, |lane, old| combine(old, std::mem::replace(&mut words[lane], old)));
        warp.slots[result.low as usize].set(words, located.lanes)
    }))
}
