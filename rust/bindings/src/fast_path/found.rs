//! What a walk has found: counts of the leaves that it cleared, and the leaves that it hands back.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::metrics::Measured;

/// One leaf, or a whole container that the fast path does not open.
#[pyclass(frozen, get_all, module = "tensorclose._native")]
pub struct Leaf {
    pub path: Py<PyTuple>,
    /// Actual and expected. None if the leaf is cleared, so that a report keeps no tensor alive.
    pub sides: Option<Py<PyTuple>>,
    /// Whether these are two arrays whose attributes match, and whose values were not cleared.
    pub is_suspect: bool,
    pub measured: Option<Py<Measured>>,
}

/// The result of a walk, for Python.
#[pyclass(frozen, get_all, module = "tensorclose._native")]
pub struct Walked {
    leaves: Py<PyList>,
    /// The counts of the cleared leaves: pairs of arrays, and all others.
    cleared_arrays: usize,
    cleared_others: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Cleared {
    pub arrays: usize,
    pub others: usize,
}

/// A point in a walk to go back to.
#[derive(Clone, Copy)]
pub struct Mark {
    leaves: usize,
    cleared: Cleared,
}

#[derive(Default)]
pub struct Found {
    /// In the order of the walk. A place is empty while its arrays wait to be read, and stays so
    /// if they are cleared and only a verdict is wanted.
    pub leaves: Vec<Option<Leaf>>,
    pub cleared: Cleared,
}

impl Found {
    pub fn mark(&self) -> Mark {
        Mark { leaves: self.leaves.len(), cleared: self.cleared }
    }

    pub fn go_back(&mut self, mark: Mark) {
        self.leaves.truncate(mark.leaves);
        self.cleared = mark.cleared;
    }

    pub fn has_leftovers(&self) -> bool {
        any_left_over(&self.leaves)
    }

    pub fn has_leftovers_since(&self, mark: Mark) -> bool {
        any_left_over(&self.leaves[mark.leaves..])
    }

    pub fn into_walked(self, py: Python<'_>) -> PyResult<Walked> {
        let leaves: Vec<_> = self.leaves.into_iter().flatten().collect();
        let Cleared { arrays, others } = self.cleared;
        let leaves = PyList::new(py, leaves)?.unbind();
        Ok(Walked { leaves, cleared_arrays: arrays, cleared_others: others })
    }
}

fn any_left_over(leaves: &[Option<Leaf>]) -> bool {
    leaves.iter().flatten().any(|leaf| leaf.sides.is_some())
}
