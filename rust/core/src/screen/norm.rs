//! The screen for `max_rel_l2`, the limit on `‖actual - expected‖ / ‖expected‖`.
//!
//! It adds up squares, in float32 if that holds the stored values, and clears a leaf only if the
//! ratio stays below the limit by [`MARGIN`]. Under a limit of 0.01, it clears a ratio of 0.009998
//! and leaves 0.0099995 to a measurement. The margin covers all rounding:
//!
//! - A square carries three roundings. In a block of complex numbers it then passes through at most
//!   `2 * BLOCK / GROUP + 6` = 262 additions in float32. No term is negative, so a sum errs by less
//!   than `266 * 2^-24 < 2e-5` of itself.
//! - Blocks are added in float64, at 2^-53 each. Even 2^36 blocks add less than 1e-5.
//! - So the ratio of two sums errs by less than 6e-5, and its root by less than 3e-5.
//! - Underflow errs by an amount and not by a share. Each sum is moved to the safe side by the most
//!   that it can have lost or gained in that way.
//! - An overflow leaves a sum infinite, and an infinite sum clears nothing.

use std::ops::AddAssign;

use bytemuck::Pod;
use fearless_simd::Level;

use crate::Dtype;
use crate::pairs::{GROUP, Group, Pairs, all};
use crate::precision::{Brain, Double, Float, Half, Single};
use crate::rule::{Complex, Real, Rule, has_huge_integers};

/// The share of the limit that is given up: 3e-5 for this screen, and the rest for a measurement.
const MARGIN: f64 = 1e-4;

/// The sums of `|actual - expected|²` and of `|expected|²` over the finite pairs.
///
/// But for rounding, `errors` is never too small and `expected` is never too large. `errors` is
/// zero only if all those pairs are equal.
#[derive(Clone, Copy, Default)]
pub(super) struct Squares {
    errors: f64,
    expected: f64,
}

impl Squares {
    /// Stands for sums that could not be bounded.
    const UNKNOWN: Self = Self { errors: f64::INFINITY, expected: 0.0 };

    /// Whether the relative L2 error is certainly at most `limit`.
    pub fn are_within(self, limit: f64) -> bool {
        if self.errors == 0.0 {
            return limit >= 0.0;
        }
        // Against an `expected` of zeros only equality passes, even under an infinite limit.
        self.errors.is_finite()
            && self.expected.is_finite()
            && self.expected > 0.0
            && self.errors.sqrt() / self.expected.sqrt() <= limit * (1.0 - MARGIN)
    }
}

impl AddAssign for Squares {
    fn add_assign(&mut self, other: Self) {
        self.errors += other.errors;
        self.expected += other.expected;
    }
}

/// Room for the decoded values of both sides.
#[derive(Default)]
pub(super) struct Scratch {
    singles: [Vec<f32>; 2],
    doubles: [Vec<f64>; 2],
}

/// The squares of one block, and whether all its pairs are certainly finite.
pub(super) fn squares(level: Level, pairs: Pairs<'_>, scratch: &mut Scratch) -> (Squares, bool) {
    let (dtypes, Scratch { singles, doubles }) = (pairs.dtypes(), scratch);
    // The rules serve only to decode. Each of these holds the stored values without rounding.
    match (dtypes, dtypes.into_iter().all(fits_single), dtypes.into_iter().any(Dtype::is_complex)) {
        _ if has_huge_integers(pairs.blocks) => (Squares::UNKNOWN, false),
        ([Dtype::F16, Dtype::F16], ..) => sum::<Real<Half>, f32>(level, pairs, singles),
        ([Dtype::BF16, Dtype::BF16], ..) => sum::<Real<Brain>, f32>(level, pairs, singles),
        (_, true, false) => sum::<Real<Single>, f32>(level, pairs, singles),
        (_, true, true) => sum::<Complex<Single>, f32>(level, pairs, singles),
        (_, false, false) => sum::<Real<Double>, f64>(level, pairs, doubles),
        (_, false, true) => sum::<Complex<Double>, f64>(level, pairs, doubles),
    }
}

/// Whether float32 holds every value of a dtype.
fn fits_single(dtype: Dtype) -> bool {
    dtype.part().size() <= if dtype.is_integer() { 2 } else { 4 }
}

/// Like [`squares`], for values that `R` decodes into one or two floats of type `F`.
fn sum<R: Rule<Value: Pod>, F: Float>(
    level: Level,
    pairs: Pairs<'_>,
    scratch: &mut [R::Scratch; 2],
) -> (Squares, bool) {
    let mut lanes = Lanes::<F>::new();
    R::leading(
        level,
        pairs,
        scratch,
        #[inline(always)]
        |actual, expected| {
            let [actual, expected]: [&[Group<F>]; 2] =
                [bytemuck::cast_slice(actual), bytemuck::cast_slice(expected)];
            for (actual, expected) in actual.iter().zip(expected) {
                lanes.add(*actual, *expected);
            }
            true
        },
    );

    let parts = size_of::<R::Value>() / size_of::<F>();
    // A square and its addition each err by less than the least normal number if they underflow,
    // even on a CPU that flushes them to zero.
    let underflow = (2 * parts * pairs.len) as f64 * F::min_positive_value().as_();
    let squares = Squares {
        errors: if lanes.are_equal { 0.0 } else { total(lanes.errors) + underflow },
        // A complex number with one finite part does not count at all, but that part was added.
        expected: match parts > 1 && !lanes.are_finite {
            true => 0.0,
            false => (total(lanes.expected) - underflow).max(0.0),
        },
    };
    (squares, lanes.are_finite)
}

/// The running sums of one block, kept apart for each place in a group so that they vectorize.
struct Lanes<F> {
    errors: Group<F>,
    expected: Group<F>,
    are_finite: bool,
    /// Whether all finite pairs are equal. A sum of zero does not show that, since squares
    /// underflow.
    are_equal: bool,
}

impl<F: Float> Lanes<F> {
    fn new() -> Self {
        let zeros = [F::zero(); GROUP];
        Self { errors: zeros, expected: zeros, are_finite: true, are_equal: true }
    }

    #[inline(always)]
    fn add(&mut self, mut actual: Group<F>, mut expected: Group<F>) {
        // A difference is finite only if both values are, and most groups need no closer look.
        if !all(&actual, &expected, |a, e| (a - e).is_finite()) {
            self.are_finite = false;
            for (a, e) in actual.iter_mut().zip(&mut expected) {
                (*a, *e) =
                    if a.is_finite() & e.is_finite() { (*a, *e) } else { Default::default() };
            }
        }
        self.are_equal = self.are_equal && all(&actual, &expected, |a, e| a == e);
        for lane in 0..GROUP {
            let (error, size) = (actual[lane] - expected[lane], expected[lane]);
            self.errors[lane] = self.errors[lane] + error * error;
            self.expected[lane] = self.expected[lane] + size * size;
        }
    }
}

/// The sum of all lanes, added in pairs.
fn total<F: Float>(mut lanes: Group<F>) -> f64 {
    let mut width = GROUP;
    while width > 1 {
        width /= 2;
        for lane in 0..width {
            lanes[lane] = lanes[lane] + lanes[lane + width];
        }
    }
    lanes[0].as_()
}
