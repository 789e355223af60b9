//! Device pages. A guard is a range of addresses that is reserved and never mapped.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use padgate_allocators::Pages;

use super::Vendor;
use super::driver::Driver;
use crate::Error;

/// How long a new mapping on ROCm may drop writes, and how often it is tried.
const SETTLING: Duration = Duration::from_millis(3);
const SETTLING_TRIES: usize = 100;

/// Each reservation holds one mapping at most, because ROCm mishandles those with several.
pub struct DevicePages {
    driver: Arc<Driver>,
    granularity: u64,
    /// The handle of each mapping, by its start.
    handles: HashMap<u64, u64>,
}

impl DevicePages {
    pub fn new(driver: Arc<Driver>, granularity: u64) -> Self {
        Self { driver, granularity, handles: HashMap::new() }
    }

    /// Waits until the GPU's own writes to both ends of a new mapping last.
    fn settle(&self, range: &Range<u64>) -> Result<(), Error> {
        let lasts = |address: u64| {
            let mut word = [0; 4];
            self.driver.fill(address, 4, 0xff)?;
            self.driver.synchronise()?;
            self.driver.read(address, &mut word).map(|()| word == [0xff; 4])
        };
        for _ in 0..SETTLING_TRIES {
            std::thread::sleep(SETTLING);
            if lasts(range.start)? && lasts(range.end - 4)? {
                return Ok(());
            }
        }
        Err(Error::Other("a new mapping does not keep what is written to it".to_owned()))
    }
}

impl Pages for DevicePages {
    fn granularity(&self) -> u64 {
        self.granularity
    }

    fn guard_bytes(&self) -> u64 {
        1 << 30
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        self.driver.reserve(bytes, self.granularity).map_err(io::Error::other)
    }

    fn map(&mut self, range: Range<u64>) -> io::Result<()> {
        // On ROCm, mapping can deadlock with work in flight.
        let handle =
            self.driver.synchronise().and_then(|()| self.driver.map(range.clone())).map_err(io::Error::other)?;
        self.handles.insert(range.start, handle);
        if self.driver.vendor == Vendor::Hip { self.settle(&range).map_err(io::Error::other) } else { Ok(()) }
    }

    fn unmap(&mut self, range: Range<u64>) -> io::Result<()> {
        let handle = self.handles.remove(&range.start).ok_or(io::ErrorKind::InvalidInput)?;
        self.driver.synchronise().and_then(|()| self.driver.unmap(range, handle)).map_err(io::Error::other)
    }

    /// On ROCm, addresses that are freed and reserved again alias other buffers, so a process keeps them.
    fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        if self.driver.vendor == Vendor::Hip {
            Ok(())
        } else {
            self.driver.free_addresses(range).map_err(io::Error::other)
        }
    }
}
