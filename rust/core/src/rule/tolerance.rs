//! The parameters of every rule.

use crate::Error;

/// The limit `atol + rtol * |expected|` on the error of a pair, and whether two NaNs match.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub(super) rtol: f64,
    pub(super) atol: f64,
    pub(crate) equal_nan: bool,
    pub(crate) integers_in_double: bool,
    pub(super) rounds_atol: bool,
}

impl Tolerance {
    /// Refuses a tolerance that is negative or NaN.
    pub fn new(rtol: f64, atol: f64, equal_nan: bool) -> Result<Self, Error> {
        if !(rtol >= 0.0 && atol >= 0.0) {
            return Err(Error::Tolerance { rtol, atol });
        }
        // `abs` turns -0.0 into 0.0.
        let (rtol, atol) = (rtol.abs(), atol.abs());
        Ok(Self { rtol, atol, equal_nan, integers_in_double: false, rounds_atol: true })
    }

    /// This tolerance, with integers compared in float64 or in float32. torch uses its default
    /// dtype.
    pub fn integers_in_double(self, integers_in_double: bool) -> Self {
        Self { integers_in_double, ..self }
    }

    /// This tolerance, with `atol` rounded to a half type before it is added, as on the CPU, or
    /// kept in float32, as on CUDA.
    pub fn rounds_atol(self, rounds_atol: bool) -> Self {
        Self { rounds_atol, ..self }
    }

    /// A tolerance that treats NaN as this one does, and allows any finite error.
    pub(crate) fn without_limit(self) -> Self {
        Self { rtol: 0.0, atol: f64::INFINITY, ..self }
    }

    /// Whether only equal values are close. A tolerance that merely rounds to zero does not count.
    pub fn is_zero(self) -> bool {
        self.rtol == 0.0 && self.atol == 0.0
    }

    /// The greatest error that is close to an `expected` of this magnitude, computed in float64.
    pub(super) fn allowed(self, magnitude: f64) -> f64 {
        magnitude * self.rtol + self.atol
    }
}
