//! The arrays that the fast path reads: torch's tensors, and NumPy's and JAX's arrays.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use tensorclose_core::{Measurement, Screening};

use super::found::Leaf;
use super::walk::{Goal, Value, Walk};
use crate::buffer;
use crate::criteria::Criteria;
use crate::errors::value_error;
use crate::execution::{self, check_intact};
use crate::memory::Memory;
use crate::metrics::Measured;
use crate::modules::loaded_module;
use crate::torch::Torch;

/// Arrays of at least this size wait for the end of the walk, to share one set of threads.
const WAITING_BYTES: usize = 1 << 14;
/// The fast path reads only arrays that were on the CPU all along.
const CPU_ROUNDS_ATOL: bool = true;

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Torch,
    NumPy,
    Jax,
}

/// Two arrays that are yet to be read.
pub struct Waiting<'py> {
    /// Their place among the leaves that were found.
    place: usize,
    path: Bound<'py, PyTuple>,
    values: [Value<'py>; 2],
    memory: [Memory; 2],
    criteria: Criteria,
}

impl<'py> Walk<'_, 'py> {
    /// Screens two arrays or lets them wait, and returns whether it has.
    pub fn take_arrays(&mut self, actual: &Value<'py>, expected: &Value<'py>) -> PyResult<bool> {
        let Some(libraries) = library_of(actual).zip(library_of(expected)) else {
            return Ok(false);
        };
        self.numeric_leaves += 1;
        let glob = self.tolerance_glob()?;
        let (memory, criteria) = loop {
            let Some(memory) = self.import(libraries, actual, expected) else { return Ok(false) };
            let dtypes = [memory[0].dtype(), memory[1].dtype()];
            match self.rules.known_criteria(glob.as_deref(), dtypes) {
                Some(Some(criteria)) => break (memory, criteria),
                Some(None) => return Ok(false),
                // This runs Python code, which may free a storage. So the arrays are imported again.
                None => self.rules.learn_criteria(&self.path()?, glob.as_deref(), dtypes)?,
            };
        };

        let [ours, theirs] = &memory;
        if self.goal == Goal::Metrics && is_broadcast(theirs) {
            // Python measures each repeated element of a broadcast only once.
            return Ok(false);
        }
        let is_brief = ours.numel() < WAITING_BYTES / ours.dtype().size();
        if self.goal == Goal::Verdict && is_brief {
            let screening = screening(self.py, &memory, criteria)?;
            if execution::screen(self.py, &[ours, theirs], &[screening])?[0] {
                self.found.cleared.arrays += 1;
                return Ok(true);
            }
        }
        let (path, values) = (self.path()?, [actual.clone(), expected.clone()]);
        let pair = Waiting { place: self.found.leaves.len(), path, values, memory, criteria };
        self.found.leaves.push(None);
        match self.goal == Goal::Verdict && !is_brief {
            true => self.to_screen.push(pair),
            // A small leaf that has failed the screen is measured now, to save a call from Python.
            false => self.to_measure.push(pair),
        }
        Ok(true)
    }

    /// Reads all arrays that wait.
    pub fn read_waiting(&mut self) -> PyResult<()> {
        if !self.to_screen.is_empty() {
            self.screen_waiting()?;
        }
        if !self.to_measure.is_empty() {
            self.measure_waiting()?;
        }
        Ok(())
    }

    fn screen_waiting(&mut self) -> PyResult<()> {
        let (py, waiting) = (self.py, std::mem::take(&mut self.to_screen));
        let arrays = intact_arrays(py, &waiting)?;
        let screenings = waiting.iter().map(|pair| screening(py, &pair.memory, pair.criteria));
        let cleared = execution::screen(py, &arrays, &screenings.collect::<PyResult<Vec<_>>>()?)?;
        let mut verdicts = waiting.into_iter().zip(cleared);
        verdicts.try_for_each(|(pair, is_cleared)| self.record(pair, is_cleared, None))
    }

    fn measure_waiting(&mut self) -> PyResult<()> {
        let (py, waiting) = (self.py, std::mem::take(&mut self.to_measure));
        let arrays = intact_arrays(py, &waiting)?;
        let measurements = waiting.iter().map(|pair| measurement(py, &pair.memory, pair.criteria));
        let all = execution::measure(py, &arrays, &measurements.collect::<PyResult<Vec<_>>>()?)?;
        // The worst values of all are read first, since dropping an array can run Python code.
        let with_values = |(metrics, pair): (_, &Waiting<'_>)| {
            Measured::new(metrics, pair.memory.each_ref(), None)
        };
        let all: Vec<_> =
            all.into_iter().zip(&waiting).map(with_values).collect::<PyResult<_>>()?;
        for (measured, pair) in all.into_iter().zip(waiting) {
            // Python weighs a norm against its limit, and mismatches against a budget.
            let is_cleared = !measured.has_mismatches() && pair.criteria.max_rel_l2.is_none();
            self.record(pair, is_cleared, Some(measured))?;
        }
        Ok(())
    }

    fn record(
        &mut self,
        pair: Waiting<'py>,
        is_cleared: bool,
        measured: Option<Measured>,
    ) -> PyResult<()> {
        self.found.cleared.arrays += usize::from(is_cleared);
        if is_cleared && self.goal == Goal::Verdict {
            return Ok(());
        }
        let sides = (!is_cleared).then(|| PyTuple::new(self.py, pair.values)).transpose()?;
        self.found.leaves[pair.place] = Some(Leaf {
            path: pair.path.unbind(),
            sides: sides.map(Bound::unbind),
            is_suspect: !is_cleared,
            measured: measured.map(|measured| Py::new(self.py, measured)).transpose()?,
        });
        Ok(())
    }

    /// The memory of two arrays, if their types, shapes and checked strides match.
    fn import(
        &mut self,
        libraries: (Library, Library),
        actual: &Value<'py>,
        expected: &Value<'py>,
    ) -> Option<[Memory; 2]> {
        let (py, flags) = (self.py, &self.rules.flags);
        let types_match = match libraries.0 == libraries.1 {
            true => flags.allow_subclasses || actual.get_type_ptr() == expected.get_type_ptr(),
            false => !flags.strict,
        };
        let torch =
            Torch::loaded(py).filter(|_| [libraries.0, libraries.1].contains(&Library::Torch));
        let import_one = |library, value| match library {
            Library::Torch => torch?.import(value),
            Library::NumPy | Library::Jax => buffer::import(value).ok(),
        };
        let import_both = || {
            let memory = [import_one(libraries.0, actual)?, import_one(libraries.1, expected)?];
            let strides_match = !flags.check_stride
                || same_strides(libraries, actual, expected)?
                    && memory[0].dtype() == memory[1].dtype();
            (types_match && strides_match && memory[0].shape() == memory[1].shape())
                .then_some(memory)
        };
        match torch {
            Some(torch) => torch.without_modes(
                py,
                *self.modes.get_or_insert_with(|| torch.modes(py)),
                import_both,
            ),
            None => import_both(),
        }
    }
}

