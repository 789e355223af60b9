use std::fs;

use tempfile::TempDir;

use crate::common::{SMALL, run_in, table, write};

fn with_gates(gates: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for gate in gates {
        assert_ne!(run_in(folder.path(), &format!("gate {gate}")).code, 2);
    }
    folder
}

/// Standard output alone.
fn report(folder: &TempDir, arguments: &str) -> String {
    run_in(folder.path(), &format!("report {arguments}"))
        .text
        .lines()
        .filter(|line| !line.starts_with("padgate: "))
        .map(|line| format!("{line}\n"))
        .collect()
}

#[test]
fn four_partitions_report_as_one_run_does_and_a_missing_one_is_not_run() {
    let partitions = [1, 2, 3, 4].map(|index| format!("--partition {index}/4 --host h{index} --out-in parts"));
    let folder =
        with_gates(&[&partitions.each_ref().map(String::as_str)[..], &["--host h1+h2+h3+h4 --out whole"]].concat());
    assert_eq!(report(&folder, "parts"), report(&folder, "whole"));
    run_in(folder.path(), "report parts").exits(0, "h1+h2+h3+h4 emu:sm_75 (emulated)");
    let second = folder
        .path()
        .join("parts")
        .read_dir()
        .unwrap()
        .flatten()
        .find(|entry| entry.path().to_str().unwrap().ends_with("_2-of-4"));
    fs::remove_dir_all(second.unwrap().path()).unwrap();
    run_in(folder.path(), "report parts").exits(3, "there is no run of partition 2/4").exits(3, "2 not-run");
}

#[test]
fn verdicts_come_from_the_runs_however_they_were_saved() {
    let folder = with_gates(&["--variant short-ids --variant padded-tile --out out"]);
    let (clean, runs) = (report(&folder, "out"), fs::read_to_string(folder.path().join("out/runs.tsv")).unwrap());
    write(
        &folder,
        "out/verdicts.tsv",
        fs::read_to_string(folder.path().join("out/verdicts.tsv")).unwrap().replace("fail", "pass"),
    );
    let reversed = runs.lines().map(|line| Vec::from_iter(line.rsplit('\t')).join("\t") + "\n").collect();
    for saved in [
        format!("\u{feff}\n{}", runs.replace('\n', "\r\n\t\t\r\n")),
        runs.to_uppercase(),
        reversed,
        runs.trim_end().to_owned(),
    ] {
        write(&folder, "out/runs.tsv", saved);
        assert_eq!(report(&folder, "out"), clean);
    }
    assert_eq!(report(&folder, "out/runs.tsv out"), clean);
    for (good, bad, cause) in [
        ("\tspilled\t", "\tspilt\t", "line 2: 'spilt'"),
        ("\t1\t1\t0\t", "\tone\t1\t0\t", "line 2: rep is 'one'"),
        ("\t1\t1\t0\t", "\t1\t0\t0\t", "contradict"),
    ] {
        write(&folder, "out/runs.tsv", runs.replacen(good, bad, 1));
        run_in(folder.path(), "report out").exits(2, "runs.tsv, line 2").exits(2, cause);
    }
}

#[test]
fn hosts_that_disagree_are_pointed_out_and_builds_are_kept_apart() {
    let [one, other, bounded] = ["--host a --out a", "--host b --out b", "--host a --out c --kernels bounded"]
        .map(|own| format!("--case {SMALL} --variant short-ids --label x {own}"));
    let folder = with_gates(&[&one, &other, &bounded]);
    let builds = report(&folder, "a c b --format tsv");
    assert!(
        builds.ends_with("\tshort-ids\tids_dst\tfail\tfail\tpass\n") && builds.matches("x [").count() == 3,
        "{builds}"
    );
    assert!(!report(&folder, "a c b").contains("disagree"));
    fs::copy(folder.path().join("c/runs.tsv"), folder.path().join("b/runs.tsv")).unwrap();
    run_in(folder.path(), "report a b --format markdown").exits(1, "| ids_dst | fail | pass | hosts disagree");
}

