//! Loads, stores and the trace.

use padgate_emulator::{Access, Stop};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{launch, module, random, run, with_registers};

#[test]
fn every_space_holds_what_was_stored_in_every_width() {
    let shared = "mad.wide.u32 %x0, %t, 16, dynamic;";
    let local = ".local .align 16 .b8 depot[16]; mov.u64 %x0, depot;";
    for (space, address) in [
        (".global", "add.u64 %x0, %own, 48;".to_owned()),
        ("", "add.u64 %x0, %own, 48; cvta.global.u64 %x0, %x0;".to_owned()),
        (".shared", shared.to_owned()),
        ("", format!("{shared} cvta.shared.u64 %x0, %x0;")),
        (".local", local.to_owned()),
        ("", format!("{local} cvta.local.u64 %x0, %x0;")),
    ] {
        let before = random(40, 1);
        let body = format!(
            "{address} st{space}.v4.b32 [%x0], {{%r0, %r1, %r2, %r3}}; st{space}.v2.u8 [%x0+2], {{%r2, 7}}; st{space}.u16 [%x0+4], %r3;
             ld{space}.v2.u64 {{%x1, %x2}}, [%x0]; mov.b64 {{%r4, %r5}}, %x1; ld{space}.s8 %r6, [%x0+15];
             ld{space}.v2.u16 {{%r7, %r8}}, [%x0+8]; add.u64 %x0, %x0, 16; ld{space}.s32 %x0, [%x0+-4]; mov.b64 {{%r9, %r10}}, %x0;"
        );
        for (words, [a, b, c, d, ..]) in with_registers(&body, &before).into_iter().zip(before) {
            let (first, second) = (7 << 24 | (c & 0xff) << 16 | a & 0xffff, b & !0xffff | d & 0xffff);
            assert_eq!(
                words[4..11],
                [first, second, (d as i32 >> 24) as u32, c & 0xffff, c >> 16, d, (d as i32 >> 31) as u32],
                "{space}"
            );
        }
    }
}

#[test]
fn tables_can_be_read_and_not_written() {
    let table = ".global .align 4 .b8 table_2[4] = {9};\n.global .align 4 .b8 table[8] = {1, 2, 0, 0, 255};";
    let reads = "ld.global.nc.u32 %r0, [table]; mov.u64 %x0, table; ld.u32 %r1, [%x0+4]; st.v2.u32 [%own], {%r0, %r1};";
    assert_eq!(launch(&module(table, reads), &random(1, 1), 1).unwrap().0[0][..2], [0x201, 255]);
    for access in ["st.global.u32 [table], 1;", "ld.global.u32 %r0, [table+8];"] {
        assert!(matches!(launch(&module(table, access), &random(1, 1), 1), Err(Stop::OutOfBounds { .. })));
    }
}

#[test]
fn an_access_outside_its_space_or_alignment_stops_the_launch() {
    let stop = |body| run(body, &random(32, 1)).err();
    assert_eq!(stop("ld.shared.u8 %r0, [dynamic+4095];"), None);
    assert!(matches!(stop("ld.shared.u8 %r0, [dynamic+4096];"), Some(Stop::OutOfBounds { space: "shared", .. })));
    assert!(matches!(
        stop("ld.shared.v2.u32 {%r0, %r1}, [dynamic+4];"),
        Some(Stop::Misaligned { space: "shared", .. })
    ));
    assert!(matches!(stop("ld.global.u8 %r0, [%own+64];"), Some(Stop::OutOfBounds { space: "global", .. })));
    assert!(matches!(stop("st.global.u32 [%own+2], 0;"), Some(Stop::Misaligned { space: "global", .. })));
    assert_eq!(stop("setp.lt.u32 %p0, %t, 31; @%p0 ld.global.u8 %r0, [%own+64];"), None);
}

