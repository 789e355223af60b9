//! The instructions, a file for each family. Each decoder gives `None` for a form that it does not know.

mod bits;
mod collective;
mod compare;
mod convert;
mod float;
mod float_matrix;
mod halves;
mod integer;
mod matrix;
mod memory;
mod minifloats;
mod moves;

use crate::Stop;
use crate::decoder::{Decoder, Kind, op};

use crate::simd::Op;
use crate::syntax::Statement;

pub fn decode(decoder: &mut Decoder) -> Option<Op> {
    let op = match decoder.statement.opcode() {
        "mov" => moves::mov(decoder),
        "cvta" => moves::convert_address(decoder),
        "cvt" if minifloats::is_conversion(decoder.statement.mnemonic) => minifloats::convert(decoder),
        "cvt" => convert::decode(decoder),
        "ld" => memory::load(decoder),
        "st" => memory::store(decoder),
        "setp" => compare::set_predicate(decoder),
        "selp" => compare::select(decoder),
        "shfl" => collective::shuffle(decoder),
        "vote" => collective::vote(decoder),
        "redux" => collective::reduce(decoder),
        "bar" => collective::warp_barrier(decoder),
        "ldmatrix" => matrix::load(decoder),
        "mma" if decoder.statement.mnemonic.contains(".f32") => float_matrix::multiply(decoder),
        "mma" => matrix::multiply(decoder),
        "cp" => memory::copy(decoder),
        "atom" => memory::shared_atomic(decoder),
        "dp4a" => integer::dot_bytes(decoder),
        "trap" => Some(Box::new(|_: &mut _| Err(Box::new(Stop::Trap))) as Op),
        // Launches run one after another, so the grid that this one depends on has always finished.
        "griddepcontrol" => decoder.one_of(&["wait", "launch_dependents"]).and(op!(decoder, |_| {})),
        opcode @ ("and" | "or" | "xor" | "not" | "shl" | "shr" | "shf" | "bfe" | "bfi" | "prmt" | "popc" | "clz") => {
            bits::decode(decoder, opcode)
        }
        opcode => {
            let of = decoder.next_type()?;
            match (of.kind, of.bits) {
                (Kind::Signed | Kind::Unsigned, _) => integer::decode(decoder, opcode, of),
                (Kind::Float, 32) => float::single(decoder, opcode),
                (Kind::Float, 16) | (Kind::HalfPair, _) => halves::decode(decoder, opcode),
                _ => None,
            }
        }
    };
    op.filter(|_| decoder.is_used_up())
}

/// Marks as taken the active lanes whose guard has the value `when`.
pub fn branch(decoder: &mut Decoder, when: bool) -> Option<Op> {
    let (guard, negated) = decoder.predicate(decoder.statement.guard.as_ref()?)?;
    let flip = if when == negated { u32::MAX } else { 0 };
    op!(decoder, |warp, unit| warp.taken = (unit.nonzero(*warp.words(guard.low)) ^ flip) & warp.active)
}

pub use collective::{arrive, depart};

pub fn is_collective(statement: &Statement) -> bool {
    matches!(statement.opcode(), "shfl" | "vote" | "redux" | "ldmatrix" | "mma")
        || statement.mnemonic == "bar.warp.sync"
}

/// Expands `$body` with `$T` as the Rust integer for a PTX type, and `$Wide` as the one of twice its width.
macro_rules! with_integer {
    ($of:expr, |$T:ident $(, $Wide:ident)?| $body:expr) => {
        match ($of.kind, $of.bits) {
            _ if !$of.is_integer() => None,
            ($crate::decoder::Kind::Signed, 16) => { type $T = i16; $(type $Wide = i32;)? $body }
            ($crate::decoder::Kind::Signed, 32) => { type $T = i32; $(type $Wide = i64;)? $body }
            ($crate::decoder::Kind::Signed, 64) => { type $T = i64; $(type $Wide = i128;)? $body }
            (_, 16) => { type $T = u16; $(type $Wide = u32;)? $body }
            (_, 32) => { type $T = u32; $(type $Wide = u64;)? $body }
            (_, 64) => { type $T = u64; $(type $Wide = u128;)? $body }
            _ => None,
        }
    };
}
use with_integer;

/// Expands `$body` with `$T` as `u64` or `u32`, for work whose low bits do not depend on sign or width.
macro_rules! with_word {
    ($of:expr, |$T:ident| $body:expr) => {
        if $of.bits == 64 {
            type $T = u64;
            $body
        } else {
            type $T = u32;
            $body
        }
    };
}
use with_word;
