//! What went wrong in a run, where no guard shows it.

use padgate_emulator::{Deed, Hazard, Module, Party, Site, Stop, Stopped};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FlawKind {
    /// An access outside every buffer, guard and table.
    Wild,
    SharedBounds,
    Misaligned,
    LaunchLimit,
    Race,
    Barrier,
    InputChanged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flaw {
    pub kind: FlawKind,
    /// A tensor's name, or `shared`, if it concerns one of those.
    pub buffer: Option<String>,
    pub bytes_past: Option<i64>,
    pub what: String,
    pub block: Option<u64>,
}

/// What findings call a block's own memory.
pub const SHARED: &str = "shared";

fn instruction(module: &Module, site: Site) -> String {
    let (line, text) = module.quote(site);
    format!("`{text}` (PTX line {line})")
}

impl Flaw {
    pub(crate) fn new(kind: FlawKind, what: String) -> Self {
        Self { kind, buffer: None, bytes_past: None, what, block: None }
    }

    /// `None` if the emulator is at fault, and not the subject.
    pub(crate) fn of_stop(Stopped { stop, place }: &Stopped, module: &Module, shared_bytes: u32) -> Option<Self> {
        let by = place.map(|place| format!(", by thread {} in {}", place.thread, instruction(module, place.site)));
        let (kind, space, bytes_past) = match *stop {
            Stop::InvalidLaunch(_) => (FlawKind::LaunchLimit, "", None),
            Stop::Misaligned { space, .. } => (FlawKind::Misaligned, space, None),
            Stop::OutOfBounds { space: SHARED, address, size, .. } => {
                // An index below zero wraps.
                let start = i64::from(address as i32);
                let past = if start < 0 { start } else { start + i64::from(size) - i64::from(shared_bytes) };
                (FlawKind::SharedBounds, SHARED, Some(past))
            }
            Stop::OutOfBounds { .. } => (FlawKind::Wild, "", None),
            _ => return None,
        };
        Some(Self {
            kind,
            buffer: (space == SHARED).then(|| SHARED.to_owned()),
            bytes_past,
            what: format!("{stop}{}", by.unwrap_or_default()),
            block: place.map(|place| place.block),
        })
    }

    pub(crate) fn of_hazard(&Hazard { block, offset, parties }: &Hazard, module: &Module) -> Self {
        let [first, second] = parties.map(|Party { thread, deed, site }| {
            let verb = match deed {
                Deed::Read => "reads in",
                Deed::Write => "writes in",
                Deed::Atomic => "updates in",
                Deed::Wait => "waits at",
                Deed::Finish => "goes on to",
            };
            format!("thread {thread} {verb} {}", instruction(module, site))
        });
        let (kind, what) = match offset {
            Some(offset) => (
                FlawKind::Race,
                format!("{first} and {second}, at byte {offset} of shared memory, with no barrier between"),
            ),
            None => (FlawKind::Barrier, format!("not all threads reach a barrier: {first} while {second}")),
        };
        Self { buffer: offset.map(|_| SHARED.to_owned()), block: Some(block), ..Self::new(kind, what) }
    }
}
