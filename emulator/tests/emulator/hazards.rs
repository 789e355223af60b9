//! Races and missed barriers.

use padgate_emulator::Deed::{self, Atomic, Finish, Read, Wait, Write};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{launch, module, random};

/// The threads and deeds of each hazard in a block of 64. `%r1` is the thread's word, and `%r2` its neighbour's.
fn hazards(body: &str) -> Vec<[(u32, Deed); 2]> {
    let start = "mad.lo.u32 %r1, %t, 4, tile; xor.b32 %r2, %r1, 4; add.u32 %r3, %t, 1; setp.lt.u32 %p0, %t, 40;";
    let module = module(".extern .shared .align 16 .b8 tile[];", &format!("{start}{body}"));
    let (_, trace, _) = launch(&module, &random(64, 1), 64).unwrap();
    trace.hazards.iter().map(|hazard| hazard.parties.map(|party| (party.thread, party.deed))).collect()
}

const STORE: &str = "st.shared.u32 [%r1], %r3;";
const LOAD: &str = "ld.shared.u32 %r4, [%r2];";

#[test]
fn only_a_barrier_orders_two_threads() {
    for (between, is_ordered) in [
        ("", false),
        ("shfl.sync.bfly.b32 %r5, %r3, 1, 31, -1;", false),
        ("bar.warp.sync -1;", true),
        ("bar.sync 0;", true),
        ("and.b32 %r5, %t, 1; shl.b32 %r5, 0x55555555, %r5; bar.warp.sync %r5;", false),
        ("and.b32 %r5, %t, 30; shl.b32 %r5, 3, %r5; bar.warp.sync %r5;", true),
    ] {
        let expected = |pair| Vec::from_iter((!is_ordered).then_some(pair));
        assert_eq!(hazards(&format!("{STORE}{between}{LOAD}")), expected([(1, Write), (0, Read)]), "{between}");
        assert_eq!(hazards(&format!("{LOAD}{between}{STORE}")), expected([(63, Read), (62, Write)]), "{between}");
    }
    let across = format!("{STORE} bar.warp.sync -1; xor.b32 %r2, %r1, 128; {LOAD}");
    assert_eq!(hazards(&across), [[(32, Write), (0, Read)]]);
}

#[test]
fn writes_race_only_if_they_differ_and_overlap() {
    assert_eq!(hazards("st.shared.u32 [tile], 7; ld.shared.u32 %r4, [tile];"), Vec::<[_; 2]>::new());
    assert_eq!(hazards("st.shared.u32 [tile], %r3;"), [[(0, Write), (1, Write)]]);
    // The first thread writes what is there already.
    let differing = "st.shared.u32 [tile], 0; bar.sync 0; min.u32 %r4, %t, 1; st.shared.u32 [tile], %r4;";
    assert_eq!(hazards(differing), [[(0, Write), (1, Write)]]);
    // Memory that nothing has set is 0 only on the emulator.
    assert_eq!(hazards(&format!("st.shared.u32 [%r1], 0; {LOAD}")), [[(1, Write), (0, Read)]]);
    let bytes = "add.u32 %r1, %t, tile; st.shared.u8 [%r1], %r3; ld.shared.u8 %r4, [%r1];";
    assert!(hazards(bytes).is_empty());
    assert_eq!(hazards(&format!("{bytes} and.b32 %r1, %r1, -2; ld.shared.u16 %r4, [%r1];")), [[(0, Write), (1, Read)]]);
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let atomic = "atom.shared.add.u32 %r4, [tile], 1;";
    assert!(hazards(atomic).is_empty());
    assert_eq!(hazards(&format!("{atomic} ld.shared.u32 %r4, [tile];")), [[(63, Atomic), (0, Read)]]);
}

#[test]
fn a_barrier_is_missed_by_a_thread_that_goes_on_and_not_by_one_that_returns() {
    let end = "st.global.u32 [%own], 1;";
    assert!(hazards(&format!("@!%p0 ret; bar.sync 0; {end}")).is_empty());
    assert!(hazards(&format!("@%p0 bra on; {end} ret; on: bar.sync 0; {end}")).is_empty());
    assert_eq!(hazards(&format!("@%p0 bar.sync 0; {end}")), [[(0, Wait), (40, Finish)]]);
    assert_eq!(hazards("@%p0 bar.sync 0; bar.sync 0;"), [[(0, Wait), (40, Wait)]]);
    assert!(hazards("@%p0 barrier.sync 0; @!%p0 barrier.sync 0;").is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each step is a barrier of either kind, or one thread's read or write. No two writes have the same value.
    #[test]
    fn a_race_is_found_exactly_when_some_pair_has_one(
        steps in prop::collection::vec((0..6u32, 0..4usize, 0..8u32, 0..3u32), 1..7),
    ) {
        let step = |&(kind, thread, offset, size): &(u32, usize, u32, u32)| {
            (kind, [0, 1, 32, 33][thread], offset >> size << size, 1 << size)
        };
        let steps = Vec::from_iter(steps.iter().map(step));
        let code = steps.iter().zip(1..).map(|(&(kind, thread, offset, size), number)| {
            let (only, bits) = (format!("setp.eq.u32 %p1, %t, {thread}; @%p1"), 8 * size);
            match kind {
                0 => "bar.sync 0;".to_owned(),
                1 => "bar.warp.sync -1;".to_owned(),
                2 | 3 => format!("{only} ld.shared.u{bits} %r4, [tile+{offset}];"),
                _ => format!("{only} st.shared.u{bits} [tile+{offset}], {};", number * 0x0101_0101),
            }
        });
        let races = |first: usize, second: usize| {
            let (a, b) = (steps[first], steps[second]);
            let is_ordered = steps[first..second].iter().any(|own| own.0 == 0 || (own.0 == 1 && a.1 / 32 == b.1 / 32));
            a.0.min(b.0) >= 2 && a.0.max(b.0) >= 4 && a.1 != b.1 && a.2 < b.2 + b.3 && b.2 < a.2 + a.3 && !is_ordered
        };
        let expected = (0..steps.len()).any(|second| (0..second).any(|first| races(first, second)));
        prop_assert_eq!(!hazards(&String::from_iter(code)).is_empty(), expected);
    }
}
