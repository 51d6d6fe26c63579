//! The buffer protocol: NumPy's cheapest export, and the only one with every layout and byte order.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use tensorclose_core::{Dtype, Layout};

use crate::errors::value_error;
use crate::memory::{Memory, Owner};

pub fn import(source: &Bound<'_, PyAny>) -> PyResult<Memory> {
    let buffer = PyUntypedBuffer::get(source)?;
    let (dtype, swapped) = parse(buffer.format().to_bytes(), buffer.item_size())
        .filter(|_| buffer.suboffsets().is_none())
        .ok_or_else(|| {
            PyBufferError::new_err(format!("unreadable format {:?}", buffer.format()))
        })?;
    let layout =
        Layout::new(dtype, buffer.shape().into(), buffer.strides().into()).map_err(value_error)?;
    // SAFETY: an exporter keeps what it has described in place until the buffer is released.
    unsafe {
        Memory::new(layout.swapped(swapped), buffer.buf_ptr() as usize, Owner::Buffer(buffer))
    }
}

/// The dtype of a `struct` format, and whether its byte order is foreign.
fn parse(format: &[u8], size: usize) -> Option<(Dtype, bool)> {
    let (swapped, code) = match format {
        [b'>' | b'!', code @ ..] => (cfg!(target_endian = "little"), code),
        [b'<', code @ ..] => (cfg!(target_endian = "big"), code),
        [b'@' | b'=' | b'^', code @ ..] | code => (false, code),
    };
    let family: &[Dtype] = match code {
        b"e" | b"f" | b"d" => &[Dtype::F32, Dtype::F64, Dtype::F16],
        b"b" | b"h" | b"i" | b"l" | b"q" => &[Dtype::I64, Dtype::I32, Dtype::I16, Dtype::I8],
        b"B" | b"H" | b"I" | b"L" | b"Q" => &[Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64],
        b"Zf" | b"Zd" => &[Dtype::C64, Dtype::C128],
        b"?" => &[Dtype::Bool],
        _ => &[],
    };
    family.iter().find(|dtype| dtype.size() == size).map(|&dtype| (dtype, swapped))
}
