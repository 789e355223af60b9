use padgate_allocators::Placement;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_buffer_ends_at_its_guard(size in 0..1u64 << 40, shift in 12..22u32, guard in 0..1u64 << 36) {
        let granularity = 1 << shift;
        let placement = Placement::new(size, granularity, guard).unwrap();
        prop_assert_eq!(placement.end - placement.start, size);
        for edge in [placement.mapped_start, placement.end, placement.reserved] {
            prop_assert_eq!(edge % granularity, 0);
        }
        prop_assert!(placement.mapped_start >= guard.max(1) && placement.reserved - placement.end >= guard.max(1));
        prop_assert!(placement.start - placement.mapped_start < granularity || size == 0);
    }

    #[test]
    fn any_numbers_are_placed_in_order_or_refused(size: u64, granularity: u64, guard: u64) {
        if let Some(p) = Placement::new(size, granularity, guard) {
            prop_assert!(p.mapped_start <= p.start && p.start <= p.end && p.end < p.reserved);
        }
    }
}

#[test]
fn sums_that_overflow_are_refused() {
    assert_eq!(Placement::new(u64::MAX, 4096, 1), None);
    assert_eq!(Placement::new(1, 4096, u64::MAX / 2), None);
    assert_eq!(Placement::new(1, 0, 1), None);
}
