//! Users' own seven-column files, in which controls are variants with names of their own.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use padgate_cases::Case;
use padgate_cases::text::{self, alternatives, excerpt};
use serde::Deserialize;

use crate::folder::MAX_RUNS_BYTES;
use crate::{Buffer, Error, Judgement, Kind, Verdict, tsv};

const COLUMNS: [&str; 7] = ["case", "variant", "mode", "rep", "passed", "illegal_access", "memcheck_errors"];

/// Which variants of an imported file are what.
#[derive(Default)]
pub struct Roles {
    pub subject: Option<String>,
    /// By [`Buffer`].
    pub controls: [Option<String>; 2],
}

#[derive(Deserialize)]
struct Row {
    case: String,
    variant: String,
    mode: String,
    passed: String,
    illegal_access: String,
    memcheck_errors: String,
}

struct Imported {
    variant: String,
    mode: String,
    failed: bool,
    faulted: bool,
}

fn flag(column: &str, cell: &str) -> Result<bool, String> {
    match text::whole(&cell.to_lowercase()) {
        "1" | "true" | "yes" => Ok(true),
        "0" | "false" | "no" => Ok(false),
        _ => Err(format!("{column} is '{}', not 1 or 0", excerpt(cell))),
    }
}

impl Imported {
    fn new(row: &Row) -> Result<Self, String> {
        if [&row.case, &row.variant, &row.mode].iter().any(|cell| cell.is_empty()) {
            return Err("the case, variant or mode is empty".to_owned());
        }
        let errors: u64 = match text::whole(&row.memcheck_errors.to_lowercase()) {
            "" | "-" | "na" | "n/a" => 0,
            count => count.parse().map_err(|_| format!("memcheck_errors is '{}', not a count", excerpt(count)))?,
        };
        let (passed, faulted) = (flag("passed", &row.passed)?, flag("illegal_access", &row.illegal_access)?);
        Ok(Self {
            variant: row.variant.to_lowercase(),
            mode: row.mode.to_lowercase(),
            failed: !passed || faulted || errors > 0,
            faulted,
        })
    }

    /// The one buffer that its mode guards.
    fn buffer(&self) -> Option<Buffer> {
        self.mode.strip_prefix("guard_")?.parse().ok()
    }
}

pub(crate) fn judge_file(path: &Path, roles: &Roles) -> Result<Vec<Judgement>, Error> {
    let no_subject =
        || Error(format!("{} is not a result folder; to import it, name its subject with --subject", path.display()));
    let subject = roles.subject.as_deref().ok_or_else(no_subject)?;
    let (mut cases, mut indexes, mut variants) =
        (Vec::<(String, Vec<Imported>)>::new(), HashMap::new(), BTreeSet::new());
    tsv::read(path, &text::read(path, MAX_RUNS_BYTES)?, &COLUMNS[..6], |row: Row| {
        let run = Imported::new(&row)?;
        let index = *indexes.entry(row.case.to_lowercase()).or_insert(cases.len());
        if index == cases.len() {
            cases.push((row.case, Vec::new()));
        }
        variants.insert(run.variant.clone());
        cases[index].1.push(run);
        Ok(())
    })?;
    for name in roles.controls.iter().flatten().map(String::as_str).chain([subject]) {
        if !variants.contains(&name.to_lowercase()) {
            let others = alternatives(name, variants.iter().map(String::as_str).take(100));
            return Err(Error(format!(
                "{} has no variant '{}'; {}",
                path.display(),
                excerpt(name),
                crate::escape::line(&others)
            )));
        }
    }
    let judge = |(case, runs): &(String, Vec<Imported>), buffer: Buffer| {
        let known = case.parse::<Case>().ok();
        let (verdict, failure, reason) = match &known {
            Some(known) if !Buffer::of(&known.shape).contains(&buffer) => {
                (Verdict::NotApplicable, None, format!("a dense matmul has no {buffer}"))
            }
            _ => rule(runs, buffer, &subject.to_lowercase(), roles.controls[buffer as usize].as_deref()),
        };
        let case = known.map_or_else(|| case.clone(), |known| known.to_string());
        Judgement {
            case,
            variant: subject.to_owned(),
            buffer,
            verdict,
            failure,
            reason,
            route: "imported".to_owned(),
            ..Judgement::default()
        }
    };
    Ok(cases.iter().flat_map(|case| Buffer::ALL.map(|buffer| judge(case, buffer))).collect())
}

/// These files record no routing. A buffer passes if the subject's runs passed and its control faulted in every run of
/// that buffer's mode.
fn rule(runs: &[Imported], buffer: Buffer, subject: &str, control: Option<&str>) -> (Verdict, Option<Kind>, String) {
    let own = || runs.iter().filter(|run| run.variant == subject);
    // Only a fault in the other buffer's mode says nothing of this one.
    if let Some(run) =
        own().find(|run| run.failed && !(run.faulted && run.buffer().is_some_and(|other| other != buffer)))
    {
        let (kind, verb) = if run.faulted { (Kind::Fault, "faulted") } else { (Kind::WrongResult, "failed") };
        return (Verdict::Fail, Some(kind), format!("a run in mode {} {verb}", run.mode));
    } else if !own().any(|run| run.buffer() == Some(buffer) || run.mode == "guard") {
        return (Verdict::NotRun, None, format!("the subject has no run in mode guard_{buffer} or guard"));
    }
    let Some(control) = control.map(str::to_lowercase) else {
        return (Verdict::NoEvidence, None, format!("no control was named; use --control {buffer}=NAME"));
    };
    let controls = || runs.iter().filter(|run| run.variant == control && run.buffer() == Some(buffer));
    match (controls().filter(|run| run.faulted).count(), controls().count()) {
        (_, 0) => (Verdict::NoEvidence, None, format!("the control has no run in mode guard_{buffer}")),
        (faults, runs) if faults < runs => {
            (Verdict::NoEvidence, None, format!("the control faulted in {faults} of {runs} runs"))
        }
        _ => (Verdict::Pass, None, String::new()),
    }
}
