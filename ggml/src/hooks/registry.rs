//! Learns which kernel each host stub stands for, as the backend registers them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use padgate_devices::{Error, Kernel, Module, Signature};

use super::{Hook, SUCCESS, Status, hooks, real, rig, stop};
use crate::fatbin;

/// What `__cudaRegisterFatBinary` receives.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    container: *const [u8; fatbin::HEADER_BYTES],
}

/// On the emulator, the handle of a registered container points to one of these, which is never freed.
struct Container {
    bytes: &'static [u8],
    /// It is unpacked for as long as the device keeps a kernel from it.
    module: Mutex<Weak<Module>>,
}

struct Registered {
    name: &'static CStr,
    container: Option<&'static Container>,
    kernel: OnceLock<Kernel>,
}

/// By the address of the host stub, and by the handle that the runtime gave for it.
static KERNELS: Mutex<BTreeMap<usize, &'static Registered>> = Mutex::new(BTreeMap::new());

fn kernels() -> MutexGuard<'static, BTreeMap<usize, &'static Registered>> {
    KERNELS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn hooks() -> Vec<Hook> {
    hooks! {
        "__cudaRegisterFunction" => register_function::<false>,
        "__hipRegisterFunction" => register_function::<true>,
        "__cudaGetKernel" => get_kernel,
    }
}

pub fn emulated_hooks() -> Vec<Hook> {
    hooks! {
        "__cudaRegisterFatBinary" => register_container,
        // The emulator takes a variable's value from the PTX. A host that changes one calls a function that has no
        // hook.
        "__cudaRegisterFatBinaryEnd" | "__cudaUnregisterFatBinary" | "__cudaRegisterVar" => super::device::accept,
    }
}

pub fn kernel(function: usize) -> &'static Kernel {
    thread_local! {
        /// The few kernels that a sweep launches over and over.
        static RECENT: [Cell<Option<(usize, &'static Kernel)>>; 31] = const { [const { Cell::new(None) }; 31] };
    }
    RECENT.with(|recent| {
        let place = &recent[function % recent.len()];
        let kernel =
            place.get().filter(|(known, _)| *known == function).map_or_else(|| look_up(function), |(_, kernel)| kernel);
        place.set(Some((function, kernel)));
        kernel
    })
}

fn look_up(function: usize) -> &'static Kernel {
    let registered = kernels().get(&function).copied();
    let registered =
        registered.unwrap_or_else(|| stop("the build launched a kernel that it never registered".to_owned()));
    registered.kernel.get_or_init(|| {
        let ptx = || registered.container.ok_or("the kernel has no PTX".to_owned())?.module();
        Kernel::new(Signature::parse(&registered.name.to_string_lossy()), move || ptx().map_err(Error::Other), None)
    })
}

impl Container {
    fn module(&self) -> Result<Arc<Module>, String> {
        let mut kept = self.module.lock().unwrap_or_else(PoisonError::into_inner);
        let unpack = || fatbin::ptx(self.bytes, rig().properties().architecture).map(Module::new).map(Arc::new);
        let module =
            kept.upgrade().map_or_else(unpack, Ok).map_err(|cause| format!("cannot unpack the PTX: {cause:#}"))?;
        *kept = Arc::downgrade(&module);
        Ok(module)
    }
}

unsafe extern "C" fn register_container(wrapper: *const Wrapper) -> *const Container {
    // SAFETY: the API. The container is in the library, which stays loaded and whose containers were checked to fit.
    let bytes = unsafe {
        let header = (*wrapper).container;
        std::slice::from_raw_parts(header.cast(), fatbin::container_bytes(&*header).unwrap_or(0) as usize)
    };
    Box::leak(Box::new(Container { bytes, module: Mutex::default() }))
}

type Pointer = *const c_void;

unsafe extern "C" fn register_function<const HIP: bool>(
    handle: *const Container,
    stub: usize,
    device_function: Pointer,
    name: *const c_char,
    thread_limit: c_int,
    thread: Pointer,
    block: Pointer,
    block_size: Pointer,
    grid_size: Pointer,
    warp_size: Pointer,
) {
    type Register = unsafe extern "C" fn(
        Pointer,
        usize,
        Pointer,
        *const c_char,
        c_int,
        Pointer,
        Pointer,
        Pointer,
        Pointer,
        Pointer,
    );
    static REAL: OnceLock<Register> = OnceLock::new();
    // SAFETY: the API. The name is in the library, and on the emulator the handle is from `register_container`.
    unsafe {
        let container = rig().is_emulated().then(|| &*handle);
        let registered = Registered { name: CStr::from_ptr(name), container, kernel: OnceLock::new() };
        kernels().insert(stub, Box::leak(Box::new(registered)));
        if !rig().is_emulated() {
            let register =
                REAL.get_or_init(|| real(if HIP { "__hipRegisterFunction" } else { "__cudaRegisterFunction" }));
            register(
                handle.cast(),
                stub,
                device_function,
                name,
                thread_limit,
                thread,
                block,
                block_size,
                grid_size,
                warp_size,
            );
        }
    }
}

unsafe extern "C" fn get_kernel(handle: *mut usize, stub: usize) -> Status {
    // SAFETY: the API.
    unsafe {
        if rig().is_emulated() {
            handle.write(stub);
            return SUCCESS;
        }
        let status = real::<unsafe extern "C" fn(*mut usize, usize) -> Status>("__cudaGetKernel")(handle, stub);
        if status != SUCCESS {
            stop(format!("the runtime has no code for this GPU, or cannot load it (status {status})"));
        }
        let mut kernels = kernels();
        if let Some(&registered) = kernels.get(&stub) {
            kernels.insert(handle.read(), registered);
        }
    }
    SUCCESS
}
