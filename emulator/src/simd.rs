//! Compiles each instruction once for each vector unit, and picks one at run time.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m128i, __m256i, __m512i, _mm_madd_epi16, _mm256_madd_epi16, _mm512_madd_epi16};

use bytemuck::cast;

use crate::lanes::Words;
use crate::stop::Step;
use crate::warp::Warp;

/// One decoded instruction.
pub(crate) type Op = Box<dyn Fn(&mut Warp) -> Step + Send + Sync>;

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
            && is_x86_feature_detected!("avx512vl");
        [(Level::Avx512, avx512), (Level::Avx2, avx2), (Level::Sse2, true)]
            .into_iter()
            .filter_map(|(level, present)| present.then_some(Self(level)))
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Level::Sse2))
    }

    /// Boxes `body`, which must be `#[inline(always)]` to gain from the unit. It sees the unit as a constant.
    pub(crate) fn compile(self, body: impl Fn(&mut Warp, Self) -> Step + Send + Sync + 'static) -> Op {
        // A closure takes on the features of the function in which it is written.
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512(body: impl Fn(&mut Warp, VectorUnit) -> Step + Send + Sync + 'static) -> Op {
            Box::new(move |warp| body(warp, VectorUnit(Level::Avx512)))
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2(body: impl Fn(&mut Warp, VectorUnit) -> Step + Send + Sync + 'static) -> Op {
            Box::new(move |warp| body(warp, VectorUnit(Level::Avx2)))
        }
        match self.0 {
            // SAFETY: the invariant.
            Level::Avx512 => unsafe { avx512(body) },
            // SAFETY: the invariant.
            Level::Avx2 => unsafe { avx2(body) },
            Level::Sse2 => Box::new(move |warp| body(warp, Self(Level::Sse2))),
        }
    }

    /// In each lane, the sum of the products of the two signed 16-bit halves. Compilers do not find this instruction.
    #[inline(always)]
    pub(crate) fn dot_halves(self, a: Words, b: Words) -> Words {
        macro_rules! by_vectors {
            ($vector:ty, $count:literal, $instruction:ident) => {{
                let (mut a, b): ([$vector; $count], [$vector; $count]) = (cast(a), cast(b));
                for index in 0..$count {
                    // SAFETY: the invariant.
                    a[index] = unsafe { $instruction(a[index], b[index]) };
                }
                cast(a)
            }};
        }
        match self.0 {
            Level::Avx512 => by_vectors!(__m512i, 2, _mm512_madd_epi16),
            Level::Avx2 => by_vectors!(__m256i, 4, _mm256_madd_epi16),
            Level::Sse2 => by_vectors!(__m128i, 8, _mm_madd_epi16),
        }
    }
}
