//! The functions of `libggml-base` that padgate calls. Their signatures are the same in every supported build.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};

use anyhow::{Context, Result};
use libloading::os::unix::Library;

pub type Handle = *mut c_void;

#[repr(C)]
pub struct InitParams {
    pub mem_size: usize,
    pub mem_buffer: Handle,
    pub no_alloc: bool,
}

/// The first fields of `ggml_tensor`.
#[repr(C)]
pub struct Tensor {
    pub kind: c_int,
    pub buffer: Handle,
    pub ne: [i64; 4],
    pub nb: [usize; 4],
}

#[repr(C)]
pub struct TypeTraits {
    pub name: *const c_char,
    pub block_values: i64,
    pub interleave: i64,
    pub block_bytes: usize,
    pub is_quantized: u8,
    pub to_float: Option<unsafe extern "C" fn(*const u8, *mut f32, i64)>,
    pub from_float: Handle,
}

pub type LogCallback = unsafe extern "C" fn(c_int, *const c_char, Handle);

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            pub fn of(base: &'static Library) -> Result<Self> {
                Ok(Self {
                    // SAFETY: the type is that of ggml's declaration, and the library is never unloaded.
                    $($name: *unsafe { base.get(stringify!($name)) }.context(concat!("it has no ", stringify!($name)))?,)*
                })
            }
        }
    };
}

api! {
    ggml_version() -> *const c_char;
    ggml_commit() -> *const c_char;
    ggml_log_set(LogCallback, Handle);
    ggml_get_type_traits(c_int) -> *const TypeTraits;
    ggml_quantize_requires_imatrix(c_int) -> bool;
    ggml_quantize_chunk(c_int, *const f32, *mut u8, i64, i64, i64, *const f32) -> usize;
    ggml_init(InitParams) -> Handle;
    ggml_free(Handle);
    ggml_new_tensor_4d(Handle, c_int, i64, i64, i64, i64) -> *mut Tensor;
    ggml_view_4d(Handle, *mut Tensor, i64, i64, i64, i64, usize, usize, usize, usize) -> *mut Tensor;
    ggml_add(Handle, *mut Tensor, *mut Tensor) -> *mut Tensor;
    ggml_reglu_split(Handle, *mut Tensor, *mut Tensor) -> *mut Tensor;
    ggml_geglu_split(Handle, *mut Tensor, *mut Tensor) -> *mut Tensor;
    ggml_swiglu_split(Handle, *mut Tensor, *mut Tensor) -> *mut Tensor;
    ggml_mul_mat(Handle, *mut Tensor, *mut Tensor) -> *mut Tensor;
    ggml_mul_mat_id(Handle, *mut Tensor, *mut Tensor, *mut Tensor) -> *mut Tensor;
    ggml_new_graph_custom(Handle, usize, bool) -> Handle;
    ggml_build_forward_expand(Handle, *mut Tensor);
    ggml_nbytes(*const Tensor) -> usize;
    ggml_backend_supports_op(Handle, *const Tensor) -> bool;
    ggml_backend_get_default_buffer_type(Handle) -> Handle;
    ggml_backend_buft_get_alloc_size(Handle, *const Tensor) -> usize;
    ggml_backend_buft_alloc_buffer(Handle, usize) -> Handle;
    ggml_backend_cpu_buffer_from_ptr(u64, usize) -> Handle;
    ggml_backend_buffer_set_usage(Handle, c_int);
    ggml_backend_view_init(*mut Tensor) -> c_int;
    ggml_backend_buffer_get_base(Handle) -> Handle;
    ggml_backend_buffer_clear(Handle, u8);
    ggml_backend_buffer_free(Handle);
    ggml_backend_tensor_alloc(Handle, *mut Tensor, Handle) -> c_int;
    ggml_backend_tensor_set(*mut Tensor, *const u8, usize, usize);
    ggml_backend_tensor_get(*const Tensor, *mut u8, usize, usize);
    ggml_backend_graph_compute(Handle, Handle) -> c_int;
}
