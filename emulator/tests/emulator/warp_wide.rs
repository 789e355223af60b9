//! Instructions in which lanes exchange values.

use padgate_emulator::Stop;

use crate::{random, run, with_registers};

#[test]
fn shuffles_read_the_lane_that_the_specification_picks() {
    for (mode, seed) in ["up", "down", "bfly", "idx"].into_iter().flat_map(|mode| (0..8).map(move |seed| (mode, seed)))
    {
        let before = random(32, seed);
        let after = with_registers(
            &format!("shfl.sync.{mode}.b32 %r0|%p0, %r1, %r2, %r3, -1; selp.u32 %r4, 1, 0, %p0;"),
            &before,
        );
        for lane in 0..32i32 {
            let [_, _, b, c, ..] = before[lane as usize].map(|word| word as i32);
            let (b, clamp, segment) = (b & 31, c & 31, c >> 8 & 31);
            let (lowest, highest) = (lane & segment, lane & segment | clamp & !segment);
            let source = match mode {
                "up" => Some(lane - b).filter(|&source| source >= highest),
                "down" => Some(lane + b).filter(|&source| source <= highest),
                "bfly" => Some(lane ^ b).filter(|&source| source <= highest),
                _ => Some(lowest | b & !segment).filter(|&source| source <= highest),
            };
            let words = after[lane as usize];
            assert_eq!(
                (words[0], words[4]),
                (before[source.unwrap_or(lane) as usize][1], source.is_some().into()),
                "{mode}"
            );
        }
    }
}

#[test]
fn votes_and_reductions_cover_their_members_only() {
    let before = random(32, 2);
    let body = "setp.lt.u32 %p0, %t, 8; selp.b32 %r15, 0xff, 0xffffff00, %p0; setp.lt.s32 %p1, %r1, 0;
        vote.sync.ballot.b32 %r2, !%p1, %r15; vote.sync.any.pred %p2, %p0, -1; vote.sync.all.pred %p3, %p0, %r15;
        selp.u32 %r3, 1, 0, %p2; selp.u32 %r4, 1, 0, %p3; redux.sync.add.s32 %r5, %r1, %r15; redux.sync.min.s32 %r6, %r1, -1;";
    for (lane, words) in with_registers(body, &before).into_iter().enumerate() {
        let group = if lane < 8 { 0..8 } else { 8..32 };
        let ballot = group.clone().map(|member| u32::from(before[member][1] as i32 >= 0) << member).sum();
        let sum = group.fold(0u32, |sum, member| sum.wrapping_add(before[member][1]));
        let least = before.iter().map(|words| words[1] as i32).min().unwrap() as u32;
        assert_eq!(words[2..7], [ballot, 1, (lane < 8).into(), sum, least]);
    }
}

#[test]
fn ldmatrix_gives_each_group_of_four_lanes_a_row() {
    let before = random(32, 3);
    // Lane l stores a row, and gives the address of the row that lane 31 - l stored.
    let body = "mad.lo.u32 %r20, %t, 16, dynamic; st.shared.v4.b32 [%r20], {%r0, %r1, %r2, %r3}; bar.sync 0;
        xor.b32 %r20, %r20, 496; cvt.u64.u32 %x0, %r20; cvta.shared.u64 %x0, %x0;
        ldmatrix.sync.aligned.m8n8.x4.b16 {%r4, %r5, %r6, %r7}, [%x0];
        setp.ge.u32 %p0, %t, 16; selp.u32 %r20, -1, %r20, %p0; ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r8, %r9}, [%r20];";
    for (lane, words) in with_registers(body, &before).into_iter().enumerate() {
        let expected = [0, 1, 2, 3, 0, 1].map(|matrix| before[31 - (8 * matrix + lane / 4)][lane % 4]);
        assert_eq!(words[4..10], expected);
    }
}

#[test]
fn mma_multiplies_the_fragments_as_they_are_laid_out() {
    for (rows, depth, operands) in [
        (8, 16, "{%r12, %r13}, {%r0}, {%r4}, {%r8, %r9}"),
        (16, 16, "{%r12, %r13, %r14, %r15}, {%r0, %r1}, {%r4}, {%r8, %r9, %r10, %r11}"),
        (16, 32, "{%r12, %r13, %r14, %r15}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r8, %r9, %r10, %r11}"),
    ] {
        let before = random(32, 4);
        let after =
            with_registers(&format!("mma.sync.aligned.m{rows}n8k{depth}.row.col.s32.s8.s8.s32 {operands};"), &before);
        let byte = |line: usize, register: usize, k: usize| {
            i32::from(before[4 * line + k % 16 / 4][register].to_le_bytes()[k % 4] as i8)
        };
        for (row, column) in (0..rows).flat_map(|row| (0..8).map(move |column| (row, column))) {
            let product: i32 =
                (0..depth).map(|k| byte(row % 8, row / 8 + k / 16 * 2, k) * byte(column, 4 + k / 16, k)).sum();
            let (lane, register) = (row % 8 * 4 + column / 2, row / 8 * 2 + column % 2);
            assert_eq!(after[lane][12 + register], before[lane][8 + register].wrapping_add_signed(product));
        }
    }
}

#[test]
fn a_collective_that_its_members_do_not_reach_stops_the_launch() {
    let body = "setp.lt.u32 %p0, %t, 16; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; bar.sync 0;";
    assert!(matches!(run(body, &random(32, 5)), Err(Stop::Unsupported(_))));
}

#[test]
fn ldmatrix_outside_shared_memory_stops_the_launch() {
    // A generic address in no bank's window is global.
    for address in ["mov.u64 %x0, 4096;", "mov.u64 %x0, 0; cvta.local.u64 %x0, %x0;"] {
        let body = format!("{address} ldmatrix.sync.aligned.m8n8.x1.b16 {{%r4}}, [%x0];");
        assert!(matches!(run(&body, &random(32, 5)), Err(Stop::Unsupported("`ldmatrix` outside shared memory"))));
    }
}
