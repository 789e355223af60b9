//! The counts of a gate, and its exit code.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use strum::VariantArray;

use crate::{Judgement, MMQ, Verdict};

/// The exit code of every command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    BadUsage = 2,
    Inconclusive = 3,
}

type Counts = [usize; Verdict::VARIANTS.len()];

pub struct Summary {
    by_route: BTreeMap<String, Counts>,
    total: Counts,
    pub exit: Exit,
    /// Why the exit code is what it is.
    pub conclusion: String,
}

impl Summary {
    pub fn new<'a>(judgements: impl Iterator<Item = &'a Judgement>, findings: usize, strict: bool) -> Self {
        let (mut by_route, mut total) = (BTreeMap::<String, Counts>::new(), Counts::default());
        let (mut passed, mut unproven) = (BTreeSet::new(), BTreeSet::new());
        for Judgement { route, verdict, variant, buffer, .. } in judgements {
            by_route.entry(route.clone()).or_default()[*verdict as usize] += 1;
            total[*verdict as usize] += 1;
            match verdict {
                Verdict::Pass => passed.insert((variant, buffer)),
                Verdict::NoEvidence => unproven.insert((variant, buffer)),
                _ => false,
            };
        }
        let has = |verdict: Verdict| total[verdict as usize] > 0;
        let rerouted = by_route
            .iter()
            .any(|(route, counts)| !route.is_empty() && route != MMQ && counts[Verdict::NotApplicable as usize] > 0);
        let doubt = if has(Verdict::NotRun) {
            Some("some verdicts are not-run".to_owned())
        } else if !has(Verdict::Pass) {
            Some("nothing passed".to_owned())
        } else if let Some((variant, buffer)) = unproven.difference(&passed).next() {
            Some(format!("no case gave evidence for {variant} on {buffer}"))
        } else if strict && has(Verdict::NoEvidence) {
            Some("some verdicts are no-evidence, and the gate is strict".to_owned())
        } else {
            (strict && rerouted).then(|| "some cases are rerouted, and the gate is strict".to_owned())
        };
        let (exit, conclusion) = match doubt {
            _ if has(Verdict::Fail) || findings > 0 => (Exit::Failed, "failed".to_owned()),
            Some(doubt) => (Exit::Inconclusive, format!("inconclusive: {doubt}")),
            None => (Exit::Passed, "passed".to_owned()),
        };
        Self { by_route, total, exit, conclusion }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = |counts: &Counts| {
            let each: Vec<_> =
                Verdict::VARIANTS.iter().zip(counts).map(|(verdict, count)| format!("{count} {verdict}")).collect();
            format!("{} verdicts: {}", counts.iter().sum::<usize>(), each.join(", "))
        };
        writeln!(f, "{}", line(&self.total))?;
        for (route, counts) in &self.by_route {
            writeln!(f, "  {}: {}", if route.is_empty() { "no route" } else { route }, line(counts))?;
        }
        Ok(())
    }
}
