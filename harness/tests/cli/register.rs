use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::common::stand_ins::StandIns;
use crate::common::{Finished, padgate, run_in, write};

fn register(folder: &TempDir, demand: &str, paths: &str) -> Finished {
    let header = "name\tlink\tlabel\tcases\tbuffers\tdevices\tvariant";
    write(folder, "patches.tsv", format!("{header}\n=pad\thttps://example.org/1\tcandidate\t{demand}\n"));
    run_in(folder.path(), &format!("register patches.tsv {paths}"))
}

#[test]
fn a_patch_retires_only_when_all_that_it_needs_passes() {
    let folder = TempDir::new().unwrap();
    let gate = |more: &str| run_in(folder.path(), &format!("gate --case smoke_q4_0 --case smoke_q2_K_dense {more}"));
    gate("--label candidate --variant as-built --variant short-ids --out good");
    gate("--label other --out other");
    let both = "smoke_q4_0, smoke_q2_K_dense\tsrc1 ids_dst\temu:sm_75";
    register(&folder, both, "").exits(3, "'=pad\tunproven");
    register(&folder, both, "other").exits(3, "results labelled candidate on emu:sm_75");
    register(&folder, both, "good other").exits(0, "\tretire\t");
    register(&folder, both, "good --format markdown").exits(0, "| =pad | retire |");
    register(&folder, &format!("{both}\tshort-ids"), "good").exits(1, "smoke_q4_0 ids_dst fails on");
    register(&folder, "smoke_q4_0 ids16\tsrc1\temu:sm_75", "good").exits(3, "ids16 src1 on emu:sm_75: no result");
    register(&folder, "smoke_q2_K_dense\tids_dst\temu:sm_75", "good").exits(3, "a case that has these buffers");
    write(
        &folder,
        "named.tsv",
        format!("name\tlink\tlabel\tcases\tbuffers\tdevices\n# ours\n#29953\t\tcandidat\t{both}\n"),
    );
    run_in(folder.path(), "register named.tsv good").exits(3, "#29953\tunproven").exits(3, "did you mean 'candidate'");
    register(&folder, &format!("\"{both}\nsecond\trow"), "good").exits(2, "line 2: a quote is not closed");
    register(&folder, "smoke_q4_0\tsrc1\tgpu", "good").exits(2, "patches.tsv, line 2: 'gpu' names no device");
}

#[test]
fn neither_the_emulator_nor_a_stand_in_meets_a_demand_for_hardware() {
    let (folder, stand_ins) = (TempDir::new().unwrap(), StandIns::new(""));
    run_in(folder.path(), "gate --case smoke_q4_0 --label candidate --out emulated").exits(0, "");
    let mut gate = stand_ins.behind(padgate());
    gate.args("gate --case smoke_q4_0 --label candidate --device cuda:0 --out stand-in".split(' '));
    assert!(gate.current_dir(&folder).output().unwrap().status.success());
    let demands =
        ["sm_75", "cuda:sm_75", "cuda", "cuda:0", "cuda:stand-in"].map(|device| format!("smoke_q4_0\tsrc1\t{device}"));
    demands.iter().for_each(|demand| _ = register(&folder, demand, "emulated stand-in").exits(3, "unproven"));

    let host = fs::read_to_string(folder.path().join("stand-in/host.json")).unwrap();
    write(
        &folder,
        "stand-in/host.json",
        host.replace("\"emulated\": true", "\"emulated\": false").replace(" (emulated stand-in)", ""),
    );
    demands.iter().for_each(|demand| _ = register(&folder, demand, "stand-in").exits(0, "retire"));
    register(&folder, "smoke_q4_0\tsrc1\tsm_80", "stand-in").exits(3, "unproven");
}

#[test]
fn the_recorded_results_still_give_the_recorded_register() {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("../results/recorded");
    let register = run_in(&recorded, "register patches.tsv gates").exits(1, "\tretire\t");
    assert_eq!(register.text, fs::read_to_string(recorded.join("register.tsv")).unwrap());
}
