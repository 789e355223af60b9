//! Where the lanes of one warp are, when a branch has parted them.

use crate::kernel::Segment;

/// Lanes that are about to enter the same segment.
#[derive(Clone, Copy)]
pub struct Path {
    pub segment: usize,
    pub lanes: u32,
}

#[derive(Default)]
pub struct Paths(Vec<Path>);

impl Paths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&mut self, segment: usize, lanes: u32) {
        match self.0.iter_mut().find(|path| path.segment == segment) {
            Some(path) => path.lanes |= lanes,
            None => self.0.push(Path { segment, lanes }),
        }
    }

    /// The earliest goes first, so that paths meet again where branches join. One at a collective segment goes last,
    /// because its partners may be in code that nvcc placed further on.
    pub fn take(&mut self, segments: &[Segment]) -> Option<Path> {
        let order = |&index: &usize| (segments[self.0[index].segment].collective, self.0[index].segment);
        (0..self.0.len()).min_by_key(order).map(|first| self.0.swap_remove(first))
    }
}
