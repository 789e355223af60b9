//! Instructions that work lane by lane.

use half::f16;

use crate::{Words, random, run};

const EDGES: [u32; 24] = [
    0,
    1,
    7,
    31,
    32,
    33,
    63,
    64,
    0xff,
    0x8000,
    0x7c00,
    0x7f_ffff,
    0x80_0000,
    0x3f00_0000,
    0x3fc0_0000,
    0x4020_0000,
    0x4f00_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7fff_ffff,
    0x8000_0000,
    0x8000_0001,
    0xbf00_0000,
    0xffff_ffff,
];

/// Three 64-bit operands for each thread: every pair of edges, then random ones.
fn operands() -> Vec<Words> {
    let mut memory = random(1024, 1);
    for (index, words) in memory.iter_mut().enumerate().take(EDGES.len().pow(2)) {
        for (operand, edge) in [index % 24, index / 24, index * 7 % 23].into_iter().enumerate() {
            words[2 * operand] = EDGES[edge];
            words[2 * operand + 1] = [0, u32::MAX, EDGES[edge]][(index + operand) % 3];
        }
    }
    memory
}

/// Operands 1, 2 and 3 and result 0 are `%h` for 16 bits, `%r` for 32, `%x` for 64, and `%p` for their lowest bit.
fn compare(instruction: &str, agrees: impl Fn(u64, [u64; 3]) -> bool) {
    let load = |n: usize| {
        let at = 8 * (n - 1);
        format!(
            "ld.global.b16 %h{n}, [%own+{at}]; ld.global.b32 %r{n}, [%own+{at}]; ld.global.b64 %x{n}, [%own+{at}];\
             and.b32 %r9, %r{n}, 1; setp.ne.u32 %p{n}, %r9, 0;"
        )
    };
    let widened =
        [("%h0", "cvt.u64.u16 %x0, %h0;"), ("%r0", "cvt.u64.u32 %x0, %r0;"), ("%p0", "selp.b64 %x0, 1, 0, %p0;")];
    let widen = widened.iter().find(|(result, _)| instruction.contains(result)).map_or("", |(_, widen)| widen);
    let body = format!("{}{}{}{instruction}; {widen} st.global.b64 [%own+24], %x0;", load(1), load(2), load(3));
    // NaNs may differ in their payload from one vector unit to another.
    let tidy = "setp.nan.f32 %p4, %r0, %r0; @%p4 st.global.u64 [%own+24], 0x7fffffff;";
    let is_float = instruction.split(' ').next().is_some_and(|name| {
        name.ends_with(".f32.f32") || (name.ends_with(".f32") && !name.starts_with("cvt") && !name.starts_with("setp"))
    });
    for words in run(&(body + if is_float { tidy } else { "" }), &operands()).unwrap() {
        let [a, b, c, result] = [0, 2, 4, 6].map(|low| u64::from(words[low + 1]) << 32 | u64::from(words[low]));
        assert!(agrees(result, [a, b, c]), "{instruction} gave {result:#x} for {a:#x}, {b:#x}, {c:#x}");
    }
}

fn check(instruction: &str, bits: u32, expected: impl Fn(u64, u64, u64) -> i128) {
    compare(instruction, |result, [a, b, c]| result == expected(a, b, c) as u64 & u64::MAX >> (64 - bits));
}

fn value(bits: u64, width: u32, signed: bool) -> i128 {
    let low = i128::from(bits) & ((1 << width) - 1);
    if signed && low >> (width - 1) == 1 { low - (1 << width) } else { low }
}

const INTEGERS: [(&str, u32, bool, &str); 6] = [
    ("u16", 16, false, "%h"),
    ("s16", 16, true, "%h"),
    ("u32", 32, false, "%r"),
    ("s32", 32, true, "%r"),
    ("u64", 64, false, "%x"),
    ("s64", 64, true, "%x"),
];

