//! Tests cases on a device, and then as other numbers of SMs.

use anyhow::{Result, ensure};
use padgate_cases::{Case, Routing};
use padgate_results::Finding;

use super::check::{Check, Checks};
use super::trial::{self, Row, Status};
use crate::attempt::Bench;
use crate::observation::POOL_NOT_TAKEN;
use crate::session::Session;
use crate::{output, shrink};

/// Those of a Jetson Orin Nano, a GTX 1650, an RTX 3070 and an RTX 5090.
const OTHER_SMS: [u32; 4] = [8, 14, 46, 170];

pub struct Plan<'a> {
    pub checks: &'a Checks,
    pub seed: u64,
    pub routing: Routing,
    pub shrink: bool,
}

impl Plan<'_> {
    pub fn run(&self, session: &Session, cases: &[Case]) -> Result<(Vec<Row>, Vec<Finding>)> {
        let mut tested = self.on(session, &Vec::from_iter(cases.iter().map(|case| (case, &[][..]))))?;
        let counts = OTHER_SMS.into_iter().filter(|&sms| sms != session.description.properties.sms);
        for sms in counts.filter(|_| self.checks.has(Check::Sms)) {
            let ran =
                cases.iter().zip(&mut tested).filter(|(_, (row, _))| matches!(row.status, Status::Ok | Status::Fail));
            let ran = Vec::from_iter(ran);
            let known = Vec::from_iter(ran.iter().map(|(case, (_, findings))| (*case, &findings[..])));
            let more = self.on(&session.with_sms(sms)?, &known)?;
            for ((_, (row, findings)), (other, new)) in ran.into_iter().zip(more) {
                if row.status == Status::Ok && matches!(other.status, Status::Fail | Status::NotRun) {
                    (row.status, row.reason) = (other.status, format!("with {sms} SMs: {}", other.reason));
                }
                findings.extend(new);
            }
        }
        let (rows, findings): (Vec<_>, Vec<_>) = tested.into_iter().unzip();
        Ok((rows, findings.concat()))
    }

    /// Gives each case's row, and the findings that are not like those that come with it.
    fn on(&self, session: &Session, cases: &[(&Case, &[Finding])]) -> Result<Vec<(Row, Vec<Finding>)>> {
        let bench = Bench { session, seed: self.seed, routing: self.routing };
        let progress = output::progress(cases.len(), "cases");
        let mut tested = session.in_parallel(cases, |worker, (case, known)| {
            progress.set_message(case.to_string());
            let (row, mut findings) = trial::test(&bench, self.checks, worker, case);
            ensure!(row.reason != POOL_NOT_TAKEN, POOL_NOT_TAKEN);
            findings.retain(|finding| !known.iter().any(|known| known.is_like(finding)));
            progress.inc(1);
            Ok((row, findings))
        })?;
        drop(progress);
        if self.shrink {
            let findings = tested.iter_mut().flat_map(|(_, findings)| findings).collect();
            let cases = cases.iter().map(|(case, _)| *case);
            shrink::findings(session, cases, findings, |worker, case| {
                Ok(trial::test(&bench, self.checks, worker, case).1)
            })?;
        }
        Ok(tested)
    }
}
