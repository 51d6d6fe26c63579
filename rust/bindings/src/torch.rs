//! The storage check, which comes before every read of a torch tensor.
//!
//! An export that succeeds can still be null, run past its allocation, or hold other values than
//! the tensor does. Whatever is refused here is left to torch's own operators.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use tensorclose_core::Dtype;

use crate::dlpack::{self, Description, Exchange};
use crate::memory::{Memory, Owner};
use crate::modules::loaded_module;

/// The modes that can see or change torch's operators now.
#[derive(Clone, Copy)]
pub enum Modes {
    None,
    /// Only that of `torch.device(...)` and `set_default_device`, which changes constructors alone.
    DefaultDevice,
    /// Any other may override operators, so under it no tensor is read.
    Other,
}

pub struct Torch {
    module: Py<PyAny>,
    /// `Tensor` and `Parameter`. A subclass of either may override `isclose`.
    plain_types: [Py<PyAny>; 2],
    /// The dtypes that torch exports correctly. Others get a wrong DLPack code, or raise, which
    /// takes a millisecond. Python's table of dtypes has an `exported_as` for those.
    exportable: Vec<(Py<PyAny>, Dtype)>,
    exchange: Option<Exchange>,
    /// Private functions that count the active modes. Without them no tensor is read.
    mode_counters: Option<[Py<PyAny>; 2]>,
    /// No tensor of such a torch is read either. Python refuses it, and says why.
    is_too_old: bool,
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
        let release = module.py().import("tensorclose._base.torch_release")?;
        Ok(Self {
            is_too_old: release.call_method0("is_too_old")?.is_truthy()?,
            exchange: Exchange::of(&tensor),
            plain_types: [tensor.unbind(), parameter.unbind()],
            exportable: exportable.collect(),
            mode_counters: private("_len_torch_dispatch_stack")
                .zip(private("_len_torch_function_stack"))
                .map(Into::into),
            module: module.unbind(),
        })
    }

    pub fn modes(&self, py: Python<'_>) -> Modes {
        let count = |counter: &Py<PyAny>| counter.call0(py).ok()?.extract::<usize>(py).ok();
        match self.mode_counters.as_ref().map(|counters| counters.each_ref().map(count)) {
            Some([Some(0), Some(0)]) => Modes::None,
            Some([Some(0), Some(modes)]) if self.are_default_devices(py, modes) == Some(true) => {
                Modes::DefaultDevice
            }
            _ => Modes::Other,
        }
    }

    /// Whether each of so many function modes is exactly torch's own for a default device.
    fn are_default_devices(&self, py: Python<'_>, modes: usize) -> Option<bool> {
        let module = loaded_module(intern!(py, "torch.utils._device"))?;
        let class = module.getattr(intern!(py, "DeviceContext")).ok()?;
        let mode_at = self.private(intern!(py, "_get_function_stack_at"))?;
        let is_default_device =
            |at| mode_at.call1((at,)).is_ok_and(|mode| mode.is_exact_instance(&class));
        Some((0..modes).all(is_default_device))
    }

    /// Runs `work` with torch's default-device mode off. Returns None under any other mode.
    pub fn without_modes<T>(
        &self,
        py: Python<'_>,
        modes: Modes,
        work: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        match modes {
            Modes::None => work(),
            Modes::DefaultDevice => {
                // Or the mode would be asked, in Python, about every attribute of a tensor.
                let switch = self.private(intern!(py, "DisableTorchFunction"))?.call0().ok()?;
                switch.call_method0(intern!(py, "__enter__")).ok()?;
                let result = work();
                switch
                    .call_method1(intern!(py, "__exit__"), (py.None(), py.None(), py.None()))
                    .ok()?;
                result
            }
            Modes::Other => None,
        }
    }

    fn private<'py>(&self, name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
        let py = name.py();
        self.module.bind(py).getattr(intern!(py, "_C")).ok()?.getattr(name).ok()
    }

    pub fn is_plain(&self, value: &Bound<'_, PyAny>) -> bool {
        self.plain_types.iter().any(|plain| plain.as_ptr() == value.get_type_ptr().cast())
    }

    /// The tensor's memory, if it is safe and right to read. It is called through `without_modes`.
    pub fn import(&self, tensor: &Bound<'_, PyAny>) -> Option<Memory> {
        let py = tensor.py();
        let holds = |answer: PyResult<Bound<'_, PyAny>>| answer.ok()?.is_truthy().ok();
        if self.is_too_old
            || !self.is_plain(tensor)
            || !holds(tensor.getattr(intern!(py, "is_cpu")))?
        {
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
        let (layout, address) = self.export(tensor).ok()?;
        // SAFETY: the storage is held even if the tensor gets another, and the memory is handed on
        // only if its elements lie inside that storage.
        let memory =
            unsafe { Memory::new(layout, address, Owner::Storage(storage.unbind())) }.ok()?;
        (memory.dtype() == dtype && memory.is_intact(py)).then_some(memory)
    }

    fn export(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Description> {
        match self.exchange {
            // SAFETY: `import` has checked that the type is `Tensor`, or `Parameter`, its subclass.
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
