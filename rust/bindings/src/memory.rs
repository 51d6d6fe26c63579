//! Memory that Python owns, kept alive for as long as the kernel may read it.

use std::ops::Range;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use tensorclose_core::{Dims, Dtype, Layout, Scalar, View, value_at};

use crate::errors::value_error;

/// What keeps the memory alive.
pub enum Owner {
    Buffer(PyUntypedBuffer),
    Capsule(Py<PyAny>),
    /// torch's `UntypedStorage`. Python code can free its memory while the object lives on.
    Storage(Py<PyAny>),
}

/// A strided array in host memory.
pub struct Memory {
    /// As the kernel takes it, with at least one dimension.
    layout: Layout,
    is_scalar: bool,
    /// Of the first element.
    address: usize,
    reached: Range<usize>,
    owner: Owner,
}

impl Memory {
    /// # Safety
    ///
    /// While `owner` lives, the span of `layout` from `address` must be readable, with its gaps.
    /// The memory of a storage may be read only after `is_intact` has held, and before this thread
    /// runs Python code again.
    pub unsafe fn new(layout: Layout, address: usize, owner: Owner) -> PyResult<Self> {
        let is_scalar = layout.shape().is_empty();
        let layout = if is_scalar { one_element(&layout)? } else { layout };
        let reached = reached(&layout, address)
            .filter(|reached| reached.is_empty() || reached.start != 0)
            .ok_or_else(|| PyBufferError::new_err("the array has no valid data pointer"))?;
        Ok(Self { layout, is_scalar, address, reached, owner })
    }

    /// The same bytes as another dtype of the same size.
    pub fn read_as(self, dtype: Dtype) -> PyResult<Self> {
        Ok(Self { layout: self.layout.reinterpreted(dtype).map_err(value_error)?, ..self })
    }

    /// A 0-d array, from one that has its single element along one dimension.
    pub fn into_scalar(self) -> Self {
        Self { is_scalar: self.layout.shape() == [1], ..self }
    }

    /// Whether the owner still has the memory, which a signal handler may have freed.
    pub fn is_intact(&self, py: Python<'_>) -> bool {
        let held = match &self.owner {
            Owner::Storage(storage) => addresses_of(storage.bind(py)),
            Owner::Buffer(_) | Owner::Capsule(_) => return true,
        };
        let Range { start, end } = self.reached;
        start == end || held.is_some_and(|held| held.start <= start && end <= held.end)
    }

    pub fn dtype(&self) -> Dtype {
        self.layout.dtype()
    }

    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn shape(&self) -> &[usize] {
        if self.is_scalar { &[] } else { self.layout.shape() }
    }

    /// In bytes.
    pub fn strides(&self) -> &[isize] {
        if self.is_scalar { &[] } else { self.layout.strides() }
    }

    pub fn view(&self) -> PyResult<View<'_>> {
        let bytes = match self.reached.len() {
            0 => &[],
            // SAFETY: the range is not null, fits an `isize`, and is readable by the contract of
            // `new`. As with any operator of torch or NumPy, other threads must neither write
            // nor free it meanwhile; the kernel takes no address or length from the values.
            len => unsafe { std::slice::from_raw_parts(self.reached.start as *const u8, len) },
        };
        View::new(&self.layout, bytes).map_err(value_error)
    }

    /// The element at a row-major position, as promoted for a comparison with the dtype `other`.
    pub fn value_at(&self, position: usize, other: Dtype) -> PyResult<Scalar> {
        value_at(self.view()?, position, other).map_err(value_error)
    }
}

fn one_element(scalar: &Layout) -> PyResult<Layout> {
    let layout = Layout::contiguous(scalar.dtype(), Dims::from_elem(1, 1)).map_err(value_error)?;
    Ok(layout.swapped(scalar.is_swapped()))
}

/// The addresses that an array reaches, unless they wrap round.
fn reached(layout: &Layout, address: usize) -> Option<Range<usize>> {
    let span = layout.span();
    Some(address.checked_add_signed(span.start)?..address.checked_add_signed(span.end)?)
}

/// The addresses that a storage of torch holds now, unless it has no data.
fn addresses_of(storage: &Bound<'_, PyAny>) -> Option<Range<usize>> {
    let py = storage.py();
    let number = |name| storage.call_method0(name).ok()?.extract::<i64>().ok()?.try_into().ok();
    let (start, len): (usize, usize) =
        (number(intern!(py, "data_ptr"))?, number(intern!(py, "nbytes"))?);
    (start != 0).then_some(start..start.checked_add(len)?)
}
