//! `padgate doctor`

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use padgate_cases::text::grouped;
use padgate_devices::{DeviceName, Guards, Mode, Owner, Profile, Properties, Setup, Size, Vendor};
use padgate_results::{Exit, terminal};

use crate::observation::Observation;
use crate::options::Target;
use crate::output;
use crate::probe::FILLS;
use crate::session::Session;
use crate::subject::SubjectFiles;
use crate::supervisor::{Ending, Worker};
use crate::test::CheckList;
use crate::worker::protocol::{Assignment, Reply, Request};

const MAX_GPUS: u32 = 64;
const DEFAULT_SECONDS: u32 = 60;
/// Odd, so that a guard which is only near the end of the buffer does not pass.
const BUFFER_BYTES: u64 = 1001;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Show that each check of test catches a planted fault, and passes its correct twin
    #[arg(long, conflicts_with_all = ["ggml", "kernels", "ptx"])]
    planted: bool,
    #[command(flatten)]
    checks: CheckList,
}

pub fn command(Options { target, planted, checks }: &Options) -> Result<Exit> {
    ensure!(*planted || checks.is_empty(), "--check needs --planted");
    if *planted {
        return crate::planted::command(target, checks);
    }
    let timeout = Duration::from_secs(target.timeout.unwrap_or(DEFAULT_SECONDS).into());
    let emulated: Vec<_> = Profile::all().iter().map(|profile| profile.architecture.to_string()).collect();
    let mut rows = vec![vec!["emu:sm_N".to_owned(), format!("the emulator, for N = {}", emulated.join(", "))]];
    rows.extend([Vendor::Cuda, Vendor::Hip].into_iter().flat_map(|vendor| gpus(vendor, timeout)));
    output::print(terminal::table(&["device", "state"], 0..0, rows) + "\n")?;

    if let SubjectFiles::Ggml(build) = SubjectFiles::find(target)? {
        let (backend, base, vendor) =
            (build.backend.path.display(), build.base.path.display(), build.vendor().prefix());
        output::print(format_args!(
            "backend  {backend}, for {vendor}\nbase     {base}\ncode     {}",
            build.architectures()
        ))?;
        if let (None, Err(cause)) = (target.device, build.device(None)) {
            return output::print(format_args!("It can run only on a GPU: {cause}")).map(|()| Exit::Passed);
        }
    } else if target.device.is_none() {
        return Ok(Exit::Passed);
    }
    let session = Session::open(target)?;
    let types: Vec<_> = session.description.types.iter().map(|known| known.name.as_str()).collect();
    output::print(format_args!("{}types    {}", session.heading(), types.join(" ")))?;
    if target.device.is_none() {
        return Ok(Exit::Passed);
    }
    // A GPU takes one worker at a time.
    let mut assignment = Assignment { subject: SubjectFiles::default(), ..session.assignment.clone() };
    if session.device() == DeviceName::Cpu {
        // Its guards are the emulator's.
        assignment.options.device = DeviceName::Emulated(Profile::all()[0].architecture);
    }
    drop(session);
    let (exit, conclusion) = prove_guards(&mut Worker::new(&assignment), timeout);
    output::print(format_args!("guards   {conclusion}")).map(|()| exit)
}

/// A row for each of the vendor's GPUs, or one that says why there is none.
fn gpus(vendor: Vendor, timeout: Duration) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for device in (0..MAX_GPUS).map(|index| DeviceName::Gpu(vendor, index)) {
        let mut worker = Worker::new(&Assignment { subject: SubjectFiles::default(), options: device.into(), jobs: 1 });
        let (state, is_last) = match worker.ask(&Request::Survey, timeout, drop).map_err(Ending::reason) {
            Ok(Reply::Properties(properties)) => (describe(&properties), false),
            Err(reason) if rows.is_empty() || !reason.ends_with(padgate_devices::NO_SUCH_GPU) => {
                (format!("unusable: {reason}"), true)
            }
            _ => break,
        };
        rows.push(vec![device.to_string(), state]);
        if is_last {
            break;
        }
    }
    rows
}

fn describe(Properties { model, sms, granularity, emulated, uuid, driver, .. }: &Properties) -> String {
    let identity = if *emulated { "an emulated stand-in" } else { uuid.as_deref().unwrap_or_default() };
    let gpu = format!("{model}, {identity}, {sms} SMs, {}", driver.as_deref().unwrap_or_default());
    match granularity {
        Some(bytes) => format!("{gpu}, VMM with a granularity of {} bytes", grouped(*bytes)),
        None => format!("unusable: it has no VMM, so it can have no guards. {gpu}"),
    }
}

/// Reads the last byte before a guard, and then the next.
fn prove_guards(worker: &mut Worker, timeout: Duration) -> (Exit, String) {
    let mut read = |offset| {
        let guards = Guards {
            sizes: vec![(Owner::Scratch(0), Size::Exactly(BUFFER_BYTES))],
            fill: FILLS[0],
            ..Guards::default()
        };
        let (setup, mut seen) = (Setup { mode: Mode::Guarded(guards), host_threads: 1 }, Observation::default());
        let is_guard = |seen: &Observation, address| seen.scratch.iter().any(|scratch| scratch.buffer.guards(address));
        match worker.ask(&Request::ReadByte { size: BUFFER_BYTES, offset, setup }, timeout, |event| seen.add(event)) {
            Ok(Reply::Byte(byte)) => Ok(Some(byte)),
            Ok(_) => Err("a worker gave the wrong reply".to_owned()),
            Err(Ending::Refused { address, .. })
                if seen.running().is_some() && address.is_none_or(|at| is_guard(&seen, at)) =>
            {
                Ok(None)
            }
            Err(ending) => Err(ending.reason()),
        }
    };
    let (exit, conclusion) = match read(BUFFER_BYTES - 1).and_then(|last| Ok((last, read(BUFFER_BYTES)?))) {
        Err(reason) => return (Exit::Inconclusive, format!("not proven: {reason}")),
        Ok((None, _)) => (Exit::Failed, "do not work: the last byte before one faulted"),
        Ok((Some(byte), _)) if byte != FILLS[0] => {
            (Exit::Failed, "do not work: the last byte before one was read wrongly")
        }
        Ok((_, Some(_))) => (Exit::Failed, "do not work: a read of the first byte of one did not fault"),
        Ok((_, None)) => (Exit::Passed, "work: the last byte before one was read, and the next faulted"),
    };
    (exit, conclusion.to_owned())
}
