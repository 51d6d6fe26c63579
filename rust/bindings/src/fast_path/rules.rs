//! Python's answers to the fast path's questions about the options and about classes.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use tensorclose_core::Dtype;

use crate::criteria::Criteria;

/// The options that apply to every leaf alike.
#[derive(FromPyObject)]
pub struct Flags {
    pub allow_subclasses: bool,
    pub check_stride: bool,
    pub strict: bool,
    pub has_ignore: bool,
    pub has_tolerance_globs: bool,
}

/// The criteria for pairs of dtypes. None leaves such a pair to the full comparison.
type ByDtypes = Vec<([Dtype; 2], Option<Criteria>)>;

#[derive(Default)]
struct Known {
    elsewhere: ByDtypes,
    by_glob: HashMap<String, ByDtypes>,
}

pub struct Rules {
    source: Py<PyAny>,
    pub flags: Flags,
    known: Mutex<Known>,
}

impl Rules {
    pub fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        let flags = source.extract()?;
        Ok(Self { source: source.clone().unbind(), flags, known: Mutex::default() })
    }

    pub fn ignores(&self, path: &Bound<'_, PyTuple>) -> PyResult<bool> {
        let py = path.py();
        self.source.bind(py).call_method1(intern!(py, "ignores"), (path,))?.is_truthy()
    }

    /// The glob in `tolerances` that applies. Criteria depend on a path through this alone.
    pub fn tolerance_glob(&self, path: &Bound<'_, PyTuple>) -> PyResult<Option<String>> {
        let py = path.py();
        let glob = self.source.bind(py).call_method1(intern!(py, "tolerance_glob"), (path,))?;
        // Escaped, since a glob may hold a lone surrogate.
        (!glob.is_none()).then(|| glob.repr()?.extract()).transpose()
    }

    /// What `learn_criteria` has found out, if it has been called for this glob and these dtypes.
    pub fn known_criteria(
        &self,
        glob: Option<&str>,
        dtypes: [Dtype; 2],
    ) -> Option<Option<Criteria>> {
        let known = self.known();
        let by_dtypes = glob.map_or(Some(&known.elsewhere), |glob| known.by_glob.get(glob))?;
        by_dtypes.iter().find(|(each, _)| *each == dtypes).map(|&(_, criteria)| criteria)
    }

    /// Asks Python for the criteria at a path, to which `glob` applies.
    pub fn learn_criteria(
        &self,
        path: &Bound<'_, PyTuple>,
        glob: Option<&str>,
        dtypes: [Dtype; 2],
    ) -> PyResult<Option<Criteria>> {
        let py = path.py();
        let arguments = (path, dtypes[0].name(), dtypes[1].name());
        let answer = self.source.bind(py).call_method1(intern!(py, "criteria"), arguments)?;
        let criteria = answer.extract()?;
        let known = &mut *self.known();
        let by_dtypes = match glob {
            Some(glob) => known.by_glob.entry(glob.to_owned()).or_default(),
            None => &mut known.elsewhere,
        };
        by_dtypes.push((dtypes, criteria));
        Ok(criteria)
    }

    /// Whether a subclass of tuple holds its items and nothing else.
    pub fn is_plain_tuple(&self, class: &Bound<'_, PyType>) -> PyResult<bool> {
        let py = class.py();
        self.source.bind(py).call_method1(intern!(py, "is_plain_tuple"), (class,))?.is_truthy()
    }

    /// The names of a dataclass's fields, if they are all there is to compare in it.
    pub fn plain_fields<'py>(
        &self,
        class: &Bound<'py, PyType>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let py = class.py();
        let fields = self.source.bind(py).call_method1(intern!(py, "plain_fields"), (class,))?;
        Ok(fields.cast_into().ok())
    }

    /// The lock is never held while Python code runs.
    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
