//! The `padgate` binary: commands, plans, the supervisor and its workers.

mod attempt;
mod coverage;
mod diff;
mod dispatch;
mod doctor;
mod gate;
mod manuals;
mod observation;
mod options;
mod output;
mod planted;
mod probe;
mod range;
mod report;
mod rules;
mod search;
mod selection;
mod session;
mod shrink;
mod subject;
mod supervisor;
mod sweep;
mod test;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use padgate_results::Exit;

/// Checks the padding behind llama.cpp's MMQ buffers with guard pages. A pass counts only where a control faults.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 passed, 1 a failure or finding, 2 bad usage, input or set-up, 3 inconclusive."
)]
enum Command {
    /// Does the padding hold? Runs each variant beside its controls.
    Gate(Box<gate::command::Options>),
    /// Are the results right and all accesses in bounds? test-backend-ops' job, with every buffer guarded.
    Test(Box<test::Options>),
    /// Do two builds give byte-identical results?
    Diff(Box<diff::Options>),
    /// Is the padding short for any shape at all?
    Sweep(Box<sweep::Options>),
    /// Result folders from any number of hosts, as one table.
    Report(report::Options),
    /// Which carried patches can be retired?
    Register(report::RegisterOptions),
    /// Which devices are here, and do guards fire on them?
    Doctor(Box<doctor::Options>),
}

/// What padgate and its scripts call, and users do not.
#[derive(Parser)]
enum Internal {
    Worker,
    Manuals { share: PathBuf },
}

fn run() -> anyhow::Result<Exit> {
    if std::env::args_os().nth(1).is_some_and(|first| first == "internal") {
        return match Internal::parse_from(std::env::args_os().skip(1)) {
            Internal::Worker => worker::serve(),
            Internal::Manuals { share } => manuals::write(Command::command().disable_help_subcommand(true), &share),
        }
        .map(|()| Exit::Passed);
    }
    match Command::parse() {
        Command::Gate(options) => gate::command::command(&options),
        Command::Test(options) => test::command(&options),
        Command::Diff(options) => diff::command(&options),
        Command::Sweep(options) => sweep::command(&options),
        Command::Report(options) => report::command(&options),
        Command::Register(options) => report::register_command(&options),
        Command::Doctor(options) => doctor::command(&options),
    }
}

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        output::note(format_args!("{error:#}"));
        Exit::BadUsage
    }) as u8)
}
