//! Runs the real binary and reads its result folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tempfile::TempDir;

pub mod stand_ins;

pub const SMALL: &str = "MUL_MAT_ID(type_a=q4_0,type_b=f32,n_mats=16,n_used=4,b=0,m=128,n=16,k=512)";

pub type Row = HashMap<String, String>;

pub fn padgate() -> Command {
    Command::new(env!("CARGO_BIN_EXE_padgate"))
}

pub fn table(path: &Path) -> Vec<Row> {
    csv::ReaderBuilder::new().delimiter(b'\t').from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

/// The cells of some columns, joined by spaces.
pub fn cells(row: &Row, columns: &str) -> String {
    columns.split(' ').map(|column| row[column].as_str()).collect::<Vec<_>>().join(" ")
}

pub struct Finished {
    pub code: i32,
    /// Standard output, then standard error.
    pub text: String,
    pub folder: TempDir,
}

impl Finished {
    pub fn new(output: Output, folder: TempDir) -> Self {
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { code: output.status.code().unwrap(), text, folder }
    }

    pub fn rows(&self, file: &str) -> Vec<Row> {
        table(&self.folder.path().join(file))
    }

    pub fn columns(&self, file: &str, columns: &str) -> Vec<String> {
        self.rows(file).iter().map(|row| cells(row, columns)).collect()
    }

    #[track_caller]
    pub fn exits(self, code: i32, saying: &str) -> Self {
        assert!(self.code == code && self.text.contains(saying), "exit {}:\n{}", self.code, self.text);
        self
    }
}

/// Runs a command that takes `--out`. The arguments are split as a shell would, except that brackets are plain.
pub fn finish(mut command: Command, arguments: &str) -> Finished {
    let folder = TempDir::new().unwrap();
    let output = command.args(shlex::split(arguments).unwrap()).arg("--out").arg(folder.path()).output().unwrap();
    Finished::new(output, folder)
}

/// Runs a command as it is given, in a folder that outlives it.
pub fn run_in(folder: &Path, arguments: &str) -> Finished {
    let output = padgate().args(shlex::split(arguments).unwrap()).current_dir(folder).output().unwrap();
    Finished::new(output, TempDir::new().unwrap())
}

pub fn test(arguments: &str) -> Finished {
    finish(padgate(), &format!("test {arguments}"))
}

pub fn sweep(arguments: &str) -> Finished {
    finish(padgate(), &format!("sweep {arguments}"))
}

pub fn gate(arguments: &str) -> Finished {
    finish(padgate(), &format!("gate {arguments}"))
}

/// Runs the `reproduce` cell of a row through a shell.
pub fn reproduce(row: &Row) -> Option<i32> {
    let folder = Path::new(env!("CARGO_BIN_EXE_padgate")).parent().unwrap();
    Command::new("/bin/sh").args(["-c", &row["reproduce"]]).env("PATH", folder).output().unwrap().status.code()
}

pub fn write(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    path
}

/// Seeded cases, one a line, with `k` a multiple of `k_step`.
pub fn random_cases(count: usize, seed: u64, k_step: u32) -> String {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    let mut between = |low: u32, high: u32| low + generator.next_u32() % (high - low + 1);
    let mut case = || {
        let weight_type = ["q4_0", "q8_0", "q2_K", "q4_K", "q6_K"][between(0, 4) as usize];
        let sizes = format!(
            "type_a={weight_type},m={},n={},k={}",
            between(16, 260),
            between(9, 70),
            k_step * between(1, 1024 / k_step)
        );
        let (n_mats, b) = (between(0, 6), between(0, 1));
        if n_mats == 0 {
            format!("MUL_MAT({sizes})\n")
        } else {
            format!("MUL_MAT_ID({sizes},n_mats={n_mats},n_used={},b={b})\n", between(1, n_mats.min(3)))
        }
    };
    (0..count).map(|_| case()).collect()
}

/// Gates random cases, none of which may give a wrong result. Gives the greatest NMSE and column error.
pub fn largest_errors(subject: &str, count: usize, seed: u64) -> [f64; 2] {
    let (scratch, mut largest) = (TempDir::new().unwrap(), [0.0; 2]);
    for (routing, seed) in [("worst", 2 * seed), ("uniform", 2 * seed + 1)] {
        let suite = write(&scratch, "cases", random_cases(count / 2, seed, 256));
        let gate = gate(&format!(
            "{subject} --suite {} --seed {seed} --routing {routing} --variant padded-tile-full",
            suite.display()
        ));
        let runs = gate.rows("runs.tsv");
        assert!(
            runs.len() >= count && runs.iter().all(|run| ["clean", "fault"].contains(&&*run["outcome"])),
            "{}",
            gate.text
        );
        for (largest, column) in largest.iter_mut().zip(["nmse", "column_error"]) {
            *largest = runs.iter().filter_map(|run| run[column].parse().ok()).fold(*largest, f64::max);
        }
    }
    largest
}
