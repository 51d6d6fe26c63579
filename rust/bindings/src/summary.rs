//! The comparison that gives the numbers of torch's message.

use pyo3::prelude::*;
use tensorclose_core::{Comparison, Magnitude, Peak, Tolerance};

use crate::array::{self, Array};
use crate::errors::{guarded, value_error};
use crate::{execution, torch};

#[derive(IntoPyObject)]
pub enum Number {
    Float(f64),
    Integer(u128),
}

fn peak(Peak { value, index }: Peak) -> (Number, usize) {
    match value {
        Magnitude::Float(value) => (Number::Float(value), index),
        Magnitude::Integer(value) => (Number::Integer(value), index),
    }
}

type Summary = (usize, Option<usize>, (Number, usize), (Number, usize));

/// The count of mismatches, the first one's index, and the absolute and relative peaks.
#[pyfunction]
pub fn summarize(
    py: Python<'_>,
    actual: &Array,
    expected: &Array,
    rtol: f64,
    atol: f64,
    equal_nan: bool,
) -> PyResult<Summary> {
    guarded(|| {
        let tolerance = Tolerance::new(rtol, atol, equal_nan).map_err(value_error)?;
        let comparison = comparison(py, actual, expected, tolerance)?;
        let summary =
            execution::run(py, comparison.bytes(), |execution| comparison.summarize(execution))?;
        Ok((summary.mismatches, summary.first, peak(summary.absolute), peak(summary.relative)))
    })
}

/// The dtype whose arithmetic compares two others.
#[pyfunction]
pub fn promote(one: &str, other: &str) -> PyResult<&'static str> {
    Ok(array::named(one)?.promote(array::named(other)?).name())
}

pub fn comparison<'a>(
    py: Python<'_>,
    actual: &'a Array,
    expected: &'a Array,
    tolerance: Tolerance,
) -> PyResult<Comparison<'a>> {
    let tolerance = in_default_float(py, actual, tolerance)?;
    Comparison::new(actual.view()?, expected.view()?, tolerance).map_err(value_error)
}

/// Integers are compared in torch's default dtype.
pub fn in_default_float(
    py: Python<'_>,
    array: &Array,
    tolerance: Tolerance,
) -> PyResult<Tolerance> {
    Ok(tolerance
        .integers_in_double(array.layout().dtype().is_integer() && torch::defaults_to_double(py)?))
}
