use crate::common::{SMALL, cells, gate, reproduce, sweep};

#[test]
fn a_sweep_counts_the_short_shapes_and_confirms_the_smallest() {
    let swept = sweep("--type Q8_0 --m 128 --n 1-40 --n-used 1,2 --variant as-built --variant tile-blocks")
        .exits(1, "n_used 1-2: n 1-16");
    // J * B falls short of T - B at J = 8 and 16, and for a dense shape only if its last tile has fewer than 3 or 2
    // columns.
    let counts = swept.columns("sweep.tsv", "shapes short worst_bytes");
    assert_eq!(counts, ["160 0 0", "120 0 0", "160 50 240", "120 120 92"]);
    let short = &swept.rows("sweep.tsv")[2];
    assert_eq!(cells(short, "variant buffer case"), "tile-blocks src1 MUL_MAT(type_a=q8_0,type_b=f32,m=128,n=1,k=512)");
    assert_eq!((reproduce(short), short["reproduce"].contains("--out")), (Some(1), false));
}

#[test]
fn a_sweep_with_nothing_short_says_of_how_many_and_never_says_pass() {
    for form in ["padded", "bounded"] {
        let swept = sweep(&format!("--kernels {form} --n 1-50 --k 256,512")).exits(0, "none short of 32,000");
        assert!(!swept.text.contains("pass"));
    }
}

#[test]
fn a_kernel_that_reaches_further_than_predicted_makes_a_sweep_inconclusive() {
    let folder = tempfile::TempDir::new().unwrap();
    let load = "ld.param.u64 %far, [NAME_param_1]; cvta.to.global.u64 %far, %far; ld.global.u8 %byte, [%far+9000];";
    let mut pieces: Vec<_> = padgate_kernels::PTX.split(".entry ").map(str::to_owned).collect();
    for piece in pieces.iter_mut().filter(|piece| piece.starts_with("_Z9mul_mat_q")) {
        let load = load.replace("NAME", piece.split('(').next().unwrap());
        *piece = piece.replacen("\n{\n", &format!("\n{{\n.reg .b64 %far; .reg .b16 %byte; {load}\n"), 1);
    }
    let ptx = crate::common::write(&folder, "far.ptx", pieces.join(".entry "));
    sweep(&format!("--ptx {} --type q4_0 --n 1-8 --op dense", ptx.display()))
        .exits(3, "further than the 1,392 predicted");
}

#[test]
fn a_bad_range_exits_2_and_says_what_is_wrong_with_it() {
    for (arguments, cause) in [
        ("--n ''", "empty"),
        ("--n 9-", "empty"),
        ("--n 9-3", "reversed"),
        ("--n 1-70000", "n=70000 is outside the limit"),
        ("--n 1-99999999999999999999", "past the limit"),
        ("--n 0-5", "n=0 is outside the limit"),
        ("--n-mats 4 --n-used 5-9", "empty"),
        ("--k 48", "empty"),
        ("--m 1-4000 --n 1-4000", "past the limit"),
        ("--type q5_0", "unknown type 'q5_0'"),
    ] {
        sweep(arguments).exits(2, cause);
    }
}

#[test]
fn the_tiles_suite_covers_every_kernel() {
    let gate = gate("--suite tiles").exits(0, "30 of 30 MMQ kernels covered");
    assert!(gate.rows("verdicts.tsv").iter().all(|row| ["pass", "n/a"].contains(&&*row["verdict"])));
    crate::common::gate("--suite tiles --partition 2/15 --routing uniform").exits(3, "not covered: mul_mat_q<");
}

#[test]
fn all_variants_share_their_runs_and_learn_jmax_from_the_subject() {
    let gate = gate(&format!("--case {SMALL} --variant all")).exits(1, "22 verdicts");
    let src1: Vec<_> = gate.columns("verdicts.tsv", "variant verdict pad_bytes").into_iter().step_by(2).collect();
    assert_eq!(
        src1[1..7],
        [
            "ne11 fail 0",
            "ne12 fail 2304",
            "flat-rows pass 3456",
            "tile-blocks fail 2304",
            "widest-tile pass 3456",
            "widest-padded-tile pass 3456"
        ]
    );
    assert_eq!(gate.columns("runs.tsv", "role").iter().filter(|role| *role == "subject").count(), 4);
}
