//! The rule for two integers, of which a float may not hold one.
//!
//! torch compares integers as float32, in which 2^24 + 1 equals 2^24. This rule follows torch as
//! long as the float holds both values, and beyond that it subtracts exactly.

use fearless_simd::Level;
use num_traits::AsPrimitive;

use super::real::gap;
use super::{Real, Rule, Tolerance};
use crate::decode::Block;
use crate::precision::{Float, Precision};
use crate::{Dtype, Magnitude};

/// Integers of any width and sign, with `P` as the float that torch would compare them in.
#[derive(Clone, Copy)]
pub(crate) struct Integer<P: Precision> {
    in_floats: Real<P>,
    tolerance: Tolerance,
}

impl<P: Precision> Integer<P> {
    /// Whether the float holds an integer exactly.
    fn holds(integer: i128) -> bool {
        let magnitude = integer.unsigned_abs() as u64;
        magnitude.leading_zeros() + magnitude.trailing_zeros() + <P::Float as Float>::DIGITS
            >= u64::BITS
    }
}

/// The nearest float. It avoids converting 128 bits, a slow library call that few values need.
#[inline(always)]
pub(crate) fn to_float<F: Float>(integer: i128) -> F {
    #[cold]
    #[inline(never)]
    fn wide<F: Float>(integer: i128) -> F {
        F::of(integer)
    }
    i64::try_from(integer).map_or_else(|_| wide(integer), F::of)
}

/// The least float64 that is not below a distance.
pub(super) fn round_up(distance: i128) -> f64 {
    let nearest = to_float::<f64>(distance);
    let is_exact = distance >> f64::MANTISSA_DIGITS == 0;
    if is_exact || nearest as i128 >= distance { nearest } else { nearest.next_up() }
}

impl<P: Precision> Rule for Integer<P> {
    type Value = i128;
    type Shortfall = f64;
    type Scratch = Vec<i128>;
    type Absolute = u128;
    type Relative = <P::Float as Float>::Key;

    fn new(tolerance: Tolerance) -> Self {
        Self { in_floats: Real::new(tolerance), tolerance }
    }

    fn decode<'a>(_: Level, block: Block<'a>, scratch: &'a mut Self::Scratch) -> &'a [i128] {
        block.integers(scratch)
    }

    #[inline(always)]
    fn is_finite(_: Self::Value) -> bool {
        true
    }

    #[inline(always)]
    fn close(&self, actual: i128, expected: i128) -> bool {
        if actual == expected || self.tolerance.is_zero() {
            return actual == expected;
        }
        if Self::holds(actual) && Self::holds(expected) {
            return self.in_floats.close(to_float(actual), to_float(expected));
        }
        let allowed = self.tolerance.allowed(to_float::<f64>(expected).abs());
        // The cast rounds down, and turns NaN into 0.
        actual.abs_diff(expected) <= allowed as u128
    }

    #[inline(always)]
    fn clears(&self, actual: i128, expected: i128) -> bool {
        self.close(actual, expected)
    }

    /// Each of the two branches of `close` allows at least its own rounding of `atol`.
    fn sure_steps(&self, _: Dtype) -> Option<u64> {
        Some(self.in_floats.sure_difference().min(self.tolerance.atol as u64))
    }

    #[inline(always)]
    fn differences(&self, actual: i128, expected: i128) -> (u128, Self::Relative) {
        let absolute = actual.abs_diff(expected);
        (absolute, (to_float::<P::Float>(absolute as i128) / to_float(expected)).key())
    }

    #[inline(always)]
    fn shortfall(&self, actual: i128, expected: i128) -> f64 {
        if Self::holds(actual) && Self::holds(expected) {
            return self.in_floats.shortfall(to_float(actual), to_float(expected)).as_();
        }
        let error = round_up((actual - expected).abs());
        gap(error, to_float::<f64>(expected).abs() * self.tolerance.rtol, actual == expected)
    }

    fn representable(atol: f64) -> f64 {
        P::round_up(atol)
    }

    fn magnitudes(absolute: u128, relative: Self::Relative) -> (Magnitude, Magnitude) {
        (Magnitude::Integer(absolute), Magnitude::Float(P::Float::from_key(relative).as_()))
    }
}
