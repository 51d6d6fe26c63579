//! Libraries are recognised through `sys.modules`, and never imported in order to recognise them.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

pub fn loaded_module<'py>(name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let modules = MODULES.import(name.py(), "sys", "modules").ok()?;
    modules.get_item(name).ok()?.filter(|module| !module.is_none())
}
