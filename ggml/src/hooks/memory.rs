//! Copies on an emulated GPU. Streams are ignored, since everything is done at once.

use std::ffi::c_int;

use super::{Hook, SUCCESS, Status, hooks, must, rig, stop};

const HOST_TO_DEVICE: c_int = 1;
const DEVICE_TO_HOST: c_int = 2;
const DEVICE_TO_DEVICE: c_int = 3;

pub fn hooks() -> Vec<Hook> {
    hooks! {

        "cudaMemset" | "cudaMemsetAsync" => fill,
        "cudaMemcpy" | "cudaMemcpyAsync" => copy,
        "cudaMemcpy2DAsync" => copy_rows,
    }
}

extern "C" fn fill(start: u64, value: c_int, size: u64) -> Status {
    must(rig().fill(start, size, value as u8));
    SUCCESS
}

unsafe extern "C" fn copy(target: *mut u8, source: *const u8, size: usize, kind: c_int) -> Status {
    must(match kind {
        _ if size == 0 => Ok(()),
        // SAFETY: the API.
        HOST_TO_DEVICE => rig().write(target as u64, unsafe { std::slice::from_raw_parts(source, size) }),
        // SAFETY: the API.
        DEVICE_TO_HOST => rig().read(source as u64, unsafe { std::slice::from_raw_parts_mut(target, size) }),
        DEVICE_TO_DEVICE => {
            let mut bytes = vec![0; size];
            rig().read(source as u64, &mut bytes).and_then(|()| rig().write(target as u64, &bytes))
        }
        _ => stop(format!("the build made a copy of kind {kind}, which the emulator does not know")),
    });
    SUCCESS
}

unsafe extern "C" fn copy_rows(
    target: *mut u8,
    target_pitch: usize,
    source: *const u8,
    source_pitch: usize,
    width: usize,
    rows: usize,
    kind: c_int,
) -> Status {
    for row in 0..rows {
        // SAFETY: the API.
        unsafe { copy(target.wrapping_add(row * target_pitch), source.wrapping_add(row * source_pitch), width, kind) };
    }
    SUCCESS
}
