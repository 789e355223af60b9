//! Where a run's guards go.

use serde::{Deserialize, Serialize};

/// What CUDA and HIP promise of any allocation.
pub(crate) const ALIGNMENT: u64 = 256;

/// A buffer, by its number among the run's tensors or its scratch buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Owner {
    Tensor(usize),
    Scratch(usize),
}

impl Owner {
    /// The alignment that it keeps when every buffer is guarded. Tensors need ggml's, and scratch that of a vector
    /// load.
    pub fn step(self) -> u64 {
        if matches!(self, Self::Tensor(_)) { 128 } else { 16 }
    }
}

/// How large to make a buffer, and so where its guard goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Size {
    /// As asked for, in whole words.
    Asked,
    /// As asked for, in whole steps.
    Tight,
    /// In whole pages, so that it starts at the guard in front of it.
    Front,
    #[default]
    Ample,
    Exactly(u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Guards {
    pub sizes: Vec<(Owner, Size)>,
    /// The size of every other buffer.
    pub rest: Size,
    /// The padding of an ample buffer.
    pub ample_bytes: u64,
    /// The byte that scratch buffers, and the slack of tensors, start full of.
    pub fill: u8,
    /// Scratch buffers that are neither filled nor measured, so that they take memory only where used.
    pub unfilled: Vec<usize>,
    /// Whether to report [`crate::Event::Measured`].
    pub measure: bool,
    /// Whether to report [`crate::Event::Overrun`].
    pub check: bool,
    pub watch: Watch,
    pub poison: Poison,
    /// In a run that is expected to fault, the block with which the emulator starts each launch.
    pub first_blocks: Vec<u64>,
}

/// Which kinds of [`crate::Flaw`] to look for, besides those that stop a run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    pub races: bool,
    pub barriers: bool,
    pub inputs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Memory {
    Buffer(Owner),
    /// Shared and local memory, which only the emulator can fill.
    OnChip,
}

/// Where the bytes that nothing has set are all ones, which is NaN in every floating-point type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Poison {
    #[default]
    Nowhere,
    Only(Memory),
    Everywhere,
}

impl Guards {
    pub(crate) fn poison_in(&self, memory: Memory) -> Option<u8> {
        [Poison::Everywhere, Poison::Only(memory)].contains(&self.poison).then_some(u8::MAX)
    }

    pub(crate) fn fills(&self, owner: Owner) -> bool {
        match owner {
            Owner::Tensor(_) => self.check,
            Owner::Scratch(scratch) => !self.unfilled.contains(&scratch),
        }
    }

    pub(crate) fn fill_of(&self, owner: Owner) -> u8 {
        self.poison_in(Memory::Buffer(owner)).unwrap_or(self.fill)
    }

    pub(crate) fn size(&self, owner: Owner, asked: u64, granularity: u64) -> u64 {
        match self.sizes.iter().find(|(own, _)| *own == owner).map_or(self.rest, |(_, size)| *size) {
            Size::Asked => round_up(asked, 4),
            Size::Tight => round_up(asked, owner.step()),
            Size::Front => round_up(asked.max(1), granularity),
            Size::Ample => aligned(asked.saturating_add(self.ample_bytes)),
            Size::Exactly(size) => size,
        }
    }
}

fn round_up(size: u64, step: u64) -> u64 {
    size.checked_next_multiple_of(step).unwrap_or(u64::MAX)
}

pub(crate) fn aligned(size: u64) -> u64 {
    round_up(size.max(1), ALIGNMENT)
}
