use fearless_simd::Level;
use num_traits::{AsPrimitive, One, Zero, float::FloatCore};

use super::{Rule, Tolerance};
use crate::decode::Block;
use crate::pairs::{GROUP, Group, Pairs};
use crate::precision::{Float, Precision};
use crate::{Dtype, Magnitude};

#[derive(Clone, Copy)]
pub(crate) struct Real<P: Precision> {
    pub(super) rtol: P::Float,
    pub(super) atol: P::Float,
    pub(super) equal_nan: bool,
    /// Two keys above this are NaNs that match. A flag in its place would narrow the vectors.
    last_key: <P::Float as Float>::Key,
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

    /// For a half type: so many steps between two finite values are always close.
    ///
    /// A step between normal values is at most `epsilon` times the larger, so `k` steps make
    /// `err <= k * epsilon * (|e| + err)`, which is within `rtol * |e|` for the `k` below. Rounding
    /// both sides keeps that order. Subnormal steps, and values that the CPU flushes to zero, must
    /// fit into `atol`. Since `k * epsilon < 1`, the patterns of opposite signs are further apart.
    fn half_steps(&self) -> u16 {
        let (epsilon, least_step) = (2.0 * P::ROUNDING_ERROR.0, 2.0 * P::ROUNDING_ERROR.1);
        let (rtol, atol): (f64, f64) = (self.rtol.as_(), self.atol.as_());
        // An infinite `rtol` fails against zero, and a huge one overflows.
        if rtol > 1.0 || atol < 4.0 * f64::from(f32::MIN_POSITIVE) {
            return 0;
        }
        (rtol / (1.0 + rtol) / epsilon * (1.0 - 1e-9)).min(atol / least_step) as u16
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

/// What must be added to `allowed` to reach `error`, even once the sum is rounded.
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
            false => P::round_double(tolerance.atol),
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
        let error = (actual - expected).abs();
        let allowed = expected.abs() * self.screen_rtol + self.screen_atol;
        // A cap stands for the test that `error` is finite. It must let NaN through.
        (actual == expected) | (error <= if allowed > P::MAX { P::MAX } else { allowed })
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
    fn differences(actual: P::Float, expected: P::Float) -> (Self::Absolute, Self::Relative) {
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
