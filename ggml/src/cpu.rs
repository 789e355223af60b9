//! ggml's CPU backend. Its one scratch buffer is the plan's work area.
#![allow(unsafe_code)]

use std::ffi::c_int;

use anyhow::{Context, Result};
use padgate_devices::{Error, Kernel, Launch, Rig, Signature};

use crate::api::Handle;
use crate::{Build, hooks};

/// ggml aligns its work area to a cache line.
const WORK_ALIGNMENT: u64 = 64;

/// `ggml_cplan`, with room for the fields that differ between builds.
#[repr(C)]
struct Plan {
    work_bytes: u64,
    work: u64,
    rest: [u64; 30],
}

pub struct Cpu {
    plan: unsafe extern "C" fn(*mut Plan, Handle, c_int, Handle),
    run: unsafe extern "C" fn(Handle, *mut Plan) -> c_int,
    kernel: Kernel,
}

impl Cpu {
    /// Loads the backend that suits this processor best, and gives its `ggml_backend_t` too.
    pub fn load(build: &Build) -> Result<(Self, Handle)> {
        let libraries = [&build.backend.path].into_iter().chain(&build.other_cpus).map(|path| hooks::open(path));
        let libraries = libraries.collect::<Result<Vec<_>>>()?;
        // SAFETY: these are the functions' signatures. A returned structure goes through a hidden first pointer.
        unsafe {
            let score = |library: &&&libloading::os::unix::Library| {
                library.get::<unsafe extern "C" fn() -> c_int>("ggml_backend_score").map_or(1, |score| score())
            };
            let library = libraries
                .iter()
                .filter(|library| score(library) > 0)
                .max_by_key(score)
                .context("no CPU backend suits this processor")?;
            let no_ptx = || Err(Error::Other("the CPU backend has no PTX".to_owned()));
            let kernel = Kernel::new(Signature::parse("ggml_graph_compute"), no_ptx, None);
            let own = Self { plan: *library.get("ggml_graph_plan")?, run: *library.get("ggml_graph_compute")?, kernel };
            Ok((own, library.get::<unsafe extern "C" fn() -> Handle>("ggml_backend_cpu_init")?()))
        }
    }

    /// # Safety
    ///
    /// `graph` is a `ggml_cgraph` whose tensors all have memory.
    pub unsafe fn compute(&self, graph: Handle, rig: &Rig) -> Result<()> {
        // More than one thread, so that the work is divided, and the same number on every host.
        const THREADS: c_int = 2;
        let mut plan = Plan { work_bytes: 0, work: 0, rest: [0; 30] };
        let pointer = &raw mut plan;
        // SAFETY: the caller vouches for the graph, and the work area has the size that the plan asks for.
        unsafe {
            (self.plan)(pointer, graph, THREADS, Handle::default());
            (*pointer).work = rig.allocate_scratch((*pointer).work_bytes.next_multiple_of(WORK_ALIGNMENT))?;
            let (forward, arguments) = (|| (self.run)(graph, pointer), &[][..]);
            rig.launch(&Launch {
                kernel: &self.kernel,
                grid: [1; 3],
                block: [1; 3],
                shared_bytes: 0,
                arguments: &arguments,
                forward: Some(&forward),
            })?;
        }
        Ok(rig.free_scratch(plan.work)?)
    }
}
