//! The fast route for ordinary inputs. It answers "close" or "take the long way", never "different".
//!
//! It accepts only exact types, whose behaviour no subclass can have changed, and only dense arrays
//! in host memory, which pass whatever `check_device` and `check_layout` say.

use std::collections::HashMap;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use tensorclose_core::{Comparison, Dtype, Tolerance, all_close};

use crate::array::Array;
use crate::errors::guarded;
use crate::modules::loaded_module;
use crate::summary::comparison;
use crate::torch::Torch;
use crate::{buffer, execution};

/// Deeper containers, and so those that hold themselves, take the long way.
const MAX_DEPTH: usize = 32;
const ITEMS_BETWEEN_SIGNAL_CHECKS: usize = 1 << 12;
/// Arrays of this size are put aside, to share one set of threads.
const DEFERRED_BYTES: usize = 1 << 14;

#[pyclass(frozen, module = "tensorclose._native")]
pub struct FastPath {
    defaults: Vec<(Dtype, (f64, f64))>,
}

#[pymethods]
impl FastPath {
    /// Takes the default `(rtol, atol)` of each dtype that has one.
    #[new]
    fn new(defaults: HashMap<String, (f64, f64)>) -> Self {
        let known = |dtype: Dtype| Some((dtype, *defaults.get(dtype.name())?));
        Self { defaults: Dtype::all().filter_map(known).collect() }
    }

    /// `flags` holds `allow_subclasses`, `equal_nan`, `check_dtype` and `check_stride`.
    fn is_close(
        &self,
        actual: &Bound<'_, PyAny>,
        expected: &Bound<'_, PyAny>,
        rtol: &Bound<'_, PyAny>,
        atol: &Bound<'_, PyAny>,
        flags: &Bound<'_, PyAny>,
    ) -> PyResult<bool> {
        let given = match (plain_tolerance(rtol), plain_tolerance(atol)) {
            (Some(rtol), Some(atol)) => Some((rtol, atol)),
            _ if rtol.is_none() && atol.is_none() => None,
            _ => return Ok(false),
        };
        let Ok((allow_subclasses, equal_nan, check_dtype, check_stride)) = flags.extract() else {
            return Ok(false);
        };
        let flags = Flags { allow_subclasses, equal_nan, check_dtype, check_stride };
        let mut walk = Walk {
            defaults: &self.defaults,
            given,
            flags,
            torch: None,
            deferred: Vec::new(),
            items: 0,
        };
        guarded(|| Ok(walk.visit(actual, expected, 0)? && walk.finish(actual.py())?))
    }
}

/// A valid tolerance, with which Python's arithmetic is that of doubles.
fn plain_tolerance(value: &Bound<'_, PyAny>) -> Option<f64> {
    match value.cast_exact::<PyFloat>() {
        Ok(float) => Some(float.value()).filter(|&value| value >= 0.0),
        Err(_) => value.cast_exact::<PyInt>().ok()?.extract::<u32>().ok().map(f64::from),
    }
}

struct Flags {
    allow_subclasses: bool,
    equal_nan: bool,
    check_dtype: bool,
    check_stride: bool,
}

struct Walk<'a> {
    defaults: &'a [(Dtype, (f64, f64))],
    given: Option<(f64, f64)>,
    flags: Flags,
    /// Set once it is known that no mode is active.
    torch: Option<&'static Torch>,
    deferred: Vec<(Array, Array, Tolerance)>,
    items: usize,
}

