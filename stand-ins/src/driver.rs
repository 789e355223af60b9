//! `libcuda`, `libamdhip64` and `libhiprtc`.

use std::ffi::{CStr, c_char};

use padgate_emulator::{Kernel, Module};

use crate::gpu::{INVALID_VALUE, Status, architecture, current, gpu, valid};
use crate::{export, give, number};

const NO_DEVICE: Status = 100;
const NOT_FOUND: Status = 500;
/// The words of an allocation's properties: pinned, not shared, on device 0.
const DEVICE_MEMORY: [u32; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
/// And of read and write access for device 0.
const READ_WRITE: [u32; 3] = [1, 0, 3];

fn init(is_hip: bool, list: &str) -> Result<(), Status> {
    gpu().is_hip = is_hip;
    let visible = std::env::var(list).expect("a worker sees only its own GPU");
    if visible.parse().is_ok_and(|index: u64| index < number("gpus", 1)) { Ok(()) } else { Err(NO_DEVICE) }
}

pub fn sms() -> u32 {
    if architecture() == 80 { 108 } else { 68 }
}

pub fn shared_bytes() -> u32 {
    if architecture() == 80 { 166_912 } else { 65_536 }
}

/// `numbers` are the vendor's for these five attributes.
fn attribute(numbers: [i32; 5], wanted: i32) -> Result<u32, Status> {
    let values = [architecture() / 10, architecture() % 10, sms(), shared_bytes(), number("vmm", 1) as u32];
    Ok(values[numbers.iter().position(|&number| number == wanted).ok_or(INVALID_VALUE)?])
}

fn enter() -> Result<(), Status> {
    gpu().has_context = true;
    Ok(())
}

export! {
    cuInit(_flags: u32) { init(false, "CUDA_VISIBLE_DEVICES") }
    hipInit(_flags: u32) { init(true, "HIP_VISIBLE_DEVICES") }
    cuDriverGetVersion | cudaDriverGetVersion(version: *mut i32) { give(version, 13_000) }
    hipRuntimeGetVersion(version: *mut i32) { give(version, 70_253_211) }
    cuDeviceGetAttribute(value: *mut u32, wanted: i32, _device: i32) { give(value, attribute([75, 76, 16, 97, 102], wanted)?) }
    hipDeviceGetAttribute(value: *mut u32, wanted: i32, _device: i32) { give(value, attribute([23, 61, 63, 74, 89], wanted)?) }
    cuDeviceGetName | hipDeviceGetName(name: *mut [u8; 13], _size: i32, _device: i32) { give(name, *b"Stand-in GPU\0") }
    cuDeviceGetUuid_v2 | hipDeviceGetUuid(uuid: *mut [u8; 16], _device: i32) {
        give(uuid, u128::from(number("id", 0)).to_be_bytes())
    }
    cuDevicePrimaryCtxRetain(context: *mut u64, _device: i32) { give(context, 0xc0) }
    cuCtxSetCurrent(context: u64) { valid(context == 0xc0).and_then(|()| enter()) }
    hipSetDevice | cudaSetDevice(device: i32) { valid(device == 0).and_then(|()| enter()) }
    cuMemGetInfo_v2 | hipMemGetInfo | cudaMemGetInfo(free: *mut u64, total: *mut u64) {
        give(total, 16 << 30).and(give(free, current()?.free_bytes()))
    }

    cuMemGetAllocationGranularity | hipMemGetAllocationGranularity(size: *mut u64, memory: *const [u32; 8], _kind: i32) {
        valid(*memory == DEVICE_MEMORY).and(give(size, gpu().granularity()))
    }
    cuMemAddressReserve | hipMemAddressReserve(start: *mut u64, size: u64, alignment: u64, _hint: u64, flags: u64) {
        valid(flags == 0).and(give(start, current()?.reserve(size, alignment)?))
    }
    cuMemAddressFree | hipMemAddressFree(start: u64, size: u64) { current()?.free_addresses(start..start + size) }
    cuMemCreate | hipMemCreate(handle: *mut u64, size: u64, memory: *const [u32; 8], flags: u64) {
        valid(*memory == DEVICE_MEMORY && flags == 0).and(give(handle, current()?.create(size)?))
    }
    cuMemRelease | hipMemRelease(handle: u64) { current()?.release(handle) }
    cuMemMap | hipMemMap(start: u64, size: u64, offset: u64, handle: u64, flags: u64) {
        valid(offset == 0 && flags == 0).and(current()?.map(start..start + size, handle))
    }
    cuMemSetAccess | hipMemSetAccess(start: u64, size: u64, access: *const [u32; 3], count: u64) {
        valid(*access == READ_WRITE && count == 1).and(current()?.set_access(start..start + size))
    }
    cuMemUnmap | hipMemUnmap(start: u64, size: u64) { current()?.unmap(start..start + size) }

    cuMemcpyHtoD_v2 | hipMemcpyHtoD(target: u64, source: *const u8, size: usize) {
        current()?.locate(target, size as u64).map(|target| target.into_iter().for_each(|target| target.copy_from(source, size)))
    }
    cuMemcpyDtoH_v2 | hipMemcpyDtoH(target: *mut u8, source: u64, size: usize) {
        current()?.locate(source, size as u64).map(|_| target.copy_from(source as *const u8, size))
    }
    cuMemsetD8_v2 | hipMemsetD8 | cudaMemset | cudaMemsetAsync(target: u64, value: u32, size: usize) {
        current()?.locate(target, size as u64).map(|target| target.into_iter().for_each(|target| target.write_bytes(value as u8, size)))
    }

    cuModuleLoadData | hipModuleLoadData(module: *mut *const Module, image: *const c_char) {
        current().and(give(module, Box::leak(Box::new(Module::new(CStr::from_ptr(image).to_string_lossy().into_owned())))))
    }
    cuModuleGetFunction | hipModuleGetFunction(function: *mut *const Kernel, module: *const Module, name: *const c_char) {
        give(function, Box::leak(Box::new((*module).kernel(&CStr::from_ptr(name).to_string_lossy()).map_err(|_| NOT_FOUND)?)))
    }
    cuLaunchKernel | hipModuleLaunchKernel(
        function: *const Kernel, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32, _stream: u64,
        arguments: *const *const u8
    ) {
        current().map(|mut gpu| gpu.launch(&*function, [x, y, z], [width, height, depth], shared, arguments))
    }
    cuCtxSynchronize | hipDeviceSynchronize | cudaDeviceSynchronize | cudaStreamSynchronize() { current()?.synchronise() }

    // The emulator runs no AMD code, so the built-in source "compiles" to its PTX.
    hiprtcCreateProgram(_program: u64, source: *const c_char) {
        valid(CStr::from_ptr(source).to_string_lossy().ends_with(padgate_kernels::SOURCE))
    }
    hiprtcCompileProgram() { current().map(drop) }
    hiprtcGetCodeSize(_program: u64, size: *mut usize) { give(size, padgate_kernels::PTX.len()) }
    hiprtcGetCode(_program: u64, code: *mut u8) {
        code.copy_from(padgate_kernels::PTX.as_ptr(), padgate_kernels::PTX.len());
        Ok(())
    }
}
