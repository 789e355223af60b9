//! The runtimes that a backend links to: CUDA 13's, with cuBLAS, and the part of HIP's that launches.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Mutex, OnceLock};

use padgate_emulator::Module;
use padgate_ggml::fatbin;

use crate::driver::{shared_bytes, sms};
use crate::gpu::{INVALID_VALUE, architecture, current, valid};
use crate::{export, give};

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Dim3([u32; 3]);

/// What a wrapper points to, and its PTX once that is needed.
struct Container(usize, OnceLock<Module>);

/// Each host stub's container and name.
static KERNELS: Mutex<BTreeMap<u64, (&Container, &CStr)>> = Mutex::new(BTreeMap::new());
/// A kernel's handle is not its stub, so that a hook which mixes them up fails.
const HANDLE_MASK: u64 = 1 << 62;

thread_local! {
    static CONFIGURATION: Cell<(Dim3, Dim3, u64, u64)> = Cell::default();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterFatBinary(wrapper: *const [usize; 2]) -> *const Container {
    // SAFETY: the API.
    Box::leak(Box::new(Container(unsafe { (*wrapper)[1] }, OnceLock::new())))
}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFatBinary() -> *const Container {
    Box::leak(Box::new(Container(0, OnceLock::new())))
}

export! {
    __cudaRegisterFunction | __hipRegisterFunction(container: &'static Container, stub: u64, _device: u64, name: *const c_char) {
        valid(KERNELS.lock().unwrap().insert(stub, (container, CStr::from_ptr(name))).is_none())
    }
    __cudaGetKernel(handle: *mut u64, stub: u64) { give(handle, stub ^ HANDLE_MASK) }
    __cudaPushCallConfiguration | __hipPushCallConfiguration(grid: Dim3, block: Dim3, shared: u64, stream: u64) {
        CONFIGURATION.set((grid, block, shared, stream));
        Ok(())
    }
    __cudaPopCallConfiguration | __hipPopCallConfiguration(grid: *mut Dim3, block: *mut Dim3, shared: *mut u64, stream: *mut u64) {
        (*grid, *block, *shared, *stream) = CONFIGURATION.get();
        Ok(())
    }
    __cudaLaunchKernel(handle: u64, grid: Dim3, block: Dim3, arguments: *const *const u8, shared: u64) {
        let (Container(start, module), name) = *KERNELS.lock().unwrap().get(&(handle ^ HANDLE_MASK)).ok_or(INVALID_VALUE)?;
        let size = fatbin::container_bytes(&*(*start as *const _)).ok_or(INVALID_VALUE)?;
        let unpack = || fatbin::ptx(std::slice::from_raw_parts(*start as *const u8, size as usize), architecture());
        let kernel = module.get_or_init(|| Module::new(unpack().unwrap())).kernel(&name.to_string_lossy()).unwrap();
        current().map(|mut gpu| gpu.launch(&kernel, grid.0, block.0, shared as u32, arguments))
    }
    // The emulator runs no AMD code. This says what arrived, so that a test can check it.
    hipLaunchKernel(stub: u64, grid: Dim3, block: Dim3) {
        let (_, name) = *KERNELS.lock().unwrap().get(&stub).ok_or(INVALID_VALUE)?;
        eprintln!("hipLaunchKernel {} {:?} {:?}", name.to_string_lossy(), grid.0, block.0);
        Ok(())
    }

    cudaGetDeviceCount(count: *mut i32) { give(count, 1) }
    cudaGetDevice | cuDeviceGet(device: *mut i32) { give(device, 0) }
    cudaDeviceGetAttribute(value: *mut i32) { give(value, 0) }
    cudaGetDeviceProperties(properties: *mut [u32; 252]) {
        let mut words = [0; 252];
        (words[73], words[74], words[77], words[96], words[168]) = (4, 48 << 10, 32, sms(), shared_bytes());
        (words[90], words[91]) = (architecture() / 10, architecture() % 10);
        give(properties, words)
    }
    cudaStreamCreateWithFlags(stream: *mut u64) { give(stream, 0x57) }
    cudaStreamIsCapturing(_stream: u64, status: *mut i32) { give(status, 0) }
    cudaMalloc(start: *mut u64, size: u64) {
        let mut gpu = current()?;
        let size = size.next_multiple_of(gpu.granularity());
        let (address, handle) = (gpu.reserve(size, 0)?, gpu.create(size)?);
        gpu.map(address..address + size, handle).and(gpu.set_access(address..address + size)).and(give(start, address))
    }
    cudaFree(start: u64) { current()?.free(start) }
    cudaMemcpyAsync(target: *mut u8, source: *const u8, size: usize, kind: i32) {
        let on_device = if kind == 1 { target as u64 } else { source as u64 };
        current()?.locate(on_device, size as u64).map(|_| target.copy_from(source, size))
    }
    cudaGetLastError | cudaPeekAtLastError | cudaFuncSetAttribute | cudaSetDeviceFlags | __cudaRegisterVar
        | __cudaRegisterFatBinaryEnd | __cudaUnregisterFatBinary | __hipUnregisterFatBinary() { Ok(()) }

    // A backend needs these in order to load. A gate on MMQ calls none of them.
    cuGetErrorString | cublasCreate_v2 | cublasDestroy_v2 | cublasGemmBatchedEx | cublasGemmEx | cublasGemmStridedBatchedEx
        | cublasGetStatusString | cublasSetMathMode | cublasSetStream_v2 | cublasSgemm_v2 | cublasStrsmBatched
        | cudaDeviceCanAccessPeer | cudaDeviceDisablePeerAccess | cudaDeviceEnablePeerAccess | cudaDeviceReset
        | cudaEventCreateWithFlags | cudaEventDestroy | cudaEventRecord | cudaEventSynchronize | cudaFreeHost
        | cudaFuncGetAttributes | cudaGetErrorString | cudaGraphDestroy | cudaGraphExecDestroy | cudaGraphExecUpdate
        | cudaGraphInstantiate | cudaGraphLaunch | cudaHostRegister | cudaHostUnregister | cudaLaunchCooperativeKernel
        | cudaLaunchKernelExC | cudaMallocHost | cudaMallocManaged | cudaMemcpy2DAsync | cudaMemcpy3DPeerAsync
        | cudaMemcpyPeerAsync | cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags | cudaStreamBeginCapture
        | cudaStreamDestroy | cudaStreamEndCapture | cudaStreamWaitEvent() { panic!("a call that has no stand-in") }
}
