//! The host code of the built-in kernels: what they allocate, and how they are launched.

use std::sync::{Arc, OnceLock};

use padgate_cases::{
    BUILT_IN, Codec, Dispatcher, Inputs, REFUSED, Shape, Subject, SubjectError, UNWRITTEN, WeightType,
};
use padgate_devices::{Error, Kernel, Launch, Module, Rig, Signature};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::blocks::{FORMATS, Format, OwnCodec};
use crate::{PTX, Planted, SOURCE};

/// These four are also in the source.
const TILES: [u64; 3] = [8, 16, 24];
const THREADS: u64 = 128;
const BLOCK_VALUES: u64 = 128;
const BLOCK_BYTES: u64 = 144;
/// `src1` holds each row padded to this many values, as ggml's does.
const ROW_VALUES: u64 = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Form {
    /// Loads whole tiles and asks for enough padding.
    #[default]
    Padded,
    /// Bounds its loads and asks for none.
    Bounded,
}

pub struct BuiltIn {
    rig: Rig,
    form: Form,
    is_altered: bool,
    planted: Option<Planted>,
    row_map: Kernel,
    read_byte: Kernel,
    quantise: Kernel,
    /// By format, then by tile.
    matmuls: Vec<[Kernel; TILES.len()]>,
}

/// The addresses of the op's tensors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tensors {
    pub weights: u64,
    pub weight_bytes: u64,
    pub activations: u64,
    pub picks: u64,
    pub dst: u64,
}

fn format_of(weight_type: &str) -> Result<usize, SubjectError> {
    Ok(FORMATS.iter().position(|format| format.name == weight_type).ok_or("the built-in kernels lack this type")?)
}

impl BuiltIn {
    /// `ptx` replaces the kernels that padgate was built with.
    pub fn new(rig: &Rig, form: Form, ptx: Option<String>, planted: Option<Planted>) -> Self {
        let (is_altered, module) = (ptx.is_some(), Arc::new(OnceLock::new()));
        ptx.into_iter().for_each(|ptx| _ = module.set(Arc::new(Module::new(ptx))));
        let kernel = |mangled: &str, instance: String| {
            let module = module.clone();
            let ptx = move || Ok(module.get_or_init(|| Arc::new(Module::new(PTX.to_owned()))).clone());
            let source = Box::new(move || format!("#define ONLY {instance}\n{SOURCE}"));
            Kernel::new(Signature::parse(mangled), ptx, (!is_altered).then_some(source))
        };
        let bounded = u8::from(form == Form::Bounded);
        let matmuls = |Format { id, .. }: &Format| {
            TILES.map(|tile| {
                let mangled = format!("_Z9mul_mat_qIL11weight_type{id}ELi{tile}ELb{bounded}EEvPKhPKiS4_S4_Pfiii");
                kernel(&mangled, format!("FORM((weight_type){id}, {tile}, {bounded})"))
            })
        };
        Self {
            rig: rig.clone(),
            form,
            is_altered,
            planted,
            row_map: kernel("_Z13mm_ids_helperPKiPiS1_S1_ii", String::new()),
            read_byte: kernel("_Z9read_bytePKhPh", String::new()),
            quantise: kernel("_Z17quantize_mmq_q8_1PKfPKiPiiii", String::new()),
            matmuls: FORMATS.iter().map(matmuls).collect(),
        }
    }

    fn launch(&self, kernel: &Kernel, grid: [u64; 3], arguments: &[u64]) -> Result<(), Error> {
        let (grid, block) = (grid.map(|size| size as u32), [THREADS as u32, 1, 1]);
        self.rig.launch(&Launch { kernel, grid, block, shared_bytes: 0, arguments: &arguments, forward: None })
    }

    /// No expert has more than `most_columns`.
    fn multiply(&self, shape: &Shape, format: usize, tensors: Tensors, most_columns: u64) -> Result<(), Error> {
        let (&Shape { m, n, k, .. }, columns, rig) = (shape, shape.columns(), &self.rig);
        let choice = TILES.iter().position(|&tile| tile >= n).unwrap_or(TILES.len() - 1);
        let (tile, planes) = (TILES[choice], k.next_multiple_of(ROW_VALUES) / BLOCK_VALUES);
        let [src1_padding, ids_dst_padding] = match self.form {
            Form::Padded => [(tile * BLOCK_BYTES).next_multiple_of(4 * THREADS), 4 * (tile - 1)],
            Form::Bounded => [0, 0],
        };

        let mut row_map = [0; 3];
        if shape.experts.is_some() {
            for (start, size) in
                row_map.iter_mut().zip([4 * columns, 4 * columns + ids_dst_padding, 4 * (shape.n_mats() + 1)])
            {
                *start = rig.allocate_scratch(size)?;
            }
            let ([ids_src1, ids_dst, bounds], columns_per_row) =
                (row_map, shape.n_used() / shape.activations_per_token());
            self.launch(
                &self.row_map,
                [shape.n_mats(), 1, 1],
                &[tensors.picks, ids_src1, ids_dst, bounds, columns, columns_per_row],
            )?;
        }
        let ([ids_src1, ids_dst, bounds], src1) =
            (row_map, rig.allocate_scratch(planes * columns * BLOCK_BYTES + src1_padding)?);
        let grid = [(planes * columns * 4).div_ceil(THREADS), 1, 1];
        self.launch(&self.quantise, grid, &[tensors.activations, ids_src1, src1, columns, k, planes])?;
        let grid = [m.div_ceil(THREADS), most_columns.div_ceil(tile), shape.n_mats()];
        self.launch(
            &self.matmuls[format][choice],
            grid,
            &[tensors.weights, src1, ids_dst, bounds, tensors.dst, m, k, columns],
        )?;
        [src1, bounds, ids_dst, ids_src1]
            .into_iter()
            .filter(|&start| start != 0)
            .try_for_each(|start| rig.free_scratch(start))
    }

