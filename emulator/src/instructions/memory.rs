//! `ld` and `st`.

use super::convert::Extension;
use crate::bank::Bank;
use crate::decoder::{Decoder, Type, op};
use crate::lanes::{LANES, Words, each, members};
use crate::simd::Op;
use crate::stop::{Step, Stop};
use crate::syntax::Operand;
use crate::warp::{Register, Warp};
use crate::{Deed, Site, VectorUnit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Parameters,
}

impl Space {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "global" | "const" => Some(Self::Global),
            "shared" | "shared::cta" => Some(Self::Shared),
            "local" => Some(Self::Local),
            "param" | "param::entry" => Some(Self::Parameters),
            _ => None,
        }
    }

    /// The generic address of the space's first byte. No host address is as high as those of the banks.
    pub const fn window(self) -> u64 {
        if matches!(self, Self::Global) { 0 } else { (0x7000_0000 + self as u64) << 32 }
    }

    #[inline(always)]
    fn of_generic(address: u64) -> Self {
        let banks = [Self::Shared, Self::Local, Self::Parameters];
        banks.into_iter().find(|bank| bank.window() >> 32 == address >> 32).unwrap_or(Self::Global)
    }

    #[inline(always)]
    fn bank(self, warp: &mut Warp) -> &mut Bank {
        match self {
            Self::Local => &mut warp.local,
            Self::Parameters => &mut warp.parameters,
            _ => &mut warp.shared,
        }
    }
}

/// An address operand. With no space, it is generic.
#[derive(Clone, Copy)]
pub struct Address {
    space: Option<Space>,
    base: Register,
    offset: i64,
    site: Site,
}

impl Address {
    pub fn decode(d: &mut Decoder, mut space: Option<Space>) -> Option<Self> {
        let &Operand::Address(ref base, offset) = d.operand()? else { return None };
        if let Operand::Symbol(name, _) = **base {
            space = Space::named(d.space_of(name)?).filter(|own| space.is_none_or(|stated| stated == *own))?.into();
        }
        let narrow = space.is_some_and(|space| space != Space::Global);
        Some(Self {
            space,
            base: if narrow { d.readable::<u32>(base) } else { d.readable::<u64>(base) }?,
            offset,
            site: d.site,
        })
    }

    /// Checks the accesses of `size` bytes that `lanes` make.
    #[inline(always)]
    pub fn locate(self, warp: &mut Warp, unit: VectorUnit, size: u32, deed: Deed, lanes: u32) -> Step<Space> {
        let (base, write) = (warp.view::<u64>(self.base), deed != Deed::Read);
        let address = |lane| base.at(lane).wrapping_add_signed(self.offset);
        let space = match self.space {
            Some(space) => space,
            None => {
                let space = Space::of_generic(address(lanes.trailing_zeros() as usize % LANES));
                // Global lanes are checked against the regions, which no window overlaps.
                if space != Space::Global
                    && unit.highest(each(|lane| {
                        ((address(lane) ^ space.window()) >> 32) as u32 & (lanes >> lane & 1).wrapping_neg()
                    })) != 0
                {
                    return Err(Box::new(Stop::Unsupported("a generic access to several spaces at once")));
                }
                space
            }
        };
        if space == Space::Global {
            let addresses = each(address);
            return warp.global.locate(unit, addresses, size, write, lanes).map(|()| space);
        } else if write && space == Space::Parameters {
            return Err(Box::new(Stop::Unsupported("a store to a kernel's parameters")));
        }
        let low = warp.words(self.base.low);
        let addresses = each(|lane| low[lane].wrapping_add(self.offset as u32));
        space.bank(warp).locate(unit, addresses, size, lanes, (deed, self.site)).map(|()| space)
    }
}

/// These act on the accesses that [`Address::locate`] last checked in the space.
impl Space {
    #[inline(always)]
    fn gather<const N: usize>(self, warp: &mut Warp, unit: VectorUnit, skip: u32) -> Words {
        if self == Self::Global {
            warp.global.located.gather::<N>(skip)
        } else {
            self.bank(warp).gather::<N>(unit, skip)
        }
    }

    #[inline(always)]
    fn scatter<const N: usize>(self, warp: &mut Warp, skip: u32, slot: u32) {
        let Warp { slots, active, global, local, shared, .. } = warp;
        let words = &slots[slot as usize].0;
        match self {
            Self::Global => global.located.scatter::<N>(skip, words),
            Self::Local => local.scatter::<N>(skip, words, *active),
            _ => shared.scatter::<N>(skip, words, *active),
        }
    }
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
    match of.bits {
        8 => load_extending::<1>(d, address, elements, of),
        16 => load_extending::<2>(d, address, elements, of),
        32 if elements.iter().any(|element| element.is_wide()) => load_extending::<4>(d, address, elements, of),
        _ => {
            let slots = word_slots(&elements, of)?;
            op!(d, |warp, unit| {
                let space = address.locate(warp, unit, size, Deed::Read, warp.active)?;
                for (index, &slot) in slots.iter().enumerate() {
                    let words = space.gather::<4>(warp, unit, 4 * index as u32);
                    warp.set_words(slot, words);
                }
            })
        }
    }
}

/// Loads elements of `N` bytes into wider registers.
fn load_extending<const N: usize>(d: &mut Decoder, address: Address, elements: Vec<Register>, of: Type) -> Option<Op> {
    let extension = Extension::of(of);
    op!(d, |warp, unit| {
        let space = address.locate(warp, unit, (N * elements.len()) as u32, Deed::Read, warp.active)?;
        for (index, &element) in elements.iter().enumerate() {
            let words = space.gather::<N>(warp, unit, (N * index) as u32);
            if element.is_wide() {
                warp.set(element, |lane| extension.to_64(words[lane].into()));
            } else {
                warp.set(element, |lane| extension.to_32(words[lane]));
            }
        }
    })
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
    op!(d, |warp, unit| {
        let space = address.locate(warp, unit, (N * slots.len()) as u32, Deed::Write, warp.active)?;
        for (index, &slot) in slots.iter().enumerate() {
            space.scatter::<N>(warp, (N * index) as u32, slot);
        }
    })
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
    op!(d, |warp, unit| {
        source.locate(warp, unit, size as u32, Deed::Read, warp.active)?;
        target.locate(warp, unit, size as u32, Deed::Write, warp.active)?;
        for skip in (0..size as u32).step_by(4) {
            let words = warp.global.located.gather::<4>(skip);
            warp.shared.scatter::<4>(skip, &words, warp.active);
        }
    })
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
    op!(d, |warp, unit| {
        address.locate(warp, unit, 4, Deed::Atomic, warp.active)?;
        let (mut old, mut new) = ([0; LANES], *warp.words(operand.low));
        for lane in members(warp.active) {
            old[lane] = u32::from_le_bytes(warp.shared.bytes(lane, 0));
            new[lane] = combine(old[lane], new[lane]);
            warp.shared.scatter::<4>(0, &new, 1 << lane);
        }
        warp.set_words(result.low, old)
    })
}
