//! Where a buffer sits against its guards, and the pages behind it.
//!
//! [`Placement`] is pure arithmetic. An [`Arena`] applies it to any source of [`Pages`]; [`HostPages`] is the source
//! that uses `mprotect`, and [`fault`] records the signal that its guards raise.

mod arena;
pub mod fault;
mod host;
mod placement;

pub use arena::{AllocationError, Arena, Buffer, Pages};
pub use host::{HostPages, populate};
pub use placement::Placement;
