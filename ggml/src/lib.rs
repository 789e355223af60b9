//! A ggml build as a subject: finding it, loading it over hooks, and running its graphs.
//!
//! [`Build`] only reads files, so the supervisor can use it. [`Ggml`] runs the build's code, in a worker.

mod api;
mod build;
mod cpu;
pub mod fatbin;
mod graph;
mod hooks;
mod library;
mod pieces;
mod shim;
mod subject;
mod types;

pub use build::Build;
pub use hooks::interpose;
pub use library::Library;
pub use subject::Ggml;
