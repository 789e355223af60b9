//! What an emulated GPU says about itself, and the calls that have nothing to do on it.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering;

use padgate_devices::DEFAULT_SHARED_BYTES;

use super::{Hook, SUCCESS, Status, hooked, hooks, registry, rig, stop};

const MEMORY_BYTES: u64 = 1 << 40;

pub fn hooks() -> Vec<Hook> {
    hooks! {
        "cudaGetDeviceCount" => give::<1>,
        "cudaGetDevice" | "cuDeviceGet" => give::<0>,
        "cudaDriverGetVersion" | "cudaRuntimeGetVersion" => version,
        "cudaGetDeviceProperties" | "cudaGetDeviceProperties_v2" => properties,
        "cudaDeviceGetAttribute" | "cuDeviceGetAttribute" => attribute,
        "cudaDeviceGetPCIBusId" => bus_id,
        "cudaMemGetInfo" => memory,
        "cudaFuncGetAttributes" => function_attributes,
        "cudaFuncSetAttribute" => set_function_attribute,
        "cudaGetErrorString" => error_text,
        "cudaStreamCreateWithFlags" | "cudaEventCreateWithFlags" | "cublasCreate_v2" => give_handle,
        "cudaStreamIsCapturing" => not_capturing,
        // Every hook has finished its work when it returns, and none leaves an error behind.
        "cudaDeviceSynchronize" | "cudaStreamSynchronize" | "cudaEventSynchronize" | "cudaEventRecord"
            | "cudaStreamWaitEvent" | "cudaGetLastError" | "cudaPeekAtLastError" | "cudaSetDevice"
            | "cudaSetDeviceFlags" | "cudaStreamDestroy" | "cudaEventDestroy"
            | "cublasSetStream_v2" | "cublasSetMathMode" | "cublasSetWorkspace_v2" | "cublasDestroy_v2" => accept,
    }
}

/// Stands in for any signature: on x86-64 the caller cleans up the arguments.
pub extern "C" fn accept() -> Status {
    SUCCESS
}

/// Stores a result through a caller's pointer.
///
/// # Safety
///
/// `target` can be written at `offset`.
unsafe fn answer<T>(target: *mut u8, offset: usize, value: T) -> Status {
    // SAFETY: the caller vouches for it.
    unsafe { target.add(offset).cast::<T>().write_unaligned(value) };
    SUCCESS
}

unsafe extern "C" fn give<const VALUE: c_int>(target: *mut u8) -> Status {
    // SAFETY: the API.
    unsafe { answer(target, 0, VALUE) }
}

unsafe extern "C" fn give_handle(target: *mut u8) -> Status {
    // SAFETY: the API. No hook looks behind a handle.
    unsafe { answer(target, 0, 0x100usize) }
}

unsafe extern "C" fn not_capturing(_stream: usize, status: *mut u8) -> Status {
    // SAFETY: the API.
    unsafe { answer(status, 0, 0 as c_int) }
}

/// The major version of the runtime that the backend was built for.
fn major_version() -> c_int {
    let version = hooked().library.needed.iter().find_map(|name| name.strip_prefix("libcudart.so.")?.split('.').next());
    match version {
        Some("12") => 12,
        Some("13") => 13,
        _ => stop(format!(
            "the build is for CUDA {}, and the emulator needs 12 or 13",
            version.unwrap_or("of no known version")
        )),
    }
}

unsafe extern "C" fn version(target: *mut u8) -> Status {
    // SAFETY: the API.
    unsafe { answer(target, 0, major_version() * 1000 + 90) }
}

/// Fills in the fields of `cudaDeviceProp` that ggml reads, and zeroes the others.
unsafe extern "C" fn properties(target: *mut u8, _device: c_int) -> Status {
    let own = rig().properties();
    let (size, sms, shared_opt_in) = if major_version() == 12 { (1032, 388, 696) } else { (1008, 384, 672) };
    // SAFETY: the API, and the layout of that version's header.
    unsafe {
        target.write_bytes(0, size);
        target.copy_from_nonoverlapping(own.model.as_ptr(), own.model.len().min(255));
        answer(target, 288, MEMORY_BYTES);
        answer(target, 296, u64::from(DEFAULT_SHARED_BYTES));
        // Registers in a block, then the warp size.
        answer(target, 304, [65536u32, 32]);
        // The most threads in a block, then the limits of a block and of a grid.
        answer(target, 320, [1024, 1024, 1024, 64, i32::MAX, 65535, 65535]);
        answer(target, 360, [own.architecture / 10, own.architecture % 10]);
        answer(target, sms, own.sms);
        answer(target, shared_opt_in, u64::from(own.shared_bytes))
    }
}

/// The runtime and the driver number these alike.
unsafe extern "C" fn attribute(target: *mut u8, attribute: c_int, _device: c_int) -> Status {
    let own = rig().properties();
    let value = match attribute {
        10 => 32,
        16 => own.sms,
        75 => own.architecture / 10,
        76 => own.architecture % 10,
        97 => own.shared_bytes,
        // Cooperative launches and virtual memory management.
        95 | 102 => 0,
        _ => stop(format!("the build asked for device attribute {attribute}, which the emulator does not know")),
    };
    // SAFETY: the API.
    unsafe { answer(target, 0, value) }
}

unsafe extern "C" fn bus_id(target: *mut u8, size: c_int, _device: c_int) -> Status {
    const ID: [u8; 13] = *b"0000:00:00.0\0";
    // SAFETY: the API, and the check of the size.
    if size as usize >= ID.len() { unsafe { answer(target, 0, ID) } } else { 1 }
}

unsafe extern "C" fn memory(free: *mut u8, total: *mut u8) -> Status {
    // SAFETY: the API.
    unsafe { answer(free, 0, MEMORY_BYTES) | answer(total, 0, MEMORY_BYTES) }
}

/// Fills in the start of `cudaFuncAttributes`: three sizes, the most threads, registers, and two architectures.
unsafe extern "C" fn function_attributes(target: *mut u8, _function: usize) -> Status {
    let architecture = rig().properties().architecture;
    // SAFETY: the API.
    unsafe { answer(target, 0, [0u64; 3]) | answer(target, 24, [1024, 0, architecture, architecture]) }
}

extern "C" fn set_function_attribute(function: usize, attribute: c_int, value: u32) -> Status {
    const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
    if attribute == MAX_DYNAMIC_SHARED_BYTES {
        registry::kernel(function).allowed_shared_bytes.store(value, Ordering::Relaxed);
    }
    SUCCESS
}

extern "C" fn error_text() -> *const c_char {
    c"an error of the emulated device".as_ptr()
}
