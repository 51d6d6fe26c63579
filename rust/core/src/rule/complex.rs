//! The rule for complex numbers, whose error is the length of their difference.

use fearless_simd::Level;
use num_traits::{AsPrimitive, Zero, float::FloatCore};

use super::real::gap;
use super::{Real, Rule, Tolerance};
use crate::Magnitude;
use crate::decode::Block;
use crate::precision::{Float, Precision};

/// The real and the imaginary part.
type Parts<P> = [<P as Precision>::Float; 2];

/// A tolerance in the arithmetic of `P`, for each part.
#[derive(Clone, Copy)]
pub(crate) struct Complex<P: Precision> {
    rtol: P::Float,
    atol: P::Float,
    equal_nan: bool,
    screen_rtol: P::Float,
    screen_atol: P::Float,
}

/// The share of the tolerance that the screen uses. The rest is far more than the relative errors
/// of all roundings, in the screen and in the rule, add up to.
const SCREEN_SHARE: f64 = 0.98;
/// The number of roundings, in the screen and in the rule, whose results may be subnormal.
const SUBNORMAL_ROUNDINGS: f64 = 8.0;
/// `tan(π/8)`, rounded up.
const TANGENT: f64 = 0.4143;
/// `cos(π/4)`, rounded down.
const COSINE: f64 = 0.707;

impl<P: Precision> Complex<P> {
    #[inline(always)]
    fn length([real, imaginary]: Parts<P>) -> P::Float {
        P::round(P::round(real.abs()).hypot(P::round(imaginary.abs())))
    }

    /// The length of `actual - expected`. torch negates `expected` by a full complex product, in
    /// which an infinite part spreads NaN, and so does this.
    #[inline(always)]
    fn distance(actual: Parts<P>, expected: Parts<P>) -> P::Float {
        let zero = P::Float::zero();
        let real = actual[0] - (expected[0] + zero * expected[1]);
        let imaginary = actual[1] - (expected[1] - zero * expected[0]);
        Self::length([real, imaginary])
    }

    /// The length of `expected * rtol`.
    #[inline(always)]
    fn scaled(&self, [real, imaginary]: Parts<P>) -> P::Float {
        Self::length([real * self.rtol, imaginary * self.rtol])
    }

    #[inline(always)]
    fn equal(actual: Parts<P>, expected: Parts<P>) -> bool {
        (actual[0] == expected[0]) & (actual[1] == expected[1])
    }
}

impl<P: Precision> Rule for Complex<P> {
    type Value = Parts<P>;
    type Shortfall = P::Float;
    type Scratch = Vec<P::Float>;
    type Absolute = <P::Float as Float>::Key;
    type Relative = <P::Float as Float>::Key;

    fn new(tolerance: Tolerance) -> Self {
        let Real { atol, equal_nan, .. } = Real::<P>::new(tolerance);
        let rtol = P::round_double(tolerance.rtol);
        // Roundings of subnormal results err by an amount, not by a share.
        let subnormal_error = P::ROUNDING_ERROR.1.max(P::Float::min_positive_value().as_());
        let screen_atol = atol.as_() * SCREEN_SHARE - SUBNORMAL_ROUNDINGS * subnormal_error;
        let (screen_rtol, screen_atol) = match rtol.is_normal() || rtol.is_zero() {
            true => (rtol.as_() * SCREEN_SHARE, screen_atol),
            // A subnormal or infinite `rtol` has no share to take: the screen clears only equal
            // pairs.
            false => (0.0, -1.0),
        };
        Self {
            rtol,
            atol,
            equal_nan,
            screen_rtol: Float::of(screen_rtol),
            screen_atol: Float::of(screen_atol),
        }
    }

    #[inline(always)]
    fn decode<'a>(
        level: Level,
        block: Block<'a>,
        scratch: &'a mut Self::Scratch,
    ) -> &'a [Parts<P>] {
        block.complexes::<P>(level, scratch)
    }

    #[inline(always)]
    fn is_finite(value: Self::Value) -> bool {
        value[0].is_finite() & value[1].is_finite()
    }

    #[inline(always)]
    fn close(&self, actual: Parts<P>, expected: Parts<P>) -> bool {
        let is_nan = |[real, imaginary]: Parts<P>| real.is_nan() | imaginary.is_nan();
        let same =
            Self::equal(actual, expected) | (self.equal_nan & is_nan(actual) & is_nan(expected));
        let error = Self::distance(actual, expected);
        same | ((error <= P::round(self.scaled(expected) + self.atol)) & (error <= P::MAX))
    }

    /// Bounds each length by a regular octagon in place of the circle, so that it needs no root.
    ///
    /// For `x >= y >= 0`, the length is at most `x + tan(π/8) * y`, and at least both `x` and
    /// `cos(π/4) * (x + y)`. That bounds `|a - e|` from above and `|e|` from below, each within 9%.
    #[inline(always)]
    fn clears(&self, actual: Parts<P>, expected: Parts<P>) -> bool {
        // Where a part is NaN, so are both sides of the first `greater`, and so is `error`.
        let greater = |x, y| if x > y { x } else { y };
        let (tangent, cosine) = (P::Float::of(TANGENT), P::Float::of(COSINE));
        let (x, y) = ((actual[0] - expected[0]).abs(), (actual[1] - expected[1]).abs());
        let error = greater(x + tangent * y, y + tangent * x);
        let (x, y) = (expected[0].abs() * self.screen_rtol, expected[1].abs() * self.screen_rtol);
        let allowed = greater(greater(x, y), cosine * x + cosine * y) + self.screen_atol;
        // Below half of the greatest value, no rounding can make the exact error overflow.
        Self::equal(actual, expected) | ((error <= allowed) & (error <= P::MAX * Float::of(0.5)))
    }

    #[inline(always)]
    fn differences(
        &self,
        actual: Parts<P>,
        expected: Parts<P>,
    ) -> (Self::Absolute, Self::Relative) {
        let absolute = Self::distance(actual, expected);
        (absolute.key(), P::round(absolute / Self::length(expected)).key())
    }

    #[inline(always)]
    fn shortfall(&self, actual: Parts<P>, expected: Parts<P>) -> P::Float {
        gap(Self::distance(actual, expected), self.scaled(expected), Self::equal(actual, expected))
    }

    fn representable(atol: f64) -> f64 {
        P::round_up(atol)
    }

    fn magnitudes(absolute: Self::Absolute, relative: Self::Relative) -> (Magnitude, Magnitude) {
        Real::<P>::magnitudes(absolute, relative)
    }
}
