//! Dispatches each shape of a space in turn.

use std::cell::RefCell;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use padgate_cases::{Experts, Shape, Subject, SubjectError};
use padgate_devices::{Event, Mode, Rig, Setup, Signature};
use padgate_variants::Tile;
use serde::{Deserialize, Serialize};

use crate::observation::{Launch, Observation};

/// Shapes of one type: each `m`, with each op, with each `n`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Space {
    pub weight_type: String,
    pub ms: Vec<u64>,
    pub k: u64,
    /// `None` is dense.
    pub ops: Vec<Option<Experts>>,
    /// In ascending order.
    pub ns: Vec<RangeInclusive<u64>>,
}

/// A shape's place in a space: the number of its `m` and op, and its `n`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    row: usize,
    n: u64,
}

/// An MMQ kernel as the gate covers it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KernelUse {
    /// With its type, tile width and bounds check.
    pub kernel: String,
    pub routed: bool,
    pub fix_up: bool,
}

/// What the shapes share for which one measurement holds: their kernels, and the way that buffers go to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    pub used: KernelUse,
    pub tile: Tile,
    quantise: String,
    scratch: (usize, u64),
}

thread_local! {
    /// Where the Rig's events go while this thread walks a space.
    static CAPTURED: RefCell<Option<Observation>> = const { RefCell::new(None) };
}

/// Gives the event back if it is for the supervisor.
#[inline]
pub fn capture(event: Event) -> Option<Event> {
    CAPTURED.with_borrow_mut(|captured| {
        match captured {
            Some(seen) if !matches!(event, Event::Waiting { .. } | Event::Faulted | Event::Stopped { .. }) => {
                seen.add(event)
            }
            _ => return Some(event),
        }
        None
    })
}

/// One shape that goes to MMQ.
pub struct Dispatched<'a> {
    pub position: Position,
    pub shape: &'a Shape,
    pub seen: &'a Observation,
    pub pattern: &'a Pattern,
    /// Whether the pattern may differ from the last shape's.
    pub is_new: bool,
}

pub struct Walker<'a> {
    pub subject: &'a dyn Subject,
    pub rig: &'a Rig,
}

/// Tells patterns apart without reading any name.
type Fingerprint = ([Option<*const Signature>; 2], bool, u32, (usize, u64));

impl Walker<'_> {
    /// Visits the shapes from `start` on that go to MMQ, until `visit` breaks. Gives how many went elsewhere.
    pub fn walk(
        &self,
        space: &Space,
        start: Position,
        visit: impl FnMut(Dispatched) -> Result<ControlFlow<()>, SubjectError>,
    ) -> Result<u64, SubjectError> {
        CAPTURED.set(Some(Observation::default()));
        let rerouted = self.walk_rows(space, start, visit);
        CAPTURED.set(None);
        rerouted
    }

    fn walk_rows(
        &self,
        space: &Space,
        start: Position,
        mut visit: impl FnMut(Dispatched) -> Result<ControlFlow<()>, SubjectError>,
    ) -> Result<u64, SubjectError> {
        let (mut rerouted, rows) =
            (0, space.ms.iter().flat_map(|&m| space.ops.iter().map(move |&experts| (m, experts))));
        for (row, (m, experts)) in rows.enumerate().skip(start.row) {
            let n = space.ns.last().map_or(1, |range| *range.end());
            let mut shape =
                Shape { weight_type: space.weight_type.clone(), experts, m, n, k: space.k, form: Default::default() };
            self.rig.begin(Setup { mode: Mode::Dry, host_threads: 1 })?;
            let (mut dispatch, mut last) = (self.subject.dispatcher(&shape)?, None::<(Fingerprint, Pattern)>);
            for n in space.ns.iter().cloned().flatten().filter(|&n| row > start.row || n >= start.n) {
                shape.n = n;
                self.rig.renumber_scratch();
                dispatch(&shape)?;
                let mut seen = CAPTURED.take().unwrap_or_default();
                if let Some(matmul) = seen.matmul() {
                    let quantise = seen.launches.iter().find(|launch| launch.is_quantise());
                    let (fix_up, scratch) =
                        (seen.launches.iter().any(Launch::is_fix_up), (seen.scratch.len(), matmul.scratch));
                    let kernels = [Some(matmul), quantise].map(|launch| Some(Arc::as_ptr(&launch?.signature)));
                    let fingerprint = (kernels, fix_up, matmul.threads, scratch);
                    let is_new = last.as_ref().is_none_or(|(known, _)| *known != fingerprint);
                    let (_, pattern) = match &mut last {
                        Some(known) if !is_new => known,
                        other => {
                            let used = KernelUse {
                                kernel: matmul.kernel(&shape.weight_type),
                                routed: experts.is_some(),
                                fix_up,
                            };
                            let quantise = quantise.map(|launch| launch.signature.mangled.clone()).unwrap_or_default();
                            let tile = matmul.tile().ok_or("cannot read the tile width from the name of mul_mat_q")?;
                            other.insert((fingerprint, Pattern { used, tile, quantise, scratch }))
                        }
                    };
                    if visit(Dispatched { position: Position { row, n }, shape: &shape, seen: &seen, pattern, is_new })?
                        .is_break()
                    {
                        return Ok(rerouted);
                    }
                } else {
                    rerouted += 1;
                }
                seen.clear();
                CAPTURED.set(Some(seen));
            }
        }
        Ok(rerouted)
    }
}
