//! The handle by which Python passes an array's memory to the kernel.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use tensorclose_core::Dtype;

use crate::errors::guarded;
use crate::memory::Memory;
use crate::torch::{Modes, Torch};
use crate::{buffer, dlpack};

/// A strided array in host memory.
#[pyclass(frozen, module = "tensorclose._native")]
pub struct Array(pub Memory);

#[pymethods]
impl Array {
    /// An object with the buffer protocol and at least one dimension, read as `dtype`.
    ///
    /// With `is_scalar`, its one element is taken as a 0-d array.
    #[staticmethod]
    fn from_buffer(source: &Bound<'_, PyAny>, dtype: &str, is_scalar: bool) -> PyResult<Self> {
        guarded(|| {
            let memory = buffer::import(source)?.read_as(named(dtype)?)?;
            Ok(Self(if is_scalar { memory.into_scalar() } else { memory }))
        })
    }

    #[staticmethod]
    fn from_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        guarded(|| dlpack::import(capsule).map(Self))
    }

    /// A torch tensor, read as `dtype` if one is given; None unless it passes the storage check.
    #[staticmethod]
    #[pyo3(signature = (tensor, dtype=None))]
    fn from_tensor(tensor: &Bound<'_, PyAny>, dtype: Option<&str>) -> PyResult<Option<Self>> {
        let py = tensor.py();
        let import = || {
            let torch = Torch::loaded(py)?;
            torch.without_modes(py, torch.modes(py), || torch.import(tensor))
        };
        guarded(|| match (import(), dtype) {
            (Some(memory), Some(dtype)) => Ok(Some(Self(memory.read_as(named(dtype)?)?))),
            (memory, _) => Ok(memory.map(Self)),
        })
    }

    #[getter]
    fn address(&self) -> usize {
        self.0.address()
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    #[getter]
    fn itemsize(&self) -> usize {
        self.0.dtype().size()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// In bytes.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.strides())
    }
}

/// The dtype whose arithmetic compares two others.
#[pyfunction]
pub fn promote(one: &str, other: &str) -> PyResult<&'static str> {
    Ok(named(one)?.promote(named(other)?).name())
}

/// Whether neither the tensor's class nor a mode can override torch's operators on it.
#[pyfunction]
pub fn has_plain_operators(tensor: &Bound<'_, PyAny>) -> bool {
    let py = tensor.py();
    Torch::loaded(py)
        .is_some_and(|torch| torch.is_plain(tensor) && !matches!(torch.modes(py), Modes::Other))
}

fn named(dtype: &str) -> PyResult<Dtype> {
    Dtype::from_name(dtype).ok_or_else(|| PyTypeError::new_err(format!("unknown dtype {dtype:?}")))
}
