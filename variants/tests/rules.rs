use padgate_variants::{Facts, Tile, parse, shipped};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const fn tile(width: i64) -> Tile {
    Tile { width, threads: 256 }
}

const FACTS: Facts = Facts {
    tile: tile(16),
    configured: &[tile(8), tile(16), tile(32), tile(112), tile(128)],
    m: 640,
    n: 20,
    k: 2560,
    n_mats: 256,
    n_used: 6,
    ne11: 6,
    built: [18432, 8],
};

fn src1(rule: &str) -> Result<i64, String> {
    let variants = parse(&format!("[own]\nsrc1_bytes = '{rule}'\nids_dst_entries = 0")).map_err(|error| error.0)?;
    variants[0].padding(&FACTS).map(|padding| padding[0]).map_err(|error| error.0)
}

#[test]
fn the_shipped_rules_give_these_paddings() {
    let paddings: Vec<_> =
        shipped().into_iter().map(|variant| (variant.padding(&FACTS).unwrap(), variant.name)).collect();
    let expected = [
        ([18432, 8], "as-built"),
        ([0, 0], "ne11"),
        ([2304, 0], "ne12"),
        ([16128, 0], "flat-rows"),
        ([2304, 0], "tile-blocks"),
        ([18432, 512], "widest-tile"),
        ([18432, 512], "widest-padded-tile"),
        ([3072, 64], "padded-tile-full"),
        ([3072, 60], "padded-tile"),
        ([2304, 60], "short-src1"),
        ([3072, 0], "short-ids"),
    ];
    assert_eq!(paddings, expected.map(|(padding, name)| (padding, name.to_owned())));
}

#[test]
fn expressions_have_cs_precedence_and_division() {
    for (rule, bytes) in [
        ("2 + 3 * 4 - 1", 13),
        ("20 - 5 - 3", 12),
        ("T / b * B", 3024),
        ("round_up(j * B, 4 * threads)", 3072),
        ("max(n % 8, min(1, 2))", 4),
        ("Jmax(7) + Jmax(119)", 112),
    ] {
        assert_eq!(src1(rule), Ok(bytes), "{rule}");
    }
}

#[test]
fn a_bad_rule_is_refused_with_its_cause() {
    let (deep, long) = ("(".repeat(40) + "1", "1+".repeat(600) + "1");
    for (rule, cause) in [
        ("J *", "at the end"),
        ("J B", "unexpected 'B'"),
        ("tile", "unknown name 'tile'"),
        ("1 / (J - 16)", "divides by zero"),
        ("9223372036854775807 + J", "overflows"),
        ("J - 17", "gives -1 bytes"),
        (&deep, "nest over the limit"),
        (&long, "over the limit"),
    ] {
        assert!(src1(rule).unwrap_err().contains(cause), "{rule}");
    }
}

#[test]
fn a_file_is_read_in_any_letter_case_or_refused_with_its_cause() {
    assert_eq!(
        parse("Format = 1\r\n\r\n[a]\r\nSRC1_BYTES = 16\r\nIds_Dst_Entries = 'j'\r\n").unwrap()[0].padding(&FACTS),
        Ok([16, 64])
    );
    for (text, cause) in [
        ("", "no variant"),
        ("format = 2", "format = 2 is not 1"),
        ("src1_bytes = 1", "outside a variant"),
        ("[a]\nsrc1_bytes = 1", "ids_dst_entries is missing"),
        ("[a]\nsrc1 = 1", "unknown key 'src1'"),
        ("[a]\nsrc1_bytes = J * B", "line 2"),
    ] {
        assert!(parse(text).unwrap_err().0.contains(cause), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_gives_a_padding_in_range_or_an_error(rule in "([JBTé(),*/%+-]|[0-9]{1,19}|round_up\\(|Jmax\\(){1,9}") {
        prop_assert!(src1(&rule).ok().is_none_or(|bytes| (0..=padgate_variants::MAX_PADDING).contains(&bytes)));
    }

    #[test]
    fn arithmetic_agrees_with_rusts(a in 0..9999i64, b in 1..99i64, c in 1..99i64) {
        prop_assert_eq!(src1(&format!("{a} / {b} * {c} + round_up({a}, {b}) % {c}")), Ok(a / b * c + (a + b - 1) / b * b % c));
    }
}