impl Walk<'_> {
    fn visit(
        &mut self,
        actual: &Bound<'_, PyAny>,
        expected: &Bound<'_, PyAny>,
        depth: usize,
    ) -> PyResult<bool> {
        let py = actual.py();
        self.items += 1;
        if self.items.is_multiple_of(ITEMS_BETWEEN_SIGNAL_CHECKS) {
            py.check_signals()?;
        }
        if let (Ok(actual), Ok(expected)) =
            (actual.cast_exact::<PyFloat>(), expected.cast_exact::<PyFloat>())
        {
            return Ok(self.floats_close(actual.value(), expected.value()));
        }
        if actual.is_exact_instance_of::<PyInt>() && expected.is_exact_instance_of::<PyInt>() {
            return actual.eq(expected);
        }
        if actual.is_none() || actual.is_exact_instance_of::<PyBool>() {
            return Ok(actual.is(expected));
        }
        if is_sequence(actual) && is_sequence(expected) {
            return Ok(depth < MAX_DEPTH && self.visit_sequences(actual, expected, depth + 1)?);
        }
        if let Some(actual) = as_dict(actual)
            && let Some(expected) = as_dict(expected)
        {
            return Ok(depth < MAX_DEPTH && self.visit_dicts(actual, expected, depth + 1)?);
        }
        match self.import(actual, expected) {
            Some((actual, expected)) => self.visit_arrays(py, actual, expected),
            None => Ok(false),
        }
    }

    fn tolerances(&self, dtype: Dtype) -> (f64, f64) {
        let default =
            || self.defaults.iter().find(|(known, _)| *known == dtype).map(|&(_, pair)| pair);
        self.given.or_else(default).unwrap_or_default()
    }

    fn floats_close(&self, actual: f64, expected: f64) -> bool {
        let (rtol, atol) = self.tolerances(Dtype::F64);
        let error = (actual - expected).abs();
        actual == expected
            || (error.is_finite() && error <= atol + rtol * expected.abs())
            || (self.flags.equal_nan && actual.is_nan() && expected.is_nan())
    }

    fn visit_sequences(
        &mut self,
        actual: &Bound<'_, PyAny>,
        expected: &Bound<'_, PyAny>,
        depth: usize,
    ) -> PyResult<bool> {
        let mut expected = expected.try_iter()?;
        for actual in actual.try_iter()? {
            let Some(expected) = expected.next() else { return Ok(false) };
            if !self.visit(&actual?, &expected?, depth)? {
                return Ok(false);
            }
        }
        Ok(expected.next().is_none())
    }

    fn visit_dicts(
        &mut self,
        actual: &Bound<'_, PyDict>,
        expected: &Bound<'_, PyDict>,
        depth: usize,
    ) -> PyResult<bool> {
        if actual.len() != expected.len() {
            return Ok(false);
        }
        // A copy, because iterating over a dict that another thread resizes would panic.
        for (key, actual) in actual.copy()? {
            if !(key.is_exact_instance_of::<PyString>() || key.is_exact_instance_of::<PyInt>()) {
                return Ok(false);
            }
            let Some(expected) = expected.get_item(key)? else { return Ok(false) };
            if !self.visit(&actual, &expected, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn import<'py>(
        &mut self,
        actual: &Bound<'py, PyAny>,
        expected: &Bound<'py, PyAny>,
    ) -> Option<(Array, Array)> {
        let py = actual.py();
        if let Some(torch) = Torch::loaded(py).filter(|torch| torch.is_plain(actual)) {
            self.torch = self.torch.or_else(|| torch.is_unobserved(py).then_some(torch));
            let arrays = (self.torch?.import(actual)?, torch.import(expected)?);
            let types_match =
                self.flags.allow_subclasses || actual.get_type_ptr() == expected.get_type_ptr();
            // An export may tidy up strides, so the tensors themselves are asked.
            let strides =
                |tensor: &Bound<'py, PyAny>| tensor.call_method0(intern!(py, "stride")).ok();
            let strides_match =
                !self.flags.check_stride || strides(actual)?.eq(strides(expected)?).ok()?;
            return (types_match && strides_match).then_some(arrays);
        }
        if is_ndarray(actual) && is_ndarray(expected) {
            let arrays = (buffer::import(actual).ok()?, buffer::import(expected).ok()?);
            // These count bytes.
            let strides = |array: &Bound<'py, PyAny>| array.getattr(intern!(py, "strides")).ok();
            let strides_match = !self.flags.check_stride
                || arrays.0.layout().dtype() == arrays.1.layout().dtype()
                    && strides(actual)?.eq(strides(expected)?).ok()?;
            return strides_match.then_some(arrays);
        }
        None
    }

    fn visit_arrays(&mut self, py: Python<'_>, actual: Array, expected: Array) -> PyResult<bool> {
        let (layout, other) = (actual.layout(), expected.layout());
        if (self.flags.check_dtype && layout.dtype() != other.dtype())
            || layout.shape() != other.shape()
        {
            return Ok(false);
        }
        let [one, other] = [layout, other].map(|layout| self.tolerances(layout.dtype()));
        let (rtol, atol) = (one.0.max(other.0), one.1.max(other.1));
        let Ok(tolerance) = Tolerance::new(rtol, atol, self.flags.equal_nan) else {
            return Ok(false);
        };
        if layout.numel() >= DEFERRED_BYTES / layout.dtype().size() {
            self.deferred.push((actual, expected, tolerance));
            return Ok(true);
        }
        check(py, &[comparison(py, &actual, &expected, tolerance)?])
    }

    fn finish(&self, py: Python<'_>) -> PyResult<bool> {
        if self.deferred.is_empty() {
            return Ok(true);
        }
        let mut comparisons = Vec::with_capacity(self.deferred.len());
        for (actual, expected, tolerance) in &self.deferred {
            comparisons.push(comparison(py, actual, expected, *tolerance)?);
        }
        check(py, &comparisons)
    }
}

fn check(py: Python<'_>, comparisons: &[Comparison<'_>]) -> PyResult<bool> {
    let bytes = comparisons.iter().map(Comparison::bytes).fold(0, usize::saturating_add);
    execution::run(py, bytes, |execution| all_close(comparisons, execution))
}

fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>()
}

fn as_dict<'a, 'py>(value: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyDict>> {
    static ORDERED_DICT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let dict = value.cast::<PyDict>().ok()?;
    let ordered_dict = ORDERED_DICT.import(value.py(), "collections", "OrderedDict").ok()?;
    (value.is_exact_instance_of::<PyDict>() || value.is_exact_instance(ordered_dict))
        .then_some(dict)
}

fn is_ndarray(value: &Bound<'_, PyAny>) -> bool {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let find = || Some(loaded_module(intern!(py, "numpy"))?.getattr("ndarray").ok()?.unbind());
    let ndarray = NDARRAY.get_or_try_init(py, || find().ok_or(()));
    ndarray.is_ok_and(|ndarray| value.is_exact_instance(ndarray.bind(py)))
}
