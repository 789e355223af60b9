//! The build's own table of types, and its CPU code for them.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;

use anyhow::{Context, Result};
use padgate_cases::{Codec, WeightType};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::api::{Api, TypeTraits};

const MAX_BLOCK: u64 = 1 << 12;
/// ggml takes seconds to set up the quantisers of these types. Any bits are a block of them, of some scale.
const SLOW_TO_QUANTISE: [&str; 3] = ["iq1_", "iq2_", "iq3_"];
/// About one random block in 30 has a scale that will do.
const MAX_TRIES: usize = 4096;

pub struct Type {
    pub id: c_int,
    pub weight_type: WeightType,
    to_float: Option<unsafe extern "C" fn(*const u8, *mut f32, i64)>,
}

/// ggml has no function for this.
unsafe extern "C" fn copy_floats(source: *const u8, target: *mut f32, count: i64) {
    // SAFETY: both hold `count` floats, as for any `to_float`.
    unsafe { source.copy_to_nonoverlapping(target.cast(), 4 * count as usize) }
}

pub struct Types(pub Vec<Type>);

impl Types {
    /// No function gives the length of the table, and some builds do not check an index. So this walks it to the first
    /// entry that is neither a type nor the gap that a removed one leaves.
    pub fn of(api: &Api) -> Self {
        // SAFETY: type 0 exists in every build.
        let table = unsafe { (api.ggml_get_type_traits)(0) };
        let mut types = Vec::new();
        for id in 0..256 {
            // SAFETY: the table is followed by more of the library's data, and any bits are a `TypeTraits`.
            let TypeTraits { name, block_values, block_bytes, to_float, .. } = unsafe { table.add(id).read() };
            let (block_values, block_bytes) = (block_values as u64, block_bytes as u64);
            // SAFETY: `dladdr` accepts any address.
            let in_library = || unsafe { libc::dladdr(name.cast(), MaybeUninit::uninit().as_mut_ptr()) } != 0;
            match (block_values, block_bytes) {
                (0, 0) => {}
                (1..=MAX_BLOCK, 1..=MAX_BLOCK) if in_library() => {
                    // SAFETY: it points into a library, at a type's name.
                    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
                    let to_float = if name == "f32" { Some(copy_floats as _) } else { to_float };
                    let has_codec = to_float.is_some();
                    types.push(Type {
                        id: id as c_int,
                        weight_type: WeightType { name, id: id as u32, has_codec, block_values, block_bytes },
                        to_float,
                    });
                }
                _ => break,
            }
        }
        Self(types)
    }

    pub fn named(&self, name: &str) -> Result<&Type> {
        self.0
            .iter()
            .find(|known| known.weight_type.name == name)
            .with_context(|| format!("the build has no type {name}"))
    }
}

pub struct GgmlCodec<'a> {
    api: &'a Api,
    of: &'a Type,
    to_float: unsafe extern "C" fn(*const u8, *mut f32, i64),
}

impl<'a> GgmlCodec<'a> {
    pub fn new(api: &'a Api, of: &'a Type) -> Result<Self> {
        let to_float = of.to_float.with_context(|| format!("the build cannot dequantise {}", of.weight_type.name))?;
        Ok(Self { api, of, to_float })
    }

    /// A block whose largest value is near 1, drawn with `noise` as the seed.
    fn random_block(&self, noise: &[f32]) -> Option<Vec<u8>> {
        let mut random =
            ChaCha8Rng::seed_from_u64(noise.iter().take(2).fold(0, |seed, own| seed << 32 | u64::from(own.to_bits())));
        let mut block = vec![0; self.of.weight_type.block_bytes as usize];
        for _ in 0..MAX_TRIES {
            random.fill_bytes(&mut block);
            let values = self.dequantise(&block);
            if values.iter().all(|value| value.abs() <= 1.5) && values.iter().any(|value| value.abs() >= 0.75) {
                return Some(block);
            }
        }
        None
    }
}

impl Codec for GgmlCodec<'_> {
    fn weight_type(&self) -> &WeightType {
        &self.of.weight_type
    }

    fn blocks(&self, noise: &[f32]) -> Vec<u8> {
        let WeightType { block_values, block_bytes, .. } = self.of.weight_type;
        let drawn = noise.chunks_exact(block_values as usize).map(|noise| self.random_block(noise));
        if SLOW_TO_QUANTISE.iter().any(|prefix| self.of.weight_type.name.starts_with(prefix))
            && let Some(blocks) = drawn.collect::<Option<Vec<_>>>()
        {
            return blocks.concat();
        }
        let count = noise.len() as u64 / block_values;
        let (mut blocks, importance) = (vec![0; (count * block_bytes) as usize], vec![1.0; noise.len()]);
        // SAFETY: one row of `count` blocks is read from `noise` and `importance`, and written to `blocks`.
        unsafe {
            let importance = if (self.api.ggml_quantize_requires_imatrix)(self.of.id) {
                importance.as_ptr()
            } else {
                std::ptr::null()
            };
            let values = (count * block_values) as i64;
            (self.api.ggml_quantize_chunk)(self.of.id, noise.as_ptr(), blocks.as_mut_ptr(), 0, 1, values, importance);
        }
        blocks
    }

    fn dequantise(&self, blocks: &[u8]) -> Vec<f32> {
        let WeightType { block_values, block_bytes, .. } = self.of.weight_type;
        let mut values = vec![0.0; blocks.len() / block_bytes as usize * block_values as usize];
        // SAFETY: `values` holds as many whole blocks as `blocks` does.
        unsafe { (self.to_float)(blocks.as_ptr(), values.as_mut_ptr(), values.len() as i64) };
        values
    }
}