#[test]
fn integer_arithmetic_is_exact_and_wraps() {
    for (name, bits, signed, r) in INTEGERS {
        let v = |operand| value(operand, bits, signed);
        let binary = |opcode: &str, f: &dyn Fn(i128, i128) -> i128| {
            check(&format!("{opcode}.{name} {r}0, {r}1, {r}2"), bits, |a, b, _| f(v(a), v(b)));
        };
        binary("add", &|a, b| a + b);
        binary("sub", &|a, b| a - b);
        binary("mul.lo", &i128::wrapping_mul);
        binary("mul.hi", &|a, b| a.wrapping_mul(b) >> bits);
        binary("min", &i128::min);
        binary("max", &i128::max);
        binary("div", &|a, b| a.checked_div(b).unwrap_or(-1));
        binary("rem", &|a, b| a.checked_rem(b).unwrap_or(-1));
        check(&format!("div.{name} {r}0, 100, 7"), bits, |_, _, _| 14);
        check(&format!("mad.lo.{name} {r}0, {r}1, {r}2, {r}3"), bits, |a, b, c| {
            v(a).wrapping_mul(v(b)).wrapping_add(v(c))
        });
        check(&format!("shr.{name} {r}0, {r}1, %r2"), bits, |a, b, _| v(a) >> (b as u32).min(100));
        if signed {
            check(&format!("abs.{name} {r}0, {r}1"), bits, |a, _, _| v(a).abs());
            check(&format!("neg.{name} {r}0, {r}1"), bits, |a, _, _| -v(a));
        }
        if let Some(w) = [(16, "%r"), (32, "%x")].iter().find(|wide| wide.0 == bits).map(|wide| wide.1) {
            check(&format!("mul.wide.{name} {w}0, {r}1, {r}2"), 2 * bits, |a, b, _| v(a) * v(b));
            check(&format!("mad.wide.{name} {w}0, {r}1, {r}2, {w}3"), 2 * bits, |a, b, c| v(a) * v(b) + i128::from(c));
        }
        let relations = [("eq", "="), ("ne", "<>"), ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")];
        for (relation, signs) in relations {
            let holds = |a, b| signs.contains(['<', '=', '>'][(v(a).cmp(&v(b)) as i8 + 1) as usize]);
            check(&format!("setp.{relation}.{name} %p0, {r}1, {r}2"), 1, |a, b, _| holds(a, b).into());
        }
    }
}

fn bit(value: u64, index: u64) -> i128 {
    (value >> index & 1).into()
}

#[test]
fn logic_and_bit_fields_follow_their_definitions() {
    for (name, bits, r) in [("pred", 1, "%p"), ("b16", 16, "%h"), ("b32", 32, "%r"), ("b64", 64, "%x")] {
        check(&format!("and.{name} {r}0, {r}1, {r}2"), bits, |a, b, _| (a & b).into());
        check(&format!("or.{name} {r}0, {r}1, {r}2"), bits, |a, b, _| (a | b).into());
        check(&format!("xor.{name} {r}0, {r}1, {r}2"), bits, |a, b, _| (a ^ b).into());
        check(&format!("not.{name} {r}0, {r}1"), bits, |a, _, _| (!a).into());
        check(&format!("mov.{name} {r}0, -1"), bits, |_, _, _| -1);
        if bits > 1 {
            check(&format!("shl.{name} {r}0, {r}1, %r2"), bits, |a, b, _| i128::from(a) << (b as u32).min(64));
            check(&format!("selp.{name} {r}0, {r}1, {r}2, %p3"), bits, |a, b, c| if c & 1 == 1 { a } else { b }.into());
        }
    }
    for (name, bits, signed, r) in INTEGERS.into_iter().skip(2) {
        check(&format!("bfe.{name} {r}0, {r}1, %r2, %r3"), bits, |a, b, c| {
            let (top, position, length) = (u64::from(bits) - 1, b & 0xff, c & 0xff);
            let fill = if signed && length > 0 { bit(a, (position + length - 1).min(top)) } else { 0 };
            (0..=top).map(|i| if i < length && position + i <= top { bit(a, position + i) } else { fill } << i).sum()
        });
    }
    check("bfi.b32 %r0, %r1, %r2, %r3, 9", 32, |a, b, c| {
        let field = (c & 0xff)..(c & 0xff) + 9;
        (0..32).map(|i| if field.contains(&i) { bit(a, i - field.start) } else { bit(b, i) } << i).sum()
    });
    let joined = |a: u64, b: u64| b << 32 | a & 0xffff_ffff;
    check("prmt.b32 %r0, %r1, %r2, %r3", 32, |a, b, c| {
        let byte = |selector: u64| match joined(a, b).to_le_bytes()[selector as usize & 7] {
            byte if selector & 8 == 0 => byte,
            byte => (byte as i8 >> 7) as u8,
        };
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| byte(c >> shift))).into()
    });
    check("prmt.b32 %r0, %r1, 0, 0xba98", 32, |a, _, _| {
        u32::from_le_bytes((a as u32).to_le_bytes().map(|byte| (byte as i8 >> 7) as u8)).into()
    });
    check("shf.l.wrap.b32 %r0, %r1, %r2, %r3", 32, |a, b, c| (joined(a, b) << (c & 31) >> 32).into());
    check("shf.r.clamp.b32 %r0, %r1, %r2, %r3", 32, |a, b, c| (joined(a, b) >> (c as u32).min(32)).into());
    check("popc.b64 %r0, %x1", 32, |a, _, _| (0..64).map(|i| bit(a, i)).sum());
    check("clz.b32 %r0, %r1", 32, |a, _, _| (0..32).rev().take_while(|&i| bit(a, i) == 0).count() as i128);
    for (types, a_signed, b_signed) in
        [("s32.s32", true, true), ("u32.s32", false, true), ("s32.u32", true, false), ("u32.u32", false, false)]
    {
        check(&format!("dp4a.{types} %r0, %r1, %r2, %r3"), 32, |a, b, c| {
            i128::from(c)
                + (0..4).map(|i| value(a >> (8 * i), 8, a_signed) * value(b >> (8 * i), 8, b_signed)).sum::<i128>()
        });
    }
}

