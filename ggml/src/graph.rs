//! The graph of one case, with a backend buffer for each tensor.
#![allow(unsafe_code)]

use anyhow::{Result, ensure};
use padgate_cases::{Fusion, Glu, REFUSED, Shape, Storage, UNWRITTEN};

use crate::api::{Handle, InitParams, Tensor};
use crate::types::Type;
use crate::{Ggml, hooks};

const CONTEXT_BYTES: usize = 1 << 16;
const GRAPH_NODES: usize = 64;
const USAGE_WEIGHTS: i32 = 1;
const USAGE_COMPUTE: i32 = 2;

/// A tensor that a case fills in.
#[derive(Clone)]
pub struct Input {
    pub storage: Storage,
    /// The tensor with the buffer, and what the op sees of it.
    base: *mut Tensor,
    view: *mut Tensor,
}

impl Input {
    pub fn shares_base_with(&self, other: &Self) -> bool {
        self.base == other.base
    }
}

pub struct Graph<'a> {
    ggml: &'a Ggml,
    /// Invariant: it owns `graph` and every tensor here. Each tensor with a buffer fits in it.
    context: Handle,
    graph: Handle,
    /// Each tensor that needs a buffer, by the name that findings give it. The last is the result.
    owned: Vec<(&'static str, *mut Tensor)>,
    views: Vec<*mut Tensor>,
    buffers: Vec<Handle>,
}

/// The inputs of a graph.
pub struct Operands {
    /// Up, gate and down, as far as the case has them.
    pub weights: Vec<Input>,
    pub activations: Input,
    pub picks: Option<Input>,
}

impl<'a> Graph<'a> {
    /// With `for_reshaping`, picks are contiguous and not a view.
    pub fn new(ggml: &'a Ggml, shape: &Shape, for_reshaping: bool) -> Result<(Self, Operands)> {
        let Ggml { api, types, .. } = ggml;
        let (a, b, integer) = (types.named(&shape.weight_type)?, types.named(&shape.form.type_b)?, types.named("i32")?);
        // SAFETY: this follows ggml's API.
        let context = unsafe {
            (api.ggml_init)(InitParams { mem_size: CONTEXT_BYTES, mem_buffer: Handle::default(), no_alloc: true })
        };
        let mut own =
            Self { ggml, context, graph: Handle::default(), owned: Vec::new(), views: Vec::new(), buffers: Vec::new() };

        let sets = (0..shape.weight_sets()).zip(["weights", "weights.gate", "weights.down"]);
        let weights: Vec<_> =
            sets.map(|(set, name)| own.input(name, a, shape.weight_storage(set, &a.weight_type), None)).collect();
        let shared = shape.form.src_overlap.then_some(weights[0].base);
        let activations = own.input("activations", b, shape.activation_storage(&b.weight_type), shared);
        let picks = shape.experts.map(|_| {
            let storage = shape.pick_storage(&integer.weight_type);
            own.input("ids", integer, if for_reshaping { storage.compact() } else { storage }, None)
        });
        let first_node = own.owned.len();
        let operands = Operands { weights, activations, picks };
        let result = own.build(shape, &operands);
        // SAFETY: the invariant.
        unsafe {
            own.graph = (api.ggml_new_graph_custom)(context, GRAPH_NODES, false);
            (api.ggml_build_forward_expand)(own.graph, result);
            ensure!(
                own.owned[first_node..].iter().all(|&(_, node)| (api.ggml_backend_supports_op)(ggml.backend, node)),
                REFUSED
            );
        }
        own.allocate(shape, first_node)?;
        Ok((own, operands))
    }

    fn input(&mut self, name: &'static str, of: &Type, storage: Storage, base: Option<*mut Tensor>) -> Input {
        let (api, [a, b, c, d]) = (&self.ggml.api, storage.base.map(|size| size as i64));
        // SAFETY: the invariant. The case was checked, so the view lies inside its base.
        unsafe {
            let base =
                base.unwrap_or_else(|| self.own(name, (api.ggml_new_tensor_4d)(self.context, of.id, a, b, c, d)));
            if !storage.is_view() {
                return Input { storage, base, view: base };
            }
            let ([a, b, c, d], strides) =
                (storage.sizes.map(|size| size as i64), storage.strides.map(|stride| stride as usize));
            let view = (api.ggml_view_4d)(
                self.context,
                base,
                a,
                b,
                c,
                d,
                strides[1],
                strides[2],
                strides[3],
                storage.offset as usize,
            );
            (*view).nb[0] = strides[0];
            self.views.push(view);
            Input { storage, base, view }
        }
    }

    fn own(&mut self, name: &'static str, tensor: *mut Tensor) -> *mut Tensor {
        self.owned.push((name, tensor));
        tensor
    }

