//! Writes a result folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use crate::{Error, Host, Run, tsv};

const HOST: &str = "host.json";
const RUNS: &str = "runs.tsv";

pub struct Folder {
    path: PathBuf,
    runs: Mutex<File>,
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error(format!("cannot write {}: {cause}", path.display()))
}

impl Folder {
    /// Makes the folder, which must be new or empty.
    pub fn create(path: &Path, host: &Host) -> Result<Self, Error> {
        if fs::create_dir_all(path).and_then(|()| fs::read_dir(path)).map_err(cannot_write(path))?.next().is_some() {
            return Err(Error(format!("{} is not empty; give --out a new folder", path.display())));
        }
        let mut runs = File::create_new(path.join(RUNS)).map_err(cannot_write(&path.join(RUNS)))?;
        tsv::write_table::<Run>(&[], &mut runs).map_err(cannot_write(&path.join(RUNS)))?;
        let folder = Self { path: path.to_owned(), runs: Mutex::new(runs) };
        folder.replace(HOST, |file| writeln!(file, "{}", serde_json::to_string_pretty(host)?))?;
        Ok(folder)
    }

    /// Adds a row to `runs.tsv` at once.
    pub fn record(&self, run: &Run) -> Result<(), Error> {
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        tsv::text([run], false).and_then(|row| runs.write_all(&row)).map_err(cannot_write(&self.path.join(RUNS)))
    }

    pub fn write_table<T: Serialize + Default>(&self, name: &str, rows: &[T]) -> Result<(), Error> {
        self.replace(name, |file| tsv::write_table(rows, file))
    }

    /// A reader sees the old file or the whole new one.
    fn replace(&self, name: &str, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
        let (draft, path) = (self.path.join(format!(".{name}.new")), self.path.join(name));
        let written =
            File::create(&draft).and_then(|mut file| write(&mut file)).and_then(|()| fs::rename(&draft, &path));
        written.inspect_err(|_| _ = fs::remove_file(&draft)).map_err(cannot_write(&path))
    }
}
