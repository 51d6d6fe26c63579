//! The header of a safetensors file, through the format's own validator.

use pyo3::prelude::*;
use safetensors::tensor::Metadata;

use crate::errors::{guarded, value_error};

/// A name, a dtype, a shape, and the start and end of the bytes.
type Entry = (String, String, Vec<usize>, (usize, usize));
type Texts = Vec<(String, String)>;

/// The tensors, whose bytes are checked to fit their shapes and to leave no gap, and the metadata.
#[pyfunction]
pub fn safetensors_header(json: &[u8]) -> PyResult<(Vec<Entry>, Texts)> {
    guarded(|| {
        let header: Metadata = serde_json::from_slice(json).map_err(value_error)?;
        let tensors = header.tensors().into_iter().map(|(name, info)| {
            (name, info.dtype.to_string(), info.shape.clone(), info.data_offsets)
        });
        Ok((
            tensors.collect(),
            header.metadata().iter().flatten().map(|(k, v)| (k.clone(), v.clone())).collect(),
        ))
    })
}
