//! Safe calls to the one GPU that this process can see.
//!
//! Device addresses are checked by the driver, or by the GPU's own page tables, so passing a wrong one is no unsafety.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::ops::Range;

use cudarc::driver::sys::{
    CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationProp, CUmemAllocationType, CUmemLocation, CUmemLocationType,
};
use libloading::Library;

use super::Vendor;
use super::calls::{Calls, Handle, Status, symbol};
use crate::{Error, Properties};

pub const OUT_OF_MEMORY: Status = 2;
const STUB_LIBRARY: Status = 34;
pub const NO_DEVICE: Status = 100;
pub const ILLEGAL_ADDRESS: Status = 700;

/// How the error ends that says that the number of a GPU is past the last.
pub const NO_SUCH_GPU: &str = "finds no such GPU";

/// The only device that is visible. CUDA's handle of a device is its number.
const DEVICE: c_int = 0;
const LOCATION: CUmemLocation = CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: DEVICE };
const MINIMUM_GRANULARITY: c_int = 0;
/// The drivers that our tests run on export this.
const STAND_IN_MARK: &str = "padgate_stand_in";

/// A loaded module or one of its kernels.
#[derive(Clone, Copy)]
pub struct Loaded(usize);

pub struct Driver {
    pub vendor: Vendor,
    library: &'static Library,
    calls: Calls,
}

fn device_memory() -> CUmemAllocationProp {
    // SAFETY: zero is a valid value of every field.
    let zeroed = unsafe { std::mem::zeroed() };
    CUmemAllocationProp { type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED, location: LOCATION, ..zeroed }
}

/// Makes a call, each of whose pointers is to host memory of the size that the call takes.
macro_rules! call {
    ($driver:ident.$call:ident($($argument:expr),*)) => {{
        // SAFETY: see above.
        let status = unsafe { ($driver.calls.$call)($($argument),*) };
        $driver.check(stringify!($call), status)
    }};
}

impl Driver {
    /// This makes no context, and so takes none of the GPU's memory.
    pub fn open(vendor: Vendor) -> Result<Self, Error> {
        let library = vendor.open()?;
        let driver = Self { vendor, library, calls: Calls::find(library, vendor)? };
        call!(driver.init(0)).map(|()| driver)
    }

    pub fn check(&self, call: &str, status: Status) -> Result<(), Error> {
        let library = self.vendor.library();
        Err(Error::Other(match status {
            0 => return Ok(()),
            ILLEGAL_ADDRESS => return Err(Error::Fault),
            OUT_OF_MEMORY => "the GPU is out of memory".to_owned(),
            NO_DEVICE => format!("{library} {NO_SUCH_GPU}"),
            STUB_LIBRARY if self.vendor == Vendor::Cuda => format!("{library} is the toolkit's stub, not the driver"),
            _ => format!(
                "the GPU's {} failed with {} ({status})",
                call.replace('_', " "),
                self.error_name(status).unwrap_or("an error".to_owned())
            ),
        }))
    }

