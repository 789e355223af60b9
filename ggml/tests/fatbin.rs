use padgate_ggml::fatbin;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PTX: u16 = 1;
const MACHINE_CODE: u16 = 2;

fn entry(kind: u16, architecture: u32, flags: u64, text: &str) -> Vec<u8> {
    let plain = [text.as_bytes(), b"\0"].concat();
    let mut payload = match flags & 0xa000 {
        0x8000 => zstd::bulk::compress(&plain, 1).unwrap(),
        0x2000 => lz4_flex::block::compress(&plain),
        _ => plain.clone(),
    };
    let stored = payload.len() as u64;
    payload.resize(payload.len().next_multiple_of(8), 0);
    let header = [
        u64::from(kind) | 80 << 32,
        payload.len() as u64,
        stored,
        u64::from(architecture) << 32,
        0,
        flags,
        0,
        plain.len() as u64,
        0,
        0,
    ];
    [header.map(u64::to_le_bytes).concat(), payload].concat()
}

fn container() -> Vec<u8> {
    let entries = [
        entry(MACHINE_CODE, 86, 0x11, "elf"),
        entry(PTX, 75, 0x11, "plain"),
        entry(PTX, 80, 0x100_8011, "zstd"),
        entry(PTX, 90, 0x10_2011, "lz4, for sm_90a"),
        entry(PTX, 90, 0x2011, "lz4"),
    ]
    .concat();
    [[0x0010_0001_BA55_ED50, entries.len() as u64].map(u64::to_le_bytes).concat(), entries].concat()
}

#[test]
fn ptx_is_unpacked_for_its_own_architecture_only() {
    let texts = [75, 80, 86, 90].map(|architecture| fatbin::ptx(&container(), architecture).ok());
    assert_eq!(texts.each_ref().map(Option::as_deref), [Some("plain"), Some("zstd"), None, Some("lz4, for sm_90a")]);
}

#[test]
fn containers_may_have_zeros_between_them_and_may_not_be_cut_short() {
    let section = [container(), vec![0; 24], container()].concat();
    assert_eq!(fatbin::entries(&section[..], 0, section.len() as u64).unwrap().len(), 10);
    assert!(fatbin::entries(&section[..], 0, section.len() as u64 - 8).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_container_gives_a_short_text_or_an_error(edits in prop::collection::vec((0..500usize, any::<u8>()), 1..6)) {
        let mut bytes = container();
        let length = bytes.len();
        edits.into_iter().for_each(|(position, byte)| bytes[position % length] = byte);
        for architecture in [75, 80, 90] {
            prop_assert!(fatbin::ptx(&bytes, architecture).ok().is_none_or(|text| text.len() < length));
        }
    }
}
