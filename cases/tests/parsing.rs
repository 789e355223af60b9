use padgate_cases::text::grouped;
use padgate_cases::{Case, Experts, Shape, suite};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const DENSE: &str = "MUL_MAT(type_a=q4_0,type_b=f32,m=128,n=16,k=512)";

fn suite_of(contents: impl AsRef<[u8]>) -> Result<Vec<Case>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    suite(file.path().to_str().unwrap()).map_err(|error| error.0)
}

#[test]
fn strings_are_read_as_upstream_prints_them_and_as_people_type_them() {
    for text in [
        "  MUL_MAT(type_a=q4_0,type_b=f32,m=128,n=16,k=512,bs=[1,1],nr=[1,1],per=[0,1,2,3],k_v=0,o=1): OK",
        "mul_mat( K = 512, n=16, m=128, type_a=q4_0, bs=[1, 1], )",
    ] {
        assert_eq!(text.parse::<Case>().unwrap().to_string(), DENSE);
    }
    let named = "IDS16".parse::<Case>().unwrap();
    assert_eq!(
        named.shape.to_string(),
        "MUL_MAT_ID(type_a=q4_0,type_b=f32,n_mats=256,n_used=16,b=0,m=640,n=16,k=2560)"
    );
    assert_eq!(suite("published").unwrap().len(), 31);
}

#[test]
fn a_bad_case_is_refused_with_its_cause() {
    for (text, cause) in [
        ("ids61", "did you mean 'ids16'"),
        ("ADD(type=f32)", "unknown op 'ADD'"),
        ("MUL_MAT(type_a=q4_0,m=1,n=1)", "k is missing"),
        ("MUL_MAT(type_a=q4_0,m=1,n=1,k=32,k=64)", "k is given twice"),
        ("MUL_MAT(type_a=q4_0,m=0,n=1,k=32)", "m=0 is outside the limit"),
        ("MUL_MAT(type_a=q4_0,m=-1,n=1,k=32)", "m=-1 is not a whole number"),
        ("MUL_MAT(type_a=q4_0,m=1048576,n=1,k=1048576)", "weights (n_mats * m * k) are over the limit"),
        ("MUL_MAT(type_a=q4_0,m=1,n=1,k=32,per=[1,2,0,3])", "does not swap two"),
        ("MUL_MAT(type_a=q4_0,m=1,n=1,k=32,n_used=2)", "no parameter 'n_used'"),
        ("MUL_MAT_ID(type_a=q4_0,n_mats=2,n_used=3,m=1,n=1,k=32)", "n_used=3 is above n_mats=2"),
    ] {
        let message = text.parse::<Case>().unwrap_err().0;
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_suite_file_reads_the_same_however_it_was_saved() {
    let clean = suite_of(format!("ids16\n{DENSE}\n")).unwrap();
    assert_eq!(suite_of(format!("\u{feff}# ours\r\n\r\n Ids16 \r\n{DENSE}")).unwrap(), clean);
    let table =
        suite_of("K\tN\tM\tnotes\tType\tOP\tCase\r\n\t\t\r\n512\t16\t128\tany\tq4_0\tMUL_MAT\tours\r\n").unwrap();
    assert_eq!(table, [Case { name: Some("ours".to_owned()), shape: clean[1].shape.clone() }]);
}

#[test]
fn a_bad_suite_file_is_refused_with_its_line() {
    assert!(suite_of("ids16\n\nids17\n").unwrap_err().contains("line 3: no case is named 'ids17'"));
    assert!(
        suite_of("case\top\ttype\tm\tn\tk\n=1+1\tMUL_MAT\tq4_0\t1\t1\t32").unwrap_err().contains("cannot name a case")
    );
    assert!(suite_of("# nothing\n").unwrap_err().contains("holds no case"));
    assert!(suite_of(b"\xff\xfei\0d\0").unwrap_err().contains("not UTF-8"));
    assert!(suite("/dev/zero").unwrap_err().0.contains("over the limit"));
}

#[test]
fn numbers_are_grouped_in_threes() {
    assert_eq!(
        [0, 999, 1000, -100, -1024, 1_234_567].map(grouped),
        ["0", "999", "1,000", "-100", "-1,024", "1,234,567"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_shape_survives_printing(m in 1..999u64, n in 1..999u64, k in 1..999u64, experts in prop::option::of((1..9u64, 0..9u64, any::<bool>()))) {
        let experts = experts.map(|(n_used, more, broadcast)| Experts { n_mats: n_used + more, n_used, broadcast });
        let shape = Shape { weight_type: "q4_K".to_owned(), experts, m, n, k, form: Default::default() };
        prop_assert_eq!(shape.to_string().parse(), Ok(shape));
    }

    #[test]
    fn whatever_is_accepted_is_within_the_limits(text in "MUL_MAT(_ID)?\\(type_a=q,((n_mats|n_used|m|n|k|b)=[0-9é\\[-]{1,21},){3,6}\\)?") {
        prop_assert!(text.parse::<Case>().ok().is_none_or(|case| case.shape.check().is_ok()));
    }
}

#[test]
fn batches_views_and_fused_ops_survive_printing() {
    for text in [
        "MUL_MAT(type_a=f16,type_b=f16,m=16,n=1,k=256,bs=[3,2],nr=[2,1],per=[0,2,1,3])",
        "MUL_MAT(type_a=f16,type_b=f32,m=16,n=1,k=256,k_v=512,o=2,m_v=20,pad=8,offset_a=4,weights=1)",
        "MUL_MAT_ID(type_a=f16,type_b=f32,n_mats=4,n_used=2,b=1,m=16,n=1,k=256,ids_offset=1,skip=1,dup=1)",
        "MOE_FFN(type_a=f16,type_b=f32,n_mats=4,n_used=2,b=1,m=16,n=1,k=256)",
    ] {
        assert_eq!(text.parse::<Shape>().unwrap().to_string(), text);
    }
    let upstream =
        "MUL_MAT_VEC_FUSION(type=q4_K,glu_op=1,m=17,n=64,k=256,use_id=0,n_mats=1,n_used=1,b=0,with_bias=0,with_gate=1)";
    assert_eq!(
        upstream.parse::<Shape>().unwrap().to_string(),
        "MUL_MAT_GLU(type_a=q4_K,type_b=f32,m=64,n=17,k=256,glu_op=geglu)"
    );
}
