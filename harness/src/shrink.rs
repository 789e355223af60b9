//! `--shrink`: reduces each failing case to a small one that fails in the same way.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use padgate_cases::{Case, Shape};
use padgate_results::Finding;

use crate::output;
use crate::session::Session;
use crate::supervisor::Worker;

/// The same kind, buffer and variant, in the same kernel with any template arguments.
fn is_same_fault(own: &Finding, other: &Finding) -> bool {
    (own.kind, &own.buffer, &own.variant) == (other.kind, &other.buffer, &other.variant)
        && own.family() == other.family()
}

/// Gives each finding its small case. `find` runs a case and gives its findings.
pub fn findings<'a>(
    session: &Session,
    cases: impl Iterator<Item = &'a Case>,
    mut findings: Vec<&mut Finding>,
    find: impl Fn(&mut Worker, &Case) -> Result<Vec<Finding>> + Sync,
) -> Result<()> {
    let shapes: HashMap<_, _> = cases.map(|case| (case.to_string(), &case.shape)).collect();
    // Many cases shrink by way of the same shapes.
    let tried = Mutex::new(HashMap::<Shape, Vec<Finding>>::new());
    let tried = || tried.lock().unwrap_or_else(PoisonError::into_inner);
    let progress = output::progress(findings.len(), "findings shrunk");
    let small = session.in_parallel(&findings, |worker, finding| {
        let mut reproduce = finding.reproduce.clone();
        let shape = padgate_cases::shrink(shapes[&finding.case].clone(), |shape| -> Result<bool> {
            if shape.clone().resolve(&session.description.types).is_err() {
                return Ok(false);
            } else if !tried().contains_key(shape) {
                let found = find(worker, &Case { name: None, shape: shape.clone() })?;
                tried().insert(shape.clone(), found);
            }
            let same = tried()[shape].iter().find(|own| is_same_fault(own, finding)).map(|own| own.reproduce.clone());
            Ok(same.map(|command| reproduce = command).is_some())
        })?;
        progress.inc(1);
        Ok((format!("{}({})", shape.op(), shape.parameters(true)), reproduce))
    })?;
    findings.iter_mut().zip(small).for_each(|(own, small)| (own.shrunk, own.shrunk_reproduce) = small);
    Ok(())
}
