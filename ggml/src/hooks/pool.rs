//! Stands in for ggml's pool of scratch memory.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Hook, SUCCESS, Status, hooked, hooks, must, real, rig, stop};

/// `alloc` and `free` of the legacy pool, then of the VMM one. The build's vtables bind to whoever defines them first.
pub const POOL_SYMBOLS: [&str; 4] = [
    "_ZN18ggml_cuda_pool_leg5allocEmPm",
    "_ZN18ggml_cuda_pool_leg4freeEPvm",
    "_ZN18ggml_cuda_pool_vmm5allocEmPm",
    "_ZN18ggml_cuda_pool_vmm4freeEPvm",
];

/// Makes a build that knows it turn each request to its pool into an allocation of that size.
pub const POOL_DEBUG: &str = "GGML_CUDA_POOL_DEBUG";

static COMPUTING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static TENSOR: Cell<&str> = const { Cell::new("tensor") };
}

pub fn computing<T>(compute: impl FnOnce() -> T) -> T {
    COMPUTING.store(true, Ordering::Relaxed);
    let result = compute();
    COMPUTING.store(false, Ordering::Relaxed);
    result
}

/// Runs something that allocates a tensor of this name.
pub fn naming<T>(name: &'static str, allocate: impl FnOnce() -> T) -> T {
    TENSOR.set(name);
    allocate()
}

pub fn hooks() -> Vec<Hook> {
    let methods = [alloc::<0> as *const (), free::<1> as _, alloc::<2> as _, free::<3> as _];
    let runtime = hooks! {
        "cudaMalloc" => runtime_alloc::<false>,
        "cudaFree" => runtime_free::<false>,
        "hipMalloc" => runtime_alloc::<true>,
        "hipFree" => runtime_free::<true>,
    };
    POOL_SYMBOLS.into_iter().zip(methods.map(|method| method as usize)).chain(runtime).collect()
}

/// The build's own method, which a lookup in its library finds before ours.
///
/// # Safety
///
/// `F` is the method's type.
unsafe fn own_method<F: Copy>(symbol: usize) -> F {
    // SAFETY: the caller vouches for `F`.
    let method = hooked().loaded.get().and_then(|loaded| unsafe { loaded.get::<F>(POOL_SYMBOLS[symbol]) }.ok());
    *method.unwrap_or_else(|| stop(format!("the build has no {}", POOL_SYMBOLS[symbol])))
}

unsafe extern "C" fn alloc<const SYMBOL: usize>(pool: *mut c_void, size: u64, actual: *mut u64) -> u64 {
    // SAFETY: the API.
    unsafe {
        if rig().is_stock() {
            return own_method::<unsafe extern "C" fn(*mut c_void, u64, *mut u64) -> u64>(SYMBOL)(pool, size, actual);
        }
        actual.write(size);
    }
    must(rig().allocate_scratch(size))
}

unsafe extern "C" fn free<const SYMBOL: usize>(pool: *mut c_void, start: u64, size: u64) {
    if rig().is_stock() {
        // SAFETY: the API.
        return unsafe { own_method::<unsafe extern "C" fn(*mut c_void, u64, u64)>(SYMBOL)(pool, start, size) };
    }
    must(rig().free_scratch(start));
}

/// Whether the Rig serves the runtime's allocations now, and if so whether as scratch. With [`POOL_DEBUG`], what is
/// allocated while a graph computes is scratch.
fn is_scratch() -> Option<bool> {
    let is_computing = COMPUTING.load(Ordering::Relaxed);
    if is_computing && !hooked().library.exports_pool {
        return Some(true);
    }
    (rig().is_emulated() || (!is_computing && rig().guards_tensors())).then_some(false)
}

unsafe extern "C" fn runtime_alloc<const HIP: bool>(start: *mut u64, size: u64) -> Status {
    // SAFETY: the API.
    unsafe {
        let Some(is_scratch) = is_scratch() else {
            return real::<unsafe extern "C" fn(*mut u64, u64) -> Status>(if HIP { "hipMalloc" } else { "cudaMalloc" })(
                start, size,
            );
        };
        start.write(must(if is_scratch {
            rig().allocate_scratch(size)
        } else {
            rig().allocate_tensor(TENSOR.get(), size)
        }));
    }
    SUCCESS
}

unsafe extern "C" fn runtime_free<const HIP: bool>(start: u64) -> Status {
    match is_scratch() {
        None => {
            // SAFETY: the API.
            return unsafe {
                real::<unsafe extern "C" fn(u64) -> Status>(if HIP { "hipFree" } else { "cudaFree" })(start)
            };
        }
        Some(_) if start == 0 => {}
        Some(true) => must(rig().free_scratch(start)),
        Some(false) => must(rig().free_tensor(start)),
    }
    SUCCESS
}
