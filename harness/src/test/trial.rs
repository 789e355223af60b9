//! The runs that test one case, and the row and findings that they give.

use padgate_cases::text::grouped;
use padgate_cases::{Case, Layout, REFUSED};
use padgate_devices::{Flaw, FlawKind, Guards, Mode, Size, Watch};
use padgate_results::{Finding, Kind, Outcome, UNKNOWN_BUFFER};
use serde::Serialize;
use strum::{Display, VariantArray};

use super::check::{Check, Checks};
use crate::attempt::{Attempt, Bench};
use crate::observation::POOL_NOT_TAKEN;
use crate::probe::{self, FILLS};
use crate::supervisor::Worker;

/// Enough for a whole tile of the longest rows.
const AMPLE_ROWS: u64 = 4 * 128;
/// Padding is filled, so it takes memory even behind a view that takes none.
const MAX_AMPLE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Ok,
    Fail,
    Refused,
    /// It goes to a library, which cannot be emulated.
    #[serde(rename = "cuBLAS")]
    #[strum(to_string = "cuBLAS")]
    Library,
    #[serde(rename = "n/a")]
    #[strum(to_string = "n/a")]
    NotApplicable,
    #[default]
    NotRun,
}

/// A row of `tests.tsv`.
#[derive(Default, Serialize)]
pub struct Row {
    pub case: String,
    pub op_name: &'static str,
    pub op_params: String,
    pub status: Status,
    pub route: String,
    pub nmse: Option<f32>,
    pub column_error: Option<f32>,
    pub reason: String,
    pub checks: String,
    pub not_done: String,
}

pub struct Trial<'a> {
    pub bench: &'a Bench<'a>,
    pub checks: &'a Checks,
    pub worker: &'a mut Worker,
    pub case: &'a Case,
    pub findings: Vec<Finding>,
    row: Row,
}

/// Why the case could go no further.
pub type Checked<T = ()> = Result<T, String>;

pub fn test(bench: &Bench, checks: &Checks, worker: &mut Worker, case: &Case) -> (Row, Vec<Finding>) {
    let ([done, not_done], op_name, op_params) = (checks.cells(), case.shape.op(), case.shape.parameters(true));
    let row = Row { case: case.to_string(), op_name, op_params, checks: done, not_done, ..Row::default() };
    let mut trial = Trial { bench, checks, worker, case, row, findings: Vec::new() };
    let (status, reason) =
        trial.run().unwrap_or_else(|reason| (if reason == REFUSED { Status::Refused } else { Status::NotRun }, reason));
    let Trial { row, mut findings, .. } = trial;
    findings.sort_by(|a, b| (&a.buffer, &a.kernel).cmp(&(&b.buffer, &b.kernel)));
    match findings.first() {
        Some(first) => (Row { status: Status::Fail, reason: first.what.clone(), ..row }, findings),
        None => (Row { status, reason, ..row }, findings),
    }
}

fn kind_of(flaw: &Flaw) -> Kind {
    match flaw.kind {
        FlawKind::Wild => Kind::BadAccess,
        FlawKind::SharedBounds => Kind::SharedBounds,
        FlawKind::Misaligned => Kind::Misaligned,
        FlawKind::LaunchLimit => Kind::LaunchLimit,
        FlawKind::Race => Kind::Race,
        FlawKind::Barrier => Kind::Barrier,
        FlawKind::InputChanged => Kind::InputChanged,
    }
}

