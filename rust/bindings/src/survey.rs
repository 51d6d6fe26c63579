//! What a report needs: the figures of two arrays, and tests of why they differ.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorclose_core::{
    Criteria, Figures, Fit, Frame, Hypothesis, Magnitude, Peak, Survey, Tolerance,
};

use crate::array::Array;
use crate::errors::{guarded, value_error};
use crate::execution;
use crate::summary::in_default_float;

/// The fields of Python's `Figures`, in their order, with indices in the coordinates of the frame.
///
/// `rule` holds `rtol`, `atol`, `equal_nan`, `enforces_tolerance`, `max_ulps` and `bitwise`; `frame`
/// holds the shape of the whole and the origin of these arrays within it.
#[pyfunction]
pub fn survey<'py>(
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
        let criteria = Criteria { tolerance, enforces_tolerance, max_ulps, bitwise };
        let (views, mask) =
            ([actual.view()?, expected.view()?], mask.map(Array::view).transpose()?);
        let placed = Frame { shape: frame.0.into(), origin: frame.1[..].into() };
        let survey = Survey::new(views, mask, criteria, placed).map_err(value_error)?;
        let figures = execution::run(py, survey.bytes(), |execution| survey.run(execution))?;
        fields(py, figures, [actual, expected], &frame.1)
    })
}

fn fields<'py>(
    py: Python<'py>,
    figures: Figures,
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
    let worst = figures.worst.iter().map(|&(rank, index)| {
        let [actual, expected] =
            arrays.map(|array| array.number(py, index, array.layout().dtype()));
        Ok((rank, placed(index)?, actual?, expected?))
    });
    let cells = PyDict::new(py);
    for (cell, count) in figures.places.map.iter().enumerate().filter(|&(_, &count)| count > 0) {
        cells.set_item(cell, count)?;
    }
    let fields = [
        figures.numel.into_bound_py_any(py)?,
        figures.mismatches.into_bound_py_any(py)?,
        figures.nonfinite_mismatches.into_bound_py_any(py)?,
        PyTuple::new(py, figures.zeros)?.into_any(),
        PyTuple::new(py, figures.nonfinite)?.into_any(),
        peak(figures.max_abs)?,
        peak(figures.max_rel)?,
        figures.max_ulps.into_bound_py_any(py)?,
        figures.needed_atol.into_bound_py_any(py)?,
        PyTuple::new(py, figures.sums.map(|sum| (sum.value, sum.exponent)))?.into_any(),
        worst.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?,
        figures.histogram.into_bound_py_any(py)?,
        PyTuple::new(py, figures.places.region)?.into_any(),
        cells.into_any(),
    ];
    PyTuple::new(py, fields)
}

/// Whether `actual` is everywhere `scale * round(expected) + offset`, within the tolerance.
///
/// `hypothesis` holds `scale`, `offset`, `rounding`, `rtol` and `atol`.
#[pyfunction]
pub fn fits(
    py: Python<'_>,
    actual: &Array,
    expected: &Array,
    hypothesis: (f64, f64, Option<(u8, i16)>, f64, f64),
) -> PyResult<bool> {
    guarded(|| {
        let (scale, offset, rounding, rtol, atol) = hypothesis;
        let hypothesis = Hypothesis { scale, offset, rounding, rtol, atol };
        let fit = Fit::new(actual.view()?, expected.view()?, hypothesis).map_err(value_error)?;
        execution::run(py, fit.bytes(), |execution| fit.holds(execution))
    })
}
