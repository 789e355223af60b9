//! The binary as users run it, on the built-in kernels.

mod checks;
#[path = "../common/mod.rs"]
mod common;
mod gate;
mod gpus;
mod hosts;
mod register;
mod report;
mod resume;
mod sweep;
mod test;
mod usage;
mod workers;
