//! What a report needs: the metrics of two arrays, and tests of why they differ.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorclose_core::{
    Criteria, Fit, Frame, Guess, Magnitude, Measurement, Metrics, Peak, Tolerance,
};

use crate::array::Array;
use crate::errors::{guarded, value_error};
use crate::execution;
use crate::summary::in_default_float;

/// The fields of Python's `Metrics`, in their order, with indices in the coordinates of the frame.
///
/// `rule` holds `rtol`, `atol`, `equal_nan`, `enforces_tolerance`, `max_ulps` and `bitwise`; `frame`
/// holds the shape of the whole and the origin of these arrays within it.
#[pyfunction]
pub fn measure<'py>(
    py: Python<'py>,
    actual: &Array,
    expected: &Array,
    mask: Option<&Array>,
    rule: (f64, f64, bool, bool, Option<u64>, bool),
    frame: (Vec<usize>, Vec<usize>),
) -> PyResult<Bound<'py, PyTuple>> {
    guarded(|| {
        let (rtol, atol, equal_nan, enforces_tolerance, max_ulps, bitwise) = rule;
        let tolerance = in_default_float(
            py,
            actual,
            Tolerance::new(rtol, atol, equal_nan).map_err(value_error)?,
        )?;
        let criteria =
            Criteria { enforces_tolerance, max_ulps, bitwise, ..Criteria::of(tolerance) };
        let (views, mask) =
            ([actual.view()?, expected.view()?], mask.map(Array::view).transpose()?);
        let placed = Frame { shape: frame.0.into(), origin: frame.1[..].into() };
        let measurement = Measurement::new(views, mask, criteria, placed).map_err(value_error)?;
        let metrics =
            execution::run(py, measurement.bytes(), |execution| measurement.run(execution))?;
        fields(py, metrics, [actual, expected], &frame.1)
    })
}

fn fields<'py>(
    py: Python<'py>,
    metrics: Metrics,
    arrays: [&Array; 2],
    origin: &[usize],
) -> PyResult<Bound<'py, PyTuple>> {
    let placed = |index| {
        let coordinates = arrays[0].layout().unravel(index).unwrap_or_default();
        PyTuple::new(
            py,
            coordinates.iter().zip(origin).map(|(coordinate, start)| coordinate + start),
        )
    };
    let peak = |peak: Option<Peak>| match peak {
        Some(Peak { value: Magnitude::Float(value), index }) => {
            (value, placed(index)?).into_bound_py_any(py)
        }
        _ => Ok(py.None().into_bound(py)),
    };
    let worst = metrics.worst.iter().map(|&(rank, index)| {
        let [actual, expected] =
            arrays.map(|array| array.number(py, index, array.layout().dtype()));
        Ok((rank, placed(index)?, actual?, expected?))
    });
    let cells = PyDict::new(py);
    for (cell, count) in metrics.places.map.iter().enumerate().filter(|&(_, &count)| count > 0) {
        cells.set_item(cell, count)?;
    }
    let fields = [
        metrics.numel.into_bound_py_any(py)?,
        metrics.mismatches.into_bound_py_any(py)?,
        metrics.nonfinite_mismatches.into_bound_py_any(py)?,
        PyTuple::new(py, metrics.zeros)?.into_any(),
        PyTuple::new(py, metrics.nonfinite)?.into_any(),
        peak(metrics.max_abs)?,
        peak(metrics.max_rel)?,
        metrics.max_ulps.into_bound_py_any(py)?,
        metrics.needed_atol.into_bound_py_any(py)?,
        PyTuple::new(py, metrics.sums.map(|sum| (sum.value, sum.exponent)))?.into_any(),
        worst.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?,
        metrics.histogram.into_bound_py_any(py)?,
        PyTuple::new(py, metrics.places.region)?.into_any(),
        cells.into_any(),
    ];
    PyTuple::new(py, fields)
}

/// Whether `actual` is everywhere `scale * round(expected) + offset`, within the tolerance.
///
/// `guess` holds `scale`, `offset`, `rounding`, `rtol` and `atol`.
#[pyfunction]
pub fn fits(
    py: Python<'_>,
    actual: &Array,
    expected: &Array,
    guess: (f64, f64, Option<(u8, i16)>, f64, f64),
) -> PyResult<bool> {
    guarded(|| {
        let (scale, offset, rounding, rtol, atol) = guess;
        let guess = Guess { scale, offset, rounding, rtol, atol };
        let fit = Fit::new(actual.view()?, expected.view()?, guess).map_err(value_error)?;
        execution::run(py, fit.bytes(), |execution| fit.holds(execution))
    })
}
