//! Work on whole vectors: what compilers find no instruction for, or take apart once any lane is used alone.
//!
//! "The invariant" is that of [`VectorUnit`].

use std::arch::x86_64::*;

use bytemuck::cast;
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::{Level, VectorUnit};
use crate::lanes::{LANES, QUADS, Words, each};

/// Applies the unit's own of three functions to each vector of some [`Words`]. A loop would leave copies on the stack.
macro_rules! by_vectors {
    ($unit:expr, $operands:tt, $avx512:expr, $avx2:expr, $sse2:expr) => {
        // SAFETY: the invariant.
        unsafe {
            match $unit.0 {
                Level::Avx512 => cast::<_, Words>(each_vector!([__m512i; 2], $avx512, $operands, 0 1)),
                Level::Avx2 => cast(each_vector!([__m256i; 4], $avx2, $operands, 0 1 2 3)),
                Level::Sse2 => cast(each_vector!([__m128i; 8], $sse2, $operands, 0 1 2 3 4 5 6 7)),
            }
        }
    };
}

macro_rules! each_vector {
    (@ $vectors:ty, $function:expr, ($($operand:ident),*), $index:literal) => {
        $function($(cast::<Words, $vectors>($operand)[$index]),*)
    };
    ($vectors:ty, $function:expr, $operands:tt, $($index:literal)*) => {
        [$(each_vector!(@ $vectors, $function, $operands, $index)),*]
    };
}

/// Applies the unit's own of three comparisons, and gives a bit for each lane.
macro_rules! by_masks {
    ($unit:expr, $a:ident, $b:ident, $avx512:ident, $avx2:ident, $sse2:ident) => {
        // SAFETY: the invariant.
        unsafe {
            match $unit.0 {
                Level::Avx512 => {
                    let [low, high] = each_vector!([__m512i; 2], $avx512, ($a, $b), 0 1);
                    u32::from(high) << 16 | u32::from(low)
                }
                Level::Avx2 => {
                    let all: Words = cast(each_vector!([__m256i; 4], $avx2, ($a, $b), 0 1 2 3));
                    join_masks(each_vector!([__m256; 4], _mm256_movemask_ps, (all), 0 1 2 3))
                }
                Level::Sse2 => {
                    let all: Words = cast(each_vector!([__m128i; 8], $sse2, ($a, $b), 0 1 2 3 4 5 6 7));
                    join_masks(each_vector!([__m128; 8], _mm_movemask_ps, (all), 0 1 2 3 4 5 6 7))
                }
            }
        }
    };
}

#[inline(always)]
fn join_masks<const N: usize>(masks: [i32; N]) -> u32 {
    masks.into_iter().rev().fold(0, |bits, mask| bits << (LANES / N) | mask as u32)
}