#[test]
fn moves_pack_and_unpack_from_the_low_end() {
    check("mov.b32 %r0, {%h1, %h2}", 32, |a, b, _| (b << 16 | a & 0xffff).into());
    check("mov.b32 %r0, {0, %h2}", 32, |_, b, _| (b << 16).into());
    check("mov.b64 %x0, {%r1, %r2}", 64, |a, b, _| (b << 32 | a & 0xffff_ffff).into());
    check("mov.b64 {_, %r0}, %x1", 32, |a, _, _| (a >> 32).into());
    check("mov.b64 {%h4, %h5, %h6, %h0}, %x1", 16, |a, _, _| (a >> 48).into());
    check("{ .reg .f16 low, high; mov.b32 {low,high}, %r1; mov.b16 %h0, high; } mov.b32 %r4, 0", 16, |a, _, _| {
        (a >> 16).into()
    });
}

fn single(bits: u64, flush: bool) -> f32 {
    let value = f32::from_bits(bits as u32);
    if flush && value.is_subnormal() { 0f32.copysign(value) } else { value }
}

fn check_float(instruction: &str, expected: impl Fn(f32, f32, f32) -> f32) {
    for flush in [false, true] {
        compare(&instruction.replace('*', if flush { ".ftz" } else { "" }), |result, operands| {
            let [a, b, c] = operands.map(|bits| single(bits, flush && instruction.contains('*')));
            let expected = single(expected(a, b, c).to_bits().into(), flush && instruction.contains('*'));
            result as u32 == expected.to_bits() || (expected.is_nan() && single(result, false).is_nan())
        });
    }
}

#[test]
fn single_precision_rounds_and_flushes_as_stated() {
    let exact = |f: fn(f64, f64) -> f64| move |a: f32, b: f32, _| f(a.into(), b.into()) as f32;
    check_float("add*.f32 %r0, %r1, %r2", exact(|a, b| a + b));
    check_float("sub.rn*.f32 %r0, %r1, %r2", exact(|a, b| a - b));
    check_float("mul*.f32 %r0, %r1, %r2", exact(|a, b| a * b));
    check_float("div.rn*.f32 %r0, %r1, %r2", exact(|a, b| a / b));
    check_float("rcp.rn*.f32 %r0, %r1", exact(|a, _| 1.0 / a));
    check_float("sqrt.rn*.f32 %r0, %r1", exact(|a, _| a.sqrt()));
    check_float("fma.rn*.f32 %r0, %r1, %r2, %r3", f32::mul_add);
    check_float("mul*.f32 %r0, %r1, 0f40400000", |a, _, _| a * 3.0);
    check_float("abs*.f32 %r0, %r1", |a, _, _| f32::from_bits(a.to_bits() << 1 >> 1));
    check_float("neg*.f32 %r0, %r1", |a, _, _| f32::from_bits(a.to_bits() ^ 1 << 31));
    check_float("copysign.f32 %r0, %r1, %r2", |a, b, _| if a.is_sign_negative() { -b.abs() } else { b.abs() });
    // A NaN gives way to the other operand, and -0 is below +0.
    check_float(
        "min*.f32 %r0, %r1, %r2",
        |a, b, _| if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_lt()) { a } else { b },
    );
    check_float(
        "max*.f32 %r0, %r1, %r2",
        |a, b, _| if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_gt()) { a } else { b },
    );
    check_float("add.rz*.f32 %r0, %r1, %r2", |a, b, _| {
        let (nearest, wide) = (a + b, f64::from(a) + f64::from(b));
        // Where even an f64 loses the smaller operand, its sign says which way the exact sum lies.
        let lost =
            (wide == f64::from(a) || wide == f64::from(b)) && f64::from(a) * f64::from(b) < 0.0 && wide.is_finite();
        if f64::from(nearest).abs() > wide.abs() || lost { f32::from_bits(nearest.to_bits() - 1) } else { nearest }
    });
    for (relation, holds) in [
        ("lt", (|a, b| a < b) as fn(f32, f32) -> bool),
        ("ne", |a, b| a != b && !a.is_nan() && !b.is_nan()),
        ("neu", |a, b| a != b),
        ("leu", |a, b| a <= b || a.is_nan() || b.is_nan()),
        ("num", |a, b| !a.is_nan() && !b.is_nan()),
    ] {
        check(&format!("setp.{relation}.ftz.f32 %p0, %r1, %r2"), 1, |a, b, _| {
            holds(single(a, true), single(b, true)).into()
        });
    }
}

