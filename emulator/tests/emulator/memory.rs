//! Loads, stores and the trace.

use padgate_emulator::{Access, Stop};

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
