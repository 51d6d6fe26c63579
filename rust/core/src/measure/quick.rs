//! The totals of a block of real numbers, from one loop with no special cases.
//!
//! The loop does not look for NaN, infinity, overflow or underflow. Each of them shows in a sum of
//! squares, so a look at three numbers afterwards tells whether the results stand.

use fearless_simd::{Level, Simd, dispatch, f64x4, prelude::*, u16x16, u64x4};

use super::histogram::{KEY_SHIFT, Keys};
use super::lanes::{Ahead, Lanes, STEP, padded};
use super::number::DecodedPairs;
use super::sums::{BlockSums, Plain, Totals};
use crate::Dtype;
use crate::decode::Block;
use crate::precision::power_of_two;

/// The elements whose keys fill one vector.
const GROUP: usize = 2 * STEP;
/// A sum of squares from here up has lost nothing that matters to underflow. One that is below the
/// inverse can be added to any number of others without overflow.
const LEAST_SUM: f64 = power_of_two(-900);
/// The sum of `actual²` follows from the other sums. Below this share of the sum of `expected²`,
/// too many of its digits cancel, and it takes a loop of its own.
const LEAST_DERIVED_SHARE: f64 = 1.0 / 64.0;

/// Fills `keys` and returns the totals, or None unless all values are finite and moderate.
pub(super) fn totals<F: Lanes>(
    level: Level,
    pairs: &DecodedPairs<'_, F>,
    keys: &mut Keys,
) -> Option<Totals> {
    let [actual, expected] = pairs.values;
    let squares = |values| dispatch!(level, simd => sum_of_squares(simd, values, pairs.stored));
    let (mut sums, error) = if pairs.are_identical {
        let sum = squares(expected);
        (
            Plain { squared_actual: sum, squared_expected: sum, product: sum, ..Plain::default() },
            0.0,
        )
    } else {
        dispatch!(level, simd => scan(simd, pairs, keys))
    };
    if sums.squared_actual < LEAST_DERIVED_SHARE * sums.squared_expected {
        sums.squared_actual = squares(actual);
    }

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
fn scan<S: Simd, F: Lanes>(simd: S, pairs: &DecodedPairs<'_, F>, keys: &mut Keys) -> (Plain, f64) {
    let [(actual, actual_rest), (expected, expected_rest)] = pairs.values.map(<[F]>::as_chunks);
    let keys = keys.slots(pairs.values[0].len().next_multiple_of(GROUP)).as_chunks_mut().0;
    // A call between the groups would push the running values out of their registers.
    let last = [padded(actual_rest), padded(expected_rest)];
    let (mut running, mut ahead) = (Running::new(simd), Ahead::of(pairs.stored[0]));
    for ((a, e), keys) in actual.iter().zip(expected).zip(&mut *keys) {
        ahead.advance(simd, a);
        running.add_group(simd, a, e).store_array(keys);
    }
    if let Some(keys) = keys.get_mut(actual.len()) {
        running.add_group(simd, &last[0], &last[1]).store_array(keys);
    }

    let squared_error = running.squared_error.reduce_sum();
    let squared_expected = (running.squared_expected[0] + running.squared_expected[1]).reduce_sum();
    let product = (running.product[0] + running.product[1]).reduce_sum();
    let squared_actual = squared_error + (2.0 * product - squared_expected);
    let sums = Plain {
        squared_error,
        squared_actual,
        squared_expected,
        product,
        error: running.error.reduce_sum(),
    };
    (sums, running.greatest_error.reduce_max())
}

/// The sum of the squares of one side. Meanwhile it asks for the blocks that follow `stored`.
#[inline(always)]
fn sum_of_squares<S: Simd, F: Lanes>(simd: S, values: &[F], stored: &[Block<'_>; 2]) -> f64 {
    /// The steps that have sums of their own, so that no addition waits for another.
    const CHAINS: usize = 4;

    let (runs, rest) = values.as_chunks::<{ CHAINS * STEP }>();
    let (last, mut sides) = (padded(rest), stored.map(Ahead::of));
    let mut chains = [[f64x4::splat(simd, 0.0); 2]; CHAINS];
    for run in runs.iter().chain([&last]) {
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
    total.reduce_sum()
}

/// The running sums and the greatest error of each lane.
struct Running<S: Simd> {
    squared_error: f64x4<S>,
    /// These two have a sum for each half of a step, so that neither half waits for the other.
    squared_expected: [f64x4<S>; 2],
    product: [f64x4<S>; 2],
    error: f64x4<S>,
    greatest_error: f64x4<S>,
}

impl<S: Simd> Running<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = f64x4::splat(simd, 0.0);
        Self {
            squared_error: zero,
            squared_expected: [zero; 2],
            product: [zero; 2],
            error: zero,
            greatest_error: zero,
        }
    }

    /// Adds a group of pairs, and returns the keys of their errors.
    #[inline(always)]
    fn add_group<F: Lanes>(
        &mut self,
        simd: S,
        actual: &[F; GROUP],
        expected: &[F; GROUP],
    ) -> u16x16<S> {
        let mut keys = u64x4::splat(simd, 0);
        for (a, e) in actual.as_chunks().0.iter().zip(expected.as_chunks().0) {
            for error in self.add_step::<F>(F::widen(simd, a), F::widen(simd, e)) {
                let mut bits = error.to_bits();
                // Only a difference of two float64 can be so small that its top bits are all zero.
                if F::DTYPE == Dtype::F64 {
                    bits |= error.simd_gt(0.0).to_vector().cast_unsigned() & (1 << KEY_SHIFT);
                }
                keys = (keys >> u16::BITS) | (bits & (u64::MAX << KEY_SHIFT));
            }
        }
        // Each lane now has every fourth key. Two shuffles transpose them into order.
        let (low, high) = keys.bitcast::<u16x16<S>>().split();
        let (low, high) = low.interleave(high);
        let (low, high) = low.interleave(high);
        low.combine(high)
    }

    /// Adds the two halves of a step, and returns their errors.
    #[inline(always)]
    fn add_step<F: Lanes>(&mut self, a: [f64x4<S>; 2], e: [f64x4<S>; 2]) -> [f64x4<S>; 2] {
        for half in 0..2 {
            self.squared_expected[half] =
                F::add_product(self.squared_expected[half], e[half], e[half]);
            self.product[half] = F::add_product(self.product[half], a[half], e[half]);
        }
        let (low, high) = (a[0] - e[0], a[1] - e[1]);
        self.squared_error += low * low + high * high;
        self.error += low + high;
        self.greatest_error = self.greatest_error.max(low.abs().max(high.abs()));
        [low.abs(), high.abs()]
    }
}
