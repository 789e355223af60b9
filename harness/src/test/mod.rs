//! `padgate test`

mod bounds;
mod check;
mod deep;
mod plan;
mod print;
mod trial;

use anyhow::{Context, Result, ensure};
pub use check::{Check, CheckList};
use clap::{Args, ValueEnum};
use padgate_cases::text::{alternatives, excerpt};
use padgate_cases::{Case, HUGE, OPS, Routing};
use padgate_devices::{DeviceName, Vendor};
use padgate_results::Exit;
pub use plan::Plan;
use regex::Regex;
pub use trial::Status;

use crate::options::{Destination, Target, choice};
use crate::output;
use crate::selection::Selection;
use crate::session::Session;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Console,
    Csv,
    Sql,
}

#[derive(Args)]
pub struct Options {
    /// test-backend-ops' mode. Only test is known
    #[arg(value_parser = ["test"], hide = true)]
    mode: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    /// Only these ops, or whole case strings, separated by commas
    #[arg(short = 'o', value_name = "OPS")]
    ops: Option<String>,
    /// The device as test-backend-ops names it: CPU, CUDA0, ROCm0. This uses the real GPU
    #[arg(short = 'b', value_name = "BACKEND", conflicts_with = "device", value_parser = backend)]
    backend: Option<DeviceName>,
    /// Only cases whose parameters match this regular expression. Whole parameters that match none are run as a case
    #[arg(short = 'p', value_name = "REGEX")]
    parameters: Option<String>,
    #[arg(long, value_name = "FORMAT", ignore_case = true, default_value = "console")]
    output: Output,
    /// Seeds the inputs, and a uniform routing
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// uniform, worst, or repeated, in which a token picks one expert twice
    #[arg(long, value_name = "R", default_value_t = Routing::Uniform, value_parser = choice::<Routing>)]
    routing: Routing,
    #[command(flatten)]
    checks: CheckList,
    /// Reduce each failing case to a small one with the same finding
    #[arg(long)]
    shrink: bool,
    /// Make any refusal or cuBLAS case inconclusive, and any check of --check all that the device cannot do
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    destination: Destination,
}

fn backend(text: &str) -> Result<DeviceName, String> {
    let lower = text.to_lowercase();
    let gpu =
        |(prefix, vendor): (&str, Vendor)| Some(DeviceName::Gpu(vendor, lower.strip_prefix(prefix)?.parse().ok()?));
    let named = [("cuda", Vendor::Cuda), ("rocm", Vendor::Hip), ("hip", Vendor::Hip)].into_iter().find_map(gpu);
    named
        .or(text.parse().ok())
        .ok_or("the backends are CPU, CUDA0, ROCm0 and so on, or any name that --device takes".to_owned())
}

/// What `-o` and `-p` keep, and the whole cases that they spell out.
struct Filter {
    ops: Vec<String>,
    spelt: Vec<Case>,
    pattern: Option<Regex>,
}

impl Filter {
    fn new(options: &Options) -> Result<Self> {
        let (mut ops, mut spelt) = (Vec::new(), Vec::new());
        for item in options.ops.iter().flat_map(|list| padgate_cases::text::items(list)) {
            if item.contains('(') {
                spelt.push(item.parse()?);
            } else {
                let op = item.to_uppercase().replace("VEC_FUSION", "GLU").replace("FUSION", "GLU");
                ensure!(OPS.contains(&op.as_str()), "-o names no op '{}'; {}", excerpt(item), alternatives(item, OPS));
                ops.push(op);
            }
        }
        let pattern =
            options.parameters.as_deref().map(Regex::new).transpose().context("-p is not a regular expression")?;
        Ok(Self { ops, spelt, pattern })
    }

    fn apply(self, mut cases: Vec<Case>, parameters: Option<&str>) -> Vec<Case> {
        let wants = |op: &str| self.ops.iter().any(|own| own == op) || (self.ops.is_empty() && self.spelt.is_empty());
        let matches = |case: &Case| {
            self.pattern.as_ref().is_none_or(|pattern| {
                [true, false].iter().any(|&in_full| pattern.is_match(&case.shape.parameters(in_full)))
            })
        };
        cases.retain(|case| wants(case.shape.op()) && matches(case));
        if let (Some(parameters), true) = (parameters, cases.is_empty()) {
            cases.extend(
                OPS.iter()
                    .filter(|op| wants(op))
                    .find_map(|op| format!("{op}({})", parameters.replace('\\', "")).parse().ok()),
            );
        }
        cases.extend(self.spelt);
        cases
    }
}

pub fn command(options: &Options) -> Result<Exit> {
    let (chosen, filter) = (options.selection.read()?, Filter::new(options)?);
    ensure!(
        options.routing != Routing::Worst || !options.selection.has_suite(HUGE),
        "--suite {HUGE} needs experts far into the weights, and the worst routing picks the first"
    );
    let session =
        Session::open(&Target { device: options.backend.or(options.target.device), ..options.target.clone() })?;
    let types = &session.description.types;
    for case in &filter.spelt {
        case.shape.clone().resolve(types).with_context(|| format!("case '{case}'"))?;
    }
    let (cases, _) = chosen.complete(&session, || Ok(padgate_cases::op_cases(types)))?;
    let cases = crate::selection::resolve(filter.apply(cases, options.parameters.as_deref()), 0, types)?;
    let folder = session.folder(&options.destination, None)?.map(|(folder, _)| folder);
    // Standard output holds the table alone, unless it is for a person.
    let say = |text: &dyn std::fmt::Display| {
        if options.output == Output::Console {
            return output::print(text);
        }
        output::note(text);
        Ok(())
    };
    let checks = options.checks.on(session.device());
    say(&(session.heading() + &checks.heading()))?;

    let plan = Plan { checks: &checks, seed: options.seed, routing: options.routing, shrink: options.shrink };
    let (rows, findings) = plan.run(&session, &cases)?;
    if let Some(folder) = &folder {
        folder.write_table("tests.tsv", &rows)?;
        folder.write_table("findings.tsv", &findings)?;
    }
    output::print(print::table(&rows, options.output, &session)?)?;
    findings.iter().try_for_each(|finding| say(finding))?;
    let (summary, exit) = print::summary(&rows, options.strict, checks.shortfall(options.strict));
    say(&summary).map(|()| exit)
}
