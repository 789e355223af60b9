//! A graph of one matmul, with a backend buffer for each tensor.
#![allow(unsafe_code)]

use anyhow::{Result, ensure};
use padgate_cases::{REFUSED, Shape};

use crate::api::{Handle, InitParams, Tensor};
use crate::{Ggml, hooks};

const CONTEXT_BYTES: usize = 1 << 16;
const GRAPH_NODES: usize = 8;

#[derive(Clone, Copy)]
pub enum Part {
    Weights,
    Activations,
    /// A dense op has this tensor too, and does not use it.
    Ids,
    Result,
}

pub struct Graph<'a> {
    ggml: &'a Ggml,
    /// Invariant: it owns `graph` and `tensors`. Each tensor with a buffer fits in it.
    context: Handle,
    graph: Handle,
    /// By [`Part`].
    tensors: [*mut Tensor; 4],
    buffers: Vec<Handle>,
    /// The elements that each tensor's buffer was made for.
    capacities: [u64; 4],
    block_values: u64,
}

/// The first three dimensions of each [`Part`].
fn dimensions(shape: &Shape) -> [[u64; 3]; 4] {
    let (&Shape { m, n, k, .. }, n_used) = (shape, shape.n_used());
    match shape.experts {
        Some(_) => [[k, m, shape.n_mats()], [k, shape.activations_per_token(), n], [n_used, n, 1], [m, n_used, n]],
        None => [[k, m, 1], [k, n, 1], [1, n, 1], [m, n, 1]],
    }
}

impl<'a> Graph<'a> {
    pub fn new(ggml: &'a Ggml, shape: &Shape) -> Result<Self> {
        let Ggml { api, types, backend } = ggml;
        let (of, float, integer) = (types.named(&shape.weight_type)?, types.named("f32")?.id, types.named("i32")?.id);
        let (sizes, block_values) = (dimensions(shape), of.weight_type.block_values);
        let capacities = sizes.map(|sizes| sizes.iter().product());
        // SAFETY: these calls follow ggml's API. It aborts on a shape that it does not accept.
        unsafe {
            let context =
                (api.ggml_init)(InitParams { mem_size: CONTEXT_BYTES, mem_buffer: Handle::default(), no_alloc: true });
            let tensor =
                |kind, [a, b, c]: [u64; 3]| (api.ggml_new_tensor_3d)(context, kind, a as i64, b as i64, c as i64);
            let (weights, activations, ids) =
                (tensor(of.id, sizes[0]), tensor(float, sizes[1]), tensor(integer, sizes[2]));
            let result = match shape.experts {
                Some(_) => (api.ggml_mul_mat_id)(context, weights, activations, ids),
                None => (api.ggml_mul_mat)(context, weights, activations),
            };
            let graph = (api.ggml_new_graph_custom)(context, GRAPH_NODES, false);
            (api.ggml_build_forward_expand)(graph, result);
            let tensors = [weights, activations, ids, result];
            let mut own = Self { ggml, context, graph, tensors, buffers: Vec::new(), capacities, block_values };
            ensure!((api.ggml_backend_supports_op)(*backend, result), REFUSED);
            let buffer_type = (api.ggml_backend_get_default_buffer_type)(*backend);
            for tensor in tensors {
                let size = (api.ggml_backend_buft_get_alloc_size)(buffer_type, tensor);
                let buffer = (api.ggml_backend_buft_alloc_buffer)(buffer_type, size);
                ensure!(!buffer.is_null(), "out of memory for a tensor of {size} bytes");
                own.buffers.push(buffer);
                let status =
                    (api.ggml_backend_tensor_alloc)(buffer, tensor, (api.ggml_backend_buffer_get_base)(buffer));
                ensure!(status == 0, "the backend could not place a tensor (status {status})");
            }
            Ok(own)
        }
    }

    /// Gives the tensors another shape of the same op and type, in place.
    pub fn reshape(&mut self, shape: &Shape) -> Result<()> {
        for (part, sizes) in dimensions(shape).into_iter().enumerate() {
            ensure!(sizes.iter().product::<u64>() <= self.capacities[part], "{shape} is larger than its tensors");
            let per_block = if part == Part::Weights as usize { self.block_values } else { 1 };
            // SAFETY: the invariant, which the check above keeps.
            let Tensor { ne, nb, .. } = unsafe { &mut *self.tensors[part] };
            ne[..3].copy_from_slice(&sizes.map(|size| size as i64));
            nb[1] = nb[0] * (sizes[0] / per_block) as usize;
            nb[2] = nb[1] * sizes[1] as usize;
            nb[3] = nb[2] * sizes[2] as usize;
        }
        Ok(())
    }

    pub fn upload(&self, part: Part, offset: usize, bytes: &[u8]) {
        // SAFETY: the invariant. ggml checks the range.
        unsafe {
            (self.ggml.api.ggml_backend_tensor_set)(self.tensors[part as usize], bytes.as_ptr(), offset, bytes.len())
        }
    }

    /// Fills the result with NaN, so that a value that is never written shows.
    pub fn spoil_result(&self) {
        // SAFETY: the invariant.
        unsafe { (self.ggml.api.ggml_backend_buffer_clear)(self.buffers[Part::Result as usize], 0xff) }
    }

    pub fn compute(&self) -> Result<()> {
        // SAFETY: the invariant.
        let status =
            hooks::computing(|| unsafe { (self.ggml.api.ggml_backend_graph_compute)(self.ggml.backend, self.graph) });
        ensure!(status == 0, "the backend failed to compute (status {status})");
        Ok(())
    }

    pub fn result(&self) -> Vec<f32> {
        let (api, tensor) = (&self.ggml.api, self.tensors[Part::Result as usize]);
        // SAFETY: the invariant, and `values` has the size of the tensor.
        unsafe {
            let mut values = vec![0.0f32; (api.ggml_nbytes)(tensor) / 4];
            (api.ggml_backend_tensor_get)(tensor, values.as_mut_ptr().cast(), 0, values.len() * 4);
            values
        }
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        // SAFETY: each is freed once, and nothing uses it afterwards.
        unsafe {
            self.buffers.iter().for_each(|&buffer| (self.ggml.api.ggml_backend_buffer_free)(buffer));
            (self.ggml.api.ggml_free)(self.context);
        }
    }
}
