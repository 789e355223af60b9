//! Takes out the copies between registers that nvcc leaves for a later compiler to remove.

use std::ops::Range;

use crate::slots::registers_of;
use crate::syntax::{Entry, Operand, Statement};

/// The register that a statement does nothing but fill, and the register that it takes.
fn copy_in(statement: &Statement, reads: &[u32], wide: &[bool]) -> Option<[usize; 2]> {
    let is_move =
        ["mov.u32", "mov.b32", "mov.f32", "mov.u64", "mov.b64", "cvta.to.global.u64"].contains(&statement.mnemonic);
    let (to, from) = match statement.operands[..] {
        [Operand::Register(to), Operand::Register(from)] => (to, from),
        // Nothing reads the upper half of a narrow register's slot.
        [Operand::Vector(ref halves), Operand::Register(from)] if statement.mnemonic == "mov.b32" => match halves[..] {
            [Operand::Register(low), Operand::Register(high)] if reads[high] == 0 => (low, from),
            _ => return None,
        },
        _ => return None,
    };
    (is_move && statement.guard.is_none() && wide[to] == wide[from] && to != from).then_some([to, from])
}

/// Has later statements of a segment read a copy's source in its place. Gives, for each statement, whether it is a copy
/// that nothing reads any more.
pub fn propagate(entry: &mut Entry, segments: &[Range<usize>]) -> Vec<bool> {
    let count = entry.wide_registers.len();
    let (mut reads, mut is_dead) = (vec![0u32; count], vec![false; entry.statements.len()]);
    for statement in &mut entry.statements {
        registers_of(statement, |register, written| reads[*register] += u32::from(!written));
    }
    // How often each register has been written, and for one that holds a copy, its source and that count there.
    let (mut versions, mut sources) = (vec![0u32; count], vec![None::<(usize, u32)>; count]);
    // The copy in each register that nothing has read there yet.
    let mut unread = vec![None; count];
    let mut copies = Vec::new();
    for segment in segments {
        let first_copy = copies.len();
        for index in segment.clone() {
            let statement = &mut entry.statements[index];
            registers_of(statement, |register, written| {
                if written {
                    versions[*register] += 1;
                    sources[*register] = None;
                    unread[*register].take().into_iter().for_each(|copy: usize| is_dead[copy] = true);
                } else if let Some((source, _)) =
                    sources[*register].filter(|&(source, version)| versions[source] == version)
                {
                    reads[*register] -= 1;
                    reads[source] += 1;
                    (*register, unread[source]) = (source, None);
                } else {
                    unread[*register] = None;
                }
            });
            if let Some([to, from]) = copy_in(statement, &reads, &entry.wide_registers) {
                (sources[to], unread[to]) = (Some((from, versions[from])), Some(index));
                copies.push((index, to));
            }
        }
        copies[first_copy..].iter().for_each(|&(_, to)| (sources[to], unread[to]) = (None, None));
    }
    copies.into_iter().for_each(|(index, to)| is_dead[index] |= reads[to] == 0);
    is_dead
}
