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
pub(crate) use integer::Integer;
pub(crate) use real::Real;

use crate::decode::Block;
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

pub(crate) trait Rule: Copy {
    type Value: Copy;
    type Scratch: Default;
    /// An absolute and a relative difference, in forms that order as integers do.
    type Absolute: Copy + Default + Ord;
    type Relative: Copy + Default + Ord;

    fn decode<'a>(
        level: Level,
        block: Block<'a>,
        scratch: &'a mut Self::Scratch,
    ) -> &'a [Self::Value];

    /// The exact verdict.
    fn close(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// A cheaper test that may miss a close pair, but must never clear one that `close` fails.
    fn clears(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// How many leading elements `clears` accepts, of two sides that are stored as `dtype`.
    /// It may stop short, and does so at once unless that is the rule's own dtype.
    fn skim(&self, _: Level, _: Dtype, _: [&[u8]; 2]) -> usize {
        0
    }

    fn differences(actual: Self::Value, expected: Self::Value) -> (Self::Absolute, Self::Relative);

    fn magnitudes(absolute: Self::Absolute, relative: Self::Relative) -> (Magnitude, Magnitude);
}
