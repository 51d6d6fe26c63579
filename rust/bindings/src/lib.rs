//! `tensorclose._native`: hands the memory of Python's arrays to the kernel.

mod array;
mod buffer;
mod dlpack;
mod errors;
mod execution;
mod fast_path;
mod measure;
mod modules;
mod safetensors;
mod summary;
mod torch;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        array::Array, execution::thread_count, fast_path::FastPath, measure::fits,
        measure::measure, safetensors::safetensors_header, summary::promote, summary::summarize,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let dtypes = tensorclose_core::Dtype::all().map(|dtype| dtype.name());
        module.add("DTYPES", pyo3::types::PyFrozenSet::new(module.py(), dtypes)?)?;
        module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
