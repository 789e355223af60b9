//! Compiles each instruction once for each vector unit, and picks one at run time.
#![allow(unsafe_code)]

mod vectors;

use crate::stop::Step;
use crate::warp::{Body, Gang};

/// One decoded instruction.
pub(crate) type Op = Box<dyn Fn(&mut Gang) -> Step + Send + Sync>;

#[derive(Clone, Copy, Debug)]
enum Level {
    Avx512,
    Avx2,
    Sse2,
}

/// A set of vector instructions. Invariant: this processor has it.
#[derive(Clone, Copy, Debug)]
pub struct VectorUnit(Level);

impl VectorUnit {
    /// The units that this processor has, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let avx512 = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        [(Level::Avx512, avx512), (Level::Avx2, avx2), (Level::Sse2, true)]
            .into_iter()
            .filter_map(|(level, present)| present.then_some(Self(level)))
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Level::Sse2))
    }

    /// Boxes `body`, which must be `#[inline(always)]` to gain from the unit. It sees the unit as a constant.
    pub(crate) fn compile(self, body: impl Body) -> Op {
        // A closure takes on the features of the function in which it is written.
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn avx512(body: impl Body) -> Op {
            Box::new(move |gang| gang.each(VectorUnit(Level::Avx512), &body))
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2(body: impl Body) -> Op {
            Box::new(move |gang| gang.each(VectorUnit(Level::Avx2), &body))
        }
        match self.0 {
            // SAFETY: the invariant.
            Level::Avx512 => unsafe { avx512(body) },
            // SAFETY: the invariant.
            Level::Avx2 => unsafe { avx2(body) },
            Level::Sse2 => Box::new(move |gang| gang.each(Self(Level::Sse2), &body)),
        }
    }

    #[inline(always)]
    pub(crate) fn has_avx(self) -> bool {
        !matches!(self.0, Level::Sse2)
    }
}
