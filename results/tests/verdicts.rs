use padgate_cases::{Layout, Routing};
use padgate_results::Verdict::{Fail, NoEvidence, NotApplicable, NotRun, Pass};
use padgate_results::{Exit, Judgement, Mode, Outcome, Paddings, Role, Run, Summary, Verdict, Waivers, judge};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LAYOUTS: [Layout; 2] = [Layout::Spilled, Layout::Packed];

/// A run that pads src1. One that faults does so on src1.
fn run(role: Role, layout: Layout, padding: Option<i64>, outcome: Outcome) -> Run {
    let mut run =
        Run { role, layout, rep: 1, src1_pad_bytes: padding, mode: Mode::padding([padding, None]), ..Run::default() };
    run.set_outcome(outcome, "why");
    run.fault_buffer = if outcome == Outcome::Fault { "src1" } else { "" }.to_owned();
    run
}

fn probes(k: u64, padding: i64) -> Vec<Run> {
    let probe = |layout| Run {
        shape: format!("MUL_MAT_ID(type_a=q4_0,n_mats=8,n_used=2,m=128,n=16,k={k})"),
        route: "MMQ".to_owned(),
        tile: Some(16),
        src1_data_bytes: Some(1440),
        reps: Some(1),
        variants: Paddings(vec![("own".to_owned(), Some([padding, 0]))]),
        ..run(Role::Probe, layout, None, Outcome::Clean)
    };
    LAYOUTS.map(probe).into()
}

/// The runs of a whole gate on src1.
fn whole(k: u64, padding: i64, reach: i64) -> Vec<Run> {
    let mut runs = probes(k, padding);
    runs.extend(LAYOUTS.map(|layout| run(Role::Probe, layout, Some(reach), Outcome::Clean)));
    runs.push(run(Role::Control, Layout::Spilled, Some(reach - 16), Outcome::Fault));
    runs
}

fn verdict(runs: &[Run]) -> Verdict {
    judge(runs, "emu:sm_80")[0].verdict
}

fn after(change: impl Fn(&mut Vec<Run>)) -> Verdict {
    let mut runs = whole(512, 160, 160);
    change(&mut runs);
    verdict(&runs)
}

#[test]
fn a_variant_passes_at_its_reach_and_fails_a_step_short() {
    let Judgement { verdict: at_reach, reach_bytes, control_pad_bytes, .. } = judge(&whole(512, 160, 160), "")[0];
    assert_eq!((at_reach, reach_bytes, control_pad_bytes), (Pass, Some(160), Some(144)));
    assert_eq!(verdict(&whole(512, 144, 160)), Fail);
}

#[test]
fn a_pass_needs_each_piece_of_its_evidence() {
    assert_eq!(after(|runs| _ = runs.remove(4)), NotRun);
    assert_eq!(after(|runs| _ = runs.remove(3)), NotRun);
    assert_eq!(after(|runs| runs[1].reps = Some(2)), NotRun);
    assert_eq!(after(|runs| runs[4].set_outcome(Outcome::NotRun, "killed")), NotRun);
    assert_eq!(after(|runs| runs[4].set_outcome(Outcome::Clean, "")), NoEvidence);
    assert_eq!(after(|runs| runs[4].fault_buffer = "ids_dst".to_owned()), NoEvidence);
    assert_eq!(
        after(|runs| runs.push(Run { rep: 2, ..run(Role::Control, Layout::Spilled, Some(144), Outcome::Clean) })),
        NoEvidence
    );
    assert_eq!(after(|runs| runs[4].src1_pad_bytes = Some(-16)), NoEvidence);
    assert_eq!(after(|runs| runs[2].set_outcome(Outcome::WrongResult, "")), Fail);
    assert_eq!(after(|runs| runs[1].set_outcome(Outcome::Rerouted, "")), NotApplicable);
    let uniform = |run: &mut Run| (run.routing, run.layout) = (Routing::Uniform, Layout::Uniform);
    assert_eq!(after(|runs| runs.iter_mut().for_each(uniform)), NoEvidence);
}

#[test]
fn a_fault_counts_only_where_ample_padding_is_clean() {
    let mut runs = whole(512, 0, 160);
    runs.remove(0);
    assert_eq!(verdict(&runs), NotRun);
}

#[test]
fn a_reach_of_zero_passes_only_where_the_kernel_must_have_bounded_its_loads() {
    assert_eq!(verdict(&whole(512, 0, 0)), Pass);
    assert_eq!(verdict(&whole(256, 0, 0)), NoEvidence);
    let mut full_tiles = whole(512, 0, 0);
    full_tiles[1].shape = full_tiles[1].shape.replace("n_mats=8", "n_mats=2");
    assert_eq!(verdict(&full_tiles), NoEvidence);
}

#[test]
fn the_exit_code_follows_the_contract() {
    let exit = |verdicts: &[(&str, &str, Verdict)], findings, strict| {
        let row = |&(variant, route, verdict): &(&str, &str, Verdict)| Judgement {
            variant: variant.to_owned(),
            route: route.to_owned(),
            verdict,
            ..Judgement::default()
        };
        Summary::new(
            verdicts.iter().map(row).collect::<Vec<_>>().iter().map(Judgement::counted),
            findings,
            &Waivers::default(),
            strict,
        )
        .exit
    };
    let pass = ("a", "MMQ", Pass);
    for (other, lenient, strict) in [
        (pass, Exit::Passed, Exit::Passed),
        (("a", "MMQ", NotApplicable), Exit::Passed, Exit::Passed),
        (("a", "MMVQ", NotApplicable), Exit::Passed, Exit::Inconclusive),
        (("a", "MMQ", NoEvidence), Exit::Passed, Exit::Inconclusive),
        (("b", "MMQ", NoEvidence), Exit::Inconclusive, Exit::Inconclusive),
        (("a", "MMQ", NotRun), Exit::Inconclusive, Exit::Inconclusive),
        (("a", "MMQ", Fail), Exit::Failed, Exit::Failed),
    ] {
        assert_eq!([false, true].map(|strict| exit(&[pass, other], 0, strict)), [lenient, strict], "{other:?}");
    }
    assert_eq!([exit(&[], 0, false), exit(&[pass], 1, false)], [Exit::Inconclusive, Exit::Failed]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Whichever true runs happen to be recorded, the verdict is never false.
    #[test]
    fn no_set_of_runs_passes_a_short_variant_or_fails_one_that_holds(
        reaches in [0..6i64, 0..6i64],
        padding in 0..7i64,
        tried in prop::collection::vec((any::<bool>(), 0..2usize, -1..7i64), 0..12),
    ) {
        let mut runs = probes(512, 16 * padding);
        for (is_control, layout, steps) in tried {
            let outcome = if steps < reaches[layout] { Outcome::Fault } else { Outcome::Clean };
            runs.push(run(if is_control { Role::Control } else { Role::Subject }, LAYOUTS[layout], Some(16 * steps), outcome));
        }
        let (reach, judgement) = (reaches[0].max(reaches[1]), &judge(&runs, "")[0]);
        let controls: Vec<_> = runs.iter().filter(|run| run.role == Role::Control).map(|run| run.illegal_access).collect();
        prop_assert!(judgement.verdict != Pass || (padding >= reach && controls.iter().min() == Some(&1)));
        prop_assert!(judgement.verdict != Fail || padding < reach);
        prop_assert!(judgement.reach_bytes.is_none_or(|bytes| bytes == 16 * reach));
        prop_assert_eq!(judgement.reason.is_empty(), judgement.verdict == Pass);
    }
}
