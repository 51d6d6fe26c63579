//! The rule for real floats, and for the integers that a float holds.

use fearless_simd::Level;
use num_traits::{AsPrimitive, One, Zero, float::FloatCore};

use super::{Rule, Tolerance};
use crate::decode::Block;
use crate::pairs::{GROUP, Group, Pairs};
use crate::precision::{Float, Precision};
use crate::{Dtype, Magnitude};

/// A tolerance in the arithmetic of `P`.
#[derive(Clone, Copy)]
pub(crate) struct Real<P: Precision> {
    pub(super) rtol: P::Float,
    pub(super) atol: P::Float,
    pub(super) equal_nan: bool,
    /// The greatest key that does not match as a NaN. It stands for `equal_nan` in the loops, where
    /// a flag would make the compiler use narrower vectors.
    last_key: <P::Float as Float>::Key,
    /// The tolerances of the screen, from [`tighten`].
    screen_rtol: P::Float,
    screen_atol: P::Float,
}

impl<P: Precision> Real<P> {
    /// A difference within which any two integers are close: `atol`, rounded down.
    ///
    /// The allowed error is `atol` plus a term that is not negative, and rounding keeps the order
    /// of both sides. An infinite `rtol` is the exception: against zero, that term is NaN.
    pub(super) fn sure_difference(&self) -> u64 {
        if self.rtol.is_finite() { self.atol.as_() as u64 } else { 0 }
    }

    /// A number of steps within which any two finite values of a half type are close.
    ///
    /// A step between normal values is at most `epsilon` times the larger, so `k` steps make
    /// `err <= k * epsilon * (|e| + err)`. That is within `rtol * |e|` as long as
    /// `k * epsilon <= rtol / (1 + rtol)`, and rounding both sides keeps their order. A step
    /// between subnormal values has a fixed size instead, so `k` of those must fit into `atol`.
    fn half_steps(&self) -> u16 {
        let (epsilon, least_step) = (2.0 * P::ROUNDING_ERROR.0, 2.0 * P::ROUNDING_ERROR.1);
        let (rtol, atol): (f64, f64) = (self.rtol.as_(), self.atol.as_());
        // A CPU that flushes subnormals to zero moves each of both values, the error and the
        // allowed error by less than the least normal number.
        let flushed = 4.0 * f64::from(f32::MIN_POSITIVE);
        // An infinite `rtol` fails against zero, and a huge one overflows.
        if rtol > 1.0 || atol < flushed {
            return 0;
        }
        // Far more than the rounding of this quotient, which must not lift it to a whole number.
        const SLACK: f64 = 1e-9;
        (rtol / (1.0 + rtol) / epsilon * (1.0 - SLACK)).min(atol / least_step) as u16
    }
}

/// The tolerances at which the screen may leave out the rule's three roundings to `P`.
///
/// With `p = |e| * rtol` and `q = |e| * screen_rtol`, the rule wants `R(err) <= R(R(p) + atol)`
/// and the screen has shown `err <= q + screen_atol`. Rounding is monotonic, so it is enough that
/// `q + screen_atol <= R(p) + atol`. Where `p` is normal in `P`, `R(p) >= p * (1 - relative) >= q`,
/// since `screen_rtol` gives up twice that share. Where it is subnormal, `R(p) >= q - absolute`,
/// and `screen_atol` gives up at least `absolute`.
fn tighten<P: Precision>(rtol: P::Float, atol: P::Float) -> (P::Float, P::Float) {
    let (relative, absolute) = P::ROUNDING_ERROR;
    if relative == 0.0 {
        return (rtol, atol);
    }
    let screen_rtol = match rtol.is_subnormal() {
        // Too few bits are left to take a share away.
        true => Zero::zero(),
        false => rtol * Float::of(1.0 - 2.0 * relative),
    };
    let lowered = (atol.as_() - absolute) as f32;
    (screen_rtol, Float::of(lowered.next_down()))
}

/// The amount that must be added to `allowed` to reach `error`, even once the sum is rounded.
#[inline(always)]
pub(super) fn gap<F: Float>(error: F, allowed: F, equal: bool) -> F {
    let gap = error - allowed;
    let enough = if allowed + gap < error { gap + gap.abs() * F::epsilon() } else { gap };
    if equal { F::zero() } else { enough }
}

impl<P: Precision> Rule for Real<P> {
    type Value = P::Float;
    type Shortfall = P::Float;
    type Scratch = Vec<P::Float>;
    type Absolute = <P::Float as Float>::Key;
    type Relative = <P::Float as Float>::Key;

