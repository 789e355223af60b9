//! The containers in which nvcc packs PTX and machine code.

use anyhow::{Context, Result, anyhow, ensure};
use object::ReadRef;

pub const HEADER_BYTES: usize = 16;
const MAGIC: u64 = 0xBA55_ED50;
const ENTRY_HEADER_BYTES: u64 = 64;
const MAX_PTX_BYTES: u64 = 1 << 30;

const KIND_PTX: u64 = 1;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// As in sm_120a.
const FLAG_ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;

/// One translation unit's code for one architecture.
#[derive(Clone, Debug)]
pub struct Entry {
    pub is_ptx: bool,
    pub architecture: u32,
    flags: u64,
    start: u64,
    stored_bytes: u64,
    plain_bytes: u64,
}

/// A little-endian field of `N` bytes.
fn field<const N: usize>(header: &[u8], offset: usize) -> u64 {
    header[offset..offset + N].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn bytes_at<'a>(data: impl ReadRef<'a>, start: u64, size: u64) -> Result<&'a [u8]> {
    data.read_bytes_at(start, size).map_err(|()| anyhow!("its GPU code is cut short"))
}

/// The size of the container that starts with `header`, if one does.
pub fn container_bytes(header: &[u8; HEADER_BYTES]) -> Option<u64> {
    (field::<4>(header, 0) == MAGIC && field::<2>(header, 6) == HEADER_BYTES as u64)
        .then(|| field::<8>(header, 8).checked_add(HEADER_BYTES as u64))?
}

/// The entries of all the containers between two offsets.
pub fn entries<'a>(data: impl ReadRef<'a>, mut offset: u64, end: u64) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while end.saturating_sub(offset) >= HEADER_BYTES as u64 {
        let header = bytes_at(data, offset, HEADER_BYTES as u64)?;
        if field::<8>(header, 0) == 0 {
            // The linker aligns containers with zeros.
            offset += 8;
            continue;
        }
        let size = container_bytes(header.try_into()?).filter(|&size| size <= end - offset);
        let container_end = offset + size.with_context(|| format!("its GPU code is damaged at byte {offset}"))?;
        offset += HEADER_BYTES as u64;
        while offset < container_end {
            let header = bytes_at(data, offset, ENTRY_HEADER_BYTES)?;
            let (header_bytes, padded_bytes, flags) =
                (field::<4>(header, 4), field::<8>(header, 8), field::<8>(header, 40));
            let stored_bytes = if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 { padded_bytes } else { field::<4>(header, 16) };
            let fits = header_bytes.saturating_add(padded_bytes) <= container_end - offset;
            ensure!(
                fits && header_bytes >= ENTRY_HEADER_BYTES && stored_bytes <= padded_bytes,
                "its GPU code is damaged at byte {offset}"
            );
            entries.push(Entry {
                is_ptx: field::<2>(header, 0) == KIND_PTX,
                architecture: field::<4>(header, 28) as u32,
                flags,
                start: offset + header_bytes,
                stored_bytes,
                plain_bytes: field::<8>(header, 56),
            });
            offset += header_bytes + padded_bytes;
        }
    }
    Ok(entries)
}

impl Entry {
    /// The text of a PTX entry, from the data that it was found in.
    pub fn text<'a>(&self, data: impl ReadRef<'a>) -> Result<String> {
        ensure!(self.plain_bytes <= MAX_PTX_BYTES, "a PTX module is over the limit of {MAX_PTX_BYTES} bytes");
        let (stored, size) = (bytes_at(data, self.start, self.stored_bytes)?, self.plain_bytes as usize);
        let mut plain = if self.flags & FLAG_ZSTD != 0 {
            zstd::bulk::decompress(stored, size)?
        } else if self.flags & FLAG_LZ4 != 0 {
            lz4_flex::block::decompress(stored, size)?
        } else {
            stored.to_vec()
        };
        plain.truncate(plain.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        Ok(String::from_utf8(plain)?)
    }
}

/// The PTX in one container that a GPU of this architecture would compile.
pub fn ptx(container: &[u8], architecture: u32) -> Result<String> {
    let matching = entries(container, 0, container.len() as u64)?
        .into_iter()
        .filter(|e| e.is_ptx && e.architecture == architecture);
    let best = matching.max_by_key(|entry| entry.flags & FLAG_ARCHITECTURE_SPECIFIC);
    best.with_context(|| format!("the kernel has no PTX for sm_{architecture}"))?.text(container)
}
