//! Which MMQ kernels a command ran.

use std::collections::{BTreeMap, HashMap};

use padgate_cases::Shape;
use padgate_results::{Judgement, Verdict};
use serde::Serialize;

use crate::dispatch::walk::KernelUse;

/// A row of `kernels.tsv`.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Coverage {
    kernel: String,
    op: &'static str,
    fix_up: u8,
    covered: u8,
    case: String,
    reason: String,
}

impl Coverage {
    /// `lack` says why the case gave no evidence, if it gave none.
    pub fn new(used: &KernelUse, shape: &Shape, lack: Option<String>) -> Self {
        Self {
            kernel: used.kernel.clone(),
            op: if used.routed { "routed" } else { "dense" },
            fix_up: used.fix_up.into(),
            covered: lack.is_none().into(),
            case: shape.to_string(),
            reason: lack.unwrap_or_default(),
        }
    }

    pub fn is_covered(&self) -> bool {
        self.covered == 1
    }

    pub fn kernel(&self) -> String {
        format!("{}, {}{}", self.kernel, self.op, if self.fix_up == 1 { ", with fix-up" } else { "" })
    }

    pub fn complaint(&self) -> String {
        format!("{}, on {}: {}", self.kernel(), self.case, self.reason)
    }
}

/// A kernel is covered if its case has a `pass` or a `fail` for each buffer that it has.
pub fn of_gate(kernels: &BTreeMap<KernelUse, Shape>, judgements: &[Judgement]) -> Vec<Coverage> {
    let mut lacks = HashMap::new();
    for Judgement { case, verdict, reason, .. } in judgements {
        let lack: &mut Option<_> = lacks.entry(case).or_default();
        if matches!(verdict, Verdict::NoEvidence | Verdict::NotRun) {
            lack.get_or_insert_with(|| reason.clone());
        }
    }
    let judged = kernels.iter().filter_map(|(used, shape)| Some((used, shape, lacks.get(&shape.to_string())?)));
    judged.map(|(used, shape, lack)| Coverage::new(used, shape, lack.clone())).collect()
}

pub fn summary(coverage: &[Coverage]) -> String {
    let missed: Vec<_> = coverage.iter().filter(|kernel| !kernel.is_covered()).collect();
    let names: String = missed.iter().map(|kernel| format!("\n  not covered: {}", kernel.complaint())).collect();
    format!("{} of {} MMQ kernels covered{names}", coverage.len() - missed.len(), coverage.len())
}
