//! `test --check`, `--shrink` and `doctor --planted`.

use tempfile::TempDir;

use crate::common::stand_ins::StandIns;
use crate::common::{Row, finish, gate, padgate, reproduce, run_in, test};
use crate::test::{DENSE, planted};

#[test]
fn every_planted_fault_is_caught_and_none_with_its_check_off() {
    let folder = TempDir::new().unwrap();
    let doctor = run_in(folder.path(), "doctor --planted").exits(0, "19 caught with a clean twin");
    let checks = doctor.text.lines().next().unwrap().strip_prefix("checks").unwrap().split(',').map(str::trim);
    let missed = |check: &str| {
        let doctor = run_in(folder.path(), &format!("doctor --planted --check no-{check}")).exits(1, "MISSED");
        assert!(!doctor.text.contains("NOT CLEAN"), "{}", doctor.text);
        format!("{check} {}", doctor.text.matches("MISSED").count())
    };
    assert_eq!(
        Vec::from_iter(checks.map(missed)).join(", "),
        "bounds 5, freed 1, shared 1, align 1, launch 2, barrier 1, inputs 1, written 1, race 2, uninit 2, sms 1"
    );
}

#[test]
fn a_gpu_does_the_checks_that_it_can_and_says_which_it_cannot() {
    let stand_ins = StandIns::new("");
    stand_ins.doctor("--planted --device cuda:0").exits(3, "7 caught with a clean twin, 0 not, 12 not done");
    let on_gpu =
        |options: &str| finish(stand_ins.behind(padgate()), &format!("test -b CUDA0 --case {DENSE} {options}"));
    let tested = on_gpu("--check all").exits(0, "not done on cuda:0: freed, shared");
    assert_eq!(tested.columns("tests.tsv", "checks"), ["bounds inputs written uninit"]);
    assert_eq!(tested.columns("tests.tsv", "not_done"), ["freed shared align launch barrier race sms"]);
    on_gpu("--check all --strict").exits(3, "cuda:0 cannot check");
    on_gpu("--check race").exits(3, "cuda:0 cannot check");
}

#[test]
fn the_built_in_kernels_pass_every_check() {
    for options in ["--kernels padded", "--kernels bounded --routing worst", "--routing repeated -o MUL_MAT_ID"] {
        test(&format!("--check all {options}")).exits(0, " 0 fail, 0 refused, 0 cuBLAS");
    }
    test("--suite huge -p q8_0.*n_mats=4096").exits(0, "2 cases: 2 ok");
}

#[test]
fn a_race_names_both_accesses_and_its_command_repeats_it() {
    let folder = TempDir::new().unwrap();
    let ptx = padgate_kernels::PTX.replacen("bar.sync \t0;", "", 1);
    let options = format!("--case smoke_q4_0 --ptx {}", crate::common::write(&folder, "racy.ptx", &ptx).display());
    let tested = test(&format!("{options} --check Race"));
    let findings = tested.rows("findings.tsv");
    let race = findings.iter().find(|finding| finding["kind"] == "race").expect(&tested.text);
    let quotes = race["what"].split('`').skip(1).collect::<Vec<_>>();
    assert_eq!((quotes.len(), &*race["kernel"]), (4, "mm_ids_helper"));
    for pair in quotes.chunks(2) {
        let line: usize = pair[1].split([' ', ')']).find_map(|word| word.parse().ok()).unwrap();
        assert!(ptx.lines().nth(line - 1).unwrap().trim_end_matches(';').split_whitespace().eq(pair[0].split(' ')));
    }
    assert!(race["reproduce"].ends_with("--check race") && reproduce(race) == Some(1));
}

#[test]
fn a_case_that_a_check_would_have_stopped_is_not_run_with_that_check_off() {
    let folder = TempDir::new().unwrap();
    for (code, check) in [("ld.u32 %word, [%at+2];", "align"), ("ld.u8 %word, [%at+-9000];", "bounds")] {
        let ptx = planted(&folder, 0, code);
        test(&format!("--case {DENSE} --ptx {} --check no-{check}", ptx.display())).exits(3, "1 not-run");
    }
}

#[test]
fn bad_lists_are_refused() {
    for (options, cause) in [
        ("--check racr", "did you mean 'race'"),
        ("--check race,", "known: bounds"),
        ("--check huge", "use --suite huge"),
        ("--suite huge --routing worst", "picks the first"),
    ] {
        test(options).exits(2, cause);
    }
}

#[test]
fn failing_cases_shrink_to_commands_that_fail() {
    let shrunk = |finding: &Row| {
        let command = Row::from([("reproduce".to_owned(), finding["shrunk_reproduce"].clone())]);
        assert_eq!(reproduce(&command), Some(1));
        finding["shrunk"].clone()
    };
    let gated = gate("--case smoke_q8_0_m130 --variant short-ids --shrink").exits(1, "shrunk: padgate gate");
    let routed = "MUL_MAT_ID(type_a=q8_0,type_b=f32,n_mats=1,n_used=1,b=0,m=1,n=1,k=512)";
    assert_eq!(Vec::from_iter(gated.rows("findings.tsv").iter().map(shrunk)), [routed]);
    assert_eq!(gated.columns("verdicts.tsv", "case"), ["smoke_q8_0_m130"; 2]);

    let folder = TempDir::new().unwrap();
    let ptx = planted(&folder, 4, "mov.u32 %word, %ctaid.x; mad.wide.s32 %at, %word, -4, %at; ld.u8 %word, [%at];");
    let tested = test(&format!("--case MUL_MAT(type_a=q4_0,m=900,n=40,k=192) --ptx {} --shrink", ptx.display()));
    let dense = "MUL_MAT(type_a=q4_0,type_b=f32,m=129,n=1,k=32,bs=[1,1],nr=[1,1],per=[0,1,2,3],k_v=0,o=1)";
    assert_eq!(Vec::from_iter(tested.rows("findings.tsv").iter().map(shrunk)), [dense]);
}
