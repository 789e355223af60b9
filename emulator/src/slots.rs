//! Assigns registers, literals and special registers to slots.
//!
//! nvcc names thousands of registers, which would not fit in the host's cache. Most live inside one segment, and those
//! share slots.

use std::collections::HashMap;
use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::liveness::{self, Usage};
use crate::segments;
use crate::syntax::{Entry, Operand, Statement};
use crate::warp::Register;

/// A value that differs between blocks or threads, and that the kernel only reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    LanesBelow,
}

impl Special {
    pub fn named(name: &str) -> Option<Self> {
        let (vector, axis) = name.split_once('.').unwrap_or((name, ""));
        Some(match (vector, ["x", "y", "z"].iter().position(|known| *known == axis)) {
            ("%tid", Some(axis)) => Self::Thread(axis),
            ("%ntid", Some(axis)) => Self::BlockSize(axis),
            ("%ctaid", Some(axis)) => Self::Block(axis),
            ("%nctaid", Some(axis)) => Self::GridSize(axis),
            _ if name == "%laneid" => Self::Lane,
            _ if name == "%lanemask_lt" => Self::LanesBelow,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Slots {
    pub count: u32,
    /// Those that a thread may read before it writes them. Each block starts with them at zero, so that a launch gives
    /// the same result however its blocks are spread over host threads.
    pub unset: Vec<usize>,
    /// A literal's word and whether it is the high one, which keeps the two slots of a wide literal apart.
    pub literals: HashMap<(u32, bool), u32>,
    pub specials: HashMap<Special, u32>,
    registers: Vec<Register>,
}

#[derive(Clone, Copy)]
struct Life {
    segment: usize,
    last_statement: usize,
    /// It is written before it is read, and no other segment names it.
    brief: bool,
}

/// Visits the registers of one statement, those that it reads first, with whether each is written.
pub fn registers_of(statement: &mut Statement, mut visit: impl FnMut(&mut usize, bool)) {
    let has_result = statement.guard.is_none() && !statement.mnemonic.starts_with("bar");
    let guard = statement.guard.iter_mut().map(|guard| (0, guard));
    for (position, operand) in guard.chain(statement.operands.iter_mut().enumerate().rev()) {
        let written = position == 0 && has_result && !matches!(operand, Operand::Address(..));
        operand.registers(&mut |register| visit(register, written));
    }
}

impl Slots {
    pub fn assign(entry: &mut Entry, segments: &[Range<usize>]) -> Self {
        let mut lives: Vec<Option<Life>> = vec![None; entry.wide_registers.len()];
        for (segment, statements) in segments.iter().enumerate() {
            for index in statements.clone() {
                registers_of(&mut entry.statements[index], |&mut register, written| {
                    let life = lives[register].get_or_insert(Life { segment, last_statement: index, brief: written });
                    life.brief &= life.segment == segment;
                    life.last_statement = index;
                });
            }
        }
        let brief = |register: usize| lives[register].filter(|life| life.brief);
        let (mut slots, mut free) = (Self::default(), Vec::new());
        let mut assigned: Vec<_> = (entry.wide_registers.iter().enumerate())
            .map(|(register, &wide)| brief(register).is_none().then(|| slots.take(wide, &mut free)))
            .collect();
        let usage = |range: &Range<usize>| {
            let next = segments::after(range, entry, segments);
            let mut usage = Usage {
                read: FixedBitSet::with_capacity(slots.count as usize),
                written: FixedBitSet::with_capacity(slots.count as usize),
                next,
            };
            for statement in &mut entry.statements[range.clone()] {
                registers_of(statement, |&mut register, written| {
                    for slot in assigned[register].iter().flat_map(|own| [own.low as usize, own.high as usize]) {
                        if written {
                            usage.written.insert(slot);
                        } else if !usage.written[slot] {
                            usage.read.insert(slot);
                        }
                    }
                });
            }
            usage
        };
        slots.unset = liveness::unset(&Vec::from_iter(segments.iter().map(usage))).into_ones().collect();
        for index in 0..entry.statements.len() {
            let mut ended = Vec::new();
            registers_of(&mut entry.statements[index], |&mut register, _| {
                let taken =
                    *assigned[register].get_or_insert_with(|| slots.take(entry.wide_registers[register], &mut free));
                if brief(register).is_some_and(|life| life.last_statement == index) {
                    ended.extend([taken.low, taken.high]);
                }
            });
            // Freed only now, so that an instruction may write one result before it has read every source.
            ended.sort_unstable();
            ended.dedup();
            free.append(&mut ended);
        }
        slots.registers = assigned.into_iter().flatten().collect();
        slots
    }

    fn take(&mut self, wide: bool, free: &mut Vec<u32>) -> Register {
        let mut slot = || free.pop().unwrap_or_else(|| next(&mut self.count));
        let low = slot();
        Register { low, high: if wide { slot() } else { low } }
    }

    pub fn register(&self, index: usize) -> Register {
        self.registers[index]
    }

    pub fn literal(&mut self, bits: u64, wide: bool) -> Register {
        let mut slot = |key| *self.literals.entry(key).or_insert_with(|| next(&mut self.count));
        let low = slot((bits as u32, false));
        Register { low, high: if wide { slot(((bits >> 32) as u32, true)) } else { low } }
    }

    pub fn special(&mut self, special: Special) -> Register {
        let slot = *self.specials.entry(special).or_insert_with(|| next(&mut self.count));
        Register { low: slot, high: slot }
    }

    /// A slot for a result that nothing reads.
    pub fn sink(&mut self) -> Register {
        self.take(false, &mut Vec::new())
    }
}

fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}
