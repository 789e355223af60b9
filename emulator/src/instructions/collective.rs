//! Instructions in which the lanes of a warp exchange values.

use crate::VectorUnit;
use crate::decoder::{Decoder, op};
use crate::lanes::{LANES, Words, each, members};
use crate::simd::Op;
use crate::stop::Step;
use crate::warp::{Register, Warp};

/// Each lane's member mask, once it is known that all those members are here.
#[inline(always)]
fn member_masks(warp: &Warp, masks: Register) -> Step<Words> {
    let masks = warp.words(masks.low);
    let masks = each(|lane| masks[lane] & (warp.active >> lane & 1).wrapping_neg());
    if warp.live != warp.active {
        warp.converged(masks.iter().fold(0, |all, mask| all | mask))?;
    }
    Ok(each(|lane| masks[lane] & warp.active))
}

pub fn shuffle(d: &mut Decoder) -> Option<Op> {
    d.require(&["sync", "b32"])?;
    // Each mode gives the lane to read, from the lane itself, operand b and the segment mask.
    match d.one_of(&["up", "down", "bfly", "idx"])? {
        "up" => shuffle_by(d, true, |lane, b, _| lane - b),
        "down" => shuffle_by(d, false, |lane, b, _| lane + b),
        "bfly" => shuffle_by(d, false, |lane, b, _| lane ^ b),
        _ => shuffle_by(d, false, |lane, b, segment| lane & segment | b & !segment),
    }
}

fn shuffle_by(d: &mut Decoder, up: bool, pick: impl Fn(i32, i32, i32) -> i32 + Send + Sync + 'static) -> Option<Op> {
    let (result, in_range) = d.destination_pair()?;
    let (a, b, c, masks) = (d.source::<u32>()?, d.source::<u32>()?, d.source::<u32>()?, d.source::<u32>()?);
    op!(d, |warp, unit| {
        member_masks(warp, masks)?;
        let (a, b, c) = (warp.words(a.low), warp.view::<i32>(b), warp.view::<i32>(c));
        let sources = each(|index| {
            let (lane, segment) = (index as i32, c.at(index) >> 8 & 31);
            let (source, limit) = (pick(lane, b.at(index) & 31, segment), lane & segment | c.at(index) & 31 & !segment);
            if (up && source >= limit) || (!up && source <= limit) { source } else { -1 }
        });
        let words = unit.permute(a, each(|lane| if sources[lane] < 0 { lane as u32 } else { sources[lane] as u32 }));
        warp.set_words(result.low, words);
        if let Some(in_range) = in_range {
            warp.set(in_range, |lane| sources[lane] >= 0);
        }
    })
}

/// The lanes in which a predicate, negated or not, holds.
#[inline(always)]
fn ayes(warp: &Warp, unit: VectorUnit, (votes, negated): (Register, bool)) -> u32 {
    unit.nonzero(*warp.words(votes.low)) ^ u32::from(negated).wrapping_neg()
}

pub fn vote(d: &mut Decoder) -> Option<Op> {
    d.require(&["sync"])?;
    let tally: fn(u32, u32) -> u32 = match (d.one_of(&["all", "any", "uni", "ballot"])?, d.one_of(&["pred", "b32"])?) {
        ("all", "pred") => |ayes, voters| (ayes == voters).into(),
        ("any", "pred") => |ayes, _| (ayes != 0).into(),
        ("uni", "pred") => |ayes, voters| (ayes == 0 || ayes == voters).into(),
        ("ballot", "b32") => |ayes, _| ayes,
        _ => return None,
    };
    let result = d.destination::<u32>()?;
    let (votes, masks) = (d.operand().and_then(|operand| d.predicate(operand))?, d.source::<u32>()?);
    op!(d, |warp, unit| {
        let (masks, ayes) = (member_masks(warp, masks)?, ayes(warp, unit, votes));
        warp.set_words(result.low, by_group(unit, &masks, warp.active, |voters| tally(ayes & voters, voters)))
    })
}

pub fn reduce(d: &mut Decoder) -> Option<Op> {
    d.require(&["sync"])?;
    let combine: fn(u32, u32) -> u32 = match (d.one_of(&["add", "min", "max"])?, d.one_of(&["s32", "u32"])?) {
        ("add", _) => u32::wrapping_add,
        ("min", "u32") => u32::min,
        ("max", "u32") => u32::max,
        ("min", _) => |a, b| (a as i32).min(b as i32) as u32,
        _ => |a, b| (a as i32).max(b as i32) as u32,
    };
    let (result, a, masks) = (d.destination::<u32>()?, d.source::<u32>()?, d.source::<u32>()?);
    op!(d, |warp, unit| {
        let (masks, a) = (member_masks(warp, masks)?, warp.words(a.low));
        let total = |group| members(group).map(|lane| a[lane]).reduce(combine).unwrap_or(0);
        let words = by_group(unit, &masks, warp.active, total);
        warp.set_words(result.low, words)
    })
}

/// What `result` gives for each lane's mask. Usually all have the same one.
#[inline(always)]
fn by_group(unit: VectorUnit, masks: &Words, active: u32, result: impl Fn(u32) -> u32) -> Words {
    if unit.differing(*masks, [active; LANES]) & active == 0 {
        [result(active); LANES]
    } else {
        each(|lane| result(masks[lane]))
    }
}

/// `bar.warp.sync`
pub fn warp_barrier(d: &mut Decoder) -> Option<Op> {
    d.require(&["warp", "sync"])?;
    let masks = d.source::<u32>()?;
    op!(d, |warp, _, memories| {
        member_masks(warp, masks)?;
        if let Some(history) = &mut memories.shared.history {
            history.sync(warp.first_thread, warp.words(masks.low), warp.active);
        }
    })
}

/// The half of `bar.red.or` that comes before the barrier.
pub fn arrive(d: &mut Decoder) -> Option<Op> {
    let votes = d.peek(2).and_then(|operand| d.predicate(operand))?;
    op!(d, |warp, unit, memories| memories.any_arriving |= ayes(warp, unit, votes) & warp.active != 0)
}

/// And the half that comes after it.
pub fn depart(d: &mut Decoder) -> Option<Op> {
    let result = d.destination::<bool>()?;
    op!(d, |warp, _, memories| warp.set(result, |_| memories.any_released))
}
