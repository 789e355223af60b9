use tempfile::TempDir;

use crate::common::{SMALL, cells, gate, largest_errors, reproduce, write};

#[test]
fn the_default_gate_passes_with_a_faulting_control_behind_each_pass() {
    let gate = gate("").exits(0, "built-in kernels, padded. This says nothing of llama.cpp");
    let passes: Vec<_> = gate.rows("verdicts.tsv").into_iter().filter(|row| row["verdict"] == "pass").collect();
    assert_eq!(passes.len(), 9);
    let runs = gate.columns("runs.tsv", "case mode role illegal_access fault_buffer");
    for pass in passes {
        assert!(runs.contains(&format!("{} guard_{1} control 1 {1}", pass["case"], pass["buffer"])));
    }
    let header = std::fs::read_to_string(gate.folder.path().join("runs.tsv")).unwrap();
    assert!(header.starts_with("case\tvariant\tmode\trep\tpassed\tillegal_access\tmemcheck_errors\trole\toutcome\t"));
    assert!(gate.rows("findings.tsv").is_empty());
}

#[test]
fn each_short_rule_fails_on_its_own_buffers_with_a_command_that_repeats_it() {
    for (variant, expected) in [
        ("tile-blocks", &["src1 2416", "ids_dst 60"][..]),
        ("short-src1", &["src1 2416"]),
        ("short-ids", &["ids_dst 60"]),
    ] {
        let gate =
            gate(&format!("--case {SMALL} --variant {variant}")).exits(1, "the last expert with rows holds 1 of 16");
        assert_eq!(gate.columns("findings.tsv", "buffer bytes_past"), expected);
        assert_eq!(reproduce(&gate.rows("findings.tsv")[0]), Some(1));
    }
}

#[test]
fn the_bounded_form_passes_with_no_padding_because_its_controls_cut_the_data() {
    let gate = gate(&format!("--kernels bounded --case {SMALL} --reps 2")).exits(0, "bounded");
    assert_eq!(
        gate.columns("verdicts.tsv", "verdict pad_bytes reach_bytes control_pad_bytes"),
        ["pass 0 0 -16", "pass 0 0 -4"]
    );
    assert_eq!(gate.columns("runs.tsv", "role illegal_access").iter().filter(|run| *run == "control 1").count(), 4);
}

#[test]
fn a_gate_with_no_evidence_is_inconclusive() {
    gate(&format!("--case {SMALL} --control src1=padded-tile")).exits(3, "the control did not fault");
    gate(&format!("--case {SMALL} --routing uniform")).exits(3, "the routing was uniform");
    let narrow = SMALL.replace("k=512", "k=256");
    gate(&format!("--case {narrow}")).exits(3, "k=256 is not a multiple of 512");
    gate(&format!("--case {narrow} --case {SMALL}")).exits(0, "1 no-evidence");
    gate(&format!("--case {narrow} --case {SMALL} --strict")).exits(3, "strict");
    gate("--kernels bounded --case MUL_MAT(type_a=q8_0,m=8,n=16,k=512)").exits(3, "its last tile is full");
}

#[test]
fn named_controls_are_run_under_their_own_names() {
    let gate = gate(&format!("--case {SMALL} --control IDS_DST=short-ids --control short-src1")).exits(0, "2 pass");
    let controls = gate.rows("runs.tsv").into_iter().filter(|run| run["role"] == "control");
    assert_eq!(
        controls.map(|run| cells(&run, "variant fault_buffer")).collect::<Vec<_>>(),
        ["short-src1 src1", "short-ids ids_dst"]
    );
}

#[test]
fn a_users_own_rules_are_rounded_down_to_the_step() {
    let folder = TempDir::new().unwrap();
    let rules = "\u{feff}[exact]\r\nsrc1_bytes = 'T - B + 15'\r\nids_dst_entries = 15\r\n[under]\nsrc1_bytes = 'T - B - 1'\nids_dst_entries = 15";
    let gate =
        gate(&format!("--case {SMALL} --variant '{}'", write(&folder, "our rules.toml", rules).display())).exits(1, "");
    let verdicts = gate.columns("verdicts.tsv", "variant verdict pad_bytes");
    assert_eq!(verdicts, ["exact pass 2416", "exact pass 60", "under fail 2400", "under pass 60"]);
    assert_eq!(reproduce(&gate.rows("findings.tsv")[0]), Some(1));
}

#[test]
fn random_cases_give_no_false_alarm_in_either_form() {
    for form in ["padded", "bounded"] {
        assert!(largest_errors(&format!("--kernels {form}"), 12, 1)[0] > 0.0);
    }
}

#[test]
fn an_instruction_that_the_emulator_lacks_is_named_and_not_run() {
    let folder = TempDir::new().unwrap();
    let ptx = write(&folder, "other.ptx", padgate_kernels::PTX.replace("dp4a.s32.s32", "dp8a.s32.s32"));
    let gate = gate(&format!("--case {SMALL} --ptx {}", ptx.display()))
        .exits(3, "does not know the instruction `dp8a.s32.s32`");
    assert_eq!(gate.columns("verdicts.tsv", "verdict"), ["not-run"; 2]);
}

#[test]
fn a_subject_that_asks_for_less_than_it_writes_fails_though_its_reach_is_zero() {
    let folder = TempDir::new().unwrap();
    let (before, after) = padgate_kernels::PTX.split_once(".entry _Z17quantize").unwrap();
    let store =
        "{ .reg .b64 %far; ld.param.u64 %far, [_Z17quantize_mmq_q8_1PKfPKiPiiii_param_2]; st.u32 [%far+36892], 0; }";
    let ptx = write(
        &folder,
        "long.ptx",
        format!("{before}.entry _Z17quantize{}", after.replacen("\n{\n", &format!("\n{{\n{store}\n"), 1)),
    );
    let gate = gate(&format!("--kernels bounded --case {SMALL} --ptx {}", ptx.display()))
        .exits(1, "the build pads -32 and needs 0");
    assert_eq!(gate.columns("verdicts.tsv", "verdict"), ["fail", "pass"]);
}

#[test]
fn data_that_looks_like_the_first_fill_is_not_taken_for_padding() {
    let folder = tempfile::TempDir::new().unwrap();
    // The matmul writes the first fill just past the 3 columns of src1.
    let ptx = crate::test::planted(&folder, 1, "st.u32 [%at+1728], 0xa5a5a5a5;");
    gate(&format!("--case MUL_MAT(type_a=q4_0,m=16,n=3,k=512) --ptx {}", ptx.display()))
        .exits(3, "under the second fill");
}
