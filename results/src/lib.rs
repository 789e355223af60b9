//! Result files, verdicts and tables. Verdicts and findings are pure functions of the rows of `runs.tsv`.

mod buffer;
mod evidence;
mod finding;
mod folder;
mod host;
mod run;
mod summary;
pub mod terminal;
mod tsv;
mod verdict;

pub use buffer::{Buffer, may_cut_data};
pub use finding::{Finding, Kind, findings};
pub use folder::Folder;
pub use host::{DeviceRecord, FORMAT, Host, LibraryRecord, Plan, SubjectRecord};
pub use run::{MMQ, Mode, Outcome, Paddings, Role, Run, UNKNOWN_BUFFER};
pub use summary::{Exit, Summary};
pub use tsv::write_table;
pub use verdict::{Judgement, Verdict, judge};

/// A file that cannot be read or written. The text names it and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);
