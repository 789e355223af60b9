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
use crate::lanes::{LANES, QUADS, Words, members};
use crate::race::History;
use crate::warp::Slot;

pub struct Located<'a> {
    /// Invariant: for `'a`, the `size` bytes at `base` plus each offset can be read, and written if `write`, or else
    /// touching them ends the process. A lane that is not in `lanes` repeats one that is.
    offsets: &'a Slot,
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
    pub unsafe fn new(base: u64, offsets: &'a Slot, size: u32, write: bool, lanes: u32) -> Self {
        Self { offsets, base, size, write, lanes, history: None, memory: PhantomData }
    }

    /// A load of its own is far quicker than taking the lane out of a vector, which the compiler would do.
    #[inline(always)]
    fn offset(&self, lane: usize) -> u64 {
        // SAFETY: it is a reference.
        unsafe { std::ptr::read_volatile(&self.offsets.0[lane]) }.into()
    }

    /// The `N` bytes that lie `skip` past one lane's address, in the low end of a vector.
    #[inline(always)]
    fn load<const N: usize>(&self, unit: VectorUnit, lane: usize, skip: u32) -> __m128i {
        assert!(skip + N as u32 <= self.size);
        let (base, offset) = (self.base.wrapping_add(skip.into()), self.offset(lane));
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

    /// Whether every four lanes take the four words of one aligned row of 16 bytes, in order.
    #[inline(always)]
    fn is_in_rows<const N: usize>(&self, unit: VectorUnit, skip: u32) -> bool {
        // An aligned row does not wrap round.
        let rows = unit.and(unit.spread::<0>(self.offsets.0), unit.splat(!15));
        (N, self.size, skip) == (4, 4, 0)
            && unit.differing(self.offsets.0, unit.add(rows, unit.join([cast([0u32, 4, 8, 12]); QUADS]))) == 0
    }

    /// For each lane, the words of the `N` bytes that lie `skip` past its address, zero-extended.
    ///
    /// Matrix fragments and their scales are read in patterns that need far fewer than 32 loads.
    #[inline(always)]
    pub fn gather<const N: usize>(&self, unit: VectorUnit, skip: u32) -> [Words; 4] {
        let offsets = self.offsets.0;
        if self.is_in_rows::<N>(unit, skip) {
            let mut quads = [cast([0u32; 4]); QUADS];
            for (quad, loaded) in quads.iter_mut().enumerate() {
                // SAFETY: the invariant. These are the bytes of four lanes.
                *loaded = unsafe { load::<16>(unit, self.base, self.offset(4 * quad)) };
            }
            return [unit.join(quads); 4];
        }
        let first = unit.join([cast::<_, [__m128i; QUADS]>(offsets)[0]; QUADS]);
        let mut loaded = [[0; LANES]; 4];
        if unit.differing(offsets, first) == 0 {
            for (lane, loaded) in loaded.iter_mut().enumerate() {
                *loaded = unit.join([self.load::<N>(unit, lane, skip); QUADS]);
            }
        } else if unit.differing(offsets, unit.spread::<0>(offsets)) == 0 {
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
        } else if self.write && self.is_in_rows::<N>(unit, skip) {
            for (quad, words) in words.as_chunks::<4>().0.iter().enumerate() {
                let (base, offset, value) = (self.base, self.offset(4 * quad), cast::<_, __m128i>(*words));
                // SAFETY: the invariant. These are the bytes of four lanes.
                unsafe { store_row(unit, base, offset, value) };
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
            let offset = self.offset(lane) as usize + skip as usize;
            let is_first = self.history.as_mut().is_some_and(|history| history.is_first_write::<N>(offset));
            changing |= u32::from(word != old || is_first) << lane;
            self.store::<N>(lane, skip, word);
        }
        if let Some(history) = &mut self.history {
            history.log(&self.offsets.0, skip, N as u32, self.lanes, changing);
        }
    }

    #[inline(always)]
    fn store<const N: usize>(&self, lane: usize, skip: u32, word: u32) {
        assert!(self.write && skip + N as u32 <= self.size);
        let (base, offset) = (self.base.wrapping_add(skip.into()), self.offset(lane));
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

/// # Safety
///
/// No Rust reference points to the 16 bytes at `base` plus `offset`, or else writing them ends the process.
#[inline(always)]
unsafe fn store_row(unit: VectorUnit, base: u64, offset: u64, value: __m128i) {
    macro_rules! store {
        ($template:literal) => {
            asm!($template, in(reg) base, in(reg) offset, in(xmm_reg) value, options(nostack, preserves_flags))
        };
    }
    // SAFETY: the caller vouches for the bytes, and `unit` for the instruction.
    unsafe { if unit.has_avx() { store!("vmovups [{}+{}], {}") } else { store!("movups [{}+{}], {}") } }
}
