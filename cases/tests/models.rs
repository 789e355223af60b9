use std::fs::{self, File};
use std::path::{Path, PathBuf};

use padgate_cases::{WeightType, model_shapes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// Every tensor is q4_0, and starts at the start of the body.
fn header(parts: u16, tensors: &[(&str, &[u64])]) -> Vec<u8> {
    let mut bytes =
        [&b"GGUF"[..], &3u32.to_le_bytes(), &(tensors.len() as u64).to_le_bytes(), &3u64.to_le_bytes()].concat();
    bytes.extend(
        [text("tokens"), vec![9, 0, 0, 0, 8, 0, 0, 0], 2u64.to_le_bytes().into(), text("a"), text("bc")].concat(),
    );
    bytes.extend([text("moe.expert_used_count"), vec![4, 0, 0, 0, 2, 0, 0, 0]].concat());
    bytes.extend([text("split.count"), vec![2, 0, 0, 0], parts.to_le_bytes().into()].concat());
    for (name, sizes) in tensors {
        let sizes_bytes = sizes.iter().flat_map(|size| size.to_le_bytes()).collect();
        bytes.extend(
            [text(name), (sizes.len() as u32).to_le_bytes().into(), sizes_bytes, vec![2, 0, 0, 0], vec![0; 8]].concat(),
        );
    }
    bytes
}

fn save(folder: &TempDir, name: &str, header: &[u8], body_bytes: u64) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, header).unwrap();
    File::options().write(true).open(&path).unwrap().set_len(header.len() as u64 + body_bytes).unwrap();
    path
}

fn shapes(path: &Path) -> Result<Vec<String>, String> {
    let q4_0 = WeightType { name: "q4_0".to_owned(), id: 2, has_codec: true, block_values: 32, block_bytes: 18 };
    model_shapes(path, &[q4_0])
        .map(|shapes| shapes.iter().map(|shape| shape.to_string().replace("type_a=q4_0,type_b=f32,", "")).collect())
        .map_err(|error| error.0)
}

const FIRST: [(&str, &[u64]); 4] = [
    ("token_embd.weight", &[64, 999]),
    ("blk.0.attn_q.weight", &[64, 96]),
    ("blk.1.attn_q.weight", &[64, 96]),
    ("blk.0.attn_norm.weight", &[64, 2]),
];

#[test]
fn a_split_model_gives_each_of_its_matmuls_once() {
    let folder = TempDir::new().unwrap();
    let second = [
        ("blk.0.ffn_up_exps.weight", &[64, 32, 8][..]),
        ("blk.0.ffn_down_exps.weight", &[32, 64, 8]),
        ("output.weight", &[64, 998]),
    ];
    let path = save(&folder, "m-00002-of-00002.gguf", &header(2, &second), 100 << 30);
    assert!(shapes(&path).unwrap_err().contains("m-00001-of-00002.gguf"));
    save(&folder, "m-00001-of-00002.gguf", &header(2, &FIRST), 1 << 20);
    let expected = [
        "MUL_MAT(m=96,n=1,k=64)",
        "MUL_MAT_ID(n_mats=8,n_used=2,b=1,m=32,n=1,k=64)",
        "MUL_MAT_ID(n_mats=8,n_used=2,b=0,m=64,n=1,k=32)",
        "MUL_MAT(m=998,n=1,k=64)",
    ];
    assert_eq!(shapes(&path).unwrap(), expected);
    assert_eq!(
        shapes(&save(&folder, "sha256-blob", &header(0, &FIRST), 1 << 20)).unwrap()[0],
        "MUL_MAT(m=999,n=1,k=64)"
    );
}

#[test]
fn a_truncated_or_foreign_file_is_refused() {
    let (folder, whole) = (TempDir::new().unwrap(), header(0, &FIRST));
    for (bytes, body_bytes, cause) in
        [(&whole[..60], 0, "truncated"), (&whole, 30_000, "truncated"), (b"PK\x03\x04", 99, "not a GGUF")]
    {
        assert!(shapes(&save(&folder, "m.gguf", bytes, body_bytes)).unwrap_err().contains(cause));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_header_gives_no_more_shapes_than_it_has_tensors(edits in prop::collection::vec((0..350usize, any::<u8>()), 1..4)) {
        let mut bytes = header(0, &FIRST);
        edits.into_iter().for_each(|(position, byte)| bytes[position] = byte);
        prop_assert!(shapes(&save(&TempDir::new().unwrap(), "m.gguf", &bytes, 40_000)).ok().is_none_or(|shapes| shapes.len() <= 4));
    }
}
