//! Cases, suites, routings, inputs and the CPU reference.

mod form;
mod inputs;
mod model;
mod ops;
mod parse;
mod reference;
mod routing;
mod shape;
mod smaller;
mod subject;
mod suite;
pub mod text;

pub use form::{Form, Fusion, Glu, Storage};
pub use inputs::Inputs;
pub use model::model_shapes;
pub use ops::op_cases;
pub use parse::OPS;
pub use reference::{Accuracy, COLUMN_LIMIT, Limits, UNWRITTEN};
pub use routing::{Layout, Routing};
pub use shape::{Case, Experts, Shape};
pub use smaller::shrink;
pub use subject::{BUILT_IN, Codec, Dispatcher, REFUSED, Subject, SubjectError, WeightType};
pub use suite::{HUGE, MAX_CASES, TILES, suite};

/// Bad input. The text names the cause.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}
use refuse;
