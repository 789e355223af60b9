//! The rules that turn runs into verdicts.

use padgate_cases::text::grouped;
use serde::Serialize;
use strum::{Display, VariantArray};

use crate::evidence::Evidence;
use crate::{Buffer, Kind, Outcome, Run};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Fail,
    NoEvidence,
    #[serde(rename = "n/a")]
    #[strum(to_string = "n/a")]
    NotApplicable,
    #[default]
    NotRun,
}

/// A row of `verdicts.tsv`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Judgement {
    pub case: String,
    pub variant: String,
    #[serde(rename = "buffer")]
    pub label: String,
    #[serde(skip)]
    pub buffer: Buffer,
    #[serde(skip)]
    pub launch: u32,
    pub verdict: Verdict,
    pub data_bytes: Option<i64>,
    pub pad_bytes: Option<i64>,
    pub reach_bytes: Option<i64>,
    pub control_pad_bytes: Option<i64>,
    pub tile: Option<u32>,
    pub threads: Option<u32>,
    pub device: String,
    pub reason: String,
    /// Empty if the case never got as far as a launch.
    pub route: String,
    /// What a `fail` is for.
    pub failure: Option<Kind>,
    /// The reason for which it is waived, if it is.
    pub waived: String,
}

/// The verdict on each variant and buffer of one case, from its runs in order.
pub fn judge(runs: &[Run], device: &str) -> Vec<Judgement> {
    Evidence::of_launches(runs).flat_map(|evidence| judge_launch(&evidence, device)).collect()
}

fn judge_launch(evidence: &Evidence, device: &str) -> Vec<Judgement> {
    let plan = evidence.plan;
    let pairs = plan.variants.0.iter().flat_map(|variant| Buffer::ALL.map(|buffer| (variant, buffer)));
    let judgement = |((variant, padding), buffer): (&(String, Option<[i64; 2]>), Buffer)| {
        let padding = padding.map(|padding| padding[buffer as usize]).filter(|_| plan.data_bytes(buffer).is_some());
        let (verdict, reason) = rule(evidence, buffer, padding);
        Judgement {
            case: plan.case.clone(),
            variant: variant.clone(),
            label: buffer.label(evidence.launch),
            buffer,
            launch: evidence.launch,
            verdict,
            data_bytes: plan.data_bytes(buffer),
            pad_bytes: padding,
            reach_bytes: evidence.reach(buffer),
            control_pad_bytes: evidence.controls(buffer).last().and_then(|control| control.padding(buffer)),
            tile: plan.tile,
            threads: plan.threads,
            device: device.to_owned(),
            reason,
            route: plan.route.clone(),
            failure: (verdict == Verdict::Fail)
                .then(|| evidence.with_outcome(Outcome::WrongResult).map_or(Kind::Fault, |_| Kind::WrongResult)),
            waived: String::new(),
        }
    };
    pairs.map(judgement).collect()
}

fn rule(evidence: &Evidence, buffer: Buffer, padding: Option<i64>) -> (Verdict, String) {
    if let Some(run) = evidence.with_outcome(Outcome::Rerouted) {
        return (Verdict::NotApplicable, run.detail.clone());
    } else if !Buffer::of(&evidence.shape).contains(&buffer) {
        return (Verdict::NotApplicable, format!("a dense matmul has no {buffer}"));
    } else if let Some(run) = evidence.with_outcome(Outcome::WrongResult) {
        return (Verdict::Fail, format!("wrong result: {}", run.detail));
    } else if let Some(padding) = padding {
        if evidence.refutation(buffer, padding).is_some() {
            let needed = evidence.reach(buffer).map(|reach| format!("; it needs {}", grouped(reach)));
            return (
                Verdict::Fail,
                format!("faults with {} bytes of padding{}", grouped(padding), needed.unwrap_or_default()),
            );
        } else if evidence.joint_fault(buffer, padding).is_some() {
            return (Verdict::Fail, "faulted with both buffers padded by the variant".to_owned());
        }
    }
    let unfinished = |missing: &str| match evidence.stopped().or_else(|| evidence.find(Run::is_stray_fault)) {
        Some(run) => (Verdict::NotRun, run.detail.clone()),
        None => (Verdict::NotRun, format!("the gate ended before {missing}")),
    };
    let least_clean = evidence.least_clean(buffer);
    if evidence.stopped().is_some() || least_clean.zip(padding).is_none_or(|(least, padding)| least > padding) {
        return unfinished("a run with this padding");
    } else if !evidence.is_worst() {
        return (Verdict::NoEvidence, format!("the routing was {}, not the worst", evidence.plan.routing));
    } else if least_clean <= Some(0) && !evidence.may_cut_data() {
        let why = match evidence.shape.k {
            k if k.is_multiple_of(512) => "its last tile is full".to_owned(),
            k => format!("k={k} is not a multiple of 512"),
        };
        return (Verdict::NoEvidence, format!("the case cannot reach the padding: the reach is 0, and {why}"));
    }
    let controls = evidence.controls(buffer);
    // A guard inside the data faults on any kernel, so it shows something only where no padding is needed at all.
    let counts = |control: &Run| evidence.fault(control, buffer).is_some_and(|own| own >= 0 || least_clean <= Some(0));
    if let Some(idle) = controls.iter().find(|control| !counts(control)) {
        let padding = grouped(idle.padding(buffer).unwrap_or_default());
        return (Verdict::NoEvidence, format!("the control did not fault, with {padding} bytes of padding"));
    } else if (1..=evidence.plan.reps.unwrap_or(1).max(1)).any(|rep| controls.iter().all(|control| control.rep != rep))
    {
        return unfinished("every repetition of the control");
    }
    (Verdict::Pass, String::new())
}
