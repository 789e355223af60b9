//! What differs between CUDA and HIP, other than the names of their calls.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::path::PathBuf;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use libloading::Library;
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Cuda,
    Hip,
}

/// In a worker, where the subject would have its own `libamdhip64`. Memory from one runtime is of no use to another.
pub const HIP_RUNTIME: &str = "PADGATE_HIP_RUNTIME";

/// Loads a ROCm library, newest first, from the search path or else from where ROCm installs. It is never unloaded.
pub(super) fn open_rocm(name: &str) -> Option<&'static Library> {
    let own = std::env::var_os(HIP_RUNTIME).map(PathBuf::from).filter(|_| name == Vendor::Hip.library());
    let names = match own.as_ref().and_then(|path| path.file_name()) {
        Some(exact) => vec![exact.to_owned()],
        None => [".7", ".6", ""].map(|version| format!("{name}{version}").into()).into(),
    };
    let roots = std::env::var_os("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()]);
    let folders = std::iter::once(PathBuf::new()).chain(roots.map(|root| root.join("lib")));
    let mut paths =
        own.into_iter().chain(folders.flat_map(|folder| names.iter().map(move |name: &OsString| folder.join(name))));
    // SAFETY: the user named this GPU, and the process is one that may die.
    paths.find_map(|path| unsafe { Library::new(path.as_os_str()) }.ok()).map(|library| &*Box::leak(library.into()))
}

impl Vendor {
    pub fn prefix(self) -> &'static str {
        if self == Self::Cuda { "cuda" } else { "hip" }
    }

    pub(super) fn library(self) -> &'static str {
        if self == Self::Cuda { "libcuda.so.1" } else { "libamdhip64.so" }
    }

    pub(super) fn open(self) -> Result<&'static Library, Error> {
        let (library, hint) = match self {
            // SAFETY: as in `open_rocm`. `culib` panics only if the library is not present.
            Self::Cuda => (unsafe { sys::is_culib_present().then(|| sys::culib()) }, "which NVIDIA's driver installs"),
            Self::Hip => (open_rocm(self.library()), "from the search path, $ROCM_PATH/lib or /opt/rocm/lib"),
        };
        library.ok_or_else(|| Error::Other(format!("cannot load {}, {hint}", self.library())))
    }

    /// The numbers of: compute capability, major and minor; SMs; most shared memory; virtual memory management.
    pub(super) fn attributes(self) -> [i32; 5] {
        match self {
            Self::Cuda => [
                Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED,
            ]
            .map(|attribute| attribute as i32),
            Self::Hip => [23, 61, 63, 74, 89],
        }
    }

    pub(super) fn driver_name(self, version: i32) -> String {
        match self {
            Self::Cuda => format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
            Self::Hip => format!("HIP {}.{}.{}", version / 10_000_000, version / 100_000 % 100, version % 100_000),
        }
    }

    /// The variables for a process that uses this vendor's GPU number `index`, and that sees no other.
    ///
    /// ggml touches every GPU that it can see, and the others may be serving.
    pub(crate) fn environment(self, index: u32) -> Vec<(&'static str, OsString)> {
        let (lists, settings): (&[_], &[_]) = match self {
            Self::Cuda => (
                &["CUDA_VISIBLE_DEVICES"],
                // Eager loading would compile all of a build's PTX in every worker.
                &[
                    ("CUDA_MODULE_LOADING", "LAZY"),
                    ("CUDA_CACHE_DISABLE", "0"),
                    ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "0"),
                ],
            ),
            Self::Hip => (
                &["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
                // With XNACK, an unmapped page is retried and not fatal.
                &[("HSA_XNACK", "0"), ("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1"), ("HSA_ENABLE_VM_FAULT_MESSAGE", "1")],
            ),
        };
        let visible = match lists.iter().find_map(|name| std::env::var(name).ok()) {
            // An invalid entry hides every GPU.
            Some(list) => {
                list.split(',').nth(index as usize).filter(|entry| !entry.is_empty()).unwrap_or("-1").to_owned()
            }
            None => index.to_string(),
        };
        settings.iter().map(|&(name, value)| (name, value.into())).chain([(lists[0], visible.into())]).collect()
    }
}

/// If ROCm wrote to `log` that a GPU made an illegal access: the page of that, where it gives one.
pub fn fault_in_log(log: &str) -> Option<Option<u64>> {
    let report =
        log.lines().find(|line| line.contains("Memory access fault by GPU") || line.contains("Memory Fault Error"))?;
    let address =
        ["on address ", "faulting addr: "].iter().find_map(|before| report.split_once(before)?.1.strip_prefix("0x"));
    Some(address.and_then(|rest| u64::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok()))
}
