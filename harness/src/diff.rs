//! `padgate diff`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use padgate_cases::text::grouped;
use padgate_cases::{Case, Routing};
use padgate_results::{Exit, terminal};
use serde::Serialize;

use crate::attempt::{Bench, Computed};
use crate::options::{Destination, Target, choice};
use crate::output;
use crate::selection::Selection;
use crate::session::Session;
use crate::subject::SubjectFiles;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// The other build. With no --ggml, other PTX for the built-in kernels
    #[arg(long, value_name = "DIR")]
    against: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Seeds the inputs, and a uniform routing
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// uniform, worst or repeated
    #[arg(long, value_name = "R", default_value_t = Routing::Uniform, value_parser = choice::<Routing>)]
    routing: Routing,
    #[command(flatten)]
    destination: Destination,
}

/// A row of `diff.tsv`.
#[derive(Default, Serialize)]
struct Row {
    case: String,
    result: &'static str,
    route: String,
    against_route: String,
    detail: String,
}

const IDENTICAL: &str = "byte-identical";
const DIFFERENT: &str = "different";
const NOT_RUN: &str = "not-run";

fn compare(case: &Case, (route, own): &Computed, (against_route, other): Computed) -> Row {
    let (result, detail) = match (own, &other) {
        (Ok(own), Ok(other)) if own == other => (IDENTICAL, String::new()),
        (Ok(own), Ok(other)) => (DIFFERENT, difference(own, other, case.shape.result_rows() as usize)),
        (Err(own), Err(other)) if own.is_skipped && own == other => ("n/a", own.reason.clone()),
        (Err(own), _) => (NOT_RUN, own.reason.clone()),
        (_, Err(other)) => (NOT_RUN, format!("against: {}", other.reason)),
    };
    Row { case: case.to_string(), result, route: route.clone(), against_route, detail }
}

fn difference(own: &[u32], other: &[u32], rows: usize) -> String {
    let differing = || {
        own.iter()
            .zip(other)
            .enumerate()
            .filter(|(_, (a, b))| a != b)
            .map(|(index, (&a, &b))| (index, f32::from_bits(a), f32::from_bits(b)))
    };
    let Some((index, a, b)) = differing().next() else { return "the results differ in size".to_owned() };
    let largest = differing().map(|(_, a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap_or_default();
    let (count, all) = (grouped(differing().count() as u64), grouped(own.len() as u64));
    format!(
        "first at row {}, column {}: {a:e} against {b:e}; {count} of {all} values differ, by up to {largest:e}",
        index % rows,
        index / rows
    )
}

pub fn command(options: &Options) -> Result<Exit> {
    let (chosen, seed, routing) = (options.selection.read()?, options.seed, options.routing);
    let mut against = options.target.clone();
    *if against.ggml.is_some() { &mut against.ggml } else { &mut against.ptx } = Some(options.against.clone());
    let first = Session::open(&options.target)?;
    against.device = Some(SubjectFiles::find(&against)?.device(Some(first.device()))?);
    let (cases, _) = chosen.complete(&first, || Ok(padgate_cases::suite("smoke")?))?;
    let folder = first.folder(&options.destination, None)?.map(|(folder, _)| folder);
    output::print(first.heading().trim_end())?;

    let (bench, progress) = (Bench { session: &first, seed, routing }, output::progress(2 * cases.len(), "runs"));
    let results = first.in_parallel(&cases, |worker, case| {
        Ok((case.clone(), bench.compute(worker, case))).inspect(|_| progress.inc(1))
    })?;
    // Both builds get the blocks that the first quantised. A GPU takes one worker at a time.
    let palettes = first.palettes().clone();
    drop(first);
    let second = Session::open(&against)?;
    second.palettes().extend(palettes);
    let bench = Bench { session: &second, seed, routing };
    let rows = second.in_parallel(&results, |worker, (case, own)| {
        Ok(compare(case, own, bench.compute(worker, case))).inspect(|_| progress.inc(1))
    })?;
    drop(progress);

    folder.map_or(Ok(()), |folder| folder.write_table("diff.tsv", &rows))?;
    output::print(format_args!("against  {}, {}\n", second.description.version, options.against.display()))?;
    let cells = |row: &Row| {
        vec![row.case.clone(), row.result.to_owned(), row.route.clone(), row.against_route.clone(), row.detail.clone()]
    };
    output::print(terminal::table(&["case", "result", "route", "against", "detail"], 0..0, rows.iter().map(cells)))?;
    let [identical, different, skipped, not_run] =
        [IDENTICAL, DIFFERENT, "n/a", NOT_RUN].map(|result| rows.iter().filter(|row| row.result == result).count());
    output::print(format_args!(
        "\n{} cases: {identical} {IDENTICAL}, {different} {DIFFERENT}, {skipped} n/a, {not_run} {NOT_RUN}",
        rows.len()
    ))?;
    Ok(match (different, not_run, identical) {
        (1.., ..) => Exit::Failed,
        (0, 0, 1..) => Exit::Passed,
        _ => Exit::Inconclusive,
    })
}
