//! What an instruction sees: the running warp's registers and lanes, and its memories.

use crate::VectorUnit;
use crate::bank::Bank;
use crate::lanes::{LANES, Value, Words, members};
use crate::memories::Memories;
use crate::stop::{Step, Stop};

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Slot(pub Words);

impl Slot {
    #[inline(always)]
    pub fn set(&mut self, words: Words, lanes: u32) {
        if lanes == u32::MAX {
            self.0 = words;
        } else {
            // In place, or the compiler takes both cases through a copy on the stack.
            for (lane, (old, new)) in self.0.iter_mut().zip(words).enumerate() {
                let keep = (lanes >> lane & 1).wrapping_sub(1);
                *old = new & !keep | *old & keep;
            }
        }
    }
}

/// The slots that hold an operand. A narrow one has `high == low`.
#[derive(Clone, Copy)]
pub struct Register {
    pub low: u32,
    pub high: u32,
}

impl Register {
    pub fn is_wide(self) -> bool {
        self.low != self.high
    }
}

/// An operand's lanes, read as `T`.
pub struct View<'a, T> {
    low: &'a Words,
    high: &'a Words,
    value: std::marker::PhantomData<T>,
}

impl<T: Value> View<'_, T> {
    #[inline(always)]
    pub fn at(&self, lane: usize) -> T {
        let high = if T::WIDE { u64::from(self.high[lane]) << 32 } else { 0 };
        T::unpack(high | u64::from(self.low[lane]))
    }
}

/// A block's warps, and the memories that they share.
pub struct Gang {
    pub warps: Vec<Warp>,
    /// The warps that execute the instruction.
    pub members: u32,
    pub memories: Memories,
}

impl Gang {
    /// Does one instruction's work for each member. If it stops, the warp in which it did is left as the only member.
    #[inline(always)]
    pub fn each(&mut self, unit: VectorUnit, body: &impl Body) -> Step {
        for index in members(self.members) {
            if let Err(stop) = body(&mut self.warps[index], unit, &mut self.memories) {
                self.members = 1 << index;
                return Err(stop);
            }
        }
        Ok(())
    }
}

/// An instruction's work on one warp.
pub trait Body: Fn(&mut Warp, VectorUnit, &mut Memories) -> Step + Send + Sync + 'static {}
impl<F: Fn(&mut Warp, VectorUnit, &mut Memories) -> Step + Send + Sync + 'static> Body for F {}

pub struct Warp {
    pub slots: Box<[Slot]>,
    pub first_thread: u32,
    /// The lanes that execute the instruction.
    pub active: u32,
    /// The lanes that have not exited.
    pub live: u32,
    /// The lanes that take the branch at the end of the segment.
    pub taken: u32,
    pub local: Bank,
}

impl Warp {
    #[inline(always)]
    pub fn words(&self, slot: u32) -> &Words {
        &self.slots[slot as usize].0
    }

    #[inline(always)]
    pub fn view<T: Value>(&self, register: Register) -> View<'_, T> {
        let low = self.words(register.low);
        View { low, high: if T::WIDE { self.words(register.high) } else { low }, value: std::marker::PhantomData }
    }

    /// Writes the active lanes of one slot.
    #[inline(always)]
    pub fn set_words(&mut self, slot: u32, words: Words) {
        self.slots[slot as usize].set(words, self.active);
    }

    /// Writes the active lanes of a register, each with what `value` gives for it.
    #[inline(always)]
    pub fn set<T: Value>(&mut self, register: Register, value: impl Fn(usize) -> T) {
        let (low, high) = split(value);
        self.set_split::<T>(register, low, high);
    }

    #[inline(always)]
    pub fn set_split<T: Value>(&mut self, register: Register, low: Words, high: Words) {
        self.set_words(register.low, low);
        if T::WIDE {
            self.set_words(register.high, high);
        }
    }

    /// Checks that every live lane in `members` executes this instruction.
    #[inline(always)]
    pub fn converged(&self, members: u32) -> Step {
        if members & self.live & !self.active != 0 {
            return Err(Box::new(Stop::Unsupported("a warp-wide instruction whose threads are on different paths")));
        }
        Ok(())
    }
}

/// The low and high words of each lane's value.
#[inline(always)]
pub fn split<T: Value>(value: impl Fn(usize) -> T) -> (Words, Words) {
    let (mut low, mut high) = ([0; LANES], [0; LANES]);
    for lane in 0..LANES {
        let bits = value(lane).pack();
        (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
    }
    (low, high)
}
