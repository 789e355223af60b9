//! A kernel, decoded once into segments of closures.

use crate::decoder::Decoder;
use crate::segments::{self, Control};
use crate::simd::Op;
use crate::slots::Slots;
use crate::symbols::{self, Layout};
use crate::syntax::{Entry, Statement};
use crate::{Module, Site, Stop, VectorUnit, copies, instructions};

/// What follows a segment. Targets are indexes of segments; one past the last means exit.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Jump(usize),
    /// The warp's `taken` lanes jump, and the others go on to the next segment.
    Branch(usize),
    /// With its site, if all the block's threads have to wait at this very one.
    Barrier(Option<Site>),
    Exit,
}

pub(crate) struct Segment {
    pub ops: Vec<Op>,
    /// One for each op.
    pub sites: Vec<Site>,
    pub end: End,
    /// The site of its last store, if nothing but the exit follows the segment.
    pub last_stretch: Option<Site>,
    /// Lanes exchange values here, so they wait at its start for others that may be on their way.
    pub collective: bool,
    pub instructions: u64,
}

impl Segment {
    fn new(ops: Vec<(Op, Site)>, end: End) -> Self {
        let (ops, sites) = ops.into_iter().unzip();
        Self { ops, sites, end, last_stretch: None, collective: false, instructions: 0 }
    }
}

/// Whether lanes that leave a segment this way exit with nothing more to do.
fn exits(segments: &[Segment], mut end: End) -> bool {
    for _ in segments {
        match end {
            End::Jump(target) if segments[target].ops.is_empty() => end = segments[target].end,
            _ => break,
        }
    }
    matches!(end, End::Exit)
}

pub struct Kernel {
    pub(crate) segments: Vec<Segment>,
    pub(crate) slots: Slots,
    pub(crate) layout: Layout,
    max_threads: Option<u32>,
}

impl Kernel {
    pub(crate) fn decode(mut entry: Entry, module: &Module, unit: VectorUnit) -> Result<Self, Stop> {
        let (layout, symbols) = symbols::place(&entry, module)?;
        let ranges = segments::cut(&entry);
        let is_dead = copies::propagate(&mut entry, &ranges);
        let mut slots = Slots::assign(&mut entry, &ranges);
        let is_branch = |statement: &Statement| matches!(segments::control(statement, &entry), Some(Control::Jump(_)));
        // A guarded statement becomes two segments: a branch around it, and itself.
        let skippable = |first: usize| entry.statements[first].guard.is_some() && !is_branch(&entry.statements[first]);
        // So does a barrier with a vote: what follows the barrier is the second.
        let votes = |last: usize| segments::control(&entry.statements[last], &entry) == Some(Control::Vote);
        let mut first_segment = vec![0; entry.statements.len() + 1];
        for range in &ranges {
            first_segment[range.end] = first_segment[range.start]
                + 1
                + usize::from(skippable(range.start))
                + usize::from(votes(range.end - 1));
        }

        let mut segments = Vec::new();
        let mut decode = |statement: &Statement, how: &dyn Fn(&mut Decoder) -> Option<Op>| {
            let site = module.site(statement);
            let op = how(&mut Decoder::new(statement, site, &mut slots, &symbols, unit)).unwrap_or_else(|| {
                let stop = Stop::UnknownInstruction(statement.mnemonic.to_owned());
                Box::new(move |_| Err(Box::new(stop.clone())))
            });
            (op, site)
        };
        for range in ranges {
            let (statements, next) = (&entry.statements[range.clone()], first_segment[range.end]);
            if skippable(range.start) {
                let ops = vec![decode(&statements[0], &|decoder| instructions::branch(decoder, false))];
                segments.push(Segment::new(ops, End::Branch(next)));
            }
            let (mut ops, mut end) = (Vec::new(), End::Jump(next));
            for (statement, _) in statements.iter().zip(&is_dead[range.clone()]).filter(|(_, is_dead)| !**is_dead) {
                match segments::control(statement, &entry) {
                    Some(Control::Jump(target)) if statement.guard.is_some() => {
                        ops.push(decode(statement, &|decoder| instructions::branch(decoder, true)));
                        end = End::Branch(first_segment[target]);
                    }
                    Some(Control::Jump(target)) => end = End::Jump(first_segment[target]),
                    Some(Control::Barrier) => {
                        end = End::Barrier((statement.mnemonic != "barrier.sync").then(|| module.site(statement)))
                    }
                    Some(Control::Vote) => {
                        ops.push(decode(statement, &instructions::arrive));
                        end = End::Barrier(Some(module.site(statement)));
                    }
                    Some(Control::Exit) => end = End::Exit,
                    None => ops.push(decode(statement, &instructions::decode)),
                }
            }
            let collective = statements.iter().any(instructions::is_collective);
            let last_stretch = statements.iter().rfind(|own| own.opcode() == "st").map(|store| module.site(store));
            segments.push(Segment {
                last_stretch,
                collective,
                instructions: statements.len() as u64,
                ..Segment::new(ops, end)
            });
            if votes(range.end - 1) {
                let ops = vec![decode(&entry.statements[range.end - 1], &instructions::depart)];
                segments.push(Segment::new(ops, End::Jump(next)));
            }
        }
        segments.push(Segment::new(Vec::new(), End::Exit));
        for index in 0..segments.len() {
            segments[index].last_stretch =
                segments[index].last_stretch.filter(|_| exits(&segments, segments[index].end));
        }

        Ok(Self { segments, slots, layout, max_threads: entry.max_threads })
    }

    /// The size of each argument, in bytes.
    pub fn parameter_sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.layout.parameters.iter().map(|bytes| bytes.len())
    }

    pub fn static_shared_bytes(&self) -> u32 {
        self.layout.static_shared_bytes
    }

    /// The most threads in a block that the kernel was compiled for, if it says.
    pub fn max_threads(&self) -> Option<u32> {
        self.max_threads
    }
}
