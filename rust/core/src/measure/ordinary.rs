//! The quick loops for an ordinary block: real, unmasked, finite, and with no need of scaling.
//!
//! They fill the same columns as `Columns::classify`, which takes every other block.

use fearless_simd::{Simd, f64x4, prelude::*};
use num_traits::{AsPrimitive, Zero};

use super::columns::{ABSENT, Columns, Totals, bits};
use super::sums::{self, Sums};
use crate::decode::Block;
use crate::precision::{Float, power_of_two};
use crate::prefetch::prefetch;
use crate::rule::Rule;

const LANES: usize = 4;
/// The elements between two requests for memory.
const RUN: usize = 64;
/// A sum of squares from here up has lost nothing that matters to underflow.
const LEAST_SUM: f64 = power_of_two(-900);

/// Fills `failed`, and returns their number and the greatest shortfall.
#[inline(always)]
pub(super) fn judge<R: Rule>(
    rule: R,
    enforced: bool,
    [actual, expected]: [&[R::Value]; 2],
    failed: &mut [bool],
) -> (u32, f64) {
    let pairs = || actual.iter().zip(expected).map(|(&a, &e)| (a, e));
    let (mut cleared, mut greatest) = (true, Default::default());
    for (a, e) in pairs() {
        cleared &= rule.clears(a, e);
        let shortfall = rule.shortfall(a, e);
        let needed = if shortfall <= Zero::zero() { Zero::zero() } else { shortfall };
        greatest = needed.key().max(greatest);
    }
    let mut count = 0_u32;
    if cleared || !enforced {
        failed.fill(false);
    } else {
        for (failed, (a, e)) in failed.iter_mut().zip(pairs()) {
            *failed = !rule.close(a, e);
            count = count.wrapping_add(u32::from(*failed));
        }
    }
    (count, R::Shortfall::from_key(greatest).as_())
}

struct Lanes<S: Simd> {
    sums: [f64x4<S>; 5],
    error: f64x4<S>,
    relative_error: f64x4<S>,
    least_product: f64x4<S>,
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    fn add(&mut self, simd: S, actual: &[f64], expected: &[f64]) -> [[f64; LANES]; 2] {
        let (a, e) = (f64x4::from_slice(simd, actual), f64x4::from_slice(simd, expected));
        let (d, product, sums) = (a - e, a * e, self.sums);
        self.sums =
            [sums[0] + d * d, sums[1] + a * a, sums[2] + e * e, sums[3] + product, sums[4] + d];
        let is_zero = e.simd_eq(f64x4::splat(simd, 0.0));
        let (error, relative) =
            (d.abs(), is_zero.select(f64x4::splat(simd, ABSENT), (d / e).abs()));
        self.error = self.error.max(error);
        self.relative_error = self.relative_error.max(relative);
        self.least_product = self.least_product.min(product.abs());
        [error.into(), relative.into()]
    }
}

/// Fills the columns of errors. It returns None if the block proves not to be ordinary.
#[inline(always)]
pub(super) fn measure<S: Simd>(
    simd: S,
    blocks: [Block<'_>; 2],
    [actual, expected]: [&[f64]; 2],
    columns: &mut Columns,
) -> Option<(Totals, Sums)> {
    let splat = |value| f64x4::splat(simd, value);
    let mut lanes = Lanes {
        sums: [splat(0.0); 5],
        error: splat(0.0),
        relative_error: splat(ABSENT),
        least_product: splat(1.0),
    };
    let [(a, a_rest), (e, e_rest)] = [actual.as_chunks::<LANES>(), expected.as_chunks()];
    let errors = columns.errors.as_chunks_mut().0;
    let relative_errors = columns.relative_errors.as_chunks_mut().0;
    for first in (0..a.len()).step_by(RUN / LANES) {
        let run = first..a.len().min(first + RUN / LANES);
        // Spread over this long loop, the next block arrives without a wait.
        for block in blocks {
            let bytes = block.slice(first * LANES, run.len() * LANES).bytes;
            prefetch(simd.level(), bytes, block.bytes.len());
        }
        let results = errors[run.clone()].iter_mut().zip(&mut relative_errors[run.clone()]);
        for ((a, e), (errors, relative)) in a[run.clone()].iter().zip(&e[run]).zip(results) {
            [*errors, *relative] = lanes.add(simd, a, e);
        }
    }
    if !a_rest.is_empty() {
        // Pairs of zeros add to no sum and to no maximum.
        let mut padded = [[0.0; LANES]; 2];
        padded[0][..a_rest.len()].copy_from_slice(a_rest);
        padded[1][..e_rest.len()].copy_from_slice(e_rest);
        [errors[a.len()], relative_errors[a.len()]] = lanes.add(simd, &padded[0], &padded[1]);
    }

    let fold = |vector: f64x4<S>, combine: fn(f64, f64) -> f64| {
        combine(combine(vector[0], vector[1]), combine(vector[2], vector[3]))
    };
    let sums = lanes.sums.map(|sum| fold(sum, |one, other| one + other));
    let error = fold(lanes.error, f64::max);
    // A NaN, an infinity or an overflow shows in these sums. So does a sum that underflow has eaten.
    let is_sound = |sum: f64| (LEAST_SUM..1.0 / LEAST_SUM).contains(&sum);
    let all_zero = |values: &[f64]| values.iter().fold(true, |all, &value| all & (value == 0.0));
    let ordinary = (is_sound(sums[0]) || error == 0.0)
        && (is_sound(sums[1]) || all_zero(actual))
        && (is_sound(sums[2]) || all_zero(expected));
    let totals = Totals {
        kept: actual.len() as u64,
        error: bits(error),
        relative_error: bits(fold(lanes.relative_error, f64::max)),
        may_be_odd: fold(lanes.least_product, f64::min) == 0.0,
        ..Totals::default()
    };
    ordinary.then(|| (totals, sums::widened(sums)))
}