#[test]
fn a_label_stays_text_in_every_format() {
    let folder =
        with_gates(&[&format!("--case {SMALL} --label '=1+1\t<script>a|b' --host h --out out --junit out/junit.xml")]);
    assert!(
        report(&folder, "out --format tsv")
            .starts_with("case\tvariant\tbuffer\t'=1+1\\t<script>a|b: h emu:sm_75 (emulated)\n")
    );
    assert!(report(&folder, "out --format markdown").contains("| =1+1\\\\t&lt;script>a\\|b: h "));
    assert!(report(&folder, "out --format html").contains("=1+1\\t&lt;script&gt;a|b"));
    assert!(!report(&folder, "out").contains('\t'));
    assert!(fs::read_to_string(folder.path().join("out/junit.xml")).unwrap().contains("&lt;script&gt;"));
}

#[test]
fn junit_fails_when_the_gate_does_not_pass() {
    let folder = with_gates(&[
        &format!("--case {SMALL} --variant short-ids --junit a.xml"),
        &format!("--case {SMALL} --routing uniform --junit b.xml"),
    ]);
    let [failed, inconclusive] = ["a.xml", "b.xml"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    assert!(failed.contains("failures=\"2\"") && inconclusive.contains("errors=\"1\""), "{failed}{inconclusive}");
}

#[test]
fn an_imported_buffer_passes_only_if_its_control_faulted_in_every_run() {
    let folder = TempDir::new().unwrap();
    let rows = "case variant mode rep passed illegal_access memcheck_errors
        a fix guard_src1 1 1 0|a fix guard_ids_dst 1 1 0 0|a s guard_src1 1 0 1|a i guard_ids_dst 1 0 1|a i guard_ids_dst 2 1 0
        b fix guard 1 1 0|b s guard_src1 1 0 1|b i guard_ids_dst 1 0 1|b fix exact 1 1 0 95063
        c FIX guard_ids_dst 1 0 1|dense321 fix guard 1 1 0|dense321 s guard 1 0 1";
    let rows: String = rows.split(['|', '\n']).map(|row| row.trim().replace(' ', "\t") + "\r\n").collect();
    write(&folder, "theirs.tsv", &rows);
    let arguments = "theirs.tsv --subject fix --control src1=s --control ids_dst=i --format tsv";
    let verdicts: Vec<_> =
        report(&folder, arguments).lines().skip(1).map(|line| line.rsplit('\t').next().unwrap().to_owned()).collect();
    assert_eq!(verdicts, ["pass", "no-evidence", "fail", "fail", "not-run", "fail", "no-evidence", "n/a"]);
    run_in(folder.path(), "report theirs.tsv").exits(2, "--subject");
    run_in(folder.path(), "report theirs.tsv --subject fixx").exits(2, "did you mean 'fix'");
    write(&folder, "theirs.tsv", rows + "\r\nd\tfix\tguard\t1\tmaybe\t0\r\n");
    run_in(folder.path(), &format!("report {arguments}")).exits(2, "theirs.tsv, line 15: passed is 'maybe'");
}

#[test]
fn a_waived_failure_stays_a_failure_and_a_stale_waiver_fails_the_gate() {
    let folder = TempDir::new().unwrap();
    let gate = |variant: &str, waivers: &str| {
        write(&folder, "waivers.tsv", format!("Case\tBuffer\tKind\tReason\n{waivers}\n"));
        run_in(
            folder.path(),
            &format!("gate --case smoke_q4_0 --variant {variant} --waivers waivers.tsv --out {variant}"),
        )
    };
    gate("short-ids", "smoke_q4_0\tids_dst\t\tknown upstream").exits(0, "2 verdicts (1 waived): 1 pass, 1 fail");
    let waived = &table(&folder.path().join("short-ids/verdicts.tsv"))[1];
    assert_eq!((&*waived["verdict"], &*waived["waived"]), ("fail", "known upstream"));
    run_in(folder.path(), "report short-ids --waivers waivers.tsv").exits(0, "fail (waived)");
    run_in(folder.path(), "report short-ids").exits(1, "");
    gate("short-ids", "smoke_q4_0\tids_dst\twrong-result\tanother bug").exits(1, "gate failed");
    gate("as-built", "smoke_q4_0\tids_dst\t\tknown upstream").exits(1, "now passes: smoke_q4_0 ids_dst");
    gate("tile-blocks", "*\t\t\teverything").exits(3, "more than half");
    gate("as-built", "smoke_q4_0\tids_dst").exits(2, "waivers.tsv, line 2: a waiver needs a case and a reason");
}
