//! The fast path: it clears the ordinary leaves of two values, and hands back the rest.
//!
//! It never says "different". Whatever it cannot clear, be that a mismatch or a type that it does
//! not know, goes to the full comparison in Python, with its path. Of `{"w": w, "b": b, "step": 3}`
//! against a copy in which only `b` is wrong, Python so gets one leaf, at the path `("b",)`.
//!
//! It opens only exact types, whose behaviour no subclass can have changed, and reads only dense
//! arrays in host memory, which pass whatever `check_device` and `check_layout` say. It resolves no
//! option itself: it asks Python's `Rules`, and remembers the answers.

mod arrays;
mod containers;
mod found;
mod rules;
mod walk;

use pyo3::prelude::*;

pub use found::{Leaf, Walked};

use crate::errors::guarded;
use rules::Rules;
use walk::{Goal, Walk};

#[pyclass(frozen, module = "tensorclose._native")]
pub struct FastPath {
    rules: Rules,
}

#[pymethods]
impl FastPath {
    #[new]
    fn new(rules: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { rules: Rules::new(rules)? })
    }

    /// The leaves that are not cleared; None if all are.
    fn screen<'py>(
        &self,
        actual: &Bound<'py, PyAny>,
        expected: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Walked>> {
        guarded(|| {
            let found = Walk::new(actual.py(), &self.rules, Goal::Verdict).run(actual, expected)?;
            found.has_leftovers().then(|| found.into_walked(actual.py())).transpose()
        })
    }

    /// Every leaf in expected's own order, with the metrics of the arrays.
    fn measure<'py>(
        &self,
        actual: &Bound<'py, PyAny>,
        expected: &Bound<'py, PyAny>,
    ) -> PyResult<Walked> {
        let walk = Walk::new(actual.py(), &self.rules, Goal::Metrics);
        guarded(|| walk.run(actual, expected)?.into_walked(actual.py()))
    }
}
