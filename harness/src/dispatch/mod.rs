//! Dry dispatch of many shapes: what the subject would launch and allocate, learnt from the subject itself.
//!
//! [`walk`], [`catalogue`] and [`tally`] run in a worker. [`survey`] is the supervisor's side.

pub mod catalogue;
pub mod survey;
pub mod tally;
pub mod walk;
