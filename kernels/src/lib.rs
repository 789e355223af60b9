//! The built-in subject: an MMQ of our own, so that the gate runs with no ggml build.

mod blocks;
mod host;
mod planted;

pub use host::{BuiltIn, Form};
pub use planted::{Plant, Planted};

/// The kernels, for CUDA and HIP.
pub const SOURCE: &str = include_str!("../mmq.cu");
/// What `scripts/ptx` makes of [`SOURCE`].
pub const PTX: &str = include_str!("../mmq.ptx");
/// The kernels that have a fault on purpose, and their PTX.
pub const PLANTED_SOURCE: &str = include_str!("../planted.cu");
pub const PLANTED_PTX: &str = include_str!("../planted.ptx");
