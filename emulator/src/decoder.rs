//! Takes one statement apart. An instruction is known only if its decoder used every modifier and operand.

use crate::lanes::{LANES, Literals, Value, each};
use crate::simd::Op;
use crate::slots::{Slots, Special};
use crate::symbols::Symbols;
use crate::syntax::{Operand, Statement};
use crate::warp::{Register, split};
use crate::{Site, VectorUnit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bits,
    Unsigned,
    Signed,
    Float,
    /// Two `f16` in one word.
    HalfPair,
    Brain,
    Predicate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        let (kind, bits) = match name {
            "pred" => (Kind::Predicate, 1),
            "f16x2" => (Kind::HalfPair, 32),
            "bf16" => (Kind::Brain, 16),
            _ => {
                let (letter, bits) = name.split_at_checked(1)?;
                let kinds = [("b", Kind::Bits), ("u", Kind::Unsigned), ("s", Kind::Signed), ("f", Kind::Float)];
                (
                    kinds.iter().find(|kind| kind.0 == letter)?.1,
                    bits.parse().ok().filter(|b| [8, 16, 32, 64].contains(b))?,
                )
            }
        };
        Some(Self { kind, bits })
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Bits | Kind::Unsigned | Kind::Signed)
    }
}

/// Compiles `$body`, an instruction's work on `$warp`, for the decoder's vector unit.
macro_rules! op {
    ($decoder:expr, |$warp:pat_param| $body:expr) => {
        $crate::decoder::op!($decoder, |$warp, _| $body)
    };
    ($decoder:expr, |$warp:pat_param, $unit:pat_param| $body:expr) => {
        $crate::decoder::op!($decoder, |$warp, $unit, _| $body)
    };
    ($decoder:expr, |$warp:pat_param, $unit:pat_param, $memories:pat_param| $body:expr) => {
        Some($decoder.unit.compile(
            #[inline(always)]
            move |$warp: &mut $crate::warp::Warp,
                  $unit: $crate::VectorUnit,
                  $memories: &mut $crate::memories::Memories| {
                $body;
                Ok(())
            },
        ))
    };
}
pub(crate) use op;

pub struct Decoder<'a> {
    pub statement: &'a Statement<'a>,
    pub site: Site,
    pub unit: VectorUnit,
    pub slots: &'a mut Slots,
    symbols: &'a Symbols<'a>,
    modifiers: Vec<&'a str>,
    operands: std::slice::Iter<'a, Operand<'a>>,
}

impl<'a> Decoder<'a> {
    pub fn new(
        statement: &'a Statement,
        site: Site,
        slots: &'a mut Slots,
        symbols: &'a Symbols,
        unit: VectorUnit,
    ) -> Self {
        let modifiers = statement.mnemonic.split('.').skip(1).collect();
        Self { statement, site, unit, slots, symbols, modifiers, operands: statement.operands.iter() }
    }

    pub fn is_used_up(&self) -> bool {
        self.modifiers.is_empty() && self.operands.len() == 0
    }

