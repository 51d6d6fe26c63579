//! `tensorclose._native`: hands the memory of Python's arrays to the kernel.

mod array;
mod buffer;
mod dlpack;
mod errors;
mod execution;
mod modules;
mod shortcut;
mod torch;

use pyo3::prelude::*;
use tensorclose_core::{Comparison, Magnitude, Peak, Tolerance};

use array::Array;
use errors::{guarded, value_error};

#[derive(IntoPyObject)]
enum Number {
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
fn summarize(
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
fn promote(one: &str, other: &str) -> PyResult<&'static str> {
    Ok(array::named(one)?.promote(array::named(other)?).name())
}

fn comparison<'a>(
    py: Python<'_>,
    actual: &'a Array,
    expected: &'a Array,
    mut tolerance: Tolerance,
) -> PyResult<Comparison<'a>> {
    if actual.layout().dtype().is_integer() {
        tolerance = tolerance.integers_in_double(torch::defaults_to_double(py)?);
    }
    Comparison::new(actual.view()?, expected.view()?, tolerance).map_err(value_error)
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{array::Array, execution::thread_count, promote, shortcut::Shortcut, summarize};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let dtypes = tensorclose_core::Dtype::all().map(|dtype| dtype.name());
        module.add("DTYPES", pyo3::types::PyFrozenSet::new(module.py(), dtypes)?)?;
        module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
