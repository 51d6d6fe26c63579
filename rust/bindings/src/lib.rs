//! `tensorclose._native`: hands the memory of Python's arrays to the kernel.

mod array;
mod buffer;
mod dlpack;
mod errors;
mod execution;
mod modules;
mod safetensors;
mod shortcut;
mod summary;
mod survey;
mod torch;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        array::Array, execution::thread_count, safetensors::safetensors_header, shortcut::Shortcut,
        summary::promote, summary::summarize, survey::fits, survey::survey,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let dtypes = tensorclose_core::Dtype::all().map(|dtype| dtype.name());
        module.add("DTYPES", pyo3::types::PyFrozenSet::new(module.py(), dtypes)?)?;
        module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
