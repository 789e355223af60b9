//! `padgate test` and `padgate diff`.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::common::stand_ins::StandIns;
use crate::common::{SMALL, finish, gate, padgate, reproduce, test, write};

/// Its weights and its result each end 64 bytes short of a guard.
pub const DENSE: &str = "MUL_MAT(type_a=q4_0,m=16,n=3,k=192)";

/// The built-in PTX with `code` at the start of each matmul, where `%at` holds one of its arguments.
pub fn planted(folder: &TempDir, argument: usize, code: &str) -> PathBuf {
    let plant = |piece: &str| {
        let name = piece.split('(').next().filter(|name| name.starts_with("_Z9mul_mat_q"));
        let code = name.map(|name| {
            format!("{{ .reg .b64 %at; .reg .b32 %word; ld.param.u64 %at, [{name}_param_{argument}]; {code} }}")
        });
        piece.replacen("\n{\n", &format!("\n{{\n{}\n", code.unwrap_or_default()), 1)
    };
    write(folder, "planted.ptx", Vec::from_iter(padgate_kernels::PTX.split(".entry ").map(plant)).join(".entry "))
}

#[test]
fn an_access_one_byte_out_is_found_on_either_side_of_a_tensor() {
    let folder = TempDir::new().unwrap();
    for (argument, code, expected) in [
        (0, "ld.u8 %word, [%at+1727];", None),
        (0, "ld.u8 %word, [%at+1728];", Some("slack weights read 1")),
        (0, "ld.u8 %word, [%at+1792];", Some("fault weights read 65")),
        (0, "ld.u8 %word, [%at+-1];", Some("slack weights read -1")),
        (0, "ld.u8 %word, [%at+-9000];", Some("fault weights read ")),
        (0, "ld.u32 %word, [%at+2];", Some("misaligned unknown  ")),
        (0, "mov.u64 %at, 64; ld.u8 %word, [%at];", Some("bad-access unknown  ")),
        (4, "st.u8 [%at+192], 0;", Some("slack dst write 1")),
    ] {
        let tested = test(&format!("--case {DENSE} --ptx {}", planted(&folder, argument, code).display()));
        assert_eq!(tested.columns("findings.tsv", "kind buffer access bytes_past"), Vec::from_iter(expected), "{code}");
        assert!(tested.rows("findings.tsv").iter().all(|finding| reproduce(finding) == Some(1)));
    }
}

#[test]
fn on_a_gpu_a_canary_sees_writes_and_a_search_finds_the_buffer() {
    let (folder, stand_ins) = (TempDir::new().unwrap(), StandIns::new(""));
    for (argument, code, expected) in [
        (0, "ld.u8 %word, [%at+1727];", None),
        (4, "st.u8 [%at+193], 0;", Some("slack dst 2")),
        (0, "ld.u8 %word, [%at+2000];", Some("fault weights 320")),
        (0, "ld.u8 %word, [%at+-1];", Some("fault unknown ")),
    ] {
        let tested = finish(
            stand_ins.behind(padgate()),
            &format!("test -b CUDA0 --case {DENSE} --ptx {}", planted(&folder, argument, code).display()),
        );
        assert_eq!(tested.columns("findings.tsv", "kind buffer bytes_past"), Vec::from_iter(expected), "{code}");
    }
}

#[test]
fn test_backend_ops_habits_work() {
    test("-o MUL_MAT_ID -p type_a=q6_K.*n=5,").exits(0, "1 cases: 1 ok");
    test("-p type_a=q8_0,m=7,n=3,k=96").exits(0, "MUL_MAT(type_a=q8_0,type_b=f32,m=7,n=3,k=96,bs=[1,1]");
    test(&format!("-o {DENSE} --output csv")).exits(0, "\"emu:sm_75\",\"MUL_MAT\",\"type_a=q4_0,");
    test(&format!("-o {DENSE} --output sql")).exits(0, "'test', '1', '1', '', 'ok', 'MMQ');");
    test("-p nothing").exits(3, "nothing ran");
    for (arguments, cause) in [
        ("-b CUDA", "the backends are"),
        ("-o ADD", "no op 'ADD'"),
        ("-p '('", "regular expression"),
        ("-b CPU", "needs --ggml"),
    ] {
        test(arguments).exits(2, cause);
    }
}

#[test]
fn a_suites_case_that_the_subject_cannot_have_is_not_applicable() {
    let folder = TempDir::new().unwrap();
    let suite = write(&folder, "cases", format!("{SMALL}\nfu_id17b\nMUL_MAT(type_a=q5_0,m=1,n=1,k=32)"));
    gate(&format!("--suite {}", suite.display())).exits(0, "the subject has no type q5_0").exits(0, "4 n/a");
    test(&format!("--suite {}", suite.display())).exits(0, "3 cases: 1 ok, 0 fail, 0 refused, 0 cuBLAS, 2 n/a");
}

#[test]
fn diff_sees_a_single_bit() {
    let folder = TempDir::new().unwrap();
    let diff = |ptx: PathBuf| {
        finish(padgate(), &format!("diff --case MUL_MAT(type_a=q4_0,m=1,n=1,k=32) --against {}", ptx.display()))
    };
    diff(planted(&folder, 0, "")).exits(0, "1 byte-identical");
    let flip = |line: &str| match line.trim_start().strip_prefix("st.global.").and_then(|rest| rest.split_once(", ")) {
        Some((_, value)) => format!("xor.b32 {0}, {0}, 1;\n{line}\n", value.trim_end_matches(';')),
        None => format!("{line}\n"),
    };
    let (others, matmuls) =
        padgate_kernels::PTX.split_at(padgate_kernels::PTX.find(".visible .entry _Z9mul_mat_q").unwrap());
    diff(write(&folder, "flipped.ptx", others.to_owned() + &String::from_iter(matmuls.lines().map(flip))))
        .exits(1, "first at row 0, column 0");
}
