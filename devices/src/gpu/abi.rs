//! Pins what we pass to a GPU to the vendors' bindings. Nothing of theirs is called, so nothing is linked.

use std::mem::offset_of;

use cudarc::driver::sys as cuda;
use hip_runtime_sys as hip;

use super::Vendor;
use super::driver::{ILLEGAL_ADDRESS, NO_DEVICE, OUT_OF_MEMORY};

macro_rules! inferred {
    ($parameter:ty) => {
        _
    };
}
pub(super) use inferred;

/// A function pointer whose parameters and result are all passed as integers.
pub trait Function {
    fn sizes() -> Vec<usize>;
}

macro_rules! functions {
    () => { functions!(@one); };
    ($first:ident $($rest:ident)*) => { functions!(@one $first $($rest)*); functions!($($rest)*); };
    (@one $($parameter:ident)*) => {
        impl<R, $($parameter),*> Function for unsafe extern "C" fn($($parameter),*) -> R {
            fn sizes() -> Vec<usize> {
                vec![$(size_of::<$parameter>(),)* size_of::<R>()]
            }
        }
        impl<R, $($parameter),*> Function for unsafe fn($($parameter),*) -> R {
            fn sizes() -> Vec<usize> {
                <unsafe extern "C" fn($($parameter),*) -> R>::sizes()
            }
        }
    };
}
functions!(A B C D E F G H I J K);

pub fn assert_alike<Own: Function, Cuda: Function, Hip: Function>(
    name: &str,
    _: impl Fn() -> Cuda,
    _: impl Fn() -> Hip,
) {
    assert_eq!([Cuda::sizes(), Hip::sizes()], [Own::sizes(), Own::sizes()], "{name}");
}

#[test]
fn hips_structures_are_laid_out_as_cudas() {
    macro_rules! assert_same {
        ($cuda:ty, $hip:ty, $($own:ident = $other:ident),*) => {
            assert_eq!([size_of::<$cuda>(), $(offset_of!($cuda, $own)),*], [size_of::<$hip>(), $(offset_of!($hip, $other)),*]);
        };
    }
    assert_same!(cuda::CUmemLocation, hip::hipMemLocation, type_ = type_, id = id);
    assert_same!(cuda::CUmemAccessDesc, hip::hipMemAccessDesc, location = location, flags = flags);
    assert_same!(
        cuda::CUmemAllocationProp,
        hip::hipMemAllocationProp,
        type_ = type_,
        requestedHandleTypes = requestedHandleType,
        location = location,
        allocFlags = allocFlags
    );
    assert_eq!([size_of::<cuda::CUuuid>(), size_of::<hip::hipUUID>()], [16; 2]);
}

#[test]
fn our_numbers_are_the_vendors() {
    use hip::hipDeviceAttribute_t as Attribute;
    let attributes = [
        Attribute::hipDeviceAttributeComputeCapabilityMajor,
        Attribute::hipDeviceAttributeComputeCapabilityMinor,
        Attribute::hipDeviceAttributeMultiprocessorCount,
        Attribute::hipDeviceAttributeMaxSharedMemoryPerBlock,
        Attribute::hipDeviceAttributeVirtualMemoryManagementSupported,
    ];
    assert_eq!(Vendor::Hip.attributes(), attributes.map(|attribute| attribute as i32));
    for (own, theirs) in [
        (OUT_OF_MEMORY, [cuda::CUresult::CUDA_ERROR_OUT_OF_MEMORY as i32, hip::hipError_t::hipErrorOutOfMemory as i32]),
        (NO_DEVICE, [cuda::CUresult::CUDA_ERROR_NO_DEVICE as i32, hip::hipError_t::hipErrorNoDevice as i32]),
        (
            ILLEGAL_ADDRESS,
            [cuda::CUresult::CUDA_ERROR_ILLEGAL_ADDRESS as i32, hip::hipError_t::hipErrorIllegalAddress as i32],
        ),
    ] {
        assert_eq!(theirs, [own; 2]);
    }
    assert_eq!(
        cuda::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED as i32,
        hip::hipMemAllocationType::hipMemAllocationTypePinned as i32
    );
    assert_eq!(
        cuda::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32,
        hip::hipMemLocationType::hipMemLocationTypeDevice as i32
    );
    assert_eq!(
        cuda::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE as i32,
        hip::hipMemAccessFlags::hipMemAccessFlagsProtReadWrite as i32
    );
}
