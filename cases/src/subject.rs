//! What a case needs of the kernels under test.

use serde::{Deserialize, Serialize};

use crate::{Inputs, Shape};

/// How the version of the built-in subject starts.
pub const BUILT_IN: &str = "padgate's built-in kernels";
/// The error of a subject that declines an op.
pub const REFUSED: &str = "refused by the backend";

pub type SubjectError = Box<dyn std::error::Error + Send + Sync>;
pub type Dispatcher<'a> = Box<dyn FnMut(&Shape) -> Result<(), SubjectError> + 'a>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeightType {
    pub name: String,
    /// Its number in ggml and in GGUF files.
    pub id: u32,
    /// Whether the subject can make blocks of it and read them back.
    pub has_codec: bool,
    pub block_values: u64,
    pub block_bytes: u64,
}

/// A subject's CPU code for one weight type.
pub trait Codec {
    fn weight_type(&self) -> &WeightType;
    /// Valid blocks, one for each block's worth of `noise`, with values of about its size.
    fn blocks(&self, noise: &[f32]) -> Vec<u8>;
    fn dequantise(&self, blocks: &[u8]) -> Vec<f32>;
}

pub trait Subject {
    fn version(&self) -> String;
    fn weight_types(&self) -> Vec<WeightType>;
    fn codec(&self, weight_type: &str) -> Result<Box<dyn Codec + '_>, SubjectError>;
    /// Runs the op, in which column `c` of the result uses expert `picks[c]`. With no inputs it only dispatches.
    fn run(&self, shape: &Shape, picks: &[u32], inputs: Option<&Inputs>) -> Result<Vec<f32>, SubjectError>;
    /// A quick way to dispatch many shapes that differ from `largest` only in having fewer tokens.
    fn dispatcher(&self, largest: &Shape) -> Result<Dispatcher<'_>, SubjectError>;
}