#[test]
fn approximations_are_within_their_stated_error() {
    for (instruction, exact) in [
        (
            "div.approx.ftz.f32 %r0, %r1, %r2",
            (|a, b| if b.abs() > 2f64.powi(126) { a * 0.0 * b.signum() } else { a / b }) as fn(f64, f64) -> f64,
        ),
        ("rcp.approx.ftz.f32 %r0, %r1", |a, _| 1.0 / a),
        ("lg2.approx.ftz.f32 %r0, %r1", |a, _| a.log2()),
        ("tanh.approx.ftz.f32 %r0, %r1", |a, _| a.tanh()),
        ("ex2.approx.ftz.f32 %r0, %r1", |a, _| a.exp2()),
    ] {
        compare(instruction, |result, [a, b, _]| {
            let (result, exact) = (single(result, false), exact(single(a, true).into(), single(b, true).into()) as f32);
            let ulps = result.to_bits().abs_diff(exact.to_bits());
            ulps <= 2 || (exact.is_nan() && result.is_nan()) || (exact.abs() <= f32::MIN_POSITIVE && result == 0.0)
        });
    }
}

#[test]
fn conversions_extend_truncate_round_and_saturate() {
    let types = || INTEGERS.into_iter().chain([("u8", 8, false, "%h"), ("s8", 8, true, "%r")]);
    for (from, from_bits, from_signed, a) in types() {
        for (to, to_bits, to_signed, d) in types() {
            let register_bits = [("%h", 16), ("%r", 32), ("%x", 64)].into_iter().find(|own| own.0 == d).unwrap().1;
            let converted = |a, _, _| value(value(a, from_bits, from_signed) as u64, to_bits, to_signed);
            check(&format!("cvt.{to}.{from} {d}0, {a}1"), register_bits, converted);
        }
        check(&format!("cvt.rn.f32.{from} %r0, {a}1"), 32, |a, _, _| {
            (value(a, from_bits, from_signed) as f32).to_bits().into()
        });
    }
    for (rounding, round) in
        [("rni", f64::round_ties_even as fn(f64) -> f64), ("rzi", f64::trunc), ("rmi", f64::floor), ("rpi", f64::ceil)]
    {
        let whole = |a| round(single(a, true).into()) as i128;
        check(&format!("cvt.{rounding}.ftz.s32.f32 %r0, %r1"), 32, |a, _, _| {
            whole(a).clamp(i32::MIN.into(), i32::MAX.into())
        });
        check(&format!("cvt.{rounding}.ftz.u32.f32 %r0, %r1"), 32, |a, _, _| whole(a).clamp(0, u32::MAX.into()));
        check_float(&format!("cvt.{rounding}*.f32.f32 %r0, %r1"), |a, _, _| round(a.into()) as f32);
    }
    compare("cvt.ftz.f64.f32 %x0, %r1", |result, [a, ..]| {
        single(a, true).is_nan() || result == f64::from(single(a, true)).to_bits()
    });
    check("cvt.f32.bf16 %r0, %h1", 32, |a, _, _| (a << 16).into());
}

#[test]
fn half_precision_rounds_to_nearest() {
    let half = |bits: u64| f16::from_bits(bits as u16).to_f32_const();
    let is = |result: u64, exact: f32| {
        if exact.is_nan() { half(result).is_nan() } else { result as u16 == f16::from_f32_const(exact).to_bits() }
    };
    compare("cvt.f32.f16 %r0, %h1", |result, [a, ..]| half(a).is_nan() || result as u32 == half(a).to_bits());
    compare("cvt.rn.f16.f32 %h0, %r1", |result, [a, ..]| is(result, single(a, false)));
    compare("cvt.rn.f16.s32 %h0, %r1", |result, [a, ..]| is(result, a as i32 as f32));
    compare("cvt.rn.f16x2.f32 %r0, %r1, %r2", |result, [a, b, _]| {
        is(result >> 16, single(a, false)) && is(result, single(b, false))
    });
    compare("sub.f16 %h0, %h1, %h2", |result, [a, b, _]| is(result, half(a) - half(b)));
    compare("mul.f16x2 %r0, %r1, %r2", |result, [a, b, _]| {
        [0, 16].iter().all(|at| is(result >> at, half(a >> at) * half(b >> at)))
    });
}
