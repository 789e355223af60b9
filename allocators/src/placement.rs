//! The arithmetic that puts a buffer's last byte against a guard.
#![deny(clippy::arithmetic_side_effects, clippy::as_conversions)]

/// One reservation, as offsets from its first byte:
///
/// ```text
/// 0        mapped_start   start            end        reserved
/// | guard  | slack        | data, padding  | guard    |
/// ```
///
/// Every field but `start` is a multiple of the granularity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub mapped_start: u64,
    pub start: u64,
    pub end: u64,
    pub reserved: u64,
}

impl Placement {
    /// Places `size` bytes between guards of at least `guard` bytes. `None` if a sum overflows or `granularity` is 0.
    ///
    /// The start is as aligned as `size` is, so a caller that needs an alignment rounds the size. An empty buffer
    /// still maps one granule, because drivers refuse empty mappings.
    pub fn new(size: u64, granularity: u64, guard: u64) -> Option<Self> {
        let guard = guard.max(1).checked_next_multiple_of(granularity)?;
        let mapped = size.max(1).checked_next_multiple_of(granularity)?;
        let end = guard.checked_add(mapped)?;
        Some(Self { mapped_start: guard, start: end.checked_sub(size)?, end, reserved: end.checked_add(guard)? })
    }
}