impl Trial<'_> {
    fn run(&mut self) -> Checked<(Status, String)> {
        let (session, shape) = (self.bench.session, &self.case.shape);
        if let Some(lack) = session.lack(shape) {
            return Ok((Status::NotApplicable, lack));
        } else if let Some(refusal) = session.refusal(shape) {
            return Ok((Status::Refused, refusal));
        }
        let layouts = self.bench.routing.layouts(shape);
        if session.is_emulated() && self.attempt(layouts[0], Mode::Dry)?.observation.library.is_some() {
            self.row.route = "cuBLAS".to_owned();
            return Ok((Status::Library, "cuBLAS cannot be emulated".to_owned()));
        }
        for &layout in layouts {
            match self.check_bounds(layout) {
                Ok(whole) if self.checks.has(Check::Uninit) => self.check_uninit(layout, &whole)?,
                Ok(_) => self.check_races(layout)?,
                // A race may be what sent the run astray.
                Err(reason) if !self.findings.is_empty() => return self.check_races(layout).and(Err(reason)),
                Err(reason) => return Err(reason),
            }
        }
        Ok((Status::Ok, String::new()))
    }

    pub fn ample_bytes(&self) -> u64 {
        let shape = &self.case.shape;
        probe::ample_bytes(shape) + (AMPLE_ROWS * shape.k.max(shape.form.k_v)).min(MAX_AMPLE_BYTES)
    }

    /// Every buffer of this size, with the cheap checks.
    pub fn guards(&self, rest: Size) -> Guards {
        let watch =
            Watch { races: false, barriers: self.checks.has(Check::Barrier), inputs: self.checks.has(Check::Inputs) };
        Guards {
            rest,
            ample_bytes: self.ample_bytes(),
            fill: FILLS[0],
            measure: true,
            check: true,
            watch,
            ..Guards::default()
        }
    }

    /// Makes a run, and adds what it shows besides a fault.
    pub fn attempt(&mut self, layout: Layout, mode: Mode) -> Checked<Attempt> {
        let attempt = self.bench.attempt(self.worker, self.case, layout, mode, self.row.nmse.is_none());
        let (Attempt { row, .. }, own) = (&attempt, &mut self.row);
        if attempt.observation.evades_pool() {
            return Err(POOL_NOT_TAKEN.to_owned());
        } else if matches!(row.outcome, Outcome::Clean | Outcome::WrongResult) {
            // A GPU's runtime does not say when it calls a library.
            own.route = if row.route.is_empty() { "library".to_owned() } else { row.route.clone() };
        }
        (own.nmse, own.column_error) = (row.nmse.or(own.nmse), row.column_error.or(own.column_error));
        self.add_flaws(&attempt, |_| true);
        self.add_wrong_result(&attempt);
        if row.outcome == Outcome::NotRun { Err(row.detail.clone()) } else { Ok(attempt) }
    }

    pub fn add_flaws(&mut self, Attempt { observation, .. }: &Attempt, wanted: fn(FlawKind) -> bool) {
        for (launch, flaw) in observation.flaws.iter().filter(|(_, flaw)| wanted(flaw.kind)) {
            let launch = observation.launches.get(*launch).filter(|_| flaw.kind != FlawKind::InputChanged);
            let kernel = launch.map(|launch| launch.kernel(&self.case.shape.weight_type)).unwrap_or_default();
            self.add(Finding {
                kind: kind_of(flaw),
                buffer: flaw.buffer.as_deref().unwrap_or(UNKNOWN_BUFFER).to_owned(),
                bytes_past: flaw.bytes_past,
                what: if kernel.is_empty() { flaw.what.clone() } else { format!("{kernel}: {}", flaw.what) },
                evidence: flaw.block.map(|block| format!("block {block}, ")).unwrap_or_default(),
                kernel,
                ..Finding::default()
            });
        }
    }

    pub fn add_wrong_result(&mut self, Attempt { row, unwritten, .. }: &Attempt) {
        let (kind, what) = match unwritten.filter(|_| self.checks.has(Check::Written)) {
            Some([count, first, column]) => {
                let count = grouped(count as u64);
                (
                    Kind::Unwritten,
                    format!("the op left {count} of the values unwritten, from row {first} of column {column}"),
                )
            }
            None if row.outcome == Outcome::WrongResult => (Kind::WrongResult, row.detail.clone()),
            None => return,
        };
        self.add(Finding { kind, buffer: "dst".to_owned(), kernel: row.kernel.clone(), what, ..Finding::default() });
    }

    /// Adds a finding if its check is on. Of two that are alike, the one that goes further stays.
    pub fn add(&mut self, finding: Finding) {
        if Check::finding(finding.kind).is_some_and(|check| !self.checks.has(check)) {
            return;
        }
        let Bench { session, seed, routing } = *self.bench;
        let options = [
            ("--seed", Some(seed.to_string())),
            ("--routing", Some(routing.to_string())),
            ("--check", self.checks.argument()),
        ];
        let finding = Finding {
            case: self.row.case.clone(),
            reproduce: session.repeat("test", self.case, &options),
            evidence: format!("{}on {}", finding.evidence, session.device_with_sms()),
            ..finding
        };
        match self.findings.iter_mut().find(|kept| kept.is_like(&finding)) {
            Some(kept) if kept.bytes_past.map(i64::abs) < finding.bytes_past.map(i64::abs) => *kept = finding,
            Some(_) => {}
            None => self.findings.push(finding),
        }
    }
}
