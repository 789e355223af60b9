//! Guarded buffers from any source of pages.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Placement;

/// What a device supplies. The arena passes only ranges that `reserve` returned, or whole granules inside them.
pub trait Pages: Send {
    /// The unit of mapping, in bytes.
    fn granularity(&self) -> u64;
    /// The width of the guard on each side of a buffer, in bytes.
    fn guard_bytes(&self) -> u64;
    /// Reserves inaccessible addresses.
    fn reserve(&mut self, bytes: u64) -> io::Result<u64>;
    /// Makes reserved addresses readable and writable.
    fn map(&mut self, range: Range<u64>) -> io::Result<()>;
    /// Makes a mapped range inaccessible again and gives its memory back. The addresses stay reserved.
    fn unmap(&mut self, range: Range<u64>) -> io::Result<()>;
    /// Gives back a reservation in which nothing is mapped.
    fn release(&mut self, range: Range<u64>) -> io::Result<()>;
}

impl<P: Pages + ?Sized> Pages for Box<P> {
    fn granularity(&self) -> u64 {
        (**self).granularity()
    }
    fn guard_bytes(&self) -> u64 {
        (**self).guard_bytes()
    }
    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        (**self).reserve(bytes)
    }
    fn map(&mut self, range: Range<u64>) -> io::Result<()> {
        (**self).map(range)
    }
    fn unmap(&mut self, range: Range<u64>) -> io::Result<()> {
        (**self).unmap(range)
    }
    fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        (**self).release(range)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AllocationError {
    #[error("a buffer of {0} bytes is too large to place")]
    TooLarge(u64),
    #[error("out of memory for a buffer of {size} bytes: {cause}")]
    NoMemory { size: u64, cause: io::Error },
    #[error("{0:#x} is not the start of a live buffer")]
    NotLive(u64),
    #[error("cannot unmap a buffer: {0}")]
    Unmap(io::Error),
}

/// A placed buffer. `bytes` lies inside `mapped`, ends where it ends, and both lie inside `reserved`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    pub bytes: Range<u64>,
    pub mapped: Range<u64>,
    pub reserved: Range<u64>,
}

impl Buffer {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Whether `address` lies in the guard behind the buffer.
    pub fn guards(&self, address: u64) -> bool {
        (self.bytes.end..self.reserved.end).contains(&address)
    }
}

/// Owns the buffers of one run. A freed buffer keeps its addresses, inaccessible, until [`Arena::clear`].
pub struct Arena<P: Pages> {
    pages: P,
    live: Vec<Buffer>,
    freed: Vec<Buffer>,
}

impl<P: Pages> Arena<P> {
    pub fn new(pages: P) -> Self {
        Self { pages, live: Vec::new(), freed: Vec::new() }
    }

    pub fn allocate(&mut self, size: u64) -> Result<Buffer, AllocationError> {
        let placement = Placement::new(size, self.pages.granularity(), self.pages.guard_bytes())
            .ok_or(AllocationError::TooLarge(size))?;
        let no_memory = |cause| AllocationError::NoMemory { size, cause };
        let base = self.pages.reserve(placement.reserved).map_err(no_memory)?;
        let buffer = Buffer {
            bytes: base + placement.start..base + placement.end,
            mapped: base + placement.mapped_start..base + placement.end,
            reserved: base..base + placement.reserved,
        };
        if let Err(cause) = self.pages.map(buffer.mapped.clone()) {
            self.freed.push(buffer);
            return Err(no_memory(cause));
        }
        self.live.push(buffer.clone());
        Ok(buffer)
    }

    pub fn free(&mut self, start: u64) -> Result<(), AllocationError> {
        let index = self.live.iter().position(|b| b.bytes.start == start).ok_or(AllocationError::NotLive(start))?;
        let buffer = self.live.remove(index);
        self.pages.unmap(buffer.mapped.clone()).map_err(AllocationError::Unmap)?;
        self.freed.push(buffer);
        Ok(())
    }

    /// Frees what is still live, and gives back every reservation.
    pub fn clear(&mut self) -> Result<(), AllocationError> {
        while let Some(buffer) = self.live.last() {
            self.free(buffer.bytes.start)?;
        }
        self.freed.drain(..).try_for_each(|buffer| self.pages.release(buffer.reserved)).map_err(AllocationError::Unmap)
    }

    /// The live buffer that holds all `len` bytes at `address`.
    pub fn holding(&self, address: u64, len: u64) -> Option<&Buffer> {
        let end = address.checked_add(len)?;
        self.live.iter().find(|buffer| buffer.bytes.start <= address && end <= buffer.bytes.end)
    }

    /// Every buffer since the last [`Arena::clear`], freed ones included.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.live.iter().chain(&self.freed)
    }
}

impl<P: Pages> Drop for Arena<P> {
    fn drop(&mut self) {
        // A failure here leaks addresses and nothing more.
        let _ = self.clear();
    }
}
