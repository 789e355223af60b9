//! Sets of sizes, written as `1-16,32`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use padgate_cases::text::{excerpt, grouped};

/// Above every limit on a size, and small enough to list.
const MAX_SIZE: u64 = 1 << 20;

/// Invariant: there is at least one range, and they ascend with gaps between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizes(pub Vec<RangeInclusive<u64>>);

impl Sizes {
    pub fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        self.0.iter().cloned().flatten()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.end() - range.start() + 1).sum()
    }

    pub fn ends(&self) -> [u64; 2] {
        [self.0.first().map_or(0, |range| *range.start()), self.0.last().map_or(0, |range| *range.end())]
    }
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = |text: &str| match text.trim() {
            "" => Err("the range is empty, or lacks an end".to_owned()),
            text if !text.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(format!("'{}' is not a whole number", excerpt(text)))
            }
            text => text.parse().ok().filter(|&size| size <= MAX_SIZE).ok_or(format!(
                "{} is past the limit of {}",
                excerpt(text),
                grouped(MAX_SIZE)
            )),
        };
        let mut ranges = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once("..").or(part.split_once('-')).unwrap_or((part, part));
            let (first, last) = (size(first)?, size(last)?);
            if first > last {
                return Err(format!("the range {} is reversed", part.trim()));
            }
            ranges.push((first, last));
        }
        join(&mut ranges);
        Ok(Self(ranges.into_iter().map(|(first, last)| first..=last).collect()))
    }
}

/// Sorts inclusive ranges, and makes one of any that touch.
fn join(ranges: &mut Vec<(u64, u64)>) {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| (next.0 <= kept.1 + 1).then(|| kept.1 = kept.1.max(next.1)).is_some());
}

/// The way that [`Sizes`] reads them.
pub fn text(ranges: &[(u64, u64)]) -> String {
    let one = |&(first, last): &(u64, u64)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    ranges.iter().map(one).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn ranges_in_any_order_give_each_size_once(parts in prop::collection::vec((0..40u64, 0..9u64), 1..6)) {
            let ranges: Vec<_> = parts.iter().map(|&(first, more)| (first, first + more)).collect();
            let (sizes, expected) = (text(&ranges).parse::<Sizes>().unwrap(), ranges.iter().flat_map(|range| range.0..=range.1));
            prop_assert!(sizes.iter().eq(expected.collect::<BTreeSet<_>>()));
            prop_assert_eq!(sizes.count(), sizes.iter().count() as u64);
        }
    }
}
