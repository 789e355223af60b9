//! The cheapest case for each way in which the subject launches MMQ.

use std::ops::ControlFlow;

use padgate_cases::{Shape, SubjectError};
use serde::{Deserialize, Serialize};

use super::walk::{Dispatched, Pattern, Position, Space, Walker};
use crate::probe::fewest_columns;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub pattern: Pattern,
    pub shape: Shape,
}

impl Entry {
    /// Lower is better. A case whose last tile is full may show nothing, however cheap it is.
    pub fn rank(&self) -> (bool, u64) {
        rank(&self.shape, &self.pattern)
    }
}

fn rank(shape: &Shape, pattern: &Pattern) -> (bool, u64) {
    (fewest_columns(shape, pattern.tile) == pattern.tile.width, cost(shape))
}

/// Roughly, the work of a run: each expert costs something even if it has no rows.
pub fn cost(shape: &Shape) -> u64 {
    shape.m.next_multiple_of(128) * (shape.columns() + shape.n_mats()) * shape.k
}

pub fn catalogue(walker: &Walker, space: &Space) -> Result<Vec<Entry>, SubjectError> {
    let (mut entries, mut current) = (Vec::<Entry>::new(), 0);
    walker.walk(space, Position::default(), |Dispatched { shape, pattern, is_new, .. }| {
        if is_new {
            current = entries.iter().position(|entry| entry.pattern == *pattern).unwrap_or(entries.len());
        }
        match entries.get_mut(current) {
            Some(entry) if rank(shape, pattern) < entry.rank() => entry.shape = shape.clone(),
            Some(_) => {}
            None => entries.push(Entry { pattern: pattern.clone(), shape: shape.clone() }),
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(entries)
}
