//! Memory that Python owns, kept alive for as long as the kernel may read it.

use std::ops::Range;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyComplex, PyFloat, PyTuple};
use tensorclose_core::{Dtype, Layout, Scalar, View, value_at};

use crate::errors::{guarded, value_error};
use crate::torch::Torch;
use crate::{buffer, dlpack};

pub enum Owner {
    Buffer(PyUntypedBuffer),
    Object(Py<PyAny>),
}

/// A strided array in host memory.
#[pyclass(frozen, module = "tensorclose._native")]
pub struct Array {
    layout: Layout,
    /// Of the first element.
    address: usize,
    reached: Range<usize>,
    _owner: Owner,
}

impl Array {
    /// # Safety
    ///
    /// While `owner` lives, what `layout` reaches from `address` must be readable.
    pub unsafe fn new(layout: Layout, address: usize, owner: Owner) -> PyResult<Self> {
        let reached = reached(&layout, address)
            .filter(|reached| reached.is_empty() || reached.start != 0)
            .ok_or_else(|| PyBufferError::new_err("the array has no valid data pointer"))?;
        Ok(Self { layout, address, reached, _owner: owner })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn view(&self) -> PyResult<View<'_>> {
        let bytes = match self.reached.len() {
            0 => &[],
            // SAFETY: the range is not null, fits an `isize`, and by the contract of `new` is
            // readable while `self` lives. As with any operator of torch or NumPy, other threads
            // must leave it alone meanwhile; the kernel takes no address or length from the values.
            len => unsafe { std::slice::from_raw_parts(self.reached.start as *const u8, len) },
        };
        View::new(&self.layout, bytes).map_err(value_error)
    }

    pub fn number<'py>(
        &self,
        py: Python<'py>,
        index: usize,
        other: Dtype,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(match value_at(self.view()?, index, other).map_err(value_error)? {
            Scalar::Bool(value) => PyBool::new(py, value).to_owned().into_any(),
            Scalar::Integer(value) => value.into_pyobject(py)?.into_any(),
            Scalar::Real(value) => PyFloat::new(py, value).into_any(),
            Scalar::Complex(real, imag) => PyComplex::from_doubles(py, real, imag).into_any(),
        })
    }

    fn read_as(self, dtype: &str) -> PyResult<Self> {
        Ok(Self { layout: self.layout.reinterpreted(named(dtype)?).map_err(value_error)?, ..self })
    }
}

/// The addresses that an array reaches, unless they wrap round.
pub fn reached(layout: &Layout, address: usize) -> Option<Range<usize>> {
    let span = layout.span();
    Some(address.checked_add_signed(span.start)?..address.checked_add_signed(span.end)?)
}

pub fn named(dtype: &str) -> PyResult<Dtype> {
    Dtype::from_name(dtype).ok_or_else(|| PyTypeError::new_err(format!("unknown dtype {dtype:?}")))
}

#[pymethods]
impl Array {
    /// An object with the buffer protocol and at least one dimension, read as `dtype`.
    #[staticmethod]
    fn from_buffer(source: &Bound<'_, PyAny>, dtype: &str) -> PyResult<Self> {
        guarded(|| buffer::import(source)?.read_as(dtype))
    }

    #[staticmethod]
    fn from_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        guarded(|| dlpack::import(capsule))
    }

    /// A torch tensor, read as `dtype` if one is given; None unless it passes the gate.
    #[staticmethod]
    #[pyo3(signature = (tensor, dtype=None))]
    fn from_tensor(tensor: &Bound<'_, PyAny>, dtype: Option<&str>) -> PyResult<Option<Self>> {
        guarded(|| {
            let torch = Torch::loaded(tensor.py()).filter(|torch| torch.is_unobserved(tensor.py()));
            match (torch.and_then(|torch| torch.import(tensor)), dtype) {
                (Some(array), Some(dtype)) => array.read_as(dtype).map(Some),
                (array, _) => Ok(array),
            }
        })
    }

    #[getter]
    fn address(&self) -> usize {
        self.address
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.layout.dtype().name()
    }

    #[getter]
    fn itemsize(&self) -> usize {
        self.layout.dtype().size()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape())
    }

    /// In bytes.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.strides())
    }

    /// The element at a row-major index, as promoted for a comparison with the dtype `other`.
    fn value_at<'py>(
        &self,
        py: Python<'py>,
        index: usize,
        other: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        guarded(|| self.number(py, index, named(other)?))
    }

    /// The `count` elements from a row-major index on, `step` apart.
    fn values<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        step: usize,
        count: usize,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let index = |i: usize| start.saturating_add(i.saturating_mul(step));
        guarded(|| (0..count).map(|i| self.number(py, index(i), self.layout.dtype())).collect())
    }
}