    fn error_name(&self, status: Status) -> Option<String> {
        let mut name = std::ptr::null();
        // SAFETY: these are the functions' types, and each gives a static C string or none.
        unsafe {
            match self.vendor {
                Vendor::Cuda => {
                    _ = self.own::<unsafe extern "C" fn(Status, *mut *const c_char) -> Status>("cuGetErrorName").ok()?(
                        status, &mut name,
                    )
                }
                Vendor::Hip => {
                    name = self.own::<unsafe extern "C" fn(Status) -> *const c_char>("hipGetErrorName").ok()?(status)
                }
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    /// A function that only this vendor has.
    ///
    /// # Safety
    ///
    /// `F` is its type.
    unsafe fn own<F: Copy>(&self, name: &str) -> Result<F, Error> {
        // SAFETY: the caller vouches for it.
        unsafe { symbol(self.library, self.vendor.library(), name) }
    }

    pub fn properties(&self) -> Result<Properties, Error> {
        let (mut values, mut name, mut uuid, mut version, mut granularity) = ([0; 5], [0u8; 256], [0; 16], 0, 0);
        for (value, attribute) in values.iter_mut().zip(self.vendor.attributes()) {
            call!(self.attribute(value, attribute, DEVICE))?;
        }
        let [major, minor, sms, shared_bytes, has_vmm] = values.map(|value| value as u32);
        call!(self.name(name.as_mut_ptr().cast(), 255, DEVICE))?;
        call!(self.uuid(&mut uuid, DEVICE))?;
        call!(self.version(&mut version))?;
        if has_vmm != 0 {
            let memory = device_memory();
            call!(self.granularity(&mut granularity, &memory, MINIMUM_GRANULARITY))?;
        }
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        Ok(Properties {
            model: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            architecture: major * 10 + minor,
            sms,
            shared_bytes,
            granularity: (granularity > 0).then_some(granularity),
            // SAFETY: it is not called.
            emulated: unsafe { self.own::<fn()>(STAND_IN_MARK) }.is_ok(),
            uuid: Some(format!("GPU-{}", [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&uuid[part])).join("-"))),
            driver: Some(self.vendor.driver_name(version)),
        })
    }

    /// Makes current the context that the vendor's runtime, and so a ggml build, also uses.
    pub fn enter(&self) -> Result<(), Error> {
        let mut context = Handle::default();
        // SAFETY: these are the functions' types.
        unsafe {
            if self.vendor == Vendor::Hip {
                return self
                    .check("set device", self.own::<unsafe extern "C" fn(c_int) -> Status>("hipSetDevice")?(DEVICE));
            }
            let retain = self.own::<unsafe extern "C" fn(*mut Handle, c_int) -> Status>("cuDevicePrimaryCtxRetain")?;
            self.check("context", retain(&mut context, DEVICE))?;
            self.check("context", self.own::<unsafe extern "C" fn(Handle) -> Status>("cuCtxSetCurrent")?(context))
        }
    }

    pub fn free_bytes(&self) -> Result<u64, Error> {
        let (mut free, mut total) = (0, 0);
        call!(self.memory(&mut free, &mut total)).map(|()| free)
    }

    pub fn reserve(&self, bytes: u64, alignment: u64) -> Result<u64, Error> {
        let mut start = 0;
        call!(self.reserve(&mut start, bytes, alignment, 0, 0)).map(|()| start)
    }

    pub fn free_addresses(&self, range: Range<u64>) -> Result<(), Error> {
        call!(self.free_addresses(range.start, range.end - range.start))
    }

    /// Puts new memory behind reserved addresses, and gives its handle.
    pub fn map(&self, range: Range<u64>) -> Result<u64, Error> {
        let (start, bytes, memory, mut handle) = (range.start, range.end - range.start, device_memory(), 0);
        let access =
            CUmemAccessDesc { location: LOCATION, flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
        call!(self.create(&mut handle, bytes, &memory, 0))?;
        call!(self.map(start, bytes, 0, handle, 0))?;
        call!(self.set_access(start, bytes, &access, 1)).map(|()| handle)
    }

    /// In this order: ROCm cannot free the addresses of a handle that was released while mapped.
    pub fn unmap(&self, range: Range<u64>, handle: u64) -> Result<(), Error> {
        call!(self.unmap(range.start, range.end - range.start))?;
        call!(self.release(handle))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        call!(self.write(address, bytes.as_ptr(), bytes.len()))
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        call!(self.read(bytes.as_mut_ptr(), address, bytes.len()))
    }

    pub fn fill(&self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        call!(self.fill(address, value, bytes))
    }

    pub fn synchronise(&self) -> Result<(), Error> {
        call!(self.synchronise())
    }

    /// Loads PTX, or a code object from hipRTC.
    pub fn load_module(&self, image: &[u8]) -> Result<Loaded, Error> {
        // PTX ends at a NUL. The image is never freed, because HIP may read it when a kernel is first used.
        let (image, mut module) = ([image, &[0]].concat().leak(), Handle::default());
        call!(self.load_module(&mut module, image.as_ptr())).map(|()| Loaded(module as usize))
    }

    pub fn function(&self, module: Loaded, name: &str) -> Result<Loaded, Error> {
        let (name, mut function) = (CString::new(name).unwrap_or_default(), Handle::default());
        call!(self.function(&mut function, module.0 as Handle, name.as_ptr())).map(|()| Loaded(function as usize))
    }

    /// `arguments` has a value for each of the kernel's parameters, none of which is wider than it.
    pub fn launch(
        &self,
        function: Loaded,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        arguments: &mut [u64],
    ) -> Result<(), Error> {
        let (mut pointers, none): (Vec<_>, _) =
            (arguments.iter_mut().map(std::ptr::from_mut).collect(), Handle::default());
        let ([x, y, z], [width, height, depth]) = (grid, block);
        call!(self.launch(
            function.0 as Handle,
            x,
            y,
            z,
            width,
            height,
            depth,
            shared_bytes,
            none,
            pointers.as_mut_ptr(),
            none
        ))
    }
}
