//! What a sweep found, as files and for a terminal.

use std::fmt::Write;

use padgate_cases::text::grouped;
use padgate_results::{Buffer, terminal};
use serde::Serialize;

use crate::dispatch::tally::Count;
use crate::range;

/// How many runs of tokens the terminal shows for one `n_used`.
const SHOWN_RUNS: usize = 12;

/// A row of `sweep.tsv`.
#[derive(Default, Serialize)]
pub struct Row {
    pub variant: String,
    pub buffer: Buffer,
    pub shapes: u64,
    pub short: u64,
    pub worst_bytes: i64,
    /// The smallest short shape that faulted under real guards.
    pub case: String,
    pub reproduce: String,
    pub types: String,
    pub ranges: String,
}

/// The short shapes, a line for each run of `n_used` with the same tokens.
pub fn ranges(count: &Count, most_runs: usize) -> Vec<String> {
    let of_op =
        |runs: &[(u64, u64, u64)]| (runs[0].0, Vec::from_iter(runs.iter().map(|&(_, first, last)| (first, last))));
    let ops = Vec::from_iter(count.tokens.chunk_by(|a, b| a.0 == b.0).map(of_op));
    let line = |group: &[(u64, Vec<(u64, u64)>)]| {
        let (&(first, ref runs), last) = (&group[0], group[group.len() - 1].0);
        let op = if first == 0 { "dense".to_owned() } else { format!("n_used {}", range::text(&[(first, last)])) };
        let rest = runs
            .get(most_runs..)
            .and_then(|rest| Some(format!(" and {} more ranges up to {}", rest.len(), rest.last()?.1)));
        format!("{op}: n {}{}", range::text(&runs[..runs.len().min(most_runs)]), rest.unwrap_or_default())
    };
    ops.chunk_by(|a, b| a.0 > 0 && a.0 + 1 == b.0 && a.1 == b.1).map(line).collect()
}

pub fn text(rows: &[(Row, &Count)]) -> String {
    let cells = |(row, _): &(Row, &Count)| {
        let result = match (row.short, row.case.is_empty()) {
            (0, _) => format!("none short of {}", grouped(row.shapes)),
            (_, false) => "short".to_owned(),
            (_, true) => "short by the formula, but no run faulted".to_owned(),
        };
        vec![
            row.variant.clone(),
            row.buffer.to_string(),
            grouped(row.shapes),
            grouped(row.short),
            grouped(row.worst_bytes),
            result,
        ]
    };
    let mut text =
        terminal::table(&["variant", "buffer", "shapes", "short", "worst", "result"], 2..5, rows.iter().map(cells))
            + "\n";
    for (Row { variant, buffer, case, reproduce, types, .. }, count) in rows.iter().filter(|(row, _)| row.short > 0) {
        let _ = writeln!(
            text,
            "\nshort  {variant}  {buffer}\n  types: {types}\n  {}",
            ranges(count, SHOWN_RUNS).join("\n  ")
        );
        if !case.is_empty() {
            let _ = writeln!(text, "  faulted: {case}\n  repeat: {reproduce}");
        }
    }
    text
}
