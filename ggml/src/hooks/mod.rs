//! The functions that a backend calls in place of its GPU runtime's and its pool's.
//!
//! On the emulator they are the whole runtime. On a GPU they are only allocation, registration and launches, and
//! pass what the Rig does not want on to the runtime that the build came with.
//!
//! Each hook trusts its caller as far as the function that it replaces does; that is what "the API" means in the
//! safety comments here. A hook cannot return an error that ggml would report well, so it ends the run instead.
#![allow(unsafe_code)]

mod device;
mod launch;
mod memory;
mod pool;
mod registry;
mod unknown;

use std::ffi::{OsStr, c_int};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use padgate_devices::{Error, Rig};
pub use pool::{POOL_DEBUG, POOL_SYMBOLS, computing, naming};

use crate::{Library, shim};

type Status = c_int;
const SUCCESS: Status = 0;

/// A symbol and the address of the function that stands in for it.
type Hook = (&'static str, usize);

macro_rules! hooks {
    ($($($name:literal)|+ => $function:expr,)*) => {
        vec![$($(($name, $function as *const () as usize),)+)*]
    };
}
use hooks;

struct Hooked {
    rig: Rig,
    library: Library,
    loaded: OnceLock<&'static Loaded>,
}

static HOOKED: OnceLock<Hooked> = OnceLock::new();

fn hooked() -> &'static Hooked {
    // Hooks are handed out only after it is set.
    HOOKED.get().unwrap_or_else(|| std::process::abort())
}

fn rig() -> &'static Rig {
    &hooked().rig
}

/// The value, or the end of the run.
fn must<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| rig().abort(&error))
}

fn stop(reason: String) -> ! {
    rig().abort(&Error::Other(reason))
}

fn open_with(path: &OsStr, flags: c_int) -> Result<&'static Loaded> {
    // SAFETY: running a library's constructors is what the user asked for, in a process that may die.
    let loaded = unsafe { Loaded::open(Some(path), RTLD_NOW | flags) };
    Ok(Box::leak(Box::new(loaded.with_context(|| format!("cannot load {}", path.display()))?)))
}

/// Loads a library for good.
pub fn open(path: &Path) -> Result<&'static Loaded> {
    open_with(std::path::absolute(path)?.as_os_str(), RTLD_LOCAL)
}

/// Loads a backend so that it allocates scratch and launches kernels through `rig`. A process can do this once.
pub fn interpose(library: &Library, rig: &Rig) -> Result<&'static Loaded> {
    let state = Hooked { rig: rig.clone(), library: library.clone(), loaded: OnceLock::new() };
    HOOKED.set(state).map_err(|_| anyhow!("a backend is already loaded"))?;
    let mut table: Vec<(&str, usize)> = [pool::hooks(), registry::hooks(), launch::hooks()].concat();
    if rig.is_emulated() {
        table.extend([registry::emulated_hooks(), launch::emulated_hooks(), device::hooks(), memory::hooks()].concat());
    }

    table.retain(|(name, _)| POOL_SYMBOLS.contains(name) || library.gpu_imports.iter().any(|import| import == name));
    if rig.is_emulated() {
        let others = library.gpu_imports.iter().filter(|import| table.iter().all(|(name, _)| name != import));
        table.extend(unknown::hooks(others.map(String::as_str).collect())?);
    }
    // The hooks go first, and in a library of their own: the loader aborts if one that is named as the runtime lacks
    // the runtime's symbol versions.
    open_with(shim::create("libpadgate-hooks.so", &table)?.as_os_str(), RTLD_GLOBAL)?;
    for name in library.gpu_libraries() {
        let bundled = library.path.with_file_name(name);
        if rig.is_emulated() {
            open(&shim::create(name, &[])?)?;
        } else if bundled.exists() && name != "libcuda.so.1" {
            // Ollama relies on a search path to find these. If one needs another, the backend's own error will say so.
            let _ = open(&bundled);
        }
    }
    let loaded = open(&library.path)?;
    Ok(hooked().loaded.get_or_init(|| loaded))
}

/// The function that a hook replaced, from the runtime that the backend was loaded with. `RTLD_NEXT` cannot see it.
///
/// # Safety
///
/// `F` is the type of the function with this name.
unsafe fn real<F: Copy>(name: &str) -> F {
    let find = |soname: &String| {
        // SAFETY: `RTLD_NOLOAD` runs no code, the backend keeps the library loaded, and the caller vouches for `F`.
        unsafe { Some(*Loaded::open(Some(soname), RTLD_NOW | libc::RTLD_NOLOAD).ok()?.get::<F>(name).ok()?) }
    };
    hooked().library.gpu_libraries().find_map(find).unwrap_or_else(|| stop(format!("the GPU runtime has no {name}")))
}
