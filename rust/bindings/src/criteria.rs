//! Python's records of what a leaf must meet, read by the names of their fields.

use pyo3::prelude::*;
use tensorclose_core as kernel;

use crate::errors::value_error;
use crate::memory::Memory;
use crate::torch;

#[derive(Clone, Copy, FromPyObject)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
    pub equal_nan: bool,
}

impl Tolerance {
    /// The kernel's tolerance for an array. Integers are compared in torch's default dtype.
    pub fn for_kernel(
        self,
        py: Python<'_>,
        array: &Memory,
        rounds_atol: bool,
    ) -> PyResult<kernel::Tolerance> {
        let in_double = array.dtype().is_integer() && torch::defaults_to_double(py)?;
        let tolerance = kernel::Tolerance::new(self.rtol, self.atol, self.equal_nan);
        Ok(tolerance.map_err(value_error)?.integers_in_double(in_double).rounds_atol(rounds_atol))
    }
}

#[derive(Clone, Copy, FromPyObject)]
pub struct Criteria {
    pub tolerance: Tolerance,
    pub enforces_tolerance: bool,
    pub max_ulps: Option<u64>,
    pub bitwise: bool,
    pub max_rel_l2: Option<f64>,
    pub max_mismatches: Option<u64>,
    pub max_mismatch_ratio: Option<f64>,
    pub limits_outliers: bool,
}

impl Criteria {
    pub fn for_kernel(
        self,
        py: Python<'_>,
        array: &Memory,
        rounds_atol: bool,
    ) -> PyResult<kernel::Criteria> {
        Ok(kernel::Criteria {
            tolerance: self.tolerance.for_kernel(py, array, rounds_atol)?,
            enforces_tolerance: self.enforces_tolerance,
            max_ulps: self.max_ulps,
            bitwise: self.bitwise,
            max_rel_l2: self.max_rel_l2,
            max_mismatches: self.max_mismatches,
            max_mismatch_ratio: self.max_mismatch_ratio,
            limits_outliers: self.limits_outliers,
        })
    }
}

#[derive(FromPyObject)]
pub struct Guess {
    scale: f64,
    offset: f64,
    rounding: Option<(u8, i16)>,
    rtol: f64,
    atol: f64,
    counts_misfits: bool,
}

impl From<Guess> for kernel::Guess {
    fn from(Guess { scale, offset, rounding, rtol, atol, counts_misfits }: Guess) -> Self {
        Self { scale, offset, rounding, rtol, atol, counts_misfits }
    }
}

#[derive(FromPyObject)]
pub struct Frame {
    pub shape: Vec<usize>,
    pub origin: Vec<usize>,
}

impl Frame {
    /// None for a 0-d array, which can only be the whole.
    pub fn for_kernel(&self) -> Option<kernel::Frame> {
        let (shape, origin) = (self.shape[..].into(), self.origin[..].into());
        (!self.shape.is_empty()).then_some(kernel::Frame { shape, origin })
    }
}

#[derive(FromPyObject)]
pub struct Scale {
    multiplier: f64,
    epsilon: f64,
    least_normal: f64,
    ceiling: f64,
}

impl From<Scale> for kernel::Scale {
    fn from(Scale { multiplier, epsilon, least_normal, ceiling }: Scale) -> Self {
        Self { multiplier, epsilon, least_normal, ceiling }
    }
}
