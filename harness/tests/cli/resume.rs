//! Nothing is lost.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tempfile::TempDir;

use crate::common::{Finished, SMALL, padgate, random_cases, run_in, table, write};

#[test]
fn a_gate_that_is_killed_twenty_times_resumes_to_the_verdicts_of_an_unbroken_one() {
    let (folder, mut random) = (TempDir::new().unwrap(), ChaCha8Rng::seed_from_u64(1));
    write(&folder, "cases", random_cases(24, 3, 256));
    let gate = "gate --suite cases --variant as-built --variant tile-blocks --control ids_dst=short-ids --reps 2 --out";
    let size = || fs::metadata(folder.path().join("broken/runs.tsv")).map_or(0, |metadata| metadata.len());
    for signal in [Signal::SIGKILL, Signal::SIGINT].repeat(10) {
        let mut command = padgate();
        command.args(gate.split(' ')).arg("broken").current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        let (goal, mut child) = (size() + u64::from(random.next_u32() % 3000), command.spawn().unwrap());
        while size() < goal && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), None, "the gate ended before it was killed");
    }
    run_in(folder.path(), &format!("{gate} broken")).exits(1, "resuming");
    run_in(folder.path(), &format!("{gate} whole")).exits(1, "");
    for file in ["verdicts.tsv", "findings.tsv"] {
        assert_eq!(table(&folder.path().join("broken").join(file)), table(&folder.path().join("whole").join(file)));
    }
}

#[test]
fn a_finished_gate_runs_nothing_again_and_a_torn_row_is_run_again() {
    let (folder, gate) = (TempDir::new().unwrap(), format!("gate --case {SMALL} --out out"));
    let runs = || fs::read_to_string(folder.path().join("out/runs.tsv")).unwrap();
    run_in(folder.path(), &gate).exits(0, "2 pass");
    let whole = runs();
    run_in(folder.path(), &gate).exits(0, "1 of 1 cases are done");
    assert_eq!(runs(), whole);
    for cut in [2, 40] {
        write(&folder, "out/runs.tsv", &whole[..whole.len() - cut]);
        run_in(folder.path(), "report out").exits(0, "2 pass");
        run_in(folder.path(), &gate).exits(0, "2 pass");
        assert_eq!(table(&folder.path().join("out/runs.tsv")).len(), 2 * (whole.lines().count() - 1) - 1);
    }
}

#[test]
fn a_folder_of_another_gate_or_one_in_use_is_refused_and_left_alone() {
    let (folder, gate) = (TempDir::new().unwrap(), format!("gate --case {SMALL} --out out"));
    run_in(folder.path(), &gate).exits(0, "");
    let contents = || {
        ["host.json", "runs.tsv", "verdicts.tsv"].map(|file| fs::read(folder.path().join("out").join(file)).unwrap())
    };
    let before = contents();
    for (other, cause) in [
        ("--kernels bounded", "another subject"),
        ("--label new", "another subject"),
        ("--sms 3", "another device"),
        ("--seed 2", "another plan"),
        ("--variant short-ids", "another plan"),
        ("--partition 1/2", "another plan"),
    ] {
        run_in(folder.path(), &format!("{gate} {other}")).exits(2, cause);
    }
    run_in(folder.path(), "sweep --out out").exits(2, "only a gate can resume");
    let in_use = fs::File::open(folder.path().join("out")).unwrap();
    in_use.lock().unwrap();
    run_in(folder.path(), &gate).exits(2, "in use");
    assert!(contents() == before);
}

/// A limit on the size of files fails a write part-way, as a full disk does.
#[test]
fn a_full_disk_exits_2_and_the_gate_resumes_afterwards() {
    let (folder, mut shell) = (TempDir::new().unwrap(), Command::new("bash"));
    shell.args(["-c", "trap '' XFSZ; ulimit -f 4; exec \"$0\" gate --out out", env!("CARGO_BIN_EXE_padgate")]);
    Finished::new(shell.current_dir(&folder).output().unwrap(), TempDir::new().unwrap())
        .exits(2, "cannot write out/runs.tsv");
    assert!(fs::read(folder.path().join("out/runs.tsv")).unwrap().ends_with(b"\n"));
    run_in(folder.path(), "gate --out out").exits(0, "9 pass");
}
