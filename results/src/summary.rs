//! The counts of a gate, and its exit code.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use strum::VariantArray;

use crate::{Buffer, Judgement, Kind, MMQ, Verdict, Waivers, escape};

/// The exit code of every command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    BadUsage = 2,
    Inconclusive = 3,
}

/// As much of a verdict as counts and waivers need.
#[derive(Clone, Copy)]
pub struct Counted<'a> {
    pub case: &'a str,
    pub variant: &'a str,
    pub buffer: Buffer,
    pub device: &'a str,
    pub route: &'a str,
    pub verdict: Verdict,
    pub failure: Option<Kind>,
}

impl Judgement {
    pub fn counted(&self) -> Counted<'_> {
        let Self { case, variant, device, route, .. } = self;
        Counted { case, variant, buffer: self.buffer, device, route, verdict: self.verdict, failure: self.failure }
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    verdicts: [usize; Verdict::VARIANTS.len()],
    waived: usize,
}

impl Counts {
    fn of(&self, verdict: Verdict) -> usize {
        self.verdicts[verdict as usize]
    }
}

pub struct Summary {
    by_route: BTreeMap<String, Counts>,
    total: Counts,
    pub exit: Exit,
    /// Why the exit code is what it is.
    pub conclusion: String,
}

impl Summary {
    /// `strays` counts the faults that no verdict speaks of.
    pub fn new<'a>(
        verdicts: impl Iterator<Item = Counted<'a>>,
        strays: usize,
        waivers: &Waivers,
        strict: bool,
    ) -> Self {
        let (mut by_route, mut total) = (BTreeMap::<&str, Counts>::new(), Counts::default());
        let (mut passed, mut unproven) = (BTreeSet::new(), BTreeSet::new());
        let (mut used_waivers, mut passing_waivers) = (BTreeSet::new(), BTreeSet::new());
        for counted @ Counted { route, verdict, variant, buffer, .. } in verdicts {
            let accepting: Vec<_> =
                waivers.about(&counted).filter(|&number| waivers.accepts(number, &counted)).collect();
            for counts in [by_route.entry(route).or_default(), &mut total] {
                counts.verdicts[verdict as usize] += 1;
                counts.waived += usize::from(!accepting.is_empty());
            }
            used_waivers.extend(accepting);
            if verdict == Verdict::Pass {
                passed.insert((variant, buffer));
                passing_waivers.extend(waivers.about(&counted));
            } else if verdict == Verdict::NoEvidence {
                unproven.insert((variant, buffer));
            }
        }
        let rerouted = by_route
            .iter()
            .any(|(&route, counts)| !["", MMQ, "imported"].contains(&route) && counts.of(Verdict::NotApplicable) > 0);
        let doubt = if total.of(Verdict::NotRun) > 0 {
            Some("some verdicts are not-run".to_owned())
        } else if 2 * total.waived > total.verdicts.iter().sum() {
            Some("more than half of the verdicts are waived".to_owned())
        } else if total.of(Verdict::Pass) == 0 {
            Some("nothing passed".to_owned())
        } else if let Some((variant, buffer)) = unproven.difference(&passed).next() {
            Some(format!("no case gave evidence for {} on {buffer}", escape::line(variant)))
        } else if strict && total.of(Verdict::NoEvidence) > 0 {
            Some("some verdicts are no-evidence, and the gate is strict".to_owned())
        } else {
            (strict && rerouted).then(|| "some cases are rerouted, and the gate is strict".to_owned())
        };
        let stale: Vec<_> = passing_waivers.difference(&used_waivers).map(|&number| waivers.name(number)).collect();
        let (exit, conclusion) = match doubt {
            _ if !stale.is_empty() => {
                (Exit::Failed, format!("failed: remove the waivers of what now passes: {}", stale.join("; ")))
            }
            _ if total.of(Verdict::Fail) > total.waived || strays > 0 => (Exit::Failed, "failed".to_owned()),
            Some(doubt) => (Exit::Inconclusive, format!("inconclusive: {doubt}")),
            None => (Exit::Passed, "passed".to_owned()),
        };
        let by_route = by_route.into_iter().map(|(route, counts)| (escape::line(route).into_owned(), counts)).collect();
        Self { by_route, total, exit, conclusion }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let each: Vec<_> = Verdict::VARIANTS.iter().map(|&verdict| format!("{} {verdict}", self.of(verdict))).collect();
        let waived = if self.waived > 0 { format!(" ({} waived)", self.waived) } else { String::new() };
        write!(f, "{} verdicts{waived}: {}", self.verdicts.iter().sum::<usize>(), each.join(", "))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.total)?;
        for (route, counts) in &self.by_route {
            writeln!(f, "  {}: {counts}", if route.is_empty() { "no route" } else { route })?;
        }
        write!(f, "gate {}", self.conclusion)
    }
}
