//! Result files, verdicts, waivers, tables and the register. Verdicts and findings are pure functions of runs.

mod buffer;
mod escape;
mod evidence;
mod finding;
mod folder;
mod host;
mod imported;
mod junit;
pub mod register;
pub mod report;
mod run;
mod summary;
pub mod terminal;
mod tsv;
mod verdict;
mod waivers;

pub use buffer::{Buffer, may_cut_data};
pub use finding::{Finding, Kind, findings, stray_faults};
pub use folder::{Folder, replace_file};
pub use host::{DeviceRecord, FORMAT, Host, LibraryRecord, Partition, Plan, SubjectRecord};
pub use imported::Roles;
pub use junit::junit;
pub use run::{MMQ, Mode, Outcome, Paddings, Role, Run, UNKNOWN_BUFFER, is_complete};
pub use summary::{Counted, Exit, Summary};
pub use verdict::{Judgement, Verdict, judge};
pub use waivers::Waivers;

/// A file that cannot be read or written. The text names it and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<padgate_cases::Error> for Error {
    fn from(error: padgate_cases::Error) -> Self {
        Self(error.0)
    }
}
