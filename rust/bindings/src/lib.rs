//! `tensorclose._native`: hands the memory of Python's arrays to the kernel.
//!
//! A module uses only those in the rows below its own:
//!
//! ```text
//! backend, fast_path, option_cache, safetensors  what Python calls
//! array, criteria, metrics                       values on their way to and from Python
//! execution                                      a run of the kernel: threads and signals
//! torch                                          the storage check
//! buffer, dlpack                                 the two protocols that export memory
//! memory                                         a strided array, and what keeps it alive
//! errors, modules
//! ```
//!
//! Nothing here counts on the GIL. Every class is frozen, the two caches have locks that are never
//! held while Python code runs, and a list or a plain dict is copied before it is iterated.

mod array;
mod backend;
mod buffer;
mod criteria;
mod dlpack;
mod errors;
mod execution;
mod fast_path;
mod memory;
mod metrics;
mod modules;
mod option_cache;
mod safetensors;
mod torch;

use pyo3::prelude::*;

#[pymodule(gil_used = false)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        array::{Array, has_plain_operators, promote},
        backend::{deviations, measure, sample, scalars, screen, summarize, test},
        execution::thread_count,
        fast_path::{FastPath, Leaf, Walked},
        metrics::{Measured, Summary},
        option_cache::OptionCache,
        safetensors::safetensors_header,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let dtypes = tensorclose_core::Dtype::all().map(|dtype| dtype.name());
        module.add("DTYPES", pyo3::types::PyFrozenSet::new(module.py(), dtypes)?)?;
        module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