    /// Has a kernel read the byte at `offset` from the start of a scratch buffer of `size` bytes.
    pub fn read_byte(&self, size: u64, offset: u64) -> Result<u8, Error> {
        let (source, target, mut byte) = (self.rig.allocate_scratch(size)?, self.rig.allocate_tensor("dst", 1)?, [0]);
        self.launch(&self.read_byte, [1; 3], &[source + offset, target])?;
        self.rig.read(target, &mut byte).map(|()| byte[0])
    }
}

impl Subject for BuiltIn {
    fn version(&self) -> String {
        format!("{BUILT_IN}, {}{}", self.form, if self.is_altered { ", from other PTX" } else { "" })
    }

    fn weight_types(&self) -> Vec<WeightType> {
        FORMATS.iter().map(Format::weight_type).collect()
    }

    fn codec(&self, weight_type: &str) -> Result<Box<dyn Codec + '_>, SubjectError> {
        Ok(Box::new(OwnCodec::new(&FORMATS[format_of(weight_type)?])))
    }

    fn run(&self, shape: &Shape, picks: &[u32], inputs: Option<&Inputs>) -> Result<Vec<f32>, SubjectError> {
        let Some(inputs) = inputs else { return self.dispatcher(shape)?(shape).map(|()| Vec::new()) };
        let format = format_of(&shape.weight_type)?;
        let WeightType { block_values, block_bytes, .. } = FORMATS[format].weight_type();
        let expert_bytes = shape.m * shape.k / block_values * block_bytes;
        let mut result = vec![0.0f32; (shape.columns() * shape.m) as usize];
        let weight_bytes = expert_bytes * picks.iter().max().map_or(0, |&last| u64::from(last) + 1);
        let tensors = Tensors {
            weights: self.rig.allocate_tensor("weights", weight_bytes)?,
            weight_bytes,
            activations: self.rig.allocate_tensor("activations", inputs.activation_bytes().len() as u64)?,
            picks: self.rig.allocate_tensor("ids", size_of_val(picks) as u64)?,
            dst: self.rig.allocate_tensor("dst", 4 * result.len() as u64)?,
        };
        // Visits the pieces of each input tensor that is `wanted`.
        let each_piece = |wanted: fn(&Rig, u64) -> bool, visit: fn(&Rig, u64, &[u8]) -> Result<(), Error>| {
            for (first, bytes) in inputs.weights(0, if wanted(&self.rig, tensors.weights) { picks } else { &[] }) {
                visit(&self.rig, tensors.weights + u64::from(first) * expert_bytes, &bytes)?;
            }
            let others =
                [(tensors.activations, inputs.activation_bytes()), (tensors.picks, bytemuck::cast_slice(picks))];
            others
                .into_iter()
                .filter(|own| wanted(&self.rig, own.0))
                .try_for_each(|(start, bytes)| visit(&self.rig, start, bytes))
        };
        each_piece(|_, _| true, Rig::write)?;
        self.rig.fill(tensors.dst, 4 * result.len() as u64, UNWRITTEN)?;
        // A token that picks an expert twice gives it two columns.
        let mut columns = vec![0; shape.n_mats() as usize];
        picks.iter().for_each(|&pick| columns[pick as usize] += 1);
        self.rig.compute(|| {
            self.multiply(shape, format, tensors, columns.into_iter().fold(shape.n, u64::max))?;
            self.planted.map_or(Ok(()), |planted| planted.run(&self.rig, shape, &tensors))
        })?;
        each_piece(Rig::doubts, Rig::compare)?;
        self.rig.read(tensors.dst, bytemuck::cast_slice_mut(&mut result))?;
        [tensors.weights, tensors.activations, tensors.picks, tensors.dst]
            .into_iter()
            .try_for_each(|start| self.rig.free_tensor(start))?;
        Ok(result)
    }

    fn dispatcher(&self, largest: &Shape) -> Result<Dispatcher<'_>, SubjectError> {
        if !largest.form.is_plain() {
            return Err(REFUSED.into());
        }
        let format = format_of(&largest.weight_type)?;
        Ok(Box::new(move |shape| Ok(self.multiply(shape, format, Tensors::default(), shape.n)?)))
    }
}
