//! The one search for a reach.

/// The least multiple of `step`, from 0 to `ample`, with which `is_clean`. It takes `ample` itself to be clean.
///
/// It tries each guess and the step below it before it bisects. So a right guess costs one fault, and greater guesses
/// before it cost none.
pub fn reach<E>(
    guesses: &[i64],
    step: i64,
    ample: i64,
    mut is_clean: impl FnMut(i64) -> Result<bool, E>,
) -> Result<i64, E> {
    let (mut faulted, mut held) = (-step, ample);
    let mut hints = guesses.iter().flat_map(|&guess| [guess, guess - step]);
    while held - faulted > step {
        let middle = faulted + (held - faulted) / step / 2 * step;
        let padding = hints.find(|&hint| faulted < hint && hint < held).unwrap_or(middle);
        *if is_clean(padding)? { &mut held } else { &mut faulted } = padding;
    }
    Ok(held)
}

/// The most faults that [`reach`] can take, if its guesses descend.
pub fn most_faults(step: i64, ample: i64) -> u32 {
    2 + (ample / step + 1).ilog2()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn search(guesses: &[i64], truth: i64) -> (i64, u32) {
        let mut faults = 0;
        let found = reach::<()>(guesses, 16, 16_000, |padding| {
            assert!(padding % 16 == 0 && (0..16_000).contains(&padding));
            faults += u32::from(padding < truth);
            Ok(padding >= truth)
        });
        (found.unwrap(), faults)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_guesses_give_the_true_reach(truth in 0..=1000i64, mut guesses in prop::collection::vec(-5..1100i64, 0..6)) {
            guesses.sort_unstable_by_key(|guess| -guess);
            let (found, faults) = search(&guesses.iter().map(|guess| guess * 16).collect::<Vec<_>>(), truth * 16);
            prop_assert_eq!(found, truth * 16);
            prop_assert!(faults <= most_faults(16, 16_000));
        }
    }

    #[test]
    fn a_right_guess_costs_one_fault_and_a_reach_of_zero_none() {
        assert_eq!(search(&[4800, 2928, 0], 2928), (2928, 1));
        assert_eq!(search(&[2928, 0], 0), (0, 0));
    }
}
