//! Shared, local and parameter memory: small spaces that the emulator owns and checks.

use crate::lanes::{LANES, Words, each, members};
use crate::stop::{Step, Stop};

pub struct Bank {
    space: &'static str,
    bytes: Box<[u8]>,
    /// How many bytes one thread can address.
    limit: u32,
    /// How far apart two lanes' copies are; 0 if they share one.
    stride: u32,
}

impl Bank {
    /// A space that all threads share.
    pub fn common(space: &'static str, bytes: Vec<u8>) -> Self {
        Self { space, limit: bytes.len() as u32, bytes: bytes.into(), stride: 0 }
    }

    /// A copy of `size` bytes for each lane.
    pub fn local(size: u32) -> Self {
        Self { space: "local", bytes: vec![0; size as usize * LANES].into(), limit: size, stride: size }
    }

    pub fn clear(&mut self) {
        self.bytes.fill(0);
    }

    /// Checks the active lanes' accesses of `size` bytes, and gives their offsets. Other lanes get 0.
    #[inline(always)]
    pub fn locate(&self, addresses: Words, size: u32, active: u32) -> Step<Words> {
        let addresses = each(|lane| addresses[lane] & (active >> lane & 1).wrapping_neg());
        let (mut highest, mut bits) = (0, 0);
        for address in addresses {
            highest = highest.max(address);
            bits |= address;
        }
        if bits & (size - 1) != 0 || highest.saturating_add(size) > self.limit {
            return Err(self.refuse(&addresses, highest, size));
        }
        Ok(if self.stride == 0 { addresses } else { each(|lane| addresses[lane] + lane as u32 * self.stride) })
    }

    #[cold]
    fn refuse(&self, addresses: &Words, highest: u32, size: u32) -> Box<Stop> {
        Box::new(match addresses.iter().find(|&address| address % size != 0) {
            Some(&address) => Stop::Misaligned { space: self.space, address: address.into(), size },
            None => Stop::OutOfBounds { space: self.space, address: highest.into(), size },
        })
    }

    /// The `N` bytes at an offset that [`Bank::locate`] gave.
    #[inline(always)]
    pub fn bytes<const N: usize>(&self, offset: u32) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.bytes[offset as usize..offset as usize + N]);
        bytes
    }

    /// For each lane, the `N` bytes that lie `skip` past its offset, zero-extended.
    #[inline(always)]
    pub fn gather<const N: usize>(&self, offsets: &Words, skip: u32) -> Words {
        let word = |offset: u32| {
            let mut word = [0; 4];
            word[..N].copy_from_slice(&self.bytes::<N>(offset + skip));
            u32::from_le_bytes(word)
        };
        let differences = offsets.iter().fold(0, |bits, offset| bits | offset ^ offsets[0]);
        if differences == 0 { [word(offsets[0]); LANES] } else { each(|lane| word(offsets[lane])) }
    }

    /// For each active lane, stores the low `N` bytes of its word `skip` past its offset.
    #[inline(always)]
    pub fn scatter<const N: usize>(&mut self, offsets: &Words, skip: u32, words: &Words, active: u32) {
        let mut store = |lane: usize| {
            let start = (offsets[lane] + skip) as usize;
            self.bytes[start..start + N].copy_from_slice(&words[lane].to_le_bytes()[..N]);
        };
        if active == u32::MAX { (0..LANES).for_each(&mut store) } else { members(active).for_each(&mut store) }
    }
}
