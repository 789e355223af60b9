//! `padgate doctor --planted`: does `test` catch a fault of each kind, and pass its correct twin?

use anyhow::Result;
use padgate_cases::{Case, Experts, Routing, Shape};
use padgate_devices::SHARED;
use padgate_kernels::{Form, Plant, Planted};
use padgate_results::{Exit, Kind, UNKNOWN_BUFFER, terminal};
use strum::VariantArray;

use crate::options::Target;
use crate::output;
use crate::session::Session;
use crate::subject::SubjectFiles;
use crate::test::{Check, CheckList, Plan, Status};

/// The check that is for the fault, and the kind, buffer and distance of its finding on the emulator.
fn expected(plant: Plant) -> (Check, Kind, &'static str, Option<i64>) {
    match plant {
        Plant::ReadPastScratch => (Check::Bounds, Kind::Fault, "scratch.5", Some(1)),
        Plant::ReadPastWeights => (Check::Bounds, Kind::Fault, "weights", Some(1)),
        Plant::WritePastDst => (Check::Bounds, Kind::Fault, "dst", Some(1)),
        Plant::ReadBeforeWeights => (Check::Bounds, Kind::Slack, "weights", Some(-1)),
        Plant::NarrowOffset => (Check::Bounds, Kind::Fault, "huge", None),
        Plant::SharedPast => (Check::Shared, Kind::SharedBounds, SHARED, Some(1)),
        Plant::Misaligned => (Check::Align, Kind::Misaligned, UNKNOWN_BUFFER, None),
        Plant::WideBlock | Plant::TallGrid => (Check::Launch, Kind::LaunchLimit, UNKNOWN_BUFFER, None),
        Plant::UseAfterFree => (Check::Freed, Kind::UseAfterFree, "scratch.5", None),
        Plant::RaceInBlock | Plant::RaceInWarp => (Check::Race, Kind::Race, SHARED, None),
        Plant::MissedBarrier => (Check::Barrier, Kind::Barrier, UNKNOWN_BUFFER, None),
        Plant::UnsetScratch => (Check::Uninit, Kind::Uninitialised, "scratch.5", None),
        Plant::UnsetShared => (Check::Uninit, Kind::Uninitialised, SHARED, None),
        Plant::ChangeInput => (Check::Inputs, Kind::InputChanged, "weights", None),
        Plant::SkipLast => (Check::Written, Kind::Unwritten, "dst", None),
        Plant::SplitBySms => (Check::Sms, Kind::WrongResult, "dst", None),
        Plant::DropRepeat => (Check::Written, Kind::WrongResult, "dst", None),
    }
}

/// Its weights and result end at their guards, and its values divide evenly among this many SMs.
fn case(sms: u32) -> Case {
    let experts = Some(Experts { n_mats: 2, n_used: 2, broadcast: false });
    let shape = Shape {
        weight_type: "q8_0".to_owned(),
        experts,
        m: 32 * u64::from(sms),
        n: 1,
        k: 32,
        form: Default::default(),
    };
    Case { name: None, shape }
}

pub fn command(target: &Target, changes: &CheckList) -> Result<Exit> {
    let device = SubjectFiles::default().device(target.device)?;
    let checks = CheckList::all().then(changes).on(device);
    output::print(checks.heading())?;
    let (mut rows, mut right, mut wrong, mut not_done) = (Vec::new(), 0, 0, 0);
    for &plant in Plant::VARIANTS {
        let (check, kind, buffer, bytes_past) = expected(plant);
        let needs_trace = matches!(plant, Plant::ReadBeforeWeights | Plant::NarrowOffset | Plant::UnsetShared);
        let mut row = vec![plant.to_string(), kind.to_string()];
        if checks.not_done.contains(&check) || (needs_trace && !device.is_emulated()) {
            not_done += 1;
            rows.push([row, vec![format!("not done on {device}")]].concat());
            continue;
        }
        let routing = if plant == Plant::DropRepeat { Routing::Repeated } else { Routing::Uniform };
        let run = |faulty| -> Result<_> {
            let subject =
                SubjectFiles::BuiltIn { form: Form::Padded, ptx: None, planted: Some(Planted { plant, faulty }) };
            let session = Session::of(target, subject)?;
            let plan = Plan { checks: &checks, seed: 1, routing, shrink: false };
            let (mut rows, findings) = plan.run(&session, &[case(session.description.properties.sms)])?;
            Ok((rows.remove(0), findings))
        };
        let ((faulty, findings), (twin, _)) = (run(true)?, run(false)?);
        // Only the trace measures to the byte.
        let is_caught = findings.iter().any(|own| {
            own.kind == kind && own.buffer == buffer && (own.bytes_past == bytes_past || !device.is_emulated())
        });
        row.push(if is_caught { "caught".to_owned() } else { format!("MISSED: {} {}", faulty.status, faulty.reason) });
        row.push(if twin.status == Status::Ok { "clean".to_owned() } else { format!("NOT CLEAN: {}", twin.reason) });
        if is_caught && twin.status == Status::Ok {
            right += 1;
        } else {
            wrong += 1;
        }
        rows.push(row);
    }
    output::print(terminal::table(&["plant", "kind", "fault", "twin"], 0..0, rows))?;
    output::print(format_args!(
        "\n{} plants: {right} caught with a clean twin, {wrong} not, {not_done} not done",
        Plant::VARIANTS.len()
    ))?;
    Ok(match (wrong, not_done) {
        (1.., _) => Exit::Failed,
        (_, 1..) => Exit::Inconclusive,
        _ => Exit::Passed,
    })
}
