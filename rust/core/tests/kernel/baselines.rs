//! A pass over a baseline gives the sums of a naive loop, alike at every level and thread count.

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tensorclose_core::{
    DeviationPass, Deviations, Dtype, Execution, Layout, Scale, SliceSums, WholeSums,
};

use crate::arrays::{Array, below, encode, pick, random_number};
use crate::levels;
use crate::oracle::parts;
use crate::properties::{config, rng};

fn naive(arrays: &[Array; 3], mask: Option<&Array>, scale: Scale) -> Deviations {
    let layout = &arrays[0].layout;
    let width = layout.shape()[layout.shape().len() - 1];
    let (mut rows, mut columns) =
        (vec![SliceSums::default(); layout.numel() / width], vec![SliceSums::default(); width]);
    let mut whole = WholeSums::default();
    for index in
        (0..layout.numel()).filter(|&index| mask.is_none_or(|mask| mask.bytes(index) != [0]))
    {
        let values = arrays.each_ref().map(|array| parts(array.get(index))[0]);
        if values[1].is_finite() && values[1].abs() >= scale.ceiling {
            continue;
        }
        if !values.iter().all(|value| value.is_finite()) {
            whole.has_nonfinite = true;
            whole.has_nonfinite_baseline |= values[1].is_finite() && !values[2].is_finite();
            continue;
        }
        let binade = 2_f64.powi(values[1].abs().max(scale.least_normal).log2().floor() as i32);
        let step = binade * scale.epsilon * scale.multiplier;
        let [a, e, b] = values.map(|value| value * scale.multiplier);
        for sums in [&mut rows[index / width], &mut columns[index % width]] {
            sums.squared_error += (a - e).powi(2);
            sums.squared_baseline_error += (b - e).powi(2);
            sums.squared_expected += e * e;
            sums.squared_step += step * step;
            sums.counted += 1.0;
            sums.greatest_step = sums.greatest_step.max(step);
        }
        whole.greatest_error = whole.greatest_error.max((a - e).abs());
        whole.greatest_baseline_error = whole.greatest_baseline_error.max((b - e).abs());
        whole.bias += (a - e) * e;
        whole.baseline_bias += (b - e) * e;
        whole.squared_bias += ((a - e) * e).powi(2);
    }
    Deviations { rows, columns, whole }
}

fn check_random(seed: [u8; 32], shapes: &[&[usize]]) -> Result<(), TestCaseError> {
    use Dtype::*;
    let rng = &mut rng(seed);
    let shape = pick(rng, shapes);
    let is_dense = below(rng, 3) == 0;
    let array = |rng: &mut TestRng, dtype| match is_dense {
        true => Array::new(Layout::contiguous(dtype, shape.into()).unwrap(), 0),
        false => Array::with_random_layout(rng, dtype, shape),
    };
    let arrays: [Array; 3] = std::array::from_fn(|_| {
        let dtype = pick(rng, &[F64, F32, F32, F16, BF16, I16]);
        let mut array = array(rng, dtype);
        let specials = pick(rng, &[0, 0, 1]);
        for index in 0..array.layout.numel() {
            let value = match random_number(rng) {
                special if !special.is_finite() && specials == 1 => special,
                value if value.abs() < 1e4 && value.abs() > 1e-30 => value,
                _ => 0.0,
            };
            array.set(index, encode(dtype, [value, 0.0], 0));
        }
        array
    });
    let mask = (below(rng, 2) == 0).then(|| {
        let mut mask = array(rng, Bool);
        (0..mask.layout.numel()).for_each(|index| mask.set(index, vec![pick(rng, &[0, 1, 200])]));
        mask
    });
    let multiplier = pick(rng, &[1.0, 1.0, 0.25]);
    let ceiling = pick(rng, &[f64::INFINITY, f64::INFINITY, 64.0]);
    let scale = Scale { multiplier, epsilon: 1.0 / 1024.0, least_normal: 1.0 / 16384.0, ceiling };
    check(&arrays, mask.as_ref(), scale, below(rng, 3) > 0)
}

pub fn check(
    arrays: &[Array; 3],
    mask: Option<&Array>,
    scale: Scale,
    wants_columns: bool,
) -> Result<(), TestCaseError> {
    let (shape, views) = (arrays[0].layout.shape(), arrays.each_ref().map(Array::view));
    let pass = DeviationPass::new(views, mask.map(Array::view), scale, wants_columns).unwrap();
    let found = pass.run(Execution::new(1)).unwrap();

    let mut wanted = naive(arrays, mask, scale);
    wanted.columns.truncate(if wants_columns { usize::MAX } else { 0 });
    prop_assert_eq!(
        (found.rows.len(), found.columns.len()),
        (wanted.rows.len(), wanted.columns.len())
    );
    let numbers = |all: &Deviations| -> Vec<f64> {
        let slices = all.rows.iter().chain(&all.columns).flat_map(|sums| sums.to_array());
        slices.chain([all.whole.squared_bias]).collect()
    };
    for (ours, theirs) in numbers(&found).into_iter().zip(numbers(&wanted)) {
        prop_assert!(
            (ours - theirs).abs() <= 1e-10 * theirs,
            "{} != {} in {:?}",
            ours,
            theirs,
            shape
        );
    }
    // These two sums cancel, so their errors are in proportion to their terms.
    let total = |field: fn(&SliceSums) -> f64| wanted.rows.iter().map(field).sum::<f64>().sqrt();
    let errors = total(|sums| sums.squared_error) + total(|sums| sums.squared_baseline_error);
    let slack = 1e-10 * errors * total(|sums| sums.squared_expected);
    let WholeSums { bias, baseline_bias, squared_bias, .. } = found.whole;
    prop_assert!((bias - wanted.whole.bias).abs() <= slack);
    prop_assert!((baseline_bias - wanted.whole.baseline_bias).abs() <= slack);
    prop_assert_eq!(found.whole, WholeSums { bias, baseline_bias, squared_bias, ..wanted.whole });

    for (level, threads) in levels().into_iter().zip([2, 3, 5].into_iter().cycle()) {
        let execution = Execution { level, bytes_per_thread: 1, ..Execution::new(threads) };
        prop_assert_eq!(&pass.run(execution).unwrap(), &found, "{:?}", level);
    }
    Ok(())
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn small_arrays(seed: [u8; 32]) {
        check_random(seed, &[&[1], &[3], &[16], &[7, 1], &[5, 9], &[70, 18], &[3, 1, 5, 2], &[2, 515], &[1030]])?;
    }
}

proptest! {
    #![proptest_config(config(10))]

    #[test]
    fn arrays_of_several_tasks(seed: [u8; 32]) {
        check_random(seed, &[&[150_001], &[523, 601], &[3, 70_001], &[90_001, 3]])?;
    }
}
