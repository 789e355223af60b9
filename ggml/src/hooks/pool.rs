//! Stands in for ggml's pool of scratch memory.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Hook, SUCCESS, Status, hooked, hooks, must, real, rig, stop};
use crate::Library;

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

pub fn computing<T>(compute: impl FnOnce() -> T) -> T {
    COMPUTING.store(true, Ordering::Relaxed);
    let result = compute();
    COMPUTING.store(false, Ordering::Relaxed);
    result
}

pub fn hooks(library: &Library) -> Vec<Hook> {
    if library.exports_pool {
        let methods = [alloc::<0> as *const (), free::<1> as _, alloc::<2> as _, free::<3> as _];
        POOL_SYMBOLS.into_iter().zip(methods.map(|method| method as usize)).collect()
    } else {
        hooks! {
            "cudaMalloc" => debug_alloc::<false>,
            "cudaFree" => debug_free::<false>,
            "hipMalloc" => debug_alloc::<true>,
            "hipFree" => debug_free::<true>,
        }
    }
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

/// With [`POOL_DEBUG`], what is allocated while a graph computes is scratch.
unsafe extern "C" fn debug_alloc<const HIP: bool>(start: *mut u64, size: u64) -> Status {
    // SAFETY: the API.
    unsafe {
        if COMPUTING.load(Ordering::Relaxed) {
            start.write(must(rig().allocate_scratch(size)));
            SUCCESS
        } else if rig().is_emulated() {
            super::memory::allocate(start, size)
        } else {
            real::<unsafe extern "C" fn(*mut u64, u64) -> Status>(if HIP { "hipMalloc" } else { "cudaMalloc" })(
                start, size,
            )
        }
    }
}

unsafe extern "C" fn debug_free<const HIP: bool>(start: u64) -> Status {
    if COMPUTING.load(Ordering::Relaxed) {
        must(rig().free_scratch(start));
        SUCCESS
    } else if rig().is_emulated() {
        super::memory::free(start)
    } else {
        // SAFETY: the API.
        unsafe { real::<unsafe extern "C" fn(u64) -> Status>(if HIP { "hipFree" } else { "cudaFree" })(start) }
    }
}