#[test]
fn the_trace_names_the_first_of_the_furthest_accesses() {
    let body = "setp.lt.u32 %p0, %t, 45; @%p0 ret; ld.global.u16 %r0, [%base+100]; st.global.u8 [%base+99], 1;";
    let (_, trace, start) = launch(&module("", body), &random(320, 1), 40).unwrap();
    assert_eq!(trace.furthest, [Some(Access { edge: start + 102, write: false, block: 1, thread: 5 })]);
    assert_eq!(trace.nearest, [Some(Access { edge: start + 99, write: true, block: 1, thread: 5 })]);
}

#[test]
fn asynchronous_copies_and_shared_atomics_take_effect() {
    let before = random(64, 4);
    let body = "mad.lo.u32 %r20, %t, 16, dynamic; cp.async.cg.shared.global [%r20+16], [%own], 16; cp.async.commit_group;
        cp.async.wait_group 0; ld.shared.u32 %r4, [%r20+28]; atom.shared.add.u32 %r5, [dynamic], 2; bar.sync 0; ld.shared.u32 %r6, [dynamic];";
    let after = with_registers(body, &before);
    assert!(after.iter().zip(before).all(|(after, before)| after[4] == before[3] && after[6] == 128));
    assert_eq!(after.iter().map(|words| words[5]).sum::<u32>(), 63 * 64);
}

#[test]
fn the_lanes_of_one_access_can_be_in_different_spaces_and_regions() {
    let table = ".global .align 4 .b32 table[1] = {7};\n.shared .align 4 .b8 tile[4];";
    let body = "st.shared.u32 [tile], 8; cvta.shared.u64 %x0, tile; mov.u64 %x1, table; setp.lt.u32 %p0, %t, 9;
        setp.lt.u32 %p1, %t, 20; selp.b64 %x0, %x0, %own, %p1; selp.b64 %x0, %x1, %x0, %p0; ld.u32 %r0, [%x0];
        st.global.u32 [%own+4], %r0;";
    let (after, ..) = launch(&module(table, body), &random(32, 1), 32).unwrap();
    for (t, words) in after.iter().enumerate() {
        assert_eq!(
            words[1],
            if t < 9 {
                7
            } else if t < 20 {
                8
            } else {
                words[0]
            }
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Lane `4g + t` has element `g * by_quad + t * by_lane`, which covers each pattern that has a quick way.
    #[test]
    fn every_pattern_of_addresses_loads_its_own_bytes(
        (by_quad, by_lane, first) in (prop::sample::select(vec![0usize, 1, 4, 8, 9]), 0..3usize, 0..5usize),
        (form, size) in prop::sample::select(vec![
            ("u8 %r0", 1usize), ("u16 %r0", 2), ("u32 %r0", 4), ("v2.u32 {%r0, %r1}", 8), ("v4.u32 {%r0, %r1, %r2, %r3}", 16),
        ]),
        lanes in prop::sample::select(vec![32, 32, 29]),
    ) {
        let body = format!(
            "shr.u32 %r4, %t, 2; and.b32 %r5, %t, 3; mul.lo.u32 %r4, %r4, {by_quad}; mad.lo.u32 %r4, %r5, {by_lane}, %r4;
             mad.wide.u32 %x0, %r4, {size}, %base; setp.lt.u32 %p0, %t, {lanes}; @%p0 ld.global.{form}, [%x0+{}];
             bar.sync 0; st.global.v4.u32 [%own], {{%r0, %r1, %r2, %r3}};",
            first * size
        );
        let before = random(32, 2);
        let (after, bytes) = (run(&body, &before).unwrap(), bytemuck::cast_slice::<_, u8>(&before));
        for (t, words) in after.iter().enumerate() {
            let (start, mut expected) = (size * (first + t / 4 * by_quad + t % 4 * by_lane), [0; 16]);
            if t < lanes {
                expected[..size].copy_from_slice(&bytes[start..start + size]);
            }
            prop_assert_eq!(bytemuck::cast_slice::<_, u8>(&words[..4]), expected);
        }
    }
}
