//! Known failures that the exit code ignores.

use std::path::Path;

use padgate_cases::Case;
use padgate_cases::text::{self, excerpt};
use serde::Deserialize;

use crate::{Buffer, Counted};
use crate::{Error, Kind, escape, tsv};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// An empty cell, or `*`, matches anything.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    case: String,
    variant: String,
    buffer: String,
    device: String,
    kind: String,
    reason: String,
}

struct Waiver {
    row: Row,
    buffer: Option<Buffer>,
    kind: Kind,
}

#[derive(Default)]
pub struct Waivers(Vec<Waiver>);

fn is_any(cell: &str) -> bool {
    matches!(cell, "" | "*")
}

/// A case as results spell it.
pub(crate) fn canonical_case(text: &str) -> Result<String, String> {
    if text.contains('(') {
        text.parse::<Case>().map(|case| case.to_string()).map_err(|error| error.0)
    } else {
        Ok(text.to_owned())
    }
}

impl Waivers {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut waivers = Vec::new();
        tsv::read(path, &text::read(path, MAX_FILE_BYTES)?, &["case", "reason"], |mut row: Row| {
            if row.case.is_empty() || row.reason.is_empty() {
                return Err("a waiver needs a case and a reason".to_owned());
            }
            row.case = canonical_case(&row.case)?;
            let unknown =
                |what: &str, cell: &str, known: &str| format!("no {what} is named '{}'; known: {known}", excerpt(cell));
            let buffer = (!is_any(&row.buffer))
                .then(|| row.buffer.parse())
                .transpose()
                .map_err(|_| unknown("buffer", &row.buffer, "src1, ids_dst"))?;
            let kind = if row.kind.is_empty() { Ok(Kind::Fault) } else { row.kind.parse() };
            waivers.push(Waiver {
                buffer,
                kind: kind.map_err(|_| unknown("kind", &row.kind, "fault, wrong-result"))?,
                row,
            });
            Ok(())
        })?;
        Ok(Self(waivers))
    }

    /// The waivers that speak of a verdict, whatever it is, by their numbers.
    pub(crate) fn about(&self, verdict: &Counted) -> impl Iterator<Item = usize> {
        let matches = |cell: &str, value: &str| is_any(cell) || cell.eq_ignore_ascii_case(value);
        (0..self.0.len()).filter(move |&number| {
            let Waiver { row, buffer, .. } = &self.0[number];
            matches(&row.case, verdict.case)
                && matches(&row.variant, verdict.variant)
                && matches(&row.device, verdict.device)
                && buffer.is_none_or(|buffer| buffer == verdict.buffer)
        })
    }

    pub(crate) fn accepts(&self, number: usize, verdict: &Counted) -> bool {
        verdict.failure == Some(self.0[number].kind)
    }

    /// The reason for which a failure is accepted, if it is.
    pub fn reason(&self, verdict: &Counted) -> Option<String> {
        let number = self.about(verdict).find(|&number| self.accepts(number, verdict))?;
        Some(escape::cell(&self.0[number].row.reason))
    }

    pub(crate) fn name(&self, number: usize) -> String {
        let Row { case, variant, buffer, device, .. } = &self.0[number].row;
        excerpt(
            &Vec::from_iter(
                [case, variant, buffer, device].map(String::as_str).into_iter().filter(|cell| !cell.is_empty()),
            )
            .join(" "),
        )
    }
}
