//! Shared, local and parameter memory: small spaces that the emulator owns and checks.

use crate::lanes::{LANES, Words, each, members, pin};
use crate::race::History;
use crate::stop::{Step, Stop};
use crate::warp::Slot;
use crate::{Deed, Site, VectorUnit};

pub struct Bank {
    space: &'static str,
    bytes: Box<[u8]>,
    /// How many bytes one thread can address.
    limit: u32,
    /// How far apart two lanes' copies are; 0 if they share one.
    stride: u32,
    /// Where each lane's access starts, from the last call of [`Bank::locate`].
    offsets: Slot,
    /// Of shared memory, while races are looked for.
    pub history: Option<Box<History>>,
}

impl Bank {
    /// A space that all threads share.
    pub fn common(space: &'static str, bytes: Vec<u8>) -> Self {
        Self {
            space,
            limit: bytes.len() as u32,
            bytes: bytes.into(),
            stride: 0,
            offsets: Slot::default(),
            history: None,
        }
    }

    /// A copy of `size` bytes for each lane.
    pub fn local(size: u32) -> Self {
        Self {
            space: "local",
            bytes: vec![0; size as usize * LANES].into(),
            limit: size,
            stride: size,
            offsets: Slot::default(),
            history: None,
        }
    }

    pub fn fill(&mut self, byte: u8) {
        self.bytes.fill(byte);
    }

    /// Checks the active lanes' accesses of `size` bytes, and keeps their offsets. Other lanes get 0.
    #[inline(always)]
    pub fn locate(
        &mut self,
        unit: VectorUnit,
        addresses: Words,
        size: u32,
        active: u32,
        (deed, site): (Deed, Site),
    ) -> Step {
        let mut addresses = each(|lane| addresses[lane] & (active >> lane & 1).wrapping_neg());
        // The rotation divides an aligned address by the size, and makes any other huge.
        let shift = size.trailing_zeros();
        if unit.highest(each(|lane| addresses[lane].rotate_right(shift))) >= self.limit >> shift {
            return Err(self.refuse(addresses, size, active));
        }
        if self.stride != 0 {
            addresses = each(|lane| addresses[lane] + lane as u32 * self.stride);
        }
        self.offsets.0 = addresses;
        pin(&mut self.offsets.0);
        if let Some(history) = &mut self.history {
            history.begin(deed, site)?;
            if deed == Deed::Read {
                history.log(self.offsets.0, size, active, 0);
            }
        }
        Ok(())
    }

    #[cold]
    fn refuse(&self, addresses: Words, size: u32, active: u32) -> Box<Stop> {
        let misaligned = members(active).find(|&lane| !addresses[lane].is_multiple_of(size));
        let lane = misaligned.or(members(active).max_by_key(|&lane| addresses[lane])).unwrap_or(0);
        let (space, address, lane) = (self.space, addresses[lane].into(), lane as u32);
        Box::new(match misaligned {
            Some(_) => Stop::Misaligned { space, address, size, lane },
            None => Stop::OutOfBounds { space, address, size, lane },
        })
    }

    /// The `N` bytes that lie `skip` past one lane's offset.
    #[inline(always)]
    pub fn bytes<const N: usize>(&self, lane: usize, skip: u32) -> [u8; N] {
        let (mut bytes, start) = ([0; N], (self.offsets.0[lane] + skip) as usize);
        bytes.copy_from_slice(&self.bytes[start..start + N]);
        bytes
    }

    /// For each lane, the `N` bytes that lie `skip` past its offset, zero-extended.
    #[inline(always)]
    pub fn gather<const N: usize>(&self, unit: VectorUnit, skip: u32) -> Words {
        let word = |lane: usize| {
            let mut word = [0; 4];
            word[..N].copy_from_slice(&self.bytes::<N>(lane, skip));
            u32::from_le_bytes(word)
        };
        let offsets = &self.offsets.0;
        let gathered = if N == 4 { unit.gather_near(&self.bytes[skip as usize..], *offsets) } else { None };
        gathered.unwrap_or_else(
            #[inline(always)]
            || each(word),
        )
    }

    /// For each active lane, stores the low `N` bytes of its word `skip` past its offset.
    #[inline(always)]
    pub fn scatter<const N: usize>(&mut self, skip: u32, words: &Words, active: u32) {
        if self.history.is_some() {
            return self.scatter_and_log::<N>(skip, words, active);
        }
        let (bytes, offsets) = (&mut *self.bytes, &self.offsets.0);
        let mut store = |lane: usize| {
            let start = (offsets[lane] + skip) as usize;
            bytes[start..start + N].copy_from_slice(&words[lane].to_le_bytes()[..N]);
        };
        if active == u32::MAX {
            for lane in 0..LANES {
                store(lane);
            }
        } else {
            for lane in members(active) {
                store(lane);
            }
        }
    }

    #[inline(never)]
    fn scatter_and_log<const N: usize>(&mut self, skip: u32, words: &Words, active: u32) {
        let (offsets, mut changing) = (each(|lane| self.offsets.0[lane] + skip), 0);
        for lane in members(active) {
            let (old, new) = (&mut self.bytes[offsets[lane] as usize..][..N], &words[lane].to_le_bytes()[..N]);
            changing |= u32::from(old != new) << lane;
            old.copy_from_slice(new);
        }
        self.history.iter_mut().for_each(|history| history.log(offsets, N as u32, active, changing));
    }
}
