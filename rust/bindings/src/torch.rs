//! The gate that stands before every read of a torch tensor.
//!
//! An export that succeeds can still be null, run past its allocation, or hold other values than
//! the tensor does. Whatever is refused here is left to torch's own operators.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tensorclose_core::Dtype;

use crate::array::{Array, Owner, reached};
use crate::dlpack::{self, Description, Exchange};
use crate::modules::loaded_module;

pub struct Torch {
    module: Py<PyAny>,
    /// `Tensor` and `Parameter`. A subclass of either may override `isclose`.
    plain_types: [Py<PyAny>; 2],
    /// Others export under a false label, or fail to, at a millisecond a time.
    exportable: Vec<(Py<PyAny>, Dtype)>,
    exchange: Option<Exchange>,
    /// Private functions that count the active modes. Without them no tensor is read.
    mode_counters: Option<[Py<PyAny>; 2]>,
}

impl Torch {
    pub fn loaded(py: Python<'_>) -> Option<&'static Self> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get(py).or_else(|| {
            // This fails, and is tried again later, while torch is only partly imported.
            let torch = Self::inspect(loaded_module(intern!(py, "torch"))?).ok()?;
            Some(TORCH.get_or_init(py, || torch))
        })
    }

    fn inspect(module: Bound<'_, PyAny>) -> PyResult<Self> {
        let tensor = module.getattr("Tensor")?;
        let parameter = module.getattr("nn")?.getattr("Parameter")?;
        let private = |name| Some(module.getattr("_C").ok()?.getattr(name).ok()?.unbind());
        let exportable = Dtype::all()
            .filter(|dtype| !matches!(dtype.name(), "bcomplex32" | "float8_e5m3fnu"))
            .filter_map(|dtype| Some((module.getattr(dtype.name()).ok()?.unbind(), dtype)));
        Ok(Self {
            exchange: Exchange::of(&tensor),
            plain_types: [tensor.unbind(), parameter.unbind()],
            exportable: exportable.collect(),
            mode_counters: private("_len_torch_dispatch_stack")
                .zip(private("_len_torch_function_stack"))
                .map(Into::into),
            module: module.unbind(),
        })
    }

    /// Whether no mode is active that could see or change torch's operators.
    pub fn is_unobserved(&self, py: Python<'_>) -> bool {
        let is_zero = |counter: &Py<PyAny>| {
            matches!(counter.call0(py).and_then(|n| n.is_truthy(py)), Ok(false))
        };
        self.mode_counters.as_ref().is_some_and(|counters| counters.iter().all(is_zero))
    }

    pub fn is_plain(&self, value: &Bound<'_, PyAny>) -> bool {
        self.plain_types.iter().any(|plain| plain.as_ptr() == value.get_type_ptr().cast())
    }

    /// The tensor's memory, if it is safe and right to read. No mode may be active.
    pub fn import(&self, tensor: &Bound<'_, PyAny>) -> Option<Array> {
        let py = tensor.py();
        let holds = |answer: PyResult<Bound<'_, PyAny>>| answer.ok()?.is_truthy().ok();
        if !self.is_plain(tensor) || !holds(tensor.getattr(intern!(py, "is_cpu")))? {
            return None;
        }
        let dtype = tensor.getattr(intern!(py, "dtype")).ok()?;
        let &(_, dtype) = self.exportable.iter().find(|(known, _)| dtype.is(known))?;
        if holds(tensor.call_method0(intern!(py, "is_neg")))?
            || dtype.is_complex() && holds(tensor.call_method0(intern!(py, "is_conj")))?
        {
            return None;
        }

        // Only the strided layout has a storage to give, and an export.
        let storage = tensor.call_method0(intern!(py, "untyped_storage")).ok()?;
        let number = |name| storage.call_method0(name).ok()?.extract::<i64>().ok()?.try_into().ok();
        let (start, len): (usize, usize) =
            (number(intern!(py, "data_ptr"))?, number(intern!(py, "nbytes"))?);
        let (layout, address) = self.export(tensor).ok()?;
        let reached = reached(&layout, address)?;
        let inside = start != 0 && start <= reached.start && reached.end - start <= len;
        if !(inside || reached.is_empty()) || layout.dtype() != dtype {
            return None;
        }
        // SAFETY: the elements lie inside the storage, which is held even if the tensor gets another.
        unsafe { Array::new(layout, address, Owner::Object(storage.unbind())) }.ok()
    }

    fn export(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Description> {
        match self.exchange {
            // SAFETY: `import` has checked the type.
            Some(exchange) => unsafe { exchange.describe(tensor) },
            None => {
                let exporter = self.module.bind(tensor.py()).getattr("utils")?.getattr("dlpack")?;
                dlpack::open(exporter.call_method1("to_dlpack", (tensor,))?.cast()?)
            }
        }
    }

    pub fn thread_count(&self, py: Python<'_>) -> PyResult<usize> {
        self.module.call_method0(py, intern!(py, "get_num_threads"))?.extract(py)
    }
}

pub fn defaults_to_double(py: Python<'_>) -> PyResult<bool> {
    let Some(torch) = Torch::loaded(py) else { return Ok(false) };
    let default = torch.module.call_method0(py, intern!(py, "get_default_dtype"))?;
    Ok(torch.exportable.iter().any(|(known, dtype)| *dtype == Dtype::F64 && default.is(known)))
}
