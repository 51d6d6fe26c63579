//! Any dtypes, layouts, values, SIMD level and thread count give the reference's summary.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRng};
use tensorclose_core::{Comparison, Criteria, Dtype, Execution, Screening, screen};

use crate::arrays::{Array, below, encode, pick, random_options, set_pair, tolerance};
use crate::levels;
use crate::reference::{self, Options};

pub fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

pub fn rng(seed: [u8; 32]) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &seed)
}

pub fn random_dtypes(rng: &mut TestRng) -> [Dtype; 2] {
    let all: Vec<_> = Dtype::all().collect();
    // The many one-byte floats come last, and behave alike.
    let mut draw = || {
        let choices = if below(rng, 6) == 0 { &all[..] } else { &all[..17] };
        pick(rng, choices)
    };
    let dtypes = [draw(), draw()];
    if below(rng, 3) == 0 { dtypes } else { [dtypes[0]; 2] }
}

pub fn check(actual: &Array, expected: &Array, options: Options) -> Result<(), TestCaseError> {
    let dtype = actual.layout.dtype().promote(expected.layout.dtype());
    let pairs = (0..actual.layout.numel()).map(|index| (actual.get(index), expected.get(index)));
    let wanted = reference::summarize(dtype, pairs, options);
    let comparison = Comparison::new(actual.view(), expected.view(), tolerance(options)).unwrap();
    let criteria = Criteria::of(tolerance(options));
    let leaf = [Screening::new([actual.view(), expected.view()], None, criteria).unwrap()];
    for level in levels() {
        for threads in [1, 2, 5] {
            let execution = || Execution { level, bytes_per_thread: 1, ..Execution::new(threads) };
            let case = (level, threads, &actual.layout, &expected.layout, options);
            prop_assert_eq!(comparison.summarize(execution()), Ok(wanted), "{:?}", case);
            prop_assert_eq!(
                screen(&leaf, execution()).unwrap()[0],
                wanted.mismatches == 0,
                "{:?}",
                case
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(config(6000))]

    #[test]
    fn small_arrays_near_the_tolerance(seed: [u8; 32]) {
        let rng = &mut rng(seed);
        let shape: Vec<_> = (0..below(rng, 5)).map(|_| pick(rng, &[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 9, 17])).collect();
        let [mut actual, mut expected] = random_dtypes(rng).map(|dtype| Array::with_random_layout(rng, dtype, &shape));
        let options = random_options(rng);
        for index in 0..actual.layout.numel() {
            let share = pick(rng, &[0.0, 0.5, 1.0, 1.0, 3.0]);
            set_pair(rng, [&mut actual, &mut expected], index, options, share);
        }
        check(&actual, &expected, options)?;
    }

    /// Nothing else in the block sends it to the exact rule, so the screen decides.
    #[test]
    fn one_borderline_pair_at_every_offset(seed: [u8; 32]) {
        let rng = &mut rng(seed);
        let len = 1 + below(rng, 400);
        let [mut actual, mut expected] = random_dtypes(rng).map(|dtype| {
            let mut array = Array::new(tensorclose_core::Layout::contiguous(dtype, [len][..].into()).unwrap(), below(rng, 3));
            let one = encode(dtype, [1.0, 0.0], 0);
            (0..len).for_each(|index| array.set(index, one.clone()));
            array
        });
        let (options, index, share) = (random_options(rng), below(rng, len), pick(rng, &[0.9, 0.99, 1.0, 1.0, 1.01]));
        set_pair(rng, [&mut actual, &mut expected], index, options, share);
        check(&actual, &expected, options)?;
    }
}

proptest! {
    #![proptest_config(config(120))]

    /// Few distinct values, so that every maximum is a tie across blocks, tiles and threads.
    #[test]
    fn large_arrays_full_of_ties(seed: [u8; 32]) {
        let rng = &mut rng(seed);
        let shapes: [&[usize]; 6] = [&[300_001], &[523, 611], &[3, 70, 33, 41], &[90_001, 3], &[2, 140_003], &[6; 7]];
        let shape = pick(rng, &shapes);
        let rarity = pick(rng, &[2, 1000, 100_000]);
        let quiet_start = pick(rng, &[0, 1, 150_000]);
        let [actual, expected] = random_dtypes(rng).map(|dtype| {
            let mut array = Array::with_random_layout(rng, dtype, shape);
            let values = [1.0, 2.0, 4.0].map(|value| encode(dtype, [value, 0.0], 0));
            for index in 0..array.layout.numel() {
                let choice = if index >= quiet_start && below(rng, rarity) == 0 { below(rng, 3) } else { 0 };
                array.set(index, values[choice].clone());
            }
            array
        });
        check(&actual, &expected, Options { rtol: 0.0, atol: pick(rng, &[0.0, 1.0]), ..random_options(rng) })?;
    }
}
