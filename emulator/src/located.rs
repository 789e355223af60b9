//! Accesses that have been checked, and the only code that makes them.
//!
//! A compiler deletes a load whose value is unused, and a deleted load never faults, so every access is `asm!`. None
//! touches a byte that no lane asked for.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::marker::PhantomData;

use bytemuck::cast;

use crate::VectorUnit;
use crate::lanes::{LANES, QUADS, Words, each, members, pin};
use crate::race::History;

#[repr(C, align(64))]
pub struct Located<'a> {
    /// Invariant: for `'a`, the `size` bytes at `base` plus each offset can be read, and written if `write`, or else
    /// touching them ends the process. A lane that is not in `lanes` repeats one that is.
    offsets: Words,
    base: u64,
    size: u32,
    write: bool,
    pub lanes: u32,
    /// Where writes are logged.
    pub history: Option<&'a mut History>,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Located<'a> {
    /// # Safety
    ///
    /// The arguments meet the invariant.
    #[inline(always)]
    pub unsafe fn new(base: u64, offsets: Words, size: u32, write: bool, lanes: u32) -> Self {
        let mut own = Self { offsets, base, size, write, lanes, history: None, memory: PhantomData };
        pin(&mut own.offsets);
        own
    }

    /// The `N` bytes that lie `skip` past one lane's address, in the low end of a vector.
    #[inline(always)]
    fn load<const N: usize>(&self, unit: VectorUnit, lane: usize, skip: u32) -> __m128i {
        assert!(skip + N as u32 <= self.size);
        let (base, offset) = (self.base.wrapping_add(skip.into()), u64::from(self.offsets[lane]));
        // SAFETY: the invariant and the assertion.
        unsafe { load::<N>(unit, base, offset) }
    }

    /// The 16 bytes at the address of each of eight lanes, side by side.
    #[inline(always)]
    pub fn rows(&self, unit: VectorUnit, first: usize) -> Words {
        self.join::<16>(unit, 0, |row| first + row)
    }

    #[inline(always)]
    fn join<const N: usize>(&self, unit: VectorUnit, skip: u32, lane: impl Fn(usize) -> usize) -> Words {
        let mut quads = [cast([0u32; 4]); QUADS];
        for (quad, loaded) in quads.iter_mut().enumerate() {
            *loaded = self.load::<N>(unit, lane(quad), skip);
        }
        unit.join(quads)
    }

    /// Whether each lane's offset is `step` past the last one's, within every four lanes.
    #[inline(always)]
    fn steps_by(&self, unit: VectorUnit, step: u32) -> bool {
        let firsts = unit.spread::<0>(self.offsets);
        // The second test is for offsets that wrap round.
        let strays = each(|lane| {
            self.offsets[lane].wrapping_sub(firsts[lane]) ^ (step * (lane as u32 % 4))
                | u32::from(self.offsets[lane] < firsts[lane])
        });
        unit.nonzero(strays) == 0
    }

    /// For each lane, the words of the `N` bytes that lie `skip` past its address, zero-extended.
    ///
    /// Matrix fragments and their scales are read in patterns that need far fewer than 32 loads.
    #[inline(always)]
    pub fn gather<const N: usize>(&self, unit: VectorUnit, skip: u32) -> [Words; 4] {
        let offsets = self.offsets;
        if N == 4 && self.size == 4 && skip == 0 && self.steps_by(unit, 4) {
            let mut quads = [cast([0u32; 4]); QUADS];
            for (quad, loaded) in quads.iter_mut().enumerate() {
                // SAFETY: the invariant. These are the bytes of four lanes.
                *loaded = unsafe { load::<16>(unit, self.base, self.offsets[4 * quad].into()) };
            }
            return [unit.join(quads); 4];
        }
        let first = unit.join([cast([offsets[0], offsets[1], offsets[2], offsets[3]]); QUADS]);
        let mut loaded = [[0; LANES]; 4];
        if unit.nonzero(each(|lane| offsets[lane] ^ first[lane])) == 0 {
            for (lane, loaded) in loaded.iter_mut().enumerate() {
                *loaded = unit.join([self.load::<N>(unit, lane, skip); QUADS]);
            }
        } else if self.steps_by(unit, 0) {
            loaded = [self.join::<N>(unit, skip, |quad| 4 * quad); 4];
        } else {
            macro_rules! lanes {
                ($($lane:literal)*) => { [$(self.join::<N>(unit, skip, |quad| 4 * quad + $lane)),*] };
            }
            loaded = lanes!(0 1 2 3);
        }
        unit.transpose(loaded)
    }

    /// For each lane, stores the low `N` bytes of its word `skip` past its address.
    #[inline(always)]
    pub fn scatter<const N: usize>(&mut self, unit: VectorUnit, skip: u32, words: &Words) {
        if self.history.is_some() {
            self.update::<N>(unit, skip, |lane, _| words[lane]);
        } else if self.lanes != u32::MAX {
            for lane in members(self.lanes) {
                self.store::<N>(lane, skip, words[lane]);
            }
        } else if N == 4 && self.size == 4 && self.write && skip == 0 && self.steps_by(unit, 4) {
            for (quad, words) in words.as_chunks::<4>().0.iter().enumerate() {
                let (base, offset, value) = (self.base, u64::from(self.offsets[4 * quad]), cast::<_, __m128i>(*words));
                // SAFETY: the invariant. These are the bytes of four lanes.
                unsafe {
                    if unit.has_avx() {
                        asm!("vmovups [{}+{}], {}", in(reg) base, in(reg) offset, in(xmm_reg) value, options(nostack, preserves_flags));
                    } else {
                        asm!("movups [{}+{}], {}", in(reg) base, in(reg) offset, in(xmm_reg) value, options(nostack, preserves_flags));
                    }
                }
            }
        } else {
            for (lane, &word) in words.iter().enumerate() {
                self.store::<N>(lane, skip, word);
            }
        }
    }

    /// A lane at a time, replaces `N` bytes with what `new` makes of the lane and the old ones.
    #[inline(always)]
    pub fn update<const N: usize>(&mut self, unit: VectorUnit, skip: u32, mut new: impl FnMut(usize, u32) -> u32) {
        let mut changing = 0;
        for lane in members(self.lanes) {
            let old = cast::<_, [u32; 4]>(self.load::<N>(unit, lane, skip))[0];
            let word = new(lane, old) & u32::MAX >> (32 - 8 * N);
            changing |= u32::from(word != old) << lane;
            self.store::<N>(lane, skip, word);
        }
        if let Some(history) = &mut self.history {
            history.log(each(|lane| self.offsets[lane] + skip), N as u32, self.lanes, changing);
        }
    }

    #[inline(always)]
    fn store<const N: usize>(&self, lane: usize, skip: u32, word: u32) {
        assert!(self.write && skip + N as u32 <= self.size);
        let (base, offset) = (self.base.wrapping_add(skip.into()), u64::from(self.offsets[lane]));
        macro_rules! store {
            ($template:literal) => {
                asm!($template, in(reg) base, in(reg) offset, in(reg) word, options(nostack, preserves_flags))
            };
        }
        // SAFETY: the invariant and the assertion.
        unsafe {
            match N {
                1 => store!("mov byte ptr [{}+{}], {:l}"),
                2 => store!("mov word ptr [{}+{}], {:x}"),
                _ => store!("mov dword ptr [{}+{}], {:e}"),
            }
        }
    }
}

