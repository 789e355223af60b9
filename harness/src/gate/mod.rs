//! The gate on one case: the probe, the controls and the variants.

pub mod command;
mod fault;
mod opening;
mod runner;
mod trial;

use anyhow::Result;
use padgate_cases::{Case, Routing};
use padgate_results::{Buffer, Finding, Folder, Run};

use crate::dispatch::survey::Configured;
use crate::probe::Probe;
use crate::rules::Rules;
use crate::session::Session;
use crate::supervisor::Worker;
use crate::{output, probe, search};

/// A case's probe and the reach of each buffer, or why they could not be had.
pub type Measurement = Result<(Probe, [Option<i64>; 2]), String>;

/// What every case of a gate shares.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub session: &'a Session,
    pub rules: &'a Rules,
    pub configured: &'a Configured,
    pub seed: u64,
    pub routing: Routing,
    pub reps: u32,
    pub folder: Option<&'a Folder>,
}

impl Gate<'_> {
    /// Probes one case, and runs its controls and variants.
    pub fn run(&self, worker: &mut Worker, case: &Case) -> Result<Vec<Run>> {
        trial::run(self, worker, case)
    }

    /// Probes one case and finds the reach of each buffer.
    pub fn measure(&self, worker: &mut Worker, case: &Case) -> Result<Measurement> {
        trial::measure(self, worker, case)
    }

    /// Says how often a GPU will be made to fault, since each fault is logged and may be alerted on.
    pub fn announce_faults(&self, cases: &[&Case], shrinks: bool) -> Result<()> {
        let (mut usual, mut most, short) = (0, 0, self.rules.variants.len() as u32);
        for Case { shape, .. } in cases {
            let launches = shape.weight_sets() as usize * shape.form.o as usize;
            for buffer in Buffer::of(shape).repeat(launches) {
                usual += self.reps;
                most += self.reps + short + search::most_faults(buffer.step(), probe::ample_bytes(shape) as i64);
            }
            // One on the other scratch buffers, and one in the stock run.
            most += 2;
        }
        let notice = format!(
            "This faults the GPU on purpose: {usual} times for the controls, once more for each padding that is \
             short, and at most {most} times.{}\n",
            if shrinks { " --shrink gates more cases, which fault it further." } else { "" }
        );
        if self.session.is_emulated() { Ok(()) } else { output::print(notice) }
    }

    pub fn findings(&self, case: &Case, runs: &[Run]) -> Vec<Finding> {
        let repeat = |variant: Option<&str>| {
            let variant = variant.and_then(|name| self.rules.source_of(name)).filter(|source| *source != "as-built");
            let routing = (self.routing != Routing::Worst).then(|| self.routing.to_string());
            let options = [
                ("--seed", Some(self.seed.to_string())),
                ("--routing", routing),
                ("--variant", variant.map(str::to_owned)),
            ];
            self.session.repeat("gate", case, &options)
        };
        padgate_results::findings(runs, &self.session.device_label(), &repeat)
    }
}
