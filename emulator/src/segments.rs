//! Cuts a kernel into segments: runs of statements that a warp's lanes enter and leave together.

use std::ops::Range;

use crate::syntax::{Entry, Operand, Statement};

/// Where lanes go after a statement that is about control and nothing else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// To the statement with this index.
    Jump(usize),
    Barrier,
    /// A barrier at which threads also learn whether any of them voted.
    Vote,
    Exit,
}

pub fn control(statement: &Statement, entry: &Entry) -> Option<Control> {
    match (statement.mnemonic, &statement.operands[..]) {
        ("bra" | "bra.uni", [Operand::Symbol(label, 0)]) => entry.labels.get(label).copied().map(Control::Jump),
        ("bar.sync" | "barrier.sync" | "barrier.sync.aligned", [Operand::Integer(0)]) => Some(Control::Barrier),
        ("bar.red.or.pred", [_, Operand::Integer(0), _]) if statement.guard.is_none() => Some(Control::Vote),
        ("ret" | "exit", []) => Some(Control::Exit),
        _ => None,
    }
}

/// The statements of each segment, in order. A guarded statement that is not a branch has a segment to itself.
pub fn cut(entry: &Entry) -> Vec<Range<usize>> {
    let mut starts = vec![0, entry.statements.len()];
    for (index, statement) in entry.statements.iter().enumerate() {
        match (control(statement, entry), &statement.guard) {
            (Some(Control::Jump(target)), _) => starts.extend([target, index + 1]),
            (_, Some(_)) => starts.extend([index, index + 1]),
            (Some(_), None) => starts.push(index + 1),
            (None, None) => {}
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// The numbers of the segments that can follow one. One past the last means exit.
pub fn after(segment: &Range<usize>, entry: &Entry, all: &[Range<usize>]) -> Vec<usize> {
    let (last, number) = (&entry.statements[segment.end - 1], |start| all.partition_point(|own| own.start < start));
    let (target, goes_on) = match control(last, entry) {
        Some(Control::Jump(target)) => (Some(target), false),
        Some(Control::Exit) => (None, false),
        _ => (None, true),
    };
    target.into_iter().chain((goes_on || last.guard.is_some()).then_some(segment.end)).map(number).collect()
}
