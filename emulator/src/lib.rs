//! Runs PTX kernels on the CPU. It knows nothing of ggml or of gates.
//!
//! A [`Module`] holds PTX text and decodes one [`Kernel`] at a time. Each instruction becomes a closure over all 32
//! lanes of a warp, compiled for the host's vector unit. Global accesses touch real memory, so one that lands in a
//! guard raises a real SIGSEGV. An instruction that the emulator does not know stops the launch when it is reached.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("padgate runs on x86-64 Linux");

mod bank;
mod barriers;
mod block;
mod copies;
mod decoder;
mod global;
mod hazard;
mod instructions;
mod kernel;
mod lanes;
mod launch;
mod liveness;
mod located;
mod memories;
mod module;
mod paths;
mod race;
mod segments;
mod simd;
mod slots;
mod stop;
mod symbols;
mod syntax;
mod warp;

pub use global::{Access, Region, Regions};
pub use hazard::{Deed, Hazard, Party, Scrutiny};
pub use kernel::Kernel;
pub use launch::{Launch, Trace};
pub use module::{Module, Outline, Site};
pub use simd::VectorUnit;
pub use stop::{Place, Stop, Stopped};
