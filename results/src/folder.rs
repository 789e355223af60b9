//! A result folder: writing it so that nothing is lost, and reading it back.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use padgate_cases::text::{self, excerpt};
use serde::Serialize;

use crate::{Error, Host, MMQ, Outcome, Plan, Run, tsv};

pub(crate) const HOST: &str = "host.json";
pub(crate) const RUNS: &str = "runs.tsv";
pub(crate) const MAX_RUNS_BYTES: u64 = 1 << 30;

pub struct Folder {
    path: PathBuf,
    runs: Mutex<File>,
    /// The folder itself, locked for as long as it is open.
    _lock: File,
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error(format!("cannot write {}: {cause}", path.display()))
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.new", path.file_name().unwrap_or_default().display()))
}

/// Writes a file so that a reader sees the old one or the whole new one.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let draft = draft_of(path);
    let written = File::create(&draft).and_then(|mut file| write(&mut file).and_then(|()| file.sync_all()));
    written
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .map_err(cannot_write(path))
}

impl Folder {
    /// Opens a folder that is new, or that the same gate began. Gives the runs that it already has for each case.
    pub fn open(path: &Path, host: &Host) -> Result<(Self, Vec<Vec<Run>>), Error> {
        let refuse = |why: &str| Err(Error(format!("{} {why}; give --out another folder", path.display())));
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(cannot_write(path))?;
        // Some network file systems have no locks, and results belong on them too.
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            return refuse("is in use by another padgate");
        }
        let (host_path, runs_path) = (path.join(HOST), path.join(RUNS));
        if host_path.exists() {
            if let Some(difference) = Host::read(&host_path)?.difference(host) {
                return refuse(&format!("holds results {difference}"));
            }
        } else if fs::read_dir(path)
            .map_err(cannot_write(path))?
            .flatten()
            .any(|entry| entry.path() != draft_of(&host_path))
        {
            return refuse("is not empty, and is no result folder");
        } else {
            replace_file(&host_path, |file| writeln!(file, "{}", serde_json::to_string_pretty(host)?))?;
        }
        if !runs_path.exists() {
            replace_file(&runs_path, |file| tsv::write_table::<Run>(&[], file))?;
        }
        let (mut earlier, text) = (Vec::new(), text::read(&runs_path, MAX_RUNS_BYTES)?);
        if let Some(plan) = &host.plan {
            earlier = parse_runs(&runs_path, &text, plan)?;
        }
        // A torn last row goes, and a file that was saved with its columns in another order gets ours again.
        if !text.ends_with('\n') || !text.starts_with(&tsv::header::<Run>()) {
            replace_file(&runs_path, |file| tsv::write_table(&earlier.concat(), file))?;
        }
        let runs = OpenOptions::new().append(true).open(&runs_path).map_err(cannot_write(&runs_path))?;
        Ok((Self { path: path.to_owned(), runs: Mutex::new(runs), _lock: lock }, earlier))
    }

    /// Adds a row to `runs.tsv` at once. If only part of it fits, none of it stays.
    pub fn record(&self, run: &Run) -> Result<(), Error> {
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        let mut append = || {
            let (row, end) = (tsv::text([run], false)?, runs.metadata()?.len());
            runs.write_all(&row).inspect_err(|_| _ = runs.set_len(end))
        };
        append().map_err(cannot_write(&self.path.join(RUNS)))
    }

    pub fn write_table<T: Serialize + Default>(&self, name: &str, rows: &[T]) -> Result<(), Error> {
        replace_file(&self.path.join(name), |file| tsv::write_table(rows, file))
    }
}

/// The runs of each of the plan's cases, in order.
pub(crate) fn read_runs(folder: &Path, plan: &Plan) -> Result<Vec<Vec<Run>>, Error> {
    let path = folder.join(RUNS);
    if path.exists() {
        parse_runs(&path, &text::read(&path, MAX_RUNS_BYTES)?, plan)
    } else {
        Ok(vec![Vec::new(); plan.cases.len()])
    }
}

fn parse_runs(path: &Path, text: &str, plan: &Plan) -> Result<Vec<Vec<Run>>, Error> {
    let header = tsv::header::<Run>();
    let columns: Vec<_> = header.trim_end().split('\t').collect();
    // A last row with no line end is torn, unless it has all its cells, as when an editor dropped only the line end.
    let (whole, last) = text.rsplit_once('\n').unwrap_or((text, ""));
    let text = if last.trim_end().split('\t').count() < columns.len() { whole } else { text };
    let indexes: HashMap<_, _> = plan.cases.iter().map(|(name, _)| name.to_lowercase()).zip(0..).collect();
    let mut runs = vec![Vec::new(); plan.cases.len()];
    tsv::read(path, text, &columns, |mut run: Run| {
        let index: usize = *indexes
            .get(&run.case.to_lowercase())
            .ok_or_else(|| format!("the case '{}' is not in the plan", excerpt(&run.case)))?;
        if [run.passed, run.illegal_access]
            != [Outcome::Clean, Outcome::Fault].map(|outcome| u8::from(run.outcome == outcome))
        {
            return Err("passed and illegal_access contradict the outcome".to_owned());
        } else if !run.variants.0.is_empty() && !run.shape.eq_ignore_ascii_case(&plan.cases[index].1) {
            return Err(format!("the shape '{}' is not the plan's", excerpt(&run.shape)));
        }
        for (name, _) in &mut run.variants.0 {
            let planned = plan.variants.iter().find(|(planned, _)| planned.eq_ignore_ascii_case(name));
            name.clone_from(&planned.ok_or_else(|| format!("the variant '{}' is not in the plan", excerpt(name)))?.0);
        }
        if run.route.eq_ignore_ascii_case(MMQ) {
            run.route.make_ascii_uppercase();
        }
        run.fault_buffer.make_ascii_lowercase();
        run.case.clone_from(&plan.cases[index].0);
        runs[index].push(run);
        Ok(())
    })?;
    Ok(runs)
}