impl VectorUnit {
    #[inline(always)]
    pub(crate) fn splat(self, word: u32) -> Words {
        // SAFETY: the invariant.
        unsafe {
            match self.0 {
                Level::Avx512 => cast([_mm512_set1_epi32(word as i32); 2]),
                Level::Avx2 => cast([_mm256_set1_epi32(word as i32); 4]),
                Level::Sse2 => cast([_mm_set1_epi32(word as i32); 8]),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn add(self, a: Words, b: Words) -> Words {
        by_vectors!(self, (a, b), _mm512_add_epi32, _mm256_add_epi32, _mm_add_epi32)
    }

    #[inline(always)]
    pub(crate) fn and(self, a: Words, b: Words) -> Words {
        by_vectors!(self, (a, b), _mm512_and_si512, _mm256_and_si256, _mm_and_si128)
    }

    /// A bit for each lane whose word is not 0.
    #[inline(always)]
    pub(crate) fn nonzero(self, words: Words) -> u32 {
        self.differing(words, [0; LANES])
    }

    #[inline(always)]
    pub(crate) fn differing(self, a: Words, b: Words) -> u32 {
        !by_masks!(self, a, b, _mm512_cmpeq_epi32_mask, _mm256_cmpeq_epi32, _mm_cmpeq_epi32)
    }

    /// A bit for each lane whose word is not from `least` to `most`, which is no less.
    #[inline(always)]
    pub(crate) fn outside(self, words: Words, least: u32, most: u32) -> u32 {
        // The comparison is signed, so both sides count from the most negative number.
        let shift = (1u32 << 31).wrapping_sub(least);
        let (a, b) = (self.add(words, self.splat(shift)), self.splat(most.wrapping_add(shift)));
        by_masks!(self, a, b, _mm512_cmpgt_epi32_mask, _mm256_cmpgt_epi32, _mm_cmpgt_epi32)
    }

    #[inline(always)]
    pub(crate) fn join(self, quads: [__m128i; QUADS]) -> Words {
        let [a, b, c, d, e, f, g, h] = quads;
        // SAFETY: the invariant.
        unsafe {
            if !self.has_avx() {
                return cast(quads);
            }
            let [a, b, c, d] =
                [_mm256_set_m128i(b, a), _mm256_set_m128i(d, c), _mm256_set_m128i(f, e), _mm256_set_m128i(h, g)];
            match self.0 {
                Level::Avx512 => cast([
                    _mm512_inserti64x4::<1>(_mm512_castsi256_si512(a), b),
                    _mm512_inserti64x4::<1>(_mm512_castsi256_si512(c), d),
                ]),
                _ => cast([a, b, c, d]),
            }
        }
    }

    /// Within each four lanes, the word of one of them: the first if `PICK` is 0, then 0x55, 0xaa and 0xff.
    #[inline(always)]
    pub(crate) fn spread<const PICK: i32>(self, words: Words) -> Words {
        by_vectors!(
            self,
            (words),
            _mm512_shuffle_epi32::<PICK>,
            _mm256_shuffle_epi32::<PICK>,
            _mm_shuffle_epi32::<PICK>
        )
    }

    /// Within each four lanes, word `i` of result `j` is word `j` of source `i`.
    #[inline(always)]
    pub(crate) fn transpose(self, [a, b, c, d]: [Words; 4]) -> [Words; 4] {
        let [ab, cd] = [self.interleave::<false>(a, b), self.interleave::<false>(c, d)];
        let ([first, second], [third, fourth]) =
            (self.interleave::<true>(ab[0], cd[0]), self.interleave::<true>(ab[1], cd[1]));
        [first, second, third, fourth]
    }

    #[inline(always)]
    fn interleave<const PAIRS: bool>(self, a: Words, b: Words) -> [Words; 2] {
        if PAIRS {
            [
                by_vectors!(self, (a, b), _mm512_unpacklo_epi64, _mm256_unpacklo_epi64, _mm_unpacklo_epi64),
                by_vectors!(self, (a, b), _mm512_unpackhi_epi64, _mm256_unpackhi_epi64, _mm_unpackhi_epi64),
            ]
        } else {
            [
                by_vectors!(self, (a, b), _mm512_unpacklo_epi32, _mm256_unpacklo_epi32, _mm_unpacklo_epi32),
                by_vectors!(self, (a, b), _mm512_unpackhi_epi32, _mm256_unpackhi_epi32, _mm_unpackhi_epi32),
            ]
        }
    }

    /// In each lane, adds the products of four unsigned bytes and four signed ones.
    #[inline(always)]
    pub(crate) fn dot_bytes(self, sums: Words, unsigned: Words, signed: Words) -> Words {
        macro_rules! by_halves {
            ($name:ident, $vector:ty, $dot:ident, $add:ident, $left:ident, $unsigned:ident, $signed:ident) => {
                #[inline(always)]
                unsafe fn $name(sums: $vector, a: $vector, b: $vector) -> $vector {
                    // SAFETY: the caller has checked that the processor has this width.
                    unsafe {
                        let even = $dot($unsigned::<8>($left::<8>(a)), $signed::<8>($left::<8>(b)));
                        $add(sums, $add(even, $dot($unsigned::<8>(a), $signed::<8>(b))))
                    }
                }
            };
        }
        by_halves!(
            avx2,
            __m256i,
            _mm256_madd_epi16,
            _mm256_add_epi32,
            _mm256_slli_epi16,
            _mm256_srli_epi16,
            _mm256_srai_epi16
        );
        by_halves!(sse2, __m128i, _mm_madd_epi16, _mm_add_epi32, _mm_slli_epi16, _mm_srli_epi16, _mm_srai_epi16);
        by_vectors!(self, (sums, unsigned, signed), _mm512_dpbusd_epi32, avx2, sse2)
    }

    /// In each byte, the byte of its own lane's word that the low two bits of its selector name.
    #[inline(always)]
    pub(crate) fn pick_bytes(self, words: Words, selectors: Words) -> Words {
        #[inline(always)]
        fn sse2(bytes: __m128i, places: __m128i) -> __m128i {
            cast(cast::<_, [u8; 16]>(places).map(|place| cast::<_, [u8; 16]>(bytes)[usize::from(place % 16)]))
        }
        let starts = self.join([cast([0u32, 0x0404_0404, 0x0808_0808, 0x0c0c_0c0c]); QUADS]);
        let places = self.add(self.and(selectors, self.splat(0x0303_0303)), starts);
        by_vectors!(self, (words, places), _mm512_shuffle_epi8, _mm256_shuffle_epi8, sse2)
    }

    /// In each lane, the word of the lane that it names.
    #[inline(always)]
    pub(crate) fn permute(self, words: &Words, lanes: Words) -> Words {
        let Level::Avx512 = self.0 else { return each(|lane| words[lanes[lane] as usize % LANES]) };
        let ([a, b], [low, high]): ([__m512i; 2], [__m512i; 2]) = (cast(*words), cast(lanes));
        // SAFETY: the invariant.
        cast(unsafe { [_mm512_permutex2var_epi32(a, low, b), _mm512_permutex2var_epi32(a, high, b)] })
    }

    /// The least word and the greatest.
    #[inline(always)]
    pub(crate) fn extremes(self, words: Words) -> [u32; 2] {
        let Level::Avx512 = self.0 else {
            return [words.into_iter().fold(u32::MAX, u32::min), words.into_iter().fold(0, u32::max)];
        };
        let [a, b]: [__m512i; 2] = cast(words);
        // SAFETY: the invariant.
        unsafe { [_mm512_reduce_min_epu32(_mm512_min_epu32(a, b)), _mm512_reduce_max_epu32(_mm512_max_epu32(a, b))] }
    }

    /// The words of `lanes`, with `other` in the rest.
    #[inline(always)]
    pub(crate) fn only(self, words: Words, lanes: u32, other: u32) -> Words {
        let Level::Avx512 = self.0 else {
            return each(|lane| if lanes >> lane & 1 == 1 { words[lane] } else { other });
        };
        let [a, b]: [__m512i; 2] = cast(words);
        let (others, other) = (!lanes, other as i32);
        // SAFETY: the invariant.
        cast(unsafe {
            [_mm512_mask_set1_epi32(a, others as u16, other), _mm512_mask_set1_epi32(b, (others >> 16) as u16, other)]
        })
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
