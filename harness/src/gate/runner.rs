//! Makes one run of a case, and records it.

use padgate_cases::{Case, Layout};
use padgate_devices::{Mode, Setup};
use padgate_results::{Outcome, Run};

use super::Gate;
use crate::observation::Observation;
use crate::supervisor::{Ending, Worker};
use crate::worker::protocol::{Reply, Request, RunRequest};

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

/// A run that has happened and is not yet recorded.
pub struct Attempt {
    pub row: Run,
    pub observation: Observation,
    /// Where the fault was, if the outcome is one and the device says.
    pub address: Option<u64>,
}

pub struct Runner<'a> {
    pub gate: &'a Gate<'a>,
    pub case: &'a Case,
    pub worker: &'a mut Worker,
    pub runs: Vec<Run>,
}

impl Runner<'_> {
    /// A fault's buffer is left for the caller to name.
    pub fn attempt(&mut self, layout: Layout, mode: Mode) -> Attempt {
        let (Gate { session, seed, routing, .. }, shape) = (*self.gate, &self.case.shape);
        let (is_stock, setup) = (matches!(mode, Mode::Stock), Setup { mode, host_threads: session.host_threads() });
        let palette = session.palettes().get(&(shape.weight_type.clone(), seed)).cloned();
        let request = Request::Run(RunRequest { shape: shape.clone(), seed, layout, setup, palette });
        let mut observation = Observation::default();
        let ended =
            self.worker.ask(&request, session.timeout(shape, self.runs.is_empty()), |event| observation.add(event));

        let mut row = Run {
            case: self.case.to_string(),
            variant: "probe".to_owned(),
            rep: 1,
            seed,
            routing,
            layout,
            ..Run::default()
        };
        let launch = if ended.is_ok() { observation.matmul() } else { observation.running() };
        row.kernel = launch.map(|launch| launch.kernel(&shape.weight_type)).unwrap_or_default();
        row.route = observation.route().unwrap_or_default().to_owned();
        row.warp_instructions = Some(observation.warp_instructions).filter(|&count| count > 0 && ended.is_ok());
        let is_reserved = |address: u64| {
            let mut buffers = observation.scratch.iter().map(|scratch| &scratch.buffer).chain(&observation.tensors);
            buffers.any(|buffer| buffer.reserved.contains(&address))
        };
        let mut fault_address = None;
        match ended {
            Ok(Reply::Finished { accuracy, slow_palette }) => {
                session.palettes().extend(slow_palette.map(|palette| ((shape.weight_type.clone(), seed), palette)));
                (row.nmse, row.column_error) = accuracy.map(|own| (own.nmse as f32, own.column as f32)).unzip();
                match accuracy.and_then(|accuracy| accuracy.objection(observation.limits())) {
                    Some(objection) => row.set_outcome(Outcome::WrongResult, objection),
                    None => row.set_outcome(Outcome::Clean, ""),
                }
            }
            Ok(_) => row.set_outcome(Outcome::NotRun, "a worker gave the wrong reply"),
            // Only a kernel can fault, and only in a guard, unless the run has none.
            Err(Ending::Refused { address, write })
                if launch.is_some() && (is_stock || address.is_none_or(is_reserved)) =>
            {
                // A GPU's address may be inexact, so it is trusted only in a guard behind a buffer.
                let is_behind = |address| observation.scratch.iter().any(|scratch| scratch.buffer.guards(address));
                fault_address = address.filter(|&address| session.is_emulated() || is_behind(address));
                row.access = write.map_or("", |write| if write { "write" } else { "read" }).to_owned();
                row.set_outcome(Outcome::Fault, "");
            }
            Err(ending) => row.set_outcome(Outcome::NotRun, ending.reason()),
        }
        Attempt { row, observation, address: fault_address }
    }

    /// Only a clean run or a fault lets the case go on.
    pub fn record(&mut self, run: Run) -> Result<Outcome, Halt> {
        let outcome = run.outcome;
        self.gate.folder.map_or(Ok(()), |folder| folder.record(&run))?;
        self.runs.push(run);
        if matches!(outcome, Outcome::Clean | Outcome::Fault) { Ok(outcome) } else { Err(Halt::Recorded) }
    }
}