    /// Takes the first modifier that `read` accepts.
    pub fn modifier<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, name)| Some((index, read(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.modifier(|name| names.contains(&name).then_some(name))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    /// Takes these modifiers, which must all be there.
    pub fn require(&mut self, names: &[&str]) -> Option<()> {
        names.iter().all(|name| self.flag(name)).then_some(())
    }

    pub fn next_type(&mut self) -> Option<Type> {
        self.modifier(Type::named)
    }

    pub fn peek(&self, ahead: usize) -> Option<&'a Operand<'a>> {
        self.operands.as_slice().get(ahead)
    }

    pub fn operand(&mut self) -> Option<&'a Operand<'a>> {
        self.operands.next()
    }

    /// The parts of the next operand, which is a vector of `count`, or may be bare if `count` is 1.
    pub fn vector(&mut self, count: usize) -> Option<&'a [Operand<'a>]> {
        let parts = match self.operand()? {
            Operand::Vector(parts) => parts,
            bare => std::slice::from_ref(bare),
        };
        (parts.len() == count).then_some(parts)
    }

    /// The state space of a variable.
    pub fn space_of(&self, name: &str) -> Option<&'a str> {
        Some(self.symbols.get(name)?.0)
    }

    /// Where to read an operand as `T`. A register may be wider than `T`.
    pub fn readable<T: Value>(&mut self, operand: &Operand) -> Option<Register> {
        let bits = match (operand, T::LITERALS) {
            (&Operand::Register(index), _) => {
                return Some(self.slots.register(index)).filter(|r| r.is_wide() || !T::WIDE);
            }
            (&Operand::Symbol(name, offset), Literals::Bits) => match Special::named(name) {
                Some(special) => return (!T::WIDE && offset == 0).then(|| self.slots.special(special)),
                None => self.symbols.get(name)?.1.wrapping_add_signed(offset),
            },
            (&Operand::Integer(value), Literals::Bits) => value as u64,
            (&Operand::F32(bits), Literals::Bits | Literals::F32) if !T::WIDE => bits.into(),
            (&Operand::F64(bits), Literals::Bits | Literals::F64) if T::WIDE => bits,
            _ => return None,
        };
        Some(self.slots.literal(bits, T::WIDE))
    }

    /// Where to write an operand, of whichever width it has.
    pub fn writable(&mut self, operand: &Operand) -> Option<Register> {
        match *operand {
            Operand::Register(index) => Some(self.slots.register(index)),
            Operand::Sink => Some(self.slots.sink()),
            _ => None,
        }
    }

    pub fn source<T: Value>(&mut self) -> Option<Register> {
        self.operand().and_then(|operand| self.readable::<T>(operand))
    }

    pub fn destination<T: Value>(&mut self) -> Option<Register> {
        self.operand().and_then(|operand| self.writable(operand)).filter(|register| register.is_wide() == T::WIDE)
    }

    /// The next operand's register, and a predicate if it is followed by one, as in `a|p`.
    pub fn destination_pair(&mut self) -> Option<(Register, Option<Register>)> {
        match self.peek(0)? {
            Operand::Pair(parts) => {
                let [first, second] = &parts[..] else { return None };
                self.operand();
                Some((self.writable(first)?, Some(self.writable(second)?)))
            }
            _ => Some((self.destination::<u32>()?, None)),
        }
    }

    /// A predicate, and whether it is negated.
    pub fn predicate(&mut self, operand: &Operand) -> Option<(Register, bool)> {
        match operand {
            Operand::Not(inner) => Some((self.readable::<bool>(inner)?, true)),
            plain => Some((self.readable::<bool>(plain)?, false)),
        }
    }

    pub fn unary<A: Value, R: Value>(&mut self, f: impl Fn(A) -> R + Send + Sync + 'static) -> Option<Op> {
        let (result, a) = (self.destination::<R>()?, self.source::<A>()?);
        op!(self, |warp| {
            let a = warp.view(a);
            let (low, high) = split(|lane| f(a.at(lane)));
            warp.set_split::<R>(result, low, high)
        })
    }

    pub fn binary<A: Value, B: Value, R: Value>(
        &mut self,
        f: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) -> Option<Op> {
        let (result, a, b) = (self.destination::<R>()?, self.source::<A>()?, self.source::<B>()?);
        op!(self, |warp| {
            let (a, b) = (warp.view(a), warp.view(b));
            let (low, high) = split(|lane| f(a.at(lane), b.at(lane)));
            warp.set_split::<R>(result, low, high)
        })
    }

    /// Like [`Decoder::binary`], for work with no vector form. It is done once if all lanes have the same operands.
    pub fn costly_binary<T: Value + PartialEq>(&mut self, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Option<Op> {
        let (result, a, b) = (self.destination::<T>()?, self.source::<T>()?, self.source::<T>()?);
        op!(self, |warp, unit| {
            let (a, b, first) = (warp.view::<T>(a), warp.view::<T>(b), warp.active.trailing_zeros() as usize % LANES);
            let (a_first, b_first) = (a.at(first), b.at(first));
            let (low, high) = if unit.nonzero(each(|lane| u32::from((a.at(lane) != a_first) | (b.at(lane) != b_first))))
                & warp.active
                == 0
            {
                let common = f(a_first, b_first);
                split(|_| common)
            } else {
                split(|lane| f(a.at(lane), b.at(lane)))
            };
            warp.set_split::<T>(result, low, high)
        })
    }

    pub fn ternary<A: Value, B: Value, C: Value, R: Value>(
        &mut self,
        f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
    ) -> Option<Op> {
        let (result, a, b, c) =
            (self.destination::<R>()?, self.source::<A>()?, self.source::<B>()?, self.source::<C>()?);
        op!(self, |warp| {
            let (a, b, c) = (warp.view(a), warp.view(b), warp.view(c));
            let (low, high) = split(|lane| f(a.at(lane), b.at(lane), c.at(lane)));
            warp.set_split::<R>(result, low, high)
        })
    }
}
