//! A loaded build.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::io::Write;

use anyhow::{Context, Result, ensure};
use padgate_cases::{Codec, Dispatcher, Inputs, Shape, Subject, SubjectError, WeightType};
use padgate_devices::Rig;

use crate::api::{Api, Handle};
use crate::cpu::Cpu;
use crate::graph::Graph;
use crate::pieces::Pieces;
use crate::types::{GgmlCodec, Types};
use crate::{Build, hooks};

pub struct Ggml {
    pub(crate) api: Api,
    pub(crate) types: Types,
    /// Invariant: a `ggml_backend_t` that is never freed.
    pub(crate) backend: Handle,
    pub(crate) rig: Rig,
    pub(crate) cpu: Option<Cpu>,
}

impl Ggml {
    /// Loads the build into this process for good, and so only once. The process has [`Build::environment`].
    pub fn load(build: &Build, rig: &Rig) -> Result<Self> {
        let base = hooks::open(&build.base.path)?;
        let api = Api::of(base).with_context(|| format!("cannot use {}", build.base.path.display()))?;
        // SAFETY: `log` has the signature of ggml's callback.
        unsafe { (api.ggml_log_set)(log, Handle::default()) };
        if build.is_cpu() {
            let (cpu, backend) = Cpu::load(build)?;
            return Ok(Self { types: Types::of(&api), api, backend, rig: rig.clone(), cpu: Some(cpu) });
        }
        let library = hooks::interpose(&build.backend, rig)?;
        // SAFETY: this is the function's signature, for HIP too. A worker sees one device.
        let backend = unsafe { library.get::<unsafe extern "C" fn(c_int) -> Handle>("ggml_backend_cuda_init")?(0) };
        ensure!(!backend.is_null(), "{} found no device to use", build.backend.path.display());
        Ok(Self { types: Types::of(&api), api, backend, rig: rig.clone(), cpu: None })
    }
}

/// Passes on warnings and errors, which explain an abort, and drops the rest.
unsafe extern "C" fn log(level: c_int, text: *const c_char, _: Handle) {
    const WARNING: c_int = 3;
    if level >= WARNING {
        // SAFETY: ggml passes a C string.
        let _ = std::io::stderr().write_all(unsafe { CStr::from_ptr(text) }.to_bytes());
    }
}

impl Subject for Ggml {
    fn version(&self) -> String {
        let text = |get: unsafe extern "C" fn() -> *const c_char| {
            // SAFETY: both functions return a static C string, or in Ollama's fork a null pointer.
            unsafe { Some(get()).filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text).to_string_lossy()) }
        };
        match (text(self.api.ggml_version), text(self.api.ggml_commit)) {
            (Some(version), Some(commit)) => format!("ggml {version} ({commit})"),
            (version, _) => format!("ggml {}", version.unwrap_or("of no stated version".into())),
        }
    }

    fn weight_types(&self) -> Vec<WeightType> {
        self.types.0.iter().map(|known| known.weight_type.clone()).collect()
    }

    fn codec(&self, weight_type: &str) -> Result<Box<dyn Codec + '_>, SubjectError> {
        Ok(Box::new(GgmlCodec::new(&self.api, self.types.named(weight_type)?)?))
    }

    fn run(&self, shape: &Shape, picks: &[u32], inputs: Option<&Inputs>) -> Result<Vec<f32>, SubjectError> {
        let (graph, operands) = Graph::new(self, shape, false)?;
        let pieces = Pieces { operands: &operands, picks, inputs };
        pieces.visit(|_| true, |input, offset, bytes| graph.upload(input, offset, bytes));
        if inputs.is_none() {
            return Ok(graph.compute().map(|()| Vec::new())?);
        }
        graph.spoil_result();
        self.rig.compute(|| graph.compute())?;
        let mut compared = Vec::new();
        pieces.visit(
            |input| self.rig.doubts(graph.address(input)),
            |input, offset, bytes| {
                compared.extend(self.rig.compare(graph.address(input) + offset, bytes).err());
            },
        );
        compared.pop().map_or(Ok(()), Err)?;
        Ok(graph.result())
    }

    fn dispatcher(&self, largest: &Shape) -> Result<Dispatcher<'_>, SubjectError> {
        let (mut graph, operands) = Graph::new(self, largest, true)?;
        // Host code that reads the picks finds valid ones.
        let picks: Vec<_> = (0..largest.n_mats() as u32).cycle().take(largest.columns() as usize).collect();
        operands.picks.iter().for_each(|input| graph.upload(input, 0, bytemuck::cast_slice(&picks)));
        Ok(Box::new(move |shape| Ok(graph.set_tokens(&operands, shape.n).and_then(|()| graph.compute())?)))
    }
}
