//! When two elements are close, for each family of dtypes.
//!
//! A rule is scalar code without branches. The kernel inlines it into loops that are compiled once
//! for each SIMD level, so `&` and `|` stand where `&&` and `||` would.

mod complex;
mod integer;
mod real;
#[cfg(test)]
mod tests;

use fearless_simd::Level;

pub(crate) use complex::Complex;
pub(crate) use integer::{Integer, to_float};
pub(crate) use real::Real;

use crate::decode::Block;
use crate::precision::Float;
use crate::{Dtype, Error, Magnitude};

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    rtol: f64,
    atol: f64,
    pub(crate) equal_nan: bool,
    pub(crate) integers_in_double: bool,
}

impl Tolerance {
    pub fn new(rtol: f64, atol: f64, equal_nan: bool) -> Result<Self, Error> {
        if !(rtol >= 0.0 && atol >= 0.0) {
            return Err(Error::Tolerance { rtol, atol });
        }
        // `abs` turns -0.0 into 0.0.
        Ok(Self { rtol: rtol.abs(), atol: atol.abs(), equal_nan, integers_in_double: false })
    }

    /// Whether integers use float64 arithmetic, not float32: torch follows its default dtype.
    pub fn integers_in_double(self, integers_in_double: bool) -> Self {
        Self { integers_in_double, ..self }
    }

    /// Only equal values are close. A tolerance that merely rounds to zero does not count.
    pub fn is_zero(self) -> bool {
        self.rtol == 0.0 && self.atol == 0.0
    }
}

/// Evaluates an expression with the rule for two dtypes, whose type differs from case to case.
macro_rules! with_rule {
    ($dtypes:expr, $tolerance:expr, $rule:ident => $body:expr) => {{
        use $crate::Dtype;
        use $crate::precision::{Brain, Double, Half, Single};
        use $crate::rule::{Complex, Integer, Real};

        let ([actual, expected], tolerance) = ($dtypes, $tolerance);
        macro_rules! apply {
            ($kind:ty) => {{
                let $rule = <$kind>::new(tolerance);
                $body
            }};
        }
        match actual.promote(expected) {
            Dtype::F16 => apply!(Real<Half>),
            Dtype::BF16 => apply!(Real<Brain>),
            Dtype::F32 => apply!(Real<Single>),
            Dtype::F64 => apply!(Real<Double>),
            Dtype::C32 => apply!(Complex<Half>),
            Dtype::C64 => apply!(Complex<Single>),
            Dtype::C128 => apply!(Complex<Double>),
            // The float holds these integers and their differences, and its rule vectorizes.
            integer if tolerance.integers_in_double && integer.size() <= 4 => apply!(Real<Double>),
            integer if integer.size() <= 2 => apply!(Real<Single>),
            _ if tolerance.integers_in_double => apply!(Integer<Double>),
            _ => apply!(Integer<Single>),
        }
    }};
}
pub(crate) use with_rule;

pub(crate) trait Rule: Copy {
    type Value: Copy;
    type Scratch: Default;
    /// An absolute and a relative difference, in forms that order as integers do.
    type Absolute: Copy + Default + Ord;
    type Relative: Copy + Default + Ord;
    type Shortfall: Float;

    fn decode<'a>(
        level: Level,
        block: Block<'a>,
        scratch: &'a mut Self::Scratch,
    ) -> &'a [Self::Value];

    /// Whether a value is neither NaN nor infinite.
    fn is_finite(value: Self::Value) -> bool;

    /// The exact verdict.
    fn close(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// A cheaper test that may miss a close pair, but must never clear one that `close` fails.
    fn clears(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// How many leading elements `clears` accepts, of two sides that are stored as `dtype`.
    /// It may stop short, and does so at once unless that is the rule's own dtype.
    fn screen(&self, _: Level, _: Dtype, _: [&[u8]; 2]) -> usize {
        0
    }

    fn differences(actual: Self::Value, expected: Self::Value) -> (Self::Absolute, Self::Relative);

    /// An `atol` at which two finite values are close, at this rule's `rtol`: the least, but for a
    /// rounding error. It is not positive if they need none, and not finite if none will do.
    fn shortfall(&self, actual: Self::Value, expected: Self::Value) -> Self::Shortfall;

    /// Rounds an `atol` up to a value that the rule does not round any further.
    fn representable(atol: f64) -> f64;

    fn magnitudes(absolute: Self::Absolute, relative: Self::Relative) -> (Magnitude, Magnitude);
}
