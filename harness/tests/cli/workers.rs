//! Workers that die from outside.

use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::common::{Finished, SMALL, padgate};

/// Its probe lasts long enough to be interrupted.
const SLOW: &str = "MUL_MAT(type_a=q8_0,type_b=f32,m=16384,n=2000,k=8192)";

/// Starts a gate, and gives its worker once that is in the slow case's kernels.
fn start(timeout: &str) -> (Child, Pid, TempDir) {
    let folder = TempDir::new().unwrap();
    let mut command = padgate();
    command.args(["gate", "-j1", "--timeout", timeout, "--case", SLOW, "--case", SMALL, "--out"]).arg(folder.path());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let busy_worker = || {
        let worker =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).ok()?.trim().parse().ok()?;
        let resident_pages: u64 =
            std::fs::read_to_string(format!("/proc/{worker}/statm")).ok()?.split(' ').nth(1)?.parse().ok()?;
        (resident_pages > 20_000).then(|| Pid::from_raw(worker))
    };
    let worker = eventually(busy_worker);
    (child, worker, folder)
}

pub fn eventually<T>(check: impl Fn() -> Option<T>) -> T {
    let pause = |_: &u32| std::thread::sleep(Duration::from_millis(10));
    (0..6000).inspect(pause).find_map(|_| check()).expect("it never happened")
}

#[test]
fn a_worker_that_is_killed_hangs_or_aborts_is_not_run_and_the_gate_goes_on() {
    for (signal, timeout, reason) in [
        (Signal::SIGKILL, "600", "was killed by SIGKILL"),
        (Signal::SIGABRT, "600", "aborted"),
        (Signal::SIGSEGV, "600", "exited with code 139"),
        (Signal::SIGSTOP, "8", "timed out after 8 s"),
    ] {
        let (child, worker, folder) = start(timeout);
        kill(worker, signal).unwrap();
        let gate = Finished::new(child.wait_with_output().unwrap(), folder).exits(3, reason);
        assert_eq!(gate.columns("verdicts.tsv", "verdict"), ["not-run", "n/a", "pass", "pass"]);
        assert_eq!(gate.columns("runs.tsv", "outcome illegal_access")[0], "not-run 0");
    }
}

#[test]
fn no_worker_outlives_a_supervisor_that_is_killed() {
    let (mut child, worker, _folder) = start("600");
    kill(worker, Signal::SIGSTOP).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| {
        std::fs::read_to_string(format!("/proc/{worker}/stat"))
            .map_or(Some(()), |stat| stat.contains(") Z ").then_some(()))
    });
}
