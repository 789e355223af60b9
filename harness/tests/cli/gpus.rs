//! The real CUDA and HIP back ends, over stand-in drivers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use tempfile::TempDir;

use crate::common::stand_ins::{FIGURES, StandIns};
use crate::common::{SMALL, gate, padgate, write};

const GPUS: [&str; 2] = ["cuda:0", "hip:0"];

#[test]
fn both_back_ends_give_the_emulators_verdicts_and_are_never_recorded_as_hardware() {
    let emulated = gate("").columns("verdicts.tsv", FIGURES);
    for device in GPUS {
        let gate = StandIns::new("").gate(&format!("--device {device}")).exits(0, "27 times for the controls");
        assert_eq!(gate.columns("verdicts.tsv", FIGURES), emulated);
        let runs = gate.columns("runs.tsv", "role mode illegal_access");
        assert_eq!(runs.iter().filter(|run| run.ends_with('1')).count(), 27);
        assert_eq!(runs.iter().filter(|run| *run == "subject stock 0").count(), 5);
        assert_eq!(gate.columns("verdicts.tsv", "device")[0], format!("{device} (emulated stand-in)"));
        let host: serde_json::Value =
            serde_json::from_slice(&std::fs::read(gate.folder.path().join("host.json")).unwrap()).unwrap();
        assert_eq!((host["device"]["emulated"].as_bool(), host["device"]["uuid"].as_str()), (Some(true), None));
    }
}

#[test]
fn each_way_in_which_a_fault_ends_is_recognised() {
    for (device, ending) in [("cuda:0", "sticky"), ("hip:0", "sticky"), ("hip:0", "abort"), ("hip:0", "abort-new")] {
        let gate = StandIns::new(&format!("fault={ending}"))
            .gate(&format!("--device {device} --case {SMALL} --reps 1 --variant short-ids"));
        let gate = gate.exits(1, "short-ids pads 0 and needs 60");
        assert_eq!(gate.columns("verdicts.tsv", "verdict reach_bytes"), ["pass 2416", "fail 60"], "{ending}");
    }
}

#[test]
fn a_hang_a_launch_error_or_a_lack_of_memory_is_not_run() {
    for (settings, arguments, reason) in [
        ("fault=hang", "--timeout 3", "timed out"),
        ("fault=launch-error", "", "failed with an error (719)"),
        ("free=0", "--min-free 0", "out of memory"),
        ("free=500", "--wait 0", "the GPU has 500 MiB free, and --min-free is 1024"),
    ] {
        for device in GPUS {
            let gate =
                StandIns::new(settings).gate(&format!("--device {device} --case {SMALL} {arguments}")).exits(3, reason);
            assert_eq!(gate.columns("verdicts.tsv", "verdict"), ["not-run"; 2]);
            assert!(gate.rows("runs.tsv").iter().all(|run| run["illegal_access"] == "0"));
        }
    }
}

#[test]
fn guards_that_do_not_fire_never_give_a_pass() {
    let broken = StandIns::new("fault=ignore");
    let gate = broken.gate(&format!("--device cuda:0 --case {SMALL}"));
    assert!(gate.code != 0 && !gate.columns("verdicts.tsv", "verdict").contains(&"pass".to_owned()), "{}", gate.text);
    broken.doctor("--device cuda:0").exits(1, "did not fault");
}

#[test]
fn an_unusable_gpu_exits_2_and_nothing_moves_to_the_emulator() {
    let (folder, library) = (TempDir::new().unwrap(), std::fs::read(StandIns::library()).unwrap());
    let mut old = library.clone();
    let names = library.windows(13).enumerate().filter(|(_, name)| name == b"MemSetAccess\0");
    names.for_each(|(position, _)| old[position] = b'X');
    let old = StandIns::of(write(&folder, "old.so", old), "");
    for (device, symbol) in GPUS.into_iter().zip(["cuMemSetAccess", "hipMemSetAccess"]) {
        old.gate(&format!("--device {device}")).exits(2, &format!("has no {symbol}"));
        StandIns::new("vmm=0").gate(&format!("--device {device}")).exits(2, "no virtual memory management");
        StandIns::new("gpus=0").gate(&format!("--device {device}")).exits(2, "no such GPU");
    }
}

/// No machine has this many GPUs, so on one with a driver this faults none.
#[test]
fn a_missing_driver_is_named() {
    gate("--device cuda:999").exits(2, "libcuda.so.1");
    gate("--device hip:999").exits(2, "libamdhip64.so");
}

#[test]
fn doctor_lists_each_gpu_and_proves_its_guards() {
    let listed = StandIns::new("gpus=2").doctor("").exits(0, "CUDA 13.0, VMM with a granularity of 2,097,152 bytes");
    assert!(listed.text.contains("cuda:1") && listed.text.contains("hip:1") && !listed.text.contains("cuda:2"));
    StandIns::new("vmm=0").doctor("").exits(0, "unusable: it has no VMM");
    for device in ["emu:sm_90", "cuda:0", "hip:0"] {
        StandIns::new("fault=abort").doctor(&format!("--device {device}")).exits(0, "the next faulted");
    }
}

/// Starts a gate, waits until it says `waiting`, and expects it to pass once `release` has run.
fn passes_after_waiting(stand_ins: &StandIns, waiting: &str, release: impl FnOnce()) {
    let mut command = stand_ins.behind(padgate());
    command.args(["gate", "--device", "cuda:0", "--case", SMALL, "--reps", "1", "--wait", "600"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(notes.next().unwrap().unwrap().contains(waiting));
    release();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_gate_waits_for_its_turn_and_for_room() {
    let (id, folder) = (std::process::id(), TempDir::new().unwrap());
    let path = padgate_devices::lock_path(&format!("GPU-00000000-0000-0000-0000-{id:012x}"));
    let other_padgate = std::fs::File::create(&path).unwrap();
    other_padgate.lock().unwrap();
    passes_after_waiting(&StandIns::new(&format!("id={id}")), "another padgate", || other_padgate.unlock().unwrap());
    std::fs::remove_file(path).unwrap();

    let free = write(&folder, "free", "100");
    passes_after_waiting(&StandIns::new(&format!("free={}", free.display())), "1024 MiB free", || {
        _ = write(&folder, "free", "9000")
    });
}
