//! A measurement gives the verdicts of a comparison, and the same metrics however it runs.

use proptest::prelude::*;
use tensorclose_core::{Comparison, Criteria, Dtype, Execution, Measurement, Metrics, measure};

use crate::arrays::{Array, below, pick, random_options, set_pair, tolerance};
use crate::levels;
use crate::properties::{config, random_dtypes, rng};

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn any_level_and_thread_count(seed: [u8; 32]) {
        let rng = &mut rng(seed);
        let shapes: [&[usize]; 7] = [&[], &[0, 2], &[1, 1], &[700], &[9, 1, 33], &[150, 3], &[420, 330]];
        let sizes = if below(rng, 25) == 0 { &shapes[6..] } else { &shapes[..6] };
        let shape = pick(rng, sizes);
        let [mut actual, mut expected] = random_dtypes(rng).map(|dtype| Array::with_random_layout(rng, dtype, shape));
        let mut mask = Array::with_random_layout(rng, Dtype::Bool, shape);
        let options = random_options(rng);
        let all_finite = below(rng, 3) > 0;
        for index in 0..actual.layout.numel() {
            let share = pick(rng, &[0.0, 0.5, 1.0, 3.0]);
            set_pair(rng, [&mut actual, &mut expected], index, options, share);
            while all_finite && !(actual.is_moderate(index) && expected.is_moderate(index)) {
                set_pair(rng, [&mut actual, &mut expected], index, options, 0.0);
            }
            mask.set(index, vec![1]);
        }

        let (views, tolerance) = ([actual.view(), expected.view()], tolerance(options));
        let criteria = Criteria::of(tolerance);
        let masked = below(rng, 2) == 0;
        let measurement = [Measurement::new(views, masked.then(|| mask.view()), criteria, None).unwrap()];
        let metrics = measure(&measurement, Execution::new(1)).unwrap().remove(0);
        let summary = Comparison::new(views[0], views[1], tolerance).unwrap().summarize(Execution::new(1)).unwrap();
        prop_assert_eq!((metrics.numel, metrics.mismatches), (actual.layout.numel(), summary.mismatches));
        prop_assert_eq!(metrics.places.cells().map(|(_, count)| count).sum::<usize>(), summary.mismatches);
        prop_assert_eq!(metrics.summary, (!masked).then_some(summary));
        // A mask keeps every block from the quick loops, whose metrics must be the same.
        let general = measure(&[Measurement::new(views, Some(mask.view()), criteria, None).unwrap()], Execution::new(1)).unwrap().remove(0);
        prop_assert_eq!(&Metrics { sums: metrics.sums, summary: metrics.summary, ..general.clone() }, &metrics);
        let squares = |sums: tensorclose_core::Sums| [sums.squared_error, sums.squared_actual, sums.squared_expected];
        for (one, other) in squares(general.sums).iter().zip(&squares(metrics.sums)) {
            let aligned = other.value * 2_f64.powi(other.exponent - one.exponent);
            prop_assert!(one.value == other.value || (aligned / one.value - 1.0).abs() < 1e-12, "{:?} {:?}", one, other);
        }
        for level in levels() {
            let execution = Execution { level, bytes_per_thread: 1, ..Execution::new(3) };
            prop_assert_eq!(&measure(&measurement, execution).unwrap()[0], &metrics, "{:?}", level);
        }
    }
}