fn intact_arrays<'a>(py: Python<'_>, waiting: &'a [Waiting<'_>]) -> PyResult<Vec<&'a Memory>> {
    let arrays: Vec<_> = waiting.iter().flat_map(|pair| &pair.memory).collect();
    check_intact(py, &arrays)?;
    Ok(arrays)
}

fn screening<'a>(
    py: Python<'_>,
    [actual, expected]: &'a [Memory; 2],
    criteria: Criteria,
) -> PyResult<Screening<'a>> {
    let views = [actual.view()?, expected.view()?];
    Screening::new(views, None, criteria.for_kernel(py, actual, CPU_ROUNDS_ATOL)?)
        .map_err(value_error)
}

fn measurement<'a>(
    py: Python<'_>,
    [actual, expected]: &'a [Memory; 2],
    criteria: Criteria,
) -> PyResult<Measurement<'a>> {
    let views = [actual.view()?, expected.view()?];
    Measurement::new(views, None, criteria.for_kernel(py, actual, CPU_ROUNDS_ATOL)?, None)
        .map_err(value_error)
}

fn is_broadcast(array: &Memory) -> bool {
    array.shape().iter().zip(array.strides()).any(|(&len, &stride)| len > 1 && stride == 0)
}

/// An export may tidy up strides, so the arrays themselves are asked.
fn same_strides(
    libraries: (Library, Library),
    actual: &Value<'_>,
    expected: &Value<'_>,
) -> Option<bool> {
    let py = actual.py();
    let strides = |array: &Value<'_>| match libraries {
        (Library::Torch, Library::Torch) => {
            array.call_method0(intern!(py, "stride")).ok().map(Bound::unbind)
        }
        (Library::NumPy, Library::NumPy) => {
            array.getattr(intern!(py, "strides")).ok().map(Bound::unbind)
        }
        _ => None,
    };
    strides(actual)?.bind(py).eq(strides(expected)?).ok()
}

/// The library of a value, if its type is exactly that library's array.
fn library_of(value: &Value<'_>) -> Option<Library> {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static JAX_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let is_exactly = |class: &PyOnceLock<Py<PyAny>>, module: &Bound<'_, PyString>, name| {
        let find = || Some(loaded_module(module)?.getattr(name).ok()?.unbind());
        // Outside the lock: while the library is not loaded every call looks again, and threads would queue.
        let class = class.get(py).or_else(|| find().map(|found| class.get_or_init(py, || found)));
        class.is_some_and(|class| value.is_exact_instance(class.bind(py)))
    };
    if is_builtin(value) {
        None
    } else if Torch::loaded(py).is_some_and(|torch| torch.is_plain(value)) {
        Some(Library::Torch)
    } else if is_exactly(&NDARRAY, intern!(py, "numpy"), "ndarray") {
        Some(Library::NumPy)
    } else {
        is_exactly(&JAX_ARRAY, intern!(py, "jax._src.array"), "ArrayImpl").then_some(Library::Jax)
    }
}

/// Whether a value is of one of the commonest types that are no arrays. Those are spared the search
/// of `sys.modules` for each library that is not loaded.
fn is_builtin(value: &Value<'_>) -> bool {
    value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyList>()
        || value.is_exact_instance_of::<PyTuple>()
        || value.is_exact_instance_of::<PyDict>()
}
