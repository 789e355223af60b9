//! `padgate gate`

mod fault;
mod runner;
mod trial;

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, value_parser};
use padgate_cases::{Case, Routing};
use padgate_results::{Buffer, Exit, Finding, Folder, Plan, Run, Summary, terminal};

use crate::dispatch::survey::{self, Configured};
use crate::options::{self, Destination, Selection, Target, choice};
use crate::probe::Probe;
use crate::rules::Rules;
use crate::session::Session;
use crate::supervisor::Worker;
use crate::{coverage, output, probe, search};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    /// A padding rule by name, all, or a file of rules. Repeatable [default: as-built]
    #[arg(long = "variant", value_name = "V")]
    variants: Vec<String>,
    /// The padding of the control, for one buffer or both. Repeatable [default: one step short of the reach]
    #[arg(long = "control", value_name = "[BUFFER=]VARIANT")]
    controls: Vec<String>,
    /// How often to run each control and each variant that holds [default: 1, or 3 on a GPU]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    reps: Option<u32>,
    /// Seeds the inputs, and a uniform routing
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// worst or uniform. Only worst can give a pass
    #[arg(long, value_name = "R", default_value_t, value_parser = choice::<Routing>)]
    routing: Routing,
    /// Make any no-evidence verdict or rerouted case inconclusive
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    destination: Destination,
}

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

    /// Probes one case and finds the reach of each buffer. The inner error says why it could not.
    pub fn measure(&self, worker: &mut Worker, case: &Case) -> Result<Result<(Probe, [Option<i64>; 2]), String>> {
        trial::measure(self, worker, case)
    }

    /// Says how often a GPU will be made to fault, since each fault is logged and may be alerted on.
    pub fn announce_faults(&self, cases: &[Case]) -> Result<()> {
        let (mut usual, mut most, short) = (0, 0, self.rules.variants.len() as u32);
        for Case { shape, .. } in cases {
            for buffer in Buffer::of(shape) {
                usual += self.reps;
                most += self.reps + short + search::most_faults(buffer.step(), probe::ample_bytes(shape) as i64);
            }
            // One on the other scratch buffers, and one in the stock run.
            most += 2;
        }
        let notice = format!(
            "This faults the GPU on purpose: {usual} times for the controls, once more for each padding that is short, and at most {most} times.\n"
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
            self.session.repeat(case, &options)
        };
        padgate_results::findings(runs, &self.session.device_label(), &repeat)
    }
}

pub fn command(options: &Options) -> Result<Exit> {
    let (mut cases, rules) = (options.selection.cases()?, Rules::new(&options.variants, &options.controls)?);
    let session = Session::open(&options.target)?;
    let kernels = if options.selection.has_tiles() { survey::tiles(&session)? } else { BTreeMap::new() };
    cases.extend(kernels.values().map(|shape| Case { name: None, shape: shape.clone() }));
    let cases = options::resolve(cases, &session.description.types)?;
    let kinds = cases.iter().map(|case| (case.shape.weight_type.as_str(), case.shape.m));
    let configured = Configured::learn(&session, kinds.filter(|_| rules.need_configured_tiles()))?;
    let (seed, routing) = (options.seed, options.routing);
    let reps = options.reps.unwrap_or(if session.is_emulated() { 1 } else { 3 });
    let plan = || Plan {
        cases: cases.iter().map(|case| (case.to_string(), case.shape.to_string())).collect(),
        variants: rules.variants.iter().map(|variant| (variant.name.clone(), variant.rule.clone())).collect(),
        controls: rules.controls.each_ref().map(|control| Some(control.as_ref()?.rule.clone())),
        seed,
        routing,
        reps,
    };
    let folder = match &options.destination.out {
        Some(path) => Some(Folder::create(path, &session.host(&options.destination, Some(plan()))?)?),
        None => None,
    };
    output::print(session.heading())?;

    let gate = Gate {
        session: &session,
        rules: &rules,
        configured: &configured,
        seed,
        routing,
        reps,
        folder: folder.as_ref(),
    };
    gate.announce_faults(&cases)?;
    let (progress, device) = (output::progress(cases.len(), "cases"), session.device_label());
    let judged = session.in_parallel(&cases, |worker, case| {
        progress.set_message(case.to_string());
        let runs = gate.run(worker, case)?;
        progress.inc(1);
        Ok((padgate_results::judge(&runs, &device), gate.findings(case, &runs)))
    })?;
    drop(progress);

    let (judgements, findings): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
    let (judgements, findings) = (judgements.concat(), findings.concat());
    let coverage = coverage::of_gate(&kernels, &judgements);
    if let Some(folder) = &folder {
        if !coverage.is_empty() {
            folder.write_table("kernels.tsv", &coverage)?;
        }
        folder.write_table("verdicts.tsv", &judgements)?;
        folder.write_table("findings.tsv", &findings)?;
    }
    let summary = Summary::new(judgements.iter(), findings.len(), options.strict);
    output::print(terminal::verdicts(&judgements) + "\n")?;
    findings.iter().try_for_each(output::print)?;
    if !coverage.is_empty() {
        output::print(coverage::summary(&coverage))?;
    }
    output::print(format_args!("{summary}gate {}", summary.conclusion))?;
    Ok(summary.exit)
}
