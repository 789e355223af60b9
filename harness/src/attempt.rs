//! One run of a case in a worker, and how it ended.

use padgate_cases::{Case, Layout, REFUSED, Routing};
use padgate_devices::{Guards, Mode, Setup};
use padgate_results::{Outcome, Run};

use crate::observation::Observation;
use crate::probe::{FILLS, ample_bytes};
use crate::session::Session;
use crate::supervisor::{Ending, Worker};
use crate::worker::protocol::{Reply, Request, RunRequest};

/// A run that has happened and is not yet recorded.
pub struct Attempt {
    pub row: Run,
    pub observation: Observation,
    /// Where the fault was, if the outcome is one and the device says.
    pub address: Option<u64>,
    /// A hash of the result, if the run checks and went to its end.
    pub digest: Option<u64>,
    pub unwritten: Option<[usize; 3]>,
    result: Option<Vec<u32>>,
}

/// A case's route and the bits of its result, or why there are none.
pub type Computed = (String, Result<Vec<u32>, NoResult>);

#[derive(PartialEq, Eq)]
pub struct NoResult {
    pub reason: String,
    /// Whether the subject or the device never takes such a case.
    pub is_skipped: bool,
}

/// What the runs of a command share.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub session: &'a Session,
    pub seed: u64,
    pub routing: Routing,
}

impl Bench<'_> {
    /// A fault's buffer is left for the caller to name. `is_first` if a GPU has not run the case's kernels yet.
    pub fn attempt(&self, worker: &mut Worker, case: &Case, layout: Layout, mode: Mode, is_first: bool) -> Attempt {
        self.run(worker, case, (layout, mode), is_first, false)
    }

    /// Runs a case with ample padding for the sake of its result, right or wrong.
    pub fn compute(&self, worker: &mut Worker, case: &Case) -> Computed {
        if let Some(reason) = self.session.lack(&case.shape).or_else(|| self.session.refusal(&case.shape)) {
            return (String::new(), Err(NoResult { reason, is_skipped: true }));
        }
        let guards = Guards { ample_bytes: ample_bytes(&case.shape), fill: FILLS[0], ..Guards::default() };
        let Attempt { row, observation, result, .. } =
            self.run(worker, case, (self.routing.layouts(&case.shape)[0], Mode::Guarded(guards)), true, true);
        let is_skipped = row.detail == REFUSED || observation.library.is_some();
        let reason = if row.outcome == Outcome::Fault { format!("{} faulted", row.kernel) } else { row.detail };
        (row.route, result.ok_or(NoResult { reason, is_skipped }))
    }

    fn run(
        &self,
        worker: &mut Worker,
        case: &Case,
        (layout, mode): (Layout, Mode),
        is_first: bool,
        keep_result: bool,
    ) -> Attempt {
        let (Self { session, seed, routing }, shape) = (*self, &case.shape);
        let (is_stock, setup) = (matches!(mode, Mode::Stock), Setup { mode, host_threads: session.host_threads() });
        let palette = session.palettes().get(&(shape.weight_type.clone(), seed)).cloned();
        let request = Request::Run(RunRequest { shape: shape.clone(), seed, layout, setup, palette, keep_result });
        let mut observation = Observation::default();
        let ended = worker.ask(&request, session.timeout(shape, is_first), |event| observation.add(event));

        let mut row = Run {
            case: case.to_string(),
            variant: "probe".to_owned(),
            rep: 1,
            seed,
            routing,
            layout,
            ..Run::default()
        };
        let launch = if ended.is_ok() { observation.multiplier() } else { observation.running() };
        row.kernel = launch.map(|launch| launch.kernel(&shape.weight_type)).unwrap_or_default();
        row.route = observation.route().unwrap_or_default().to_owned();
        row.warp_instructions = Some(observation.warp_instructions).filter(|&count| count > 0 && ended.is_ok());
        let is_reserved =
            |address: u64| observation.owners().any(|owner| observation.buffer(owner).reserved.contains(&address));
        let (mut fault_address, mut result, mut digest, mut unwritten) = (None, None, None, None);
        match ended {
            Ok(Reply::Finished(finished)) => {
                let accuracy = finished.accuracy;
                (result, digest, unwritten) =
                    (finished.result, finished.digest, accuracy.and_then(|own| own.unwritten));
                session.palettes().extend(finished.palette.map(|palette| ((shape.weight_type.clone(), seed), palette)));
                (row.nmse, row.column_error) = accuracy.map(|own| (own.nmse as f32, own.column as f32)).unzip();
                match accuracy.and_then(|accuracy| accuracy.objection(observation.limits(shape))) {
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
                let is_behind = |address| observation.owners().any(|owner| observation.buffer(owner).guards(address));
                fault_address = address.filter(|&address| !session.device().is_gpu() || is_behind(address));
                row.access = write.map_or("", |write| if write { "write" } else { "read" }).to_owned();
                row.set_outcome(Outcome::Fault, "");
            }
            Err(ending) => row.set_outcome(Outcome::NotRun, ending.reason()),
        }
        Attempt { row, observation, address: fault_address, digest, unwritten, result }
    }
}
