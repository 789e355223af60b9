//! Stand-ins for `libcuda`, the CUDA runtime, `libamdhip64` and `libhiprtc`, for tests only.
//!
//! Tests link this one library under all those names. It enforces the rules that the vendors document and the bugs
//! that users report, and aborts on a breach. `PADGATE_STAND_IN` holds settings, such as `fault=hang free=100`:
//!
//! | setting | values |
//! |---|---|
//! | `fault` | how an illegal access ends: `sticky` (the default), `abort`, `abort-new`, `hang`, `launch-error`, `ignore` |
//! | `vmm` | `0` for a GPU with no virtual memory management |
//! | `free` | free memory in MiB, or a file that holds that |
//! | `gpus` | how many there are; 1 by default |
//! | `id` | the GPU's identity, so that tests need not queue for one |
//! | `sm` | the architecture; 75 by default |
//!
//! Each export trusts its caller as far as the function that it stands in for does; that is what "the API" means in
//! the safety comments here.
#![allow(unsafe_code)]

mod driver;
mod gpu;
mod runtime;

/// Tells padgate that this is no hardware.
#[unsafe(no_mangle)]
extern "C" fn padgate_stand_in() {}

fn setting(name: &str) -> Option<String> {
    let settings = std::env::var("PADGATE_STAND_IN").ok()?;
    settings.split(' ').find_map(|setting| Some(setting.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

fn number(name: &str, default: u64) -> u64 {
    setting(name).map_or(default, |text| std::fs::read_to_string(&text).unwrap_or(text).trim().parse().unwrap_or(0))
}

/// Exports each body under each of its names. A body gives a `Result<(), Status>`.
macro_rules! export {
    ($($($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $($crate::export!(@each [$($name)+] ($($parameters)*) $body);)*
    };
    (@each [$($name:ident)+] $parameters:tt $body:block) => { $($crate::export!(@one $name $parameters $body);)+ };
    (@one $name:ident ($($parameter:ident: $kind:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> $crate::gpu::Status {
            // SAFETY: the API.
            let result: Result<(), $crate::gpu::Status> = (|| unsafe { $body })();
            result.err().unwrap_or(0)
        }
    };
}
use export;

/// Stores a call's result.
///
/// # Safety
///
/// `target` can be written.
unsafe fn give<T>(target: *mut T, value: T) -> Result<(), gpu::Status> {
    // SAFETY: the caller vouches for it.
    unsafe { target.write_unaligned(value) };
    Ok(())
}