/// # Safety
///
/// The `N` bytes at `base` plus `offset` can be read, or else reading them ends the process.
#[inline(always)]
unsafe fn load<const N: usize>(unit: VectorUnit, base: u64, offset: u64) -> __m128i {
    macro_rules! load {
        ($class:ident, $($template:literal),*) => {{
            let value;
            asm!(
                concat!($($template),*),
                lateout($class) value, in(reg) base, in(reg) offset, options(nostack, readonly, preserves_flags)
            );
            value
        }};
    }
    // Mixing the two encodings is slow on some processors.
    macro_rules! vector {
        ($template:literal) => {
            if unit.has_avx() { load!(xmm_reg, "v", $template) } else { load!(xmm_reg, $template) }
        };
    }
    // SAFETY: the caller vouches for the bytes, and `unit` for the instructions.
    unsafe {
        match N {
            1 => cast::<[u32; 4], _>([load!(reg, "movzx {:e}, byte ptr [{}+{}]"), 0, 0, 0]),
            2 => cast::<[u32; 4], _>([load!(reg, "movzx {:e}, word ptr [{}+{}]"), 0, 0, 0]),
            4 => vector!("movd {}, dword ptr [{}+{}]"),
            8 => vector!("movq {}, qword ptr [{}+{}]"),
            _ => vector!("movups {}, [{}+{}]"),
        }
    }
}
