//! `padgate gate`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use padgate_cases::{Case, Routing, Shape};
use padgate_results::{Exit, Finding, Judgement, Partition, Plan, Run, Summary, terminal};

use super::Gate;
use crate::dispatch::survey::{self, Configured};
use crate::options::{Destination, Judging, Target, choice};
use crate::rules::Rules;
use crate::selection::Selection;
use crate::session::Session;
use crate::{coverage, output, shrink};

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
    /// worst, uniform or repeated. Only worst can give a pass
    #[arg(long, value_name = "R", default_value_t, value_parser = choice::<Routing>)]
    routing: Routing,
    /// Reduce each failing case to a small one with the same finding. On a GPU, that takes more faults
    #[arg(long)]
    shrink: bool,
    /// Run only share I of N of the cases
    #[arg(long, value_name = "I/N")]
    partition: Option<Partition>,
    /// Also write the verdicts to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    destination: Destination,
}

/// What the runs of some cases prove.
#[derive(Default)]
struct Judged {
    judgements: Vec<Judgement>,
    findings: Vec<Finding>,
    strays: usize,
}

pub fn command(options: &Options) -> Result<Exit> {
    let (chosen, rules) = (options.selection.read()?, Rules::new(&options.variants, &options.controls)?);
    let waivers = options.judging.waivers()?;
    if let Some(path) = &options.junit {
        let folder = path
            .parent()
            .filter(|&folder| !folder.as_os_str().is_empty() && Some(folder) != options.destination.out.as_deref());
        ensure!(
            !path.is_dir() && folder.is_none_or(|folder| folder.is_dir()),
            "--junit {} is not a file in a folder that exists",
            path.display()
        );
    }
    let session = Session::open(&options.target)?;
    session.require_mmq()?;
    let (cases, kernels) = chosen.complete(&session, || Ok(padgate_cases::suite("smoke")?))?;

    let (seed, routing, partition) = (options.seed, options.routing, options.partition);
    let reps = options.reps.unwrap_or(if session.is_emulated() { 1 } else { 3 });
    let plan = Plan {
        cases: cases.iter().map(|case| (case.to_string(), case.shape.to_string())).collect(),
        variants: rules.variants.iter().map(|variant| (variant.name.clone(), variant.rule.clone())).collect(),
        controls: rules.controls.each_ref().map(|control| Some(control.as_ref()?.rule.clone())),
        seed,
        routing,
        reps,
        partition,
    };
    let (folder, earlier) = session.folder(&options.destination, Some(plan))?.unzip();
    let earlier = earlier.unwrap_or_else(|| vec![Vec::new(); cases.len()]);
    let is_own = |index: usize| partition.is_none_or(|partition| partition.holding(index) == partition);
    let own: Vec<_> =
        cases.iter().zip(earlier).enumerate().filter(|(index, _)| is_own(*index)).map(|(_, own)| own).collect();
    let left: Vec<_> =
        own.iter().filter(|(_, runs)| !padgate_results::is_complete(runs)).map(|(case, _)| *case).collect();
    if left.len() < own.len() {
        output::note(format_args!("resuming: {} of {} cases are done", own.len() - left.len(), own.len()));
    }
    output::print(session.heading())?;

    let known = if options.shrink { &Vec::from_iter(own.iter().map(|(case, _)| *case)) } else { &left };
    let known = known.iter().map(|case| &case.shape).filter(|shape| session.lack(shape).is_none());
    // A case that shrinks may come to either kind of `m`.
    let ms = |shape: &Shape| if options.shrink { survey::MS } else { [shape.m, shape.result_rows()] };
    let kinds = known.flat_map(|shape| ms(shape).map(|m| (shape.weight_type.as_str(), m)));
    let configured = Configured::learn(&session, kinds.filter(|_| rules.need_configured_tiles()))?;
    let gate = Gate {
        session: &session,
        rules: &rules,
        configured: &configured,
        seed,
        routing,
        reps,
        folder: folder.as_ref(),
    };
    gate.announce_faults(&left, options.shrink)?;
    let Judged { mut judgements, mut findings, strays } = run(&gate, &own)?;
    if options.shrink {
        let gate = Gate { reps: 1, folder: None, ..gate };
        let find = |worker: &mut _, case: &_| Ok(gate.findings(case, &gate.run(worker, case)?));
        shrink::findings(&session, cases.iter(), findings.iter_mut().collect(), find)?;
    }
    for judgement in &mut judgements {
        judgement.waived = waivers.reason(&judgement.counted()).unwrap_or_default();
    }
    let summary = Summary::new(judgements.iter().map(Judgement::counted), strays, &waivers, options.judging.strict);
    let coverage = coverage::of_gate(&kernels, &judgements);

    if let Some(folder) = &folder {
        folder.write_table("verdicts.tsv", &judgements)?;
        folder.write_table("findings.tsv", &findings)?;
        if !coverage.is_empty() {
            folder.write_table("kernels.tsv", &coverage)?;
        }
    }
    if let Some(path) = &options.junit {
        let suite = format!(
            "{} on {}",
            options.destination.label.as_ref().unwrap_or(&session.description.version),
            session.device_label()
        );
        padgate_results::replace_file(path, |file| padgate_results::junit(&suite, &judgements, &summary, file))?;
    }
    output::print(terminal::verdicts(&judgements) + "\n")?;
    findings.iter().try_for_each(output::print)?;
    if !coverage.is_empty() {
        output::print(coverage::summary(&coverage))?;
    }
    output::print(&summary).map(|()| summary.exit)
}

/// Runs each case whose earlier runs are not complete, and judges them all.
fn run(gate: &Gate, cases: &[(&Case, Vec<Run>)]) -> Result<Judged> {
    let (progress, device) = (output::progress(cases.len(), "cases"), gate.session.device_label());
    let each = gate.session.in_parallel(cases, |worker, (case, earlier)| {
        progress.set_message(case.to_string());
        let mut runs = earlier.clone();
        if !padgate_results::is_complete(&runs) {
            runs.extend(gate.run(worker, case)?);
        }
        progress.inc(1);
        Ok((
            padgate_results::judge(&runs, &device),
            gate.findings(case, &runs),
            padgate_results::stray_faults(&runs).count(),
        ))
    })?;
    let mut all = Judged::default();
    for (judgements, findings, strays) in each {
        all.judgements.extend(judgements);
        all.findings.extend(findings);
        all.strays += strays;
    }
    Ok(all)
}
