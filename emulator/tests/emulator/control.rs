//! Branches, barriers, and what the emulator refuses.

use padgate_emulator::{Module, Stop};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{launch, module, random, run, with_registers};

#[test]
fn lanes_loop_their_own_number_of_times() {
    let body = "mov.u32 %r0, 0; mov.u32 %r1, %t; again: setp.eq.u32 %p0, %r1, 0; @%p0 bra done;
        add.u32 %r0, %r0, %r1; and.b32 %r20, %r1, 1; setp.eq.u32 %p1, %r20, 0; @!%p1 add.u32 %r0, %r0, 1000;
        sub.u32 %r1, %r1, 1; bra.uni again; done:";
    for (t, words) in (0u32..).zip(with_registers(body, &random(45, 1))) {
        assert_eq!(words[0], t * (t + 1) / 2 + 1000 * t.div_ceil(2));
    }
}

#[test]
fn lanes_meet_again_after_code_that_is_placed_out_of_line() {
    let body = "mov.u32 %r0, 1; setp.lt.u32 %p0, %t, 5; @%p0 bra aside;
        back: redux.sync.add.u32 %r1, %r0, -1; bra done; aside: mov.u32 %r0, 100; bra back; done:";
    assert!(with_registers(body, &random(32, 1)).iter().all(|words| words[1] == 527));
}

#[test]
fn a_barrier_orders_warps_and_does_not_wait_for_threads_that_have_exited() {
    let before = random(128, 2);
    let body = "mad.lo.u32 %r20, %t, 4, dynamic; st.shared.b32 [%r20], %r0; setp.ge.u32 %p0, %t, 70; @%p0 ret;
        bar.sync 0; xor.b32 %r20, %r20, 508; ld.shared.b32 %r1, [%r20];";
    for (t, words) in with_registers(body, &before).into_iter().enumerate() {
        assert_eq!(words[1], if t < 70 { before[127 - t][0] } else { before[t][1] });
    }
}

#[test]
fn each_block_starts_with_the_same_registers_and_shared_memory() {
    let body = ".shared .align 4 .b8 own[4]; ld.shared.u32 %r0, [own]; add.u32 %r1, %r1, 1; bar.sync 0;
        st.shared.u32 [own], 9; st.global.v4.u32 [%own], {%r0, %r1, %ctaid.x, %nctaid.x};";
    let (after, ..) = launch(&module("", body), &random(96, 3), 8).unwrap();
    assert!((0..).zip(after).all(|(t, words)| words[..4] == [0, 1, t / 8, 12]));
}

#[test]
fn an_unknown_instruction_is_named_when_it_is_reached_and_only_then() {
    for unknown in [
        "tanh.approx.f64 %x0, %x1",
        "add.sat.s32 %r0, %r1, %r2",
        "add.rp.f32 %r0, %r1, %r2",
        "add.s32 %r0, %r1, %r2, %r3",
        "add.f32 %r0, %r1, 2",
        "mov.u32 %r0, %clock",
        "prmt.b32.f4e %r0, %r1, %r2, %r3",
        "bar.sync 1",
        "ld.global.u32 %r0, [nowhere]",
        "mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%r0, %r1}, {%r2}, {%r3}, {%r4, %r5}",
    ] {
        let name = unknown.split(' ').next().unwrap().to_owned();
        assert_eq!(run(&format!("{unknown};"), &random(32, 1)), Err(Stop::UnknownInstruction(name)));
        assert!(run(&format!("bra past; {unknown}; past:"), &random(32, 1)).is_ok());
    }
    assert_eq!(run("trap;", &random(1, 1)), Err(Stop::Trap));
}

#[test]
fn a_launch_past_the_limits_is_refused() {
    assert!(matches!(run("", &random(1025, 1)), Err(Stop::InvalidLaunch(_))));
    assert!(matches!(module("", "").kernel("tes"), Err(Stop::NoKernel(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each step copies a register, adds two, copies under a guard, or ends a segment.
    #[test]
    fn copies_keep_their_meaning(steps in prop::collection::vec((0..6u32, 0..6usize, 0..6usize), 1..14)) {
        // Three of the registers are never stored, and start unset.
        let name = |register: usize| format!("%r{}", if register < 3 { register } else { 20 + register });
        let code = steps.iter().map(|&(kind, to, from)| match (kind, name(to), name(from)) {
            (0..=2, to, from) => format!("mov.u32 {to}, {from};"),
            (3, to, from) => format!("add.u32 {to}, {from}, %r0;"),
            (4, to, from) => format!("@%p0 mov.u32 {to}, {from};"),
            _ => "bar.sync 0;".to_owned(),
        });
        let before = random(2, 5);
        let after = with_registers(&format!("setp.eq.u32 %p0, %t, 1; {}", String::from_iter(code)), &before);
        for (t, [a, b, c, ..]) in before.into_iter().enumerate() {
            let mut values = [a, b, c, 0, 0, 0];
            for &(kind, to, from) in steps.iter().filter(|step| step.0 < 4 + t as u32) {
                values[to] = values[from].wrapping_add(if kind == 3 { values[0] } else { 0 });
            }
            prop_assert_eq!(&after[t][..3], &values[..3]);
        }
    }

    #[test]
    fn damaged_text_is_decoded_or_refused(edits in prop::collection::vec((0..300usize, "[{}\\[\\];,.@!|%:<>+é 0-9a-z-]{0,3}"), 1..5)) {
        let mut text: Vec<_> = ".global .align 4 .b8 table[4] = {1, 2};\n.entry k(.param .u64 p) .maxntid 32, 1 {
            .reg .b32 %r<3>; .reg .pred %p; .reg .b64 %x; .local .b8 d[8]; mov.u64 %x, table; l: @!%p bra l;
            ld.param.v2.u32 {%r0, %r1}, [p+0]; { shfl.sync.up.b32 %r0|%p, %r1, 1, 0, -1; } ret; }".chars().collect();
        for (position, replacement) in edits {
            let position = position % text.len();
            text.splice(position..=position, replacement.chars());
        }
        let decoded = Module::new(text.into_iter().collect()).kernel("k");
        prop_assert!(matches!(decoded, Ok(_) | Err(Stop::Syntax(_) | Stop::NoKernel(_))));
    }
}

#[test]
fn a_barrier_with_a_vote_tells_every_warp() {
    let body =
        "setp.eq.u32 %p0, %t, 70; bar.red.or.pred %p1, 0, %p0; setp.ne.u32 %p0, %t, 999; bar.red.or.pred %p2, 0, !%p0;
        selp.u32 %r0, 1, 0, %p1; selp.u32 %r1, 1, 0, %p2;";
    assert!(with_registers(body, &random(128, 1)).iter().all(|words| words[..2] == [1, 0]));
}
