//! Floating-point formats of under 32 bits, and `mma` on them.

use half::{bf16, f16};

use crate::{Words, random, with_registers};

const E2M1: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

fn e2m1(code: u32) -> f64 {
    E2M1[code as usize & 7] * if code & 8 == 0 { 1.0 } else { -1.0 }
}

fn e4m3(code: u32) -> f64 {
    let (exponent, fraction) = (code as i32 >> 3 & 15, f64::from(code & 7) / 8.0);
    let size = if exponent == 0 { fraction / 64.0 } else { (1.0 + fraction) * 2f64.powi(exponent - 7) };
    size * if code & 0x80 == 0 { 1.0 } else { -1.0 }
}

#[test]
fn minifloats_round_to_nearest_even_and_saturate() {
    for (name, bits, greatest, value) in [("e2m1", 4, 7, e2m1 as fn(u32) -> f64), ("e4m3", 8, 0x7e, e4m3)] {
        // Each value, the point half-way to the next and one just past that; then something huge.
        let between = |code: u32| [0.0, 0.5, 0.51].map(|part| value(code) + part * (value(code + 1) - value(code)));
        let inputs: Vec<_> = (0..greatest).flat_map(between).chain([1e30]).collect();
        let memory: Vec<Words> = inputs.iter().map(|&input| [(input as f32).to_bits(); _]).collect();
        let body = format!(
            "neg.f32 %r1, %r1; cvt.rn.satfinite.{name}x2.f32 %h0, %r0, %r1; cvt.u32.u16 %r2, %h0; cvt.rn.f16x2.{name}x2 %r3, %h0;"
        );
        for (index, words) in (0u32..).zip(with_registers(&body, &memory)) {
            let code = (index / 3 + [0, index / 3 % 2, 1][index as usize % 3]).min(greatest);
            let half = u32::from(f16::from_f64(value(code)).to_bits());
            assert_eq!(
                words[2..4],
                [code << bits | 1 << (bits - 1) | code, half << 16 | 0x8000 | half],
                "{name} {index}"
            );
        }
    }
}

#[test]
fn brain_floats_are_the_upper_halves_of_singles() {
    let body = "mov.b16 %h0, 0x8100; cvt.rn.bf16x2.ue8m0x2 %r0, %h0; cvt.rn.bf16x2.f32 %r1, 0f3F808000, 0f3F818000;
        cvt.rn.bf16.f32 %h1, 0fBF808001; cvt.u32.u16 %r2, %h1;";
    assert_eq!(with_registers(body, &random(1, 1))[0][..3], [0x4080_0040, 0x3f80_3f82, 0xbf81]);
}

#[test]
fn mma_multiplies_floating_point_fragments_with_their_scales() {
    let half = |word: u32| f16::from_bits(word as u16).to_f64();
    let brain = |word: u32| bf16::from_bits(word as u16).to_f64();
    let single = |word: u32| f64::from(f32::from_bits(word & 0xffff_e000));
    type Scale = fn(u32, usize) -> f64;
    let [plain, by_32, by_16]: [Scale; 3] = [
        |_, _| 1.0,
        |word, k| 2f64.powi((word >> (k / 32 * 8) & 0xff) as i32 - 127),
        |word, k| e4m3(word >> (k / 16 * 8) & 0x7f),
    ];
    let (two, four) = ("{%r0, %r1}, {%r4}", "{%r0, %r1, %r2, %r3}, {%r4, %r5}");
    // The masks keep values finite and near 1.
    for (form, operands, depth, bits, element, [keep, set], scale) in [
        ("m16n8k8.row.col.f32.f16.f16.f32", two, 8, 16, half as fn(u32) -> f64, [0x87ff_87ff, 0x3800_3800], plain),
        ("m16n8k16.row.col.f32.f16.f16.f32", four, 16, 16, half, [0x87ff_87ff, 0x3800_3800], plain),
        ("m16n8k16.row.col.f32.bf16.bf16.f32", four, 16, 16, brain, [0x80ff_80ff, 0x3f00_3f00], plain),
        ("m16n8k8.row.col.f32.tf32.tf32.f32", four, 8, 32, single, [0x80ff_ffff, 0x3f00_0000], plain),
        (
            "kind::mxf4.block_scale.scale_vec::2X.m16n8k64.row.col.f32.e2m1.e2m1.f32.ue8m0",
            four,
            64,
            4,
            e2m1,
            [!0, 0],
            by_32,
        ),
        (
            "kind::mxf4nvf4.block_scale.scale_vec::4X.m16n8k64.row.col.f32.e2m1.e2m1.f32.ue4m3",
            four,
            64,
            4,
            e2m1,
            [!0, 0],
            by_16,
        ),
    ] {
        let mut before = random(32, 6);
        for words in &mut before {
            words[..6].iter_mut().for_each(|word| *word = *word & keep | set);
            words[6..8].iter_mut().for_each(|word| {
                *word = *word & 0x0303_0303 | if form.ends_with("ue8m0") { 0x7c7c_7c7c } else { 0x3030_3030 }
            });
            words[8..12].iter_mut().for_each(|word| *word = (*word as f32 / 4e9).to_bits());
        }
        let scales = if bits == 4 { ", %r6, {0, 0}, %r7, {0, 0}" } else { "" };
        let after = with_registers(
            &format!(
                "mma.sync.aligned.{form} {{%r12, %r13, %r14, %r15}}, {operands}, {{%r8, %r9, %r10, %r11}}{scales};"
            ),
            &before,
        );
        let per_word = 32 / bits;
        let at = |line: usize, register: usize, k: usize| {
            element(before[4 * line + k / per_word % 4][register] >> (k % per_word * bits))
        };
        for (row, column) in (0..16).flat_map(|row| (0..8).map(move |column| (row, column))) {
            let a = |k| at(row % 8, row / 8 + k / (4 * per_word) * 2, k) * scale(before[row % 8 * 4 + row / 8][6], k);
            let b = |k| at(column, 4 + k / (4 * per_word), k) * scale(before[column * 4][7], k);
            let (lane, register) = (row % 8 * 4 + column / 2, row / 8 * 2 + column % 2);
            let [old, new] =
                [before[lane][8 + register], after[lane][12 + register]].map(|bits| f64::from(f32::from_bits(bits)));
            assert!((old + (0..depth).map(|k| a(k) * b(k)).sum::<f64>() - new).abs() < 1e-4, "{form}");
        }
    }
}
