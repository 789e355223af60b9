//! Runs one case with every buffer guarded, and works out what went where.

use std::collections::BTreeMap;

use padgate_cases::text::grouped;
use padgate_cases::{Case, Layout, REFUSED};
use padgate_devices::{Guards, Mode, Overrun, Owner, Size};
use padgate_results::{Finding, Kind, Outcome, UNKNOWN_BUFFER};
use serde::Serialize;
use strum::{Display, VariantArray};

use crate::attempt::{Attempt, Bench};
use crate::observation::{Observation, POOL_NOT_TAKEN};
use crate::probe::{self, FILLS};
use crate::search;
use crate::supervisor::Worker;

/// Enough for a whole tile of the longest rows.
const AMPLE_ROWS: u64 = 4 * 128;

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
}

struct Test<'a> {
    bench: &'a Bench<'a>,
    worker: &'a mut Worker,
    case: &'a Case,
    row: Row,
    /// By buffer, kernel and whether it is in front.
    findings: BTreeMap<(String, String, bool), Finding>,
}

/// Why the case could go no further.
type Checked<T = ()> = Result<T, String>;

pub fn test(bench: &Bench, worker: &mut Worker, case: &Case) -> (Row, Vec<Finding>) {
    let row = Row {
        case: case.to_string(),
        op_name: case.shape.op(),
        op_params: case.shape.parameters(true),
        ..Row::default()
    };
    let mut test = Test { bench, worker, case, row, findings: BTreeMap::new() };
    let (status, reason) =
        test.run().unwrap_or_else(|reason| (if reason == REFUSED { Status::Refused } else { Status::NotRun }, reason));
    let (row, findings) = (Row { status, reason, ..test.row }, Vec::from_iter(test.findings.into_values()));
    match findings.first() {
        Some(first) => (Row { status: Status::Fail, reason: first.what.clone(), ..row }, findings),
        None => (row, findings),
    }
}

