//! The state spaces, and the addresses by which instructions reach them.

use crate::bank::Bank;
use crate::decoder::Decoder;
use crate::global::Global;
use crate::lanes::{LANES, Words};
use crate::located::Located;
use crate::stop::{Step, Stop};
use crate::syntax::Operand;
use crate::warp::{Register, Slot};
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
}

/// What the warps of a block share.
pub struct Memories {
    pub shared: Bank,

    pub parameters: Bank,
    pub global: Global,
    /// Those of the accesses that were last located.
    pub offsets: Slot,
    /// Whether any thread has voted at the barrier that the block is coming to, and at the last one.
    pub any_arriving: bool,
    pub any_released: bool,
}

/// Accesses of `size` bytes, a power of two, each at `offset` plus a lane's word.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub lows: &'a Words,
    pub offset: u64,
    pub size: u32,
    pub lanes: u32,
    pub deed: Deed,
    pub site: Site,
    pub first_thread: u32,
}

impl Request<'_> {
    #[inline(always)]
    pub fn first(&self) -> u32 {
        self.lows[self.lanes.trailing_zeros() as usize % LANES]
    }

    /// The words of the lanes, with the first's in place of any other's.
    #[inline(always)]
    pub fn words(&self, unit: VectorUnit) -> Words {
        unit.only(*self.lows, self.lanes, self.first())
    }
}

/// What [`Address::locate`] needs of a warp. It leaves the warp's slots free to be written.
macro_rules! reach {
    ($warp:ident, $memories:ident) => {
        (&$warp.slots, $warp.first_thread, &mut $warp.local, &mut *$memories)
    };
}
pub(crate) use reach;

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
        let base = if narrow { d.readable::<u32>(base) } else { d.readable::<u64>(base) }?;
        Some(Self { space, base, offset, site: d.site })
    }

    /// The space that the first lane's address lies in.
    #[inline(always)]
    pub fn first_space(&self, slots: &[Slot]) -> Space {
        let word = |slot: u32| u64::from(slots[slot as usize].0[0]);
        let generic = || (word(self.base.high) << 32 | word(self.base.low)).wrapping_add_signed(self.offset);
        self.space.unwrap_or_else(|| Space::of_generic(generic()))
    }

    /// Checks the accesses of `size` bytes that some of `lanes` make: the first, and those that are near it. That is
    /// nearly always all of them.
    #[inline(always)]
    pub fn locate<'a>(
        &self,
        (slots, first_thread, local, memories): (&[Slot], u32, &'a mut Bank, &'a mut Memories),
        unit: VectorUnit,
        size: u32,
        deed: Deed,
        mut lanes: u32,
    ) -> Step<Located<'a>> {
        let (lows, mut offset, mut space) = (&slots[self.base.low as usize].0, self.offset as u64, self.space);
        if matches!(space, None | Some(Space::Global)) {
            let (highs, first) = (&slots[self.base.high as usize].0, lanes.trailing_zeros() as usize % LANES);
            lanes &= !unit.differing(*highs, unit.splat(highs[first]));
            offset = offset.wrapping_add(u64::from(highs[first]) << 32);
            space.get_or_insert_with(|| Space::of_generic(offset.wrapping_add(lows[first].into())));
        }
        let request = Request { lows, offset, size, lanes, deed, site: self.site, first_thread };
        let bank = match space {
            None | Some(Space::Global) => return memories.global.locate(unit, request, &mut memories.offsets),
            Some(Space::Shared) => &mut memories.shared,
            Some(Space::Local) => local,
            Some(Space::Parameters) if deed == Deed::Read => &mut memories.parameters,
            Some(Space::Parameters) => return Err(Stop::Unsupported("a store to a kernel's parameters").into()),
        };
        bank.locate(unit, request, &mut memories.offsets)
    }
}
