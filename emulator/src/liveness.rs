//! Which registers a thread may read before it has written them.

use fixedbitset::FixedBitSet;

/// A segment's use of the registers that outlive one.
pub struct Usage {
    /// Those that it reads before it writes them, and those that it is sure to write.
    pub read: FixedBitSet,
    pub written: FixedBitSet,
    /// The segments that can follow it.
    pub next: Vec<usize>,
}

/// Those that are live at the start of the first segment.
pub fn unset(segments: &[Usage]) -> FixedBitSet {
    let mut live = Vec::from_iter(segments.iter().map(|usage| usage.read.clone()));
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for (index, Usage { written, next, .. }) in segments.iter().enumerate().rev() {
            for &next in next.iter().filter(|&&next| next < segments.len()) {
                let mut through = live[next].clone();
                through.difference_with(written);
                is_settled &= through.is_subset(&live[index]);
                live[index].union_with(&through);
            }
        }
    }
    live.into_iter().next().unwrap_or_default()
}
