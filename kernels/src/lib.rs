//! The built-in subject: an MMQ of our own, so that the gate runs with no ggml build.

mod blocks;
mod host;

pub use host::{BuiltIn, Form};

/// The kernels, for CUDA and HIP.
pub const SOURCE: &str = include_str!("../mmq.cu");
/// What `scripts/ptx` makes of [`SOURCE`].
pub const PTX: &str = include_str!("../mmq.ptx");
