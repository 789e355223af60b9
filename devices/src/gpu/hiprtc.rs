//! Compiles HIP source at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null;

use super::calls::{Handle, Status, symbol};
use super::vendor::open_rocm;
use crate::Error;

const LIBRARY: &str = "libhiprtc.so";

type Create = unsafe extern "C" fn(
    *mut Handle,
    *const c_char,
    *const c_char,
    c_int,
    *const *const c_char,
    *const *const c_char,
) -> Status;

/// The code object for `source`. With no `--offload-arch` among the options, it is for the current GPU.
pub fn compile(source: &str, options: &[&CStr]) -> Result<Vec<u8>, Error> {
    let library = open_rocm(LIBRARY)
        .ok_or_else(|| Error::Other(format!("cannot load {LIBRARY}, which the built-in kernels need on HIP")))?;
    let (source, mut program) = (CString::new(source).unwrap_or_default(), Handle::default());
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    // SAFETY: the types are those of hiprtc.h, and each buffer has the size that hipRTC gave for it.
    unsafe {
        let create: Create = symbol(library, LIBRARY, "hiprtcCreateProgram")?;
        let build: unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> Status =
            symbol(library, LIBRARY, "hiprtcCompileProgram")?;
        if create(&mut program, source.as_ptr(), c"mmq.cu".as_ptr(), 0, null(), null()) != 0 {
            return Err(Error::Other("hipRTC cannot create a program".to_owned()));
        }
        let fetch = |getter: &str| {
            let size_of: unsafe extern "C" fn(Handle, *mut usize) -> Status =
                symbol(library, LIBRARY, &format!("{getter}Size"))?;
            let get: unsafe extern "C" fn(Handle, *mut u8) -> Status = symbol(library, LIBRARY, getter)?;
            let mut size = 0;
            size_of(program, &mut size);
            let mut bytes = vec![0; size + 1];
            (get(program, bytes.as_mut_ptr()) == 0)
                .then_some(bytes)
                .ok_or_else(|| Error::Other(format!("{getter} failed")))
        };
        if build(program, options.len() as c_int, options.as_ptr()) == 0 {
            return fetch("hiprtcGetCode");
        }
        let log = fetch("hiprtcGetProgramLog")?;
        Err(Error::Other(format!(
            "hipRTC cannot compile the kernels: {}",
            String::from_utf8_lossy(&log).trim_end_matches('\0')
        )))
    }
}
