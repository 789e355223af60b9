//! The calls that CUDA's driver and HIP's runtime both have. They differ only in their names.
//!
//! A status is received as a plain integer: newer drivers add codes, and one that a Rust enum lacked would be undefined
//! behaviour. HIP lays out the two structures as CUDA does.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use cudarc::driver::sys::{CUmemAccessDesc, CUmemAllocationProp};
use libloading::Library;

use super::Vendor;
use crate::Error;

pub type Status = c_int;
pub type Handle = *mut c_void;

/// # Safety
///
/// `F` is the type of the function with this name.
pub unsafe fn symbol<F: Copy>(library: &'static Library, owner: &str, name: &str) -> Result<F, Error> {
    // SAFETY: the library is never unloaded, and the caller vouches for `F`.
    let found = unsafe { library.get::<F>(name) };
    found.map(|symbol| *symbol).map_err(|_| Error::Other(format!("{owner} has no {name}, so it is too old")))
}

macro_rules! calls {
    ($($field:ident: $cuda:ident | $hip:ident ($($parameter:ty),*);)*) => {
        pub struct Calls {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        impl Calls {
            /// Finds every call now, so that a missing one is an error and not a panic in the middle of a run.
            pub fn find(library: &'static Library, vendor: Vendor) -> Result<Self, Error> {
                let name = |cuda, hip| if vendor == Vendor::Cuda { cuda } else { hip };
                // SAFETY: the test below pins each type to both vendors' declarations.
                unsafe { Ok(Self { $($field: symbol(library, vendor.library(), name(stringify!($cuda), stringify!($hip)))?,)* }) }
            }
        }

        #[test]
        fn each_call_passes_what_both_vendors_declare() {
            use super::abi::{assert_alike, inferred};
            $(assert_alike::<unsafe extern "C" fn($($parameter),*) -> Status, _, _>(
                stringify!($field),
                || cudarc::driver::sys::$cuda as unsafe fn($(inferred!($parameter)),*) -> _,
                || hip_runtime_sys::$hip as unsafe extern "C" fn($(inferred!($parameter)),*) -> _,
            );)*
        }
    };
}

calls! {
    init: cuInit | hipInit (c_uint);
    version: cuDriverGetVersion | hipRuntimeGetVersion (*mut c_int);
    attribute: cuDeviceGetAttribute | hipDeviceGetAttribute (*mut c_int, c_int, c_int);
    name: cuDeviceGetName | hipDeviceGetName (*mut c_char, c_int, c_int);
    uuid: cuDeviceGetUuid_v2 | hipDeviceGetUuid (*mut [u8; 16], c_int);
    memory: cuMemGetInfo_v2 | hipMemGetInfo (*mut u64, *mut u64);
    granularity: cuMemGetAllocationGranularity | hipMemGetAllocationGranularity
        (*mut u64, *const CUmemAllocationProp, c_int);
    reserve: cuMemAddressReserve | hipMemAddressReserve (*mut u64, u64, u64, u64, u64);
    free_addresses: cuMemAddressFree | hipMemAddressFree (u64, u64);
    create: cuMemCreate | hipMemCreate (*mut u64, u64, *const CUmemAllocationProp, u64);
    release: cuMemRelease | hipMemRelease (u64);
    map: cuMemMap | hipMemMap (u64, u64, u64, u64, u64);
    unmap: cuMemUnmap | hipMemUnmap (u64, u64);
    set_access: cuMemSetAccess | hipMemSetAccess (u64, u64, *const CUmemAccessDesc, usize);
    write: cuMemcpyHtoD_v2 | hipMemcpyHtoD (u64, *const u8, usize);
    read: cuMemcpyDtoH_v2 | hipMemcpyDtoH (*mut u8, u64, usize);
    fill: cuMemsetD8_v2 | hipMemsetD8 (u64, u8, u64);
    load_module: cuModuleLoadData | hipModuleLoadData (*mut Handle, *const u8);
    function: cuModuleGetFunction | hipModuleGetFunction (*mut Handle, Handle, *const c_char);
    launch: cuLaunchKernel | hipModuleLaunchKernel
        (Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut u64, Handle);
    synchronise: cuCtxSynchronize | hipDeviceSynchronize ();
}
