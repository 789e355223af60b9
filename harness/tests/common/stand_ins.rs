//! Puts the stand-in drivers where a worker finds them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use super::{Finished, finish, padgate};

const NAMES: [&str; 8] = [
    "libcuda.so",
    "libcuda.so.1",
    "libcudart.so.13",
    "libcublas.so.13",
    "libcublasLt.so.13",
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libhiprtc.so.7",
];

static NEXT_ID: AtomicU32 = AtomicU32::new(0);

pub struct StandIns {
    pub folder: TempDir,
    settings: String,
}

impl StandIns {
    /// Cargo builds it beside the tests, as a dev-dependency.
    pub fn library() -> PathBuf {
        std::env::current_exe().unwrap().with_file_name("libpadgate_stand_ins.so")
    }

    pub fn new(settings: &str) -> Self {
        Self::of(Self::library(), settings)
    }

    pub fn of(library: PathBuf, settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        assert!(library.exists());
        NAMES.iter().for_each(|name| std::os::unix::fs::symlink(&library, folder.path().join(name)).unwrap());
        Self { folder, settings: format!("{settings} id={}", NEXT_ID.fetch_add(1, Ordering::Relaxed)) }
    }

    pub fn behind(&self, mut command: Command) -> Command {
        command.env("LD_LIBRARY_PATH", self.folder.path()).env("PADGATE_STAND_IN", &self.settings);
        command.env_remove("CUDA_VISIBLE_DEVICES").env_remove("HIP_VISIBLE_DEVICES");
        command
    }

    pub fn gate(&self, arguments: &str) -> Finished {
        finish(self.behind(padgate()), &format!("gate {arguments}"))
    }

    pub fn doctor(&self, arguments: &str) -> Finished {
        let output = self.behind(padgate()).arg("doctor").args(shlex::split(arguments).unwrap()).output().unwrap();
        Finished::new(output, TempDir::new().unwrap())
    }
}

/// The columns in which a GPU must agree with the emulator.
pub const FIGURES: &str = "case variant buffer verdict data_bytes pad_bytes reach_bytes control_pad_bytes tile threads";
