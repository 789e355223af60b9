//! Shared, local and parameter memory: small spaces that the emulator owns and checks.
#![allow(unsafe_code)]

use crate::lanes::{LANES, Words, members};
use crate::located::Located;
use crate::memories::Request;
use crate::race::History;
use crate::stop::{Step, Stop};
use crate::warp::Slot;
use crate::{Deed, Party, VectorUnit};

pub struct Bank {
    space: &'static str,
    /// Invariant: it has `limit` bytes past the start of the last lane's copy.
    bytes: Box<[u8]>,
    /// How many bytes one thread can address.
    limit: u32,
    /// How far apart two lanes' copies are; 0 if they share one.
    stride: u32,
    /// Of shared memory, while races are looked for.
    pub history: Option<Box<History>>,
}

impl Bank {
    /// A space that all threads share.
    pub fn common(space: &'static str, bytes: Vec<u8>) -> Self {
        Self { space, limit: bytes.len() as u32, bytes: bytes.into(), stride: 0, history: None }
    }

    /// A copy of `size` bytes for each lane.
    pub fn local(size: u32) -> Self {
        Self { space: "local", bytes: vec![0; size as usize * LANES].into(), limit: size, stride: size, history: None }
    }

    pub fn fill(&mut self, byte: u8) {
        self.bytes.fill(byte);
    }

    #[inline(always)]
    pub fn locate<'a>(&'a mut self, unit: VectorUnit, request: Request, offsets: &'a mut Slot) -> Step<Located<'a>> {
        let Request { offset, size, lanes, deed, site, first_thread, .. } = request;
        let words = unit.add(request.words(unit), unit.splat(offset as u32));
        offsets.0 = words;
        let refused =
            unit.outside(words, 0, self.limit.wrapping_sub(size)) | unit.nonzero(unit.and(words, unit.splat(size - 1)));
        if refused != 0 || self.limit < size {
            return Err(self.refuse(&offsets.0, size, lanes));
        }
        if self.stride != 0 {
            self.separate(&mut offsets.0);
        }
        let base = self.bytes.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: the check above and the invariant. The result borrows the bytes.
        let mut located = unsafe { Located::new(base, offsets, size, deed != Deed::Read, lanes) };
        if let Some(history) = &mut self.history {
            history.begin(Party { thread: first_thread, deed, site })?;
            if deed == Deed::Read {
                history.log(&offsets.0, 0, size, lanes, 0);
            }
            located.history = Some(history);
        }
        Ok(located)
    }

    /// Moves each lane's offset into its own copy.
    #[inline(never)]
    fn separate(&self, offsets: &mut Words) {
        (0..).zip(offsets).for_each(|(lane, offset)| *offset += lane * self.stride);
    }

    #[cold]
    fn refuse(&self, addresses: &Words, size: u32, active: u32) -> Box<Stop> {
        let misaligned = members(active).find(|&lane| !addresses[lane].is_multiple_of(size));
        let lane = misaligned.or(members(active).max_by_key(|&lane| addresses[lane])).unwrap_or(0);
        let (space, address, lane) = (self.space, addresses[lane].into(), lane as u32);
        Box::new(match misaligned {
            Some(_) => Stop::Misaligned { space, address, size, lane },
            None => Stop::OutOfBounds { space, address, size, lane },
        })
    }
}
