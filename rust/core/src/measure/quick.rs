//! The totals of a block of real numbers, from one loop with no special cases.
//!
//! The loop does not look for NaN, infinity, overflow or underflow. Each of them shows in a sum of
//! squares, so a look at three numbers afterwards tells whether the results stand.

use fearless_simd::{Level, Simd, dispatch, f64x4, prelude::*, u16x16, u64x4};

use super::histogram::{KEY_SHIFT, Keys};
use super::lanes::{Ahead, Lanes, STEP, padded};
use super::number::Pairs;
use super::sums::{BlockSums, Plain, Totals};
use crate::Dtype;
use crate::precision::power_of_two;

/// The elements whose keys fill one vector.
const GROUP: usize = 2 * STEP;
/// A sum of squares from here up has lost nothing that matters to underflow. One that is below the
/// inverse can be added to any number of others without overflow.
const LEAST_SUM: f64 = power_of_two(-900);

/// Fills `keys` and returns the totals, or None unless all values are finite and moderate.
pub(super) fn totals<F: Lanes>(
    level: Level,
    pairs: &Pairs<'_, F>,
    keys: &mut Keys,
) -> Option<Totals> {
    let (sums, error) = match pairs.are_identical {
        true => (dispatch!(level, simd => sums_of_identical(simd, pairs)), 0.0),
        false => dispatch!(level, simd => scan(simd, pairs, keys)),
    };
    let [actual, expected] = pairs.values;
    let is_moderate = |sum: f64| (LEAST_SUM..1.0 / LEAST_SUM).contains(&sum);
    // No square of a float32 underflows.
    let are_zero = |sum: f64, values: &[F]| {
        sum == 0.0
            && (F::DTYPE == Dtype::F32
                || values.iter().fold(true, |all, value| all & value.is_zero()))
    };
    let are_sound = (is_moderate(sums.squared_error) || error == 0.0)
        && (is_moderate(sums.squared_actual) || are_zero(sums.squared_actual, actual))
        && (is_moderate(sums.squared_expected) || are_zero(sums.squared_expected, expected));
    are_sound.then_some(Totals { sums: BlockSums::Plain(sums), error })
}

/// The sums and the greatest error.
#[inline(always)]
fn scan<S: Simd, F: Lanes>(simd: S, pairs: &Pairs<'_, F>, keys: &mut Keys) -> (Plain, f64) {
    let mut running = Running::new(simd);
    let mut ahead = Ahead::of(pairs.stored[0]);
    let [(actual, actual_rest), (expected, expected_rest)] = pairs.values.map(<[F]>::as_chunks);
    let keys = keys.slots(pairs.values[0].len().next_multiple_of(GROUP)).as_chunks_mut().0;
    for ((a, e), keys) in actual.iter().zip(expected).zip(&mut *keys) {
        ahead.advance(simd, a);
        running.add_group(simd, a, e).store_array(keys);
    }
    if let Some(keys) = keys.get_mut(actual.len()) {
        running.add_group(simd, &padded(actual_rest), &padded(expected_rest)).store_array(keys);
    }
    let sums = Plain {
        squared_error: running.squared_error.reduce_sum(),
        squared_actual: running.squared_actual.reduce_sum(),
        squared_expected: running.squared_expected.reduce_sum(),
        product: running.product.reduce_sum(),
        error: running.error.reduce_sum(),
    };
    (sums, running.greatest_error.reduce_max())
}

/// The sums of two sides that are the same, which need the squares of only one.
#[inline(always)]
fn sums_of_identical<S: Simd, F: Lanes>(simd: S, pairs: &Pairs<'_, F>) -> Plain {
    /// The steps that have sums of their own, so that no addition waits for another.
    const CHAINS: usize = 4;

    let mut chains = [[f64x4::splat(simd, 0.0); 2]; CHAINS];
    let mut sides = pairs.stored.map(Ahead::of);
    let (runs, rest) = pairs.values[1].as_chunks::<{ CHAINS * STEP }>();
    for run in runs.iter().chain([&padded(rest)]) {
        sides.iter_mut().for_each(|ahead| ahead.advance(simd, run));
        for (sums, step) in chains.iter_mut().zip(run.as_chunks().0) {
            let [low, high] = F::widen(simd, step);
            *sums = [F::add_product(sums[0], low, low), F::add_product(sums[1], high, high)];
        }
    }
    let mut total = f64x4::splat(simd, 0.0);
    for [low, high] in chains {
        total += low + high;
    }
    let squares = total.reduce_sum();
    Plain {
        squared_actual: squares,
        squared_expected: squares,
        product: squares,
        ..Plain::default()
    }
}

/// The running sums and the greatest error of each lane.
struct Running<S: Simd> {
    squared_error: f64x4<S>,
    squared_actual: f64x4<S>,
    squared_expected: f64x4<S>,
    product: f64x4<S>,
    error: f64x4<S>,
    greatest_error: f64x4<S>,
}

impl<S: Simd> Running<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = f64x4::splat(simd, 0.0);
        Self {
            squared_error: zero,
            squared_actual: zero,
            squared_expected: zero,
            product: zero,
            error: zero,
            greatest_error: zero,
        }
    }

    /// Adds a group of pairs, and returns the keys of their errors in no useful order.
    #[inline(always)]
    fn add_group<F: Lanes>(
        &mut self,
        simd: S,
        actual: &[F; GROUP],
        expected: &[F; GROUP],
    ) -> u16x16<S> {
        let mut keys = u64x4::splat(simd, 0);
        for (a, e) in actual.as_chunks().0.iter().zip(expected.as_chunks().0) {
            for (a, e) in F::widen(simd, a).into_iter().zip(F::widen(simd, e)) {
                let error = self.add::<F>(a, e);
                let mut bits = error.to_bits();
                // Only a difference of two float64 can be so small that its top bits are all zero.
                if F::DTYPE == Dtype::F64 {
                    bits |= error.simd_gt(0.0).to_vector().cast_unsigned() & (1 << KEY_SHIFT);
                }
                keys = (keys >> u16::BITS) | (bits & (u64::MAX << KEY_SHIFT));
            }
        }
        keys.bitcast()
    }

    /// Adds a vector of pairs, and returns their errors.
    #[inline(always)]
    fn add<F: Lanes>(&mut self, a: f64x4<S>, e: f64x4<S>) -> f64x4<S> {
        let d = a - e;
        self.squared_error += d * d;
        self.squared_actual = F::add_product(self.squared_actual, a, a);
        self.squared_expected = F::add_product(self.squared_expected, e, e);
        self.product = F::add_product(self.product, a, e);
        self.error += d;
        self.greatest_error = self.greatest_error.max(d.abs());
        d.abs()
    }
}
