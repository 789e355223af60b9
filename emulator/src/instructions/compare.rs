//! `setp` and `selp`.

use super::float::Subnormals;
use super::{with_integer, with_word};
use crate::decoder::{Decoder, Kind};
use crate::simd::Op;

/// Which relations of two values make a comparison true.
#[derive(Clone, Copy)]
struct Comparison {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Comparison {
    fn named(name: &str) -> Option<Self> {
        let (name, unordered) = name.strip_suffix('u').map_or((name, name == "nan"), |name| (name, true));
        let (less, equal, greater) = match name {
            "lt" | "lo" => (true, false, false),
            "le" | "ls" => (true, true, false),
            "eq" => (false, true, false),
            "ne" => (true, false, true),
            "ge" | "hs" => (false, true, true),
            "gt" | "hi" => (false, false, true),
            "num" => (true, true, true),
            "nan" => (false, false, false),
            _ => return None,
        };
        Some(Self { less, equal, greater, unordered })
    }

    #[inline(always)]
    fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        less & self.less | equal & self.equal | greater & self.greater | !(less | equal | greater) & self.unordered
    }
}

pub fn set_predicate(d: &mut Decoder) -> Option<Op> {
    let (comparison, of) = (d.modifier(Comparison::named)?, d.next_type()?);
    if (of.kind, of.bits) == (Kind::Float, 32) {
        let s = Subnormals::of(d);
        return d.binary(move |a, b| comparison.holds(s.flush(a), s.flush(b)));
    }
    with_integer!(of, |T| d.binary(move |a: T, b: T| comparison.holds(a, b)))
}

pub fn select(d: &mut Decoder) -> Option<Op> {
    let of = d.next_type()?;
    with_word!(of, |T| d.ternary(|a: T, b: T, first: bool| if first { a } else { b }))
}
