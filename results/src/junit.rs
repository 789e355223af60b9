//! A gate's verdicts as JUnit XML.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{Exit, Judgement, Summary, Verdict};

fn test(class: &str, name: &str, mut status: TestCaseStatus, message: &str) -> TestCase {
    status.set_message(message);
    let mut test = TestCase::new(name, status);
    test.set_classname(class);
    test
}

/// A test for each verdict, and one for the gate, so that an inconclusive gate never looks green.
pub fn junit(suite: &str, judgements: &[Judgement], summary: &Summary, output: impl io::Write) -> io::Result<()> {
    let [failure, error] =
        [NonSuccessKind::Failure, NonSuccessKind::Error].map(|kind| move || TestCaseStatus::non_success(kind));
    let verdict = |Judgement { case, variant, label: buffer, verdict, reason, waived, .. }: &Judgement| {
        let status = match verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Fail if waived.is_empty() => failure(),
            Verdict::NotRun => error(),
            _ => TestCaseStatus::skipped(),
        };
        let waiver = if waived.is_empty() { String::new() } else { format!(" (waived: {waived})") };
        test(case, &format!("{variant} {buffer}"), status, &format!("{verdict}: {reason}{waiver}"))
    };
    let status = match summary.exit {
        Exit::Passed => TestCaseStatus::success(),
        Exit::Failed => failure(),
        _ => error(),
    };
    let (mut report, mut tests) = (Report::new("padgate"), TestSuite::new(suite));
    tests.add_test_cases(judgements.iter().map(verdict).chain([test("padgate", "gate", status, &summary.conclusion)]));
    report.add_test_suite(tests).serialize(output).map_err(io::Error::other)
}