    fn build(&mut self, shape: &Shape, Operands { weights, activations, picks }: &Operands) -> *mut Tensor {
        let (api, context) = (&self.ggml.api, self.context);
        // SAFETY: the invariant. ggml aborts on a shape that it does not accept.
        let result = unsafe {
            let multiply = |set: usize, input| match picks {
                Some(picks) => (api.ggml_mul_mat_id)(context, weights[set].view, input, picks.view),
                None => (api.ggml_mul_mat)(context, weights[set].view, input),
            };
            let mut result = self.own("up", multiply(0, activations.view));
            for _ in 1..shape.form.o {
                let copy = self.own("copy", multiply(0, activations.view));
                result = self.own("sum", (api.ggml_add)(context, result, copy));
            }
            if let Some(fusion) = shape.form.fusion {
                let (gate, glu) = match fusion {
                    Fusion::Glu(Glu::Reglu) => (multiply(1, activations.view), api.ggml_reglu_split),
                    Fusion::Glu(Glu::Geglu) => (multiply(1, activations.view), api.ggml_geglu_split),
                    Fusion::Glu(Glu::Swiglu) | Fusion::Ffn => (multiply(1, activations.view), api.ggml_swiglu_split),
                };
                self.own("gate", gate);
                result = self.own("glu", glu(context, gate, result));
            }
            if shape.form.fusion == Some(Fusion::Ffn) { self.own("down", multiply(2, result)) } else { result }
        };
        self.owned.pop();
        self.own("dst", result)
    }

    /// The tensors from `first_node` on are the op's to fill in.
    fn allocate(&mut self, shape: &Shape, first_node: usize) -> Result<()> {
        let Ggml { api, backend, rig, cpu, .. } = self.ggml;
        // SAFETY: the invariant. On the CPU, the Rig's memory lasts until the next run begins, and so outlives `self`.
        unsafe {
            let buffer_type = (api.ggml_backend_get_default_buffer_type)(*backend);
            for (index, &(name, tensor)) in self.owned.iter().enumerate() {
                let size = (api.ggml_backend_buft_get_alloc_size)(buffer_type, tensor);
                let buffer = match cpu {
                    Some(_) => (api.ggml_backend_cpu_buffer_from_ptr)(rig.allocate_tensor(name, size as u64)?, size),
                    None => hooks::naming(name, || (api.ggml_backend_buft_alloc_buffer)(buffer_type, size)),
                };
                ensure!(!buffer.is_null(), "out of memory for a tensor of {size} bytes");
                self.buffers.push(buffer);
                let usages = [(shape.form.weights, USAGE_WEIGHTS), (shape.form.compute, USAGE_COMPUTE)];
                for (_, usage) in usages.into_iter().filter(|(is_set, _)| *is_set && name.starts_with("weights")) {
                    (api.ggml_backend_buffer_set_usage)(buffer, usage);
                }
                // This comes before the backend has its chance to clear the padding.
                let (base, set) = (
                    (api.ggml_backend_buffer_get_base)(buffer),
                    if index < first_node { (api.ggml_nbytes)(tensor) } else { 0 },
                );
                if name != "dst" {
                    rig.leave_unset((base.addr() + set) as u64, size.saturating_sub(set) as u64)?;
                }
                let status = (api.ggml_backend_tensor_alloc)(buffer, tensor, base);
                ensure!(status == 0, "the backend could not place a tensor (status {status})");
            }
            ensure!(
                self.views.iter().all(|&view| (api.ggml_backend_view_init)(view) == 0),
                "the backend could not place a view"
            );
        }
        Ok(())
    }

    /// Gives a plain graph's tensors, in place, the shape that it was made for with fewer tokens.
    pub fn set_tokens(&mut self, operands: &Operands, n: u64) -> Result<()> {
        let token_axis = if operands.picks.is_some() { 2 } else { 1 };
        ensure!(n <= operands.activations.storage.sizes[token_axis], "{n} tokens do not fit the tensors");
        let picks = operands.picks.iter().map(|picks| (picks.view, 1));
        for (tensor, axis) in
            picks.chain([operands.activations.view, self.result_tensor()].map(|tensor| (tensor, token_axis)))
        {
            // SAFETY: the invariant, which the check above keeps.
            let Tensor { ne, nb, .. } = unsafe { &mut *tensor };
            ne[axis] = n as i64;
            (axis + 1..4).for_each(|outer| nb[outer] = nb[outer - 1] * ne[outer - 1] as usize);
        }
        Ok(())
    }

    fn result_tensor(&self) -> *mut Tensor {
        self.owned[self.owned.len() - 1].1
    }

    /// Writes to the tensor that holds `input`.
    pub fn upload(&self, input: &Input, offset: u64, bytes: &[u8]) {
        // SAFETY: the invariant. ggml checks the range.
        unsafe { (self.ggml.api.ggml_backend_tensor_set)(input.base, bytes.as_ptr(), offset as usize, bytes.len()) }
    }

    /// Where the tensor that holds `input` starts.
    pub fn address(&self, input: &Input) -> u64 {
        // SAFETY: the invariant.
        unsafe { (self.ggml.api.ggml_backend_buffer_get_base)((*input.base).buffer).addr() as u64 }
    }

    /// Fills the result, so that a value that is never written shows.
    pub fn spoil_result(&self) {
        // SAFETY: the invariant.
        unsafe { (self.ggml.api.ggml_backend_buffer_clear)(self.buffers[self.buffers.len() - 1], UNWRITTEN) }
    }

    pub fn compute(&self) -> Result<()> {
        let Ggml { api, backend, rig, cpu, .. } = self.ggml;
        if let Some(cpu) = cpu {
            // SAFETY: the invariant.
            return unsafe { cpu.compute(self.graph, rig) };
        }
        // SAFETY: the invariant.
        let status = hooks::computing(|| unsafe { (api.ggml_backend_graph_compute)(*backend, self.graph) });
        ensure!(status == 0, "the backend failed to compute (status {status})");
        Ok(())
    }

    pub fn result(&self) -> Vec<f32> {
        let (api, tensor) = (&self.ggml.api, self.result_tensor());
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
