//! Makes one run of a case, and records it.

use padgate_cases::{Case, Layout};
use padgate_devices::{Guards, Mode};
use padgate_results::{Outcome, Run};

use super::Gate;
use crate::attempt::{Attempt, Bench};
use crate::probe::ample_bytes;
use crate::supervisor::Worker;

/// Why a case goes no further.
pub enum Halt {
    /// Its last run says why.
    Recorded,
    /// The whole gate must end.
    Fatal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

pub struct Runner<'a> {
    pub gate: &'a Gate<'a>,
    pub case: &'a Case,
    pub worker: &'a mut Worker,
    pub runs: Vec<Run>,
    /// The MMQ launch whose buffers are being padded, from 1, and how many the case has.
    pub launch: u8,
    pub launches: u8,
    /// The scratch buffers that the gate need not fill.
    pub unfilled: Vec<usize>,
}

impl<'a> Runner<'a> {
    pub fn new(gate: &'a Gate, worker: &'a mut Worker, case: &'a Case) -> Self {
        Self { gate, case, worker, runs: Vec::new(), launch: 1, launches: 1, unfilled: Vec::new() }
    }

    /// Ample padding everywhere.
    pub fn guards(&self, fill: u8, measure: bool) -> Guards {
        Guards {
            ample_bytes: ample_bytes(&self.case.shape),
            fill,
            measure,
            unfilled: self.unfilled.clone(),
            ..Guards::default()
        }
    }

    pub fn attempt(&mut self, layout: Layout, mode: Mode) -> Attempt {
        let Gate { session, seed, routing, .. } = *self.gate;
        let mut attempt =
            Bench { session, seed, routing }.attempt(self.worker, self.case, layout, mode, self.runs.is_empty());
        (attempt.row.launch, attempt.row.launches) = (self.launch, self.launches);
        attempt
    }

    /// Only a clean run or a fault lets the case go on.
    pub fn record(&mut self, run: Run) -> Result<Outcome, Halt> {
        let outcome = run.outcome;
        self.gate.folder.map_or(Ok(()), |folder| folder.record(&run))?;
        self.runs.push(run);
        if matches!(outcome, Outcome::Clean | Outcome::Fault) { Ok(outcome) } else { Err(Halt::Recorded) }
    }
}
