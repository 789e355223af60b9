//! Compiles each instruction once for each vector unit, and picks one at run time.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::lanes::{LANES, Words, each};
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

    /// The greatest word. Compilers do not find these instructions either.
    #[inline(always)]
    pub(crate) fn highest(self, words: Words) -> u32 {
        // SAFETY: the invariant.
        unsafe {
            match self.0 {
                Level::Avx512 => {
                    let [a, b]: [__m512i; 2] = cast(words);
                    _mm512_reduce_max_epu32(_mm512_max_epu32(a, b))
                }
                Level::Avx2 => {
                    let [a, b, c, d]: [__m256i; 4] = cast(words);
                    let eight: [u32; 8] = cast(_mm256_max_epu32(_mm256_max_epu32(a, b), _mm256_max_epu32(c, d)));
                    eight.into_iter().fold(0, u32::max)
                }
                Level::Sse2 => words.into_iter().fold(0, u32::max),
            }
        }
    }

    /// The word at each offset, where this unit has a quick way to it and all are in bounds.
    #[inline(always)]
    pub(crate) fn gather_near(self, bytes: &[u8], offsets: Words) -> Option<Words> {
        let (lowest, highest) = (!self.highest(each(|lane| !offsets[lane])), self.highest(offsets));
        let window = bytes.get(lowest as usize..)?;
        if lowest == highest {
            return Some([u32::from_le_bytes(*window.first_chunk()?); LANES]);
        } else if !matches!(self.0, Level::Avx512) || highest > i32::MAX as u32 || highest as usize + 4 > bytes.len() {
            return None;
        }
        let [low, high]: [__m512i; 2] = cast(offsets);
        // SAFETY: the invariant, and the check that the furthest word is in `bytes`.
        Some(cast(unsafe {
            [
                _mm512_i32gather_epi32::<1>(low, bytes.as_ptr().cast()),
                _mm512_i32gather_epi32::<1>(high, bytes.as_ptr().cast()),
            ]
        }))
    }

    /// The `f16` in the low half of each word.
    #[inline(always)]
    pub(crate) fn widen_halves(self, words: Words) -> [f32; LANES] {
        let (halves, mut singles) = (each(|lane| words[lane] as u16), [0.0; LANES]);
        if let Level::Avx512 = self.0 {
            let [low, high]: [__m256i; 2] = cast(halves);
            // SAFETY: the invariant.
            return cast(unsafe { [_mm512_cvtph_ps(low), _mm512_cvtph_ps(high)] });
        }
        halves.reinterpret_cast::<f16>().convert_to_f32_slice(&mut singles);
        singles
    }

    /// Each value rounded to the nearest `f16`, in the low half of a word.
    #[inline(always)]
    pub(crate) fn narrow_to_halves(self, singles: [f32; LANES]) -> Words {
        let mut halves = [0u16; LANES];
        if let Level::Avx512 = self.0 {
            let [low, high]: [__m512; 2] = cast(singles);
            // SAFETY: the invariant.
            halves = cast(unsafe {
                [_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(low), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(high)]
            });
        } else {
            halves.reinterpret_cast_mut::<f16>().convert_from_f32_slice(&singles);
        }
        each(|lane| halves[lane].into())
    }
}