impl Test<'_> {
    fn run(&mut self) -> Checked<(Status, String)> {
        let (session, shape) = (self.bench.session, &self.case.shape);
        if let Some(lack) = session.lack(shape) {
            return Ok((Status::NotApplicable, lack));
        } else if let Some(refusal) = session.refusal(shape) {
            return Ok((Status::Refused, refusal));
        }
        let layouts = self.bench.routing.layouts(shape);
        if session.is_emulated() {
            let dry = self.attempt(layouts[0], Mode::Dry)?;
            if dry.observation.library.is_some() {
                self.row.route = "cuBLAS".to_owned();
                return Ok((Status::Library, "cuBLAS cannot be emulated".to_owned()));
            }
        }
        for &layout in layouts {
            self.check_behind(layout)?;
            // The emulator's trace has seen the slack in front already.
            if !session.is_emulated() {
                let front = self.guarded(layout, Size::Front, Vec::new())?;
                if front.row.outcome == Outcome::Fault && self.findings.is_empty() {
                    self.unmeasured_fault(&front, "with each buffer at the guard in front of it");
                }
            }
        }
        Ok((Status::Ok, String::new()))
    }

    fn attempt(&mut self, layout: Layout, mode: Mode) -> Checked<Attempt> {
        let attempt = self.bench.attempt(self.worker, self.case, layout, mode, self.row.nmse.is_none());
        let (Attempt { row, .. }, own) = (&attempt, &mut self.row);
        if attempt.observation.evades_pool() {
            return Err(POOL_NOT_TAKEN.to_owned());
        } else if row.outcome == Outcome::NotRun {
            if attempt.observation.bad_access {
                self.add(Kind::BadAccess, UNKNOWN_BUFFER, &row.kernel, row.detail.clone(), None);
            }
            return Err(row.detail.clone());
        } else if row.outcome != Outcome::Fault {
            // A GPU's runtime does not say when it calls a library.
            own.route = if row.route.is_empty() { "library".to_owned() } else { row.route.clone() };
        }
        (own.nmse, own.column_error) = (row.nmse.or(own.nmse), row.column_error.or(own.column_error));
        if row.outcome == Outcome::WrongResult {
            self.add(Kind::WrongResult, "dst", &row.kernel, row.detail.clone(), None);
        }
        Ok(attempt)
    }

    fn ample_bytes(&self) -> u64 {
        probe::ample_bytes(&self.case.shape) + AMPLE_ROWS * self.case.shape.k.max(self.case.shape.form.k_v)
    }

    fn guarded(&mut self, layout: Layout, rest: Size, sizes: Vec<(Owner, Size)>) -> Checked<Attempt> {
        let guards =
            Guards { sizes, rest, ample_bytes: self.ample_bytes(), fill: FILLS[0], measure: true, check: true };
        self.attempt(layout, Mode::Guarded(guards))
    }

    fn check_behind(&mut self, layout: Layout) -> Checked {
        let tight = self.guarded(layout, Size::Tight, Vec::new())?;
        if tight.row.outcome != Outcome::Fault {
            self.add_overruns(&tight.observation);
            return Ok(());
        }
        // A fault cuts a run short. With room to spare, it shows how far each kernel goes, and the result.
        let ample = self.guarded(layout, Size::Ample, Vec::new())?;
        if ample.row.outcome == Outcome::Fault {
            self.unmeasured_fault(&ample, "even with ample padding");
            return Ok(());
        }
        self.add_overruns(&ample.observation);
        for owner in ample.observation.owners().filter(|_| !self.bench.session.is_emulated()) {
            self.search(layout, owner, &ample.observation)?;
        }
        if self.findings.values().all(|finding| finding.kind != Kind::Fault) {
            self.unmeasured_fault(&tight, "with every guard close, and with no one of them alone");
        }
        Ok(())
    }

    /// With no trace, finds how far one buffer is overrun by moving its guard alone.
    fn search(&mut self, layout: Layout, owner: Owner, ample: &Observation) -> Checked {
        let (step, asked, mut last_fault) = (owner.step(), ample.asked(owner), None);
        let (tight, limit) = (asked.next_multiple_of(step), self.ample_bytes() / step * step - step);
        let reach = search::reach(&[0], step as i64, limit as i64, |padding| {
            let run = self.guarded(layout, Size::Ample, vec![(owner, Size::Exactly(tight + padding as u64))])?;
            let is_clean = run.row.outcome != Outcome::Fault;
            last_fault = if is_clean { last_fault.take() } else { Some(run.row) };
            Ok::<_, String>(is_clean)
        })?;
        if let Some(run) = last_fault {
            let (buffer, bytes) = (probe::buffer_name(&self.case.shape, ample, owner), (tight - asked) as i64 + reach);
            let what =
                format!("{} went up to {} bytes past the {} of {buffer}", run.kernel, grouped(bytes), grouped(asked));
            self.add(Kind::Fault, &buffer, &run.kernel, what, Some(bytes)).access = run.access;
        }
        Ok(())
    }

    fn add_overruns(&mut self, seen: &Observation) {
        let shape = &self.case.shape;
        let traced = |owner| seen.overruns.iter().any(|(_, overrun)| overrun.owner == owner && overrun.place.is_some());
        for &(launch, Overrun { owner, bytes, write, place }) in
            seen.overruns.iter().filter(|(_, own)| own.place.is_some() || !traced(own.owner))
        {
            let kernel = place
                .and(seen.launches.get(launch))
                .map_or("a kernel".to_owned(), |launch| launch.kernel(&shape.weight_type));
            let (buffer, asked) = (probe::buffer_name(shape, seen, owner), seen.asked(owner));
            let (verb, side) = (if write { "wrote" } else { "read" }, if bytes < 0 { "in front of" } else { "past" });
            let what =
                format!("{kernel} {verb} {} bytes {side} the {} of {buffer}", grouped(bytes.abs()), grouped(asked));
            let kind =
                if bytes > (asked.next_multiple_of(owner.step()) - asked) as i64 { Kind::Fault } else { Kind::Slack };
            let finding = self.add(kind, &buffer, &kernel, what, Some(bytes));
            if finding.bytes_past == Some(bytes) && finding.access.is_empty() {
                finding.access = if write { "write" } else { "read" }.to_owned();
                finding.evidence.insert_str(
                    0,
                    &place.map(|(block, thread)| format!("block {block}, thread {thread}, ")).unwrap_or_default(),
                );
            }
        }
    }

    fn unmeasured_fault(&mut self, Attempt { row, observation, address, .. }: &Attempt, circumstances: &str) {
        let hit = address.and_then(|address| {
            Some((observation.owners().find(|&owner| observation.buffer(owner).reserved.contains(&address))?, address))
        });
        let buffer = hit
            .map_or(UNKNOWN_BUFFER.to_owned(), |(owner, _)| probe::buffer_name(&self.case.shape, observation, owner));
        let offset = hit.map(|(owner, address)| {
            format!(" at byte {} of {buffer}", grouped(address as i64 - observation.buffer(owner).bytes.start as i64))
        });
        let what = format!("{} faulted{}, {circumstances}", row.kernel, offset.unwrap_or_default());
        self.add(Kind::Fault, &buffer, &row.kernel, what, None).access.clone_from(&row.access);
    }

    /// Of two findings of one kernel on one side of a buffer, the further stays.
    fn add(&mut self, kind: Kind, buffer: &str, kernel: &str, what: String, bytes_past: Option<i64>) -> &mut Finding {
        let Bench { session, seed, routing } = *self.bench;
        let reproduce = session.repeat(
            "test",
            self.case,
            &[("--seed", Some(seed.to_string())), ("--routing", Some(routing.to_string()))],
        );
        let (case, evidence) = (self.row.case.clone(), format!("on {}", session.device_label()));
        let new = Finding {
            case,
            kind,
            buffer: buffer.to_owned(),
            bytes_past,
            kernel: kernel.to_owned(),
            reproduce,
            what,
            evidence,
            ..Finding::default()
        };
        let key = (
            new.buffer.clone(),
            if kind == Kind::WrongResult { String::new() } else { new.kernel.clone() },
            bytes_past.is_some_and(|bytes| bytes < 0),
        );
        let kept = self.findings.entry(key).or_insert_with(|| new.clone());
        if kept.bytes_past.map(i64::abs) < bytes_past.map(i64::abs) {
            *kept = new;
        }
        kept
    }
}