    fn new(tolerance: Tolerance) -> Self {
        let rtol = Float::of(tolerance.rtol);
        let atol = match tolerance.is_zero() {
            // No error is within a negative tolerance, not even one that was flushed to zero.
            true => -P::Float::one(),
            false if tolerance.rounds_atol => P::round_double(tolerance.atol),
            false => Float::of(tolerance.atol),
        };
        let (screen_rtol, screen_atol) = tighten::<P>(rtol, atol);
        let last_key =
            if tolerance.equal_nan { P::Float::infinity() } else { P::Float::nan() }.key();
        Self { rtol, atol, equal_nan: tolerance.equal_nan, last_key, screen_rtol, screen_atol }
    }

    #[inline(always)]
    fn decode<'a>(
        level: Level,
        block: Block<'a>,
        scratch: &'a mut Self::Scratch,
    ) -> &'a [P::Float] {
        block.reals::<P>(level, scratch)
    }

    #[inline(always)]
    fn is_finite(value: Self::Value) -> bool {
        value.is_finite()
    }

    #[inline(always)]
    fn close(&self, actual: P::Float, expected: P::Float) -> bool {
        let same = (actual == expected) | (actual.key().min(expected.key()) > self.last_key);
        let error = P::round((actual - expected).abs());
        let allowed = P::round(P::round(expected.abs() * self.rtol) + self.atol);
        same | ((error <= allowed) & (error <= P::MAX))
    }

    #[inline(always)]
    fn clears(&self, actual: P::Float, expected: P::Float) -> bool {
        (actual == expected) | self.clears_by_error(actual, expected)
    }

    #[inline(always)]
    fn clears_by_error(&self, actual: P::Float, expected: P::Float) -> bool {
        let error = (actual - expected).abs();
        let allowed = expected.abs() * self.screen_rtol + self.screen_atol;
        // The cap keeps out an infinite error. Unlike `min`, it lets a NaN through, to fail.
        error <= if allowed > P::MAX { P::MAX } else { allowed }
    }

    fn sure_steps(&self, dtype: Dtype) -> Option<u64> {
        match dtype {
            Dtype::F16 | Dtype::BF16 => Some(self.half_steps().into()),
            // Equal bits are enough for most, and spare them a look-up in a table.
            Dtype::Mini(_) => Some(0),
            _ if dtype.is_integer() => Some(self.sure_difference()),
            _ => None,
        }
    }

    /// Widens halves group by group, so that they stay in registers.
    #[inline(always)]
    fn leading(
        level: Level,
        pairs: Pairs<'_>,
        scratch: &mut [Self::Scratch; 2],
        mut test: impl FnMut(&Group<P::Float>, &Group<P::Float>) -> bool,
    ) -> usize {
        if const { P::DTYPE.size() != 2 } || pairs.dtypes() != [P::DTYPE; 2] {
            return pairs.leading_decoded(level, Self::decode, scratch, test);
        }
        pairs.leading_stored::<u16>(
            level,
            #[inline(always)]
            move |level, actual, expected| {
                let [mut a, mut e] = [[P::Float::zero(); GROUP]; 2];
                Block { dtype: P::DTYPE, bytes: bytemuck::bytes_of(actual) }
                    .convert::<P>(level, &mut a);
                Block { dtype: P::DTYPE, bytes: bytemuck::bytes_of(expected) }
                    .convert::<P>(level, &mut e);
                test(&a, &e)
            },
        )
    }

    #[inline(always)]
    fn differences(
        &self,
        actual: P::Float,
        expected: P::Float,
    ) -> (Self::Absolute, Self::Relative) {
        let absolute = P::round((actual - expected).abs());
        // Rounding `expected` shows an integer that overflowed as infinite.
        (absolute.key(), P::round(absolute / P::round(expected.abs())).key())
    }

    #[inline(always)]
    fn shortfall(&self, actual: P::Float, expected: P::Float) -> P::Float {
        let error = P::round((actual - expected).abs());
        gap(error, P::round(expected.abs() * self.rtol), actual == expected)
    }

    fn representable(atol: f64) -> f64 {
        P::round_up(atol)
    }

    fn magnitudes(absolute: Self::Absolute, relative: Self::Relative) -> (Magnitude, Magnitude) {
        let magnitude = |key| Magnitude::Float(P::Float::from_key(key).as_());
        (magnitude(absolute), magnitude(relative))
    }
}
