//! The ways in which a backend starts a kernel.

use std::cell::RefCell;
use std::ffi::c_void;

use padgate_devices::{Arguments, Launch};

use super::{Hook, SUCCESS, Status, hooks, must, real, registry, rig, stop};

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

/// The first fields of `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: *mut c_void,
}

/// Invariant: it points to a pointer to each of the kernel's arguments.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct ArgumentArray(*const *const u8);

impl Arguments for ArgumentArray {
    fn read(&self, position: usize, bytes: &mut [u8]) {
        // SAFETY: the invariant. The Rig takes positions and sizes from the kernel's own name and PTX.
        unsafe { self.0.add(position).read().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }
}

/// The functions that share the signature of [`launch`].
const PLAIN: [&str; 5] =
    ["cudaLaunchKernel", "cudaLaunchKernel_ptsz", "__cudaLaunchKernel", "__cudaLaunchKernel_ptsz", "hipLaunchKernel"];
/// And of [`launch_configured`].
const CONFIGURED: [&str; 2] = ["cudaLaunchKernelExC", "cudaLaunchKernelExC_ptsz"];

pub fn hooks() -> Vec<Hook> {
    let plain = [launch::<0> as *const (), launch::<1> as _, launch::<2> as _, launch::<3> as _, launch::<4> as _];
    let functions = plain.into_iter().chain([launch_configured::<0> as _, launch_configured::<1> as _]);
    PLAIN.into_iter().chain(CONFIGURED).zip(functions.map(|function| function as usize)).collect()
}

pub fn emulated_hooks() -> Vec<Hook> {
    hooks! {
        "__cudaPushCallConfiguration" => push_configuration,
        "__cudaPopCallConfiguration" => pop_configuration,
    }
}

fn start(
    function: usize,
    configuration: Configuration,
    arguments: ArgumentArray,
    forward: &dyn Fn() -> Status,
) -> Status {
    must(rig().launch(&Launch {
        kernel: registry::kernel(function),
        grid: configuration.grid.0,
        block: configuration.block.0,
        shared_bytes: configuration.shared_bytes.try_into().unwrap_or(u32::MAX),
        arguments: &arguments,
        forward: Some(forward),
    }));
    SUCCESS
}

unsafe extern "C" fn launch<const NAME: usize>(
    function: usize,
    grid: Dim3,
    block: Dim3,
    arguments: ArgumentArray,
    shared_bytes: usize,
    stream: *mut c_void,
) -> Status {
    type Real = unsafe extern "C" fn(usize, Dim3, Dim3, ArgumentArray, usize, *mut c_void) -> Status;
    // SAFETY: the API.
    let forward = || unsafe { real::<Real>(PLAIN[NAME])(function, grid, block, arguments, shared_bytes, stream) };
    start(function, Configuration { grid, block, shared_bytes, stream }, arguments, &forward)
}

unsafe extern "C" fn launch_configured<const NAME: usize>(
    configuration: *const Configuration,
    function: usize,
    arguments: ArgumentArray,
) -> Status {
    type Real = unsafe extern "C" fn(*const Configuration, usize, ArgumentArray) -> Status;
    // SAFETY: the API.
    unsafe {
        start(function, *configuration, arguments, &|| {
            real::<Real>(CONFIGURED[NAME])(configuration, function, arguments)
        })
    }
}

thread_local! {
    /// What `<<<…>>>` said, on its way from the call site to the kernel's stub.
    static PUSHED: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn push_configuration(grid: Dim3, block: Dim3, shared_bytes: usize, stream: *mut c_void) -> Status {
    PUSHED.with_borrow_mut(|pushed| pushed.push(Configuration { grid, block, shared_bytes, stream }));
    SUCCESS
}

unsafe extern "C" fn pop_configuration(
    grid: *mut Dim3,
    block: *mut Dim3,
    shared_bytes: *mut usize,
    stream: *mut *mut c_void,
) -> Status {
    let pushed = PUSHED
        .with_borrow_mut(Vec::pop)
        .unwrap_or_else(|| stop("a kernel was called with no configuration".to_owned()));
    // SAFETY: the API.
    unsafe {
        (*grid, *block, *shared_bytes, *stream) = (pushed.grid, pushed.block, pushed.shared_bytes, pushed.stream)
    };
    SUCCESS
}
