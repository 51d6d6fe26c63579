//! The walk through two values, and what it does with numbers, strings and None.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyTuple};
use smallvec::SmallVec;
use tensorclose_core::Dtype;

use super::arrays::Waiting;
use super::found::{Found, Leaf};
use super::rules::Rules;
use crate::criteria::{Criteria, Tolerance};
use crate::torch::Modes;

/// Deeper containers, and so those that hold themselves, are left to the full comparison.
const MAX_DEPTH: usize = 32;
const VISITS_BETWEEN_SIGNAL_CHECKS: usize = 1 << 12;

pub type Value<'py> = Bound<'py, PyAny>;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Verdict,
    Metrics,
}

/// One step of a path.
#[derive(IntoPyObjectRef)]
pub enum Key<'py> {
    Index(usize),
    Name(Value<'py>),
}

pub struct Walk<'a, 'py> {
    pub py: Python<'py>,
    pub rules: &'a Rules,
    pub goal: Goal,
    pub found: Found,
    pub to_screen: Vec<Waiting<'py>>,
    pub to_measure: Vec<Waiting<'py>>,
    /// torch's active modes, once a tensor has been met.
    pub modes: Option<Modes>,
    pub in_dataclass: bool,
    /// How many numbers and arrays have been met.
    pub numeric_leaves: usize,
    path: SmallVec<[Key<'py>; 4]>,
    /// The tolerance of Python's floats, once it is known and if no path can change it.
    float_tolerance: Option<Tolerance>,
    visits: usize,
    has_ignored: bool,
    is_too_deep: bool,
}

impl<'a, 'py> Walk<'a, 'py> {
    pub fn new(py: Python<'py>, rules: &'a Rules, goal: Goal) -> Self {
        Self {
            py,
            rules,
            goal,
            found: Found::default(),
            to_screen: Vec::new(),
            to_measure: Vec::new(),
            modes: None,
            in_dataclass: false,
            numeric_leaves: 0,
            path: SmallVec::new(),
            float_tolerance: None,
            visits: 0,
            has_ignored: false,
            is_too_deep: false,
        }
    }

    pub fn run(mut self, actual: &Value<'py>, expected: &Value<'py>) -> PyResult<Found> {
        self.visit(actual, expected)?;
        self.read_waiting()?;
        // Whether `ignore` has left anything to compare is then for the full comparison to say.
        let has_cleared = self.found.cleared.arrays + self.found.cleared.others > 0;
        if self.is_too_deep || (self.has_ignored && !has_cleared) {
            self.found = Found::default();
            self.hand_back(actual, expected)?;
        }
        Ok(self.found)
    }

    #[inline]
    pub fn visit_item(
        &mut self,
        key: Key<'py>,
        actual: &Value<'py>,
        expected: &Value<'py>,
    ) -> PyResult<()> {
        self.visits += 1;
        if self.visits.is_multiple_of(VISITS_BETWEEN_SIGNAL_CHECKS) {
            self.py.check_signals()?;
        }
        if self.clears_as_floats(actual, expected) {
            return Ok(());
        }
        self.is_too_deep |= self.path.len() == MAX_DEPTH;
        if self.is_too_deep {
            return Ok(());
        }
        self.path.push(key);
        self.visit(actual, expected)?;
        self.path.pop();
        Ok(())
    }

    /// Clears two floats that need neither a path nor a look at the rules, as in a long list.
    #[inline]
    fn clears_as_floats(&mut self, actual: &Value<'py>, expected: &Value<'py>) -> bool {
        let is_cleared = self.float_tolerance.is_some_and(|tolerance| {
            as_floats(actual, expected).is_some_and(|(a, e)| floats_are_close(a, e, tolerance))
        });
        self.numeric_leaves += usize::from(is_cleared);
        self.found.cleared.others += usize::from(is_cleared);
        is_cleared
    }

    fn visit(&mut self, actual: &Value<'py>, expected: &Value<'py>) -> PyResult<()> {
        if self.rules.flags.has_ignore && self.rules.ignores(&self.path()?)? {
            self.has_ignored = true;
            return Ok(());
        }
        let is_taken = self.take_arrays(actual, expected)?
            || self.take_single_values(actual, expected)?
            || self.take_containers(actual, expected)?;
        if is_taken { Ok(()) } else { self.hand_back(actual, expected) }
    }

    pub fn path(&self) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(self.py, &self.path)
    }

    /// Leaves two values, at the current path, to the full comparison.
    pub fn hand_back(&mut self, actual: &Value<'py>, expected: &Value<'py>) -> PyResult<()> {
        let sides = Some(PyTuple::new(self.py, [actual, expected])?.unbind());
        let path = self.path()?.unbind();
        self.found.leaves.push(Some(Leaf { path, sides, is_suspect: false, measured: None }));
        Ok(())
    }

    pub fn tolerance_glob(&self) -> PyResult<Option<String>> {
        match self.rules.flags.has_tolerance_globs {
            true => self.rules.tolerance_glob(&self.path()?),
            false => Ok(None),
        }
    }

    /// Clears two numbers, bools, strings or Nones if they are close, and returns whether it has.
    fn take_single_values(&mut self, actual: &Value<'py>, expected: &Value<'py>) -> PyResult<bool> {
        if actual.get_type_ptr() != expected.get_type_ptr() {
            return Ok(false);
        }
        let is_close = if actual.is_none() {
            true
        } else if actual.is_exact_instance_of::<PyString>() {
            (self.in_dataclass || !self.rules.flags.strict) && actual.eq(expected)?
        } else if actual.is_exact_instance_of::<PyBool>() {
            self.numeric_leaves += 1;
            actual.is(expected)
        } else {
            // The metrics of numbers are left to Python, which holds them to its own arithmetic.
            self.goal == Goal::Verdict && self.numbers_are_close(actual, expected)?
        };
        if is_close {
            self.found.cleared.others += 1;
        }
        if is_close && self.goal == Goal::Metrics {
            let path = self.path()?.unbind();
            self.found.leaves.push(Some(Leaf {
                path,
                sides: None,
                is_suspect: false,
                measured: None,
            }));
        }
        Ok(is_close)
    }

    fn numbers_are_close(&mut self, actual: &Value<'py>, expected: &Value<'py>) -> PyResult<bool> {
        if actual.is_exact_instance_of::<PyInt>() {
            self.numeric_leaves += 1;
            // Invalid tolerances fail even for equal numbers.
            return Ok(self.criteria_of(Dtype::I64)?.is_some() && actual.eq(expected)?);
        }
        let Some((actual, expected)) = as_floats(actual, expected) else { return Ok(false) };
        self.numeric_leaves += 1;
        let Some(Criteria { tolerance, max_ulps: None, bitwise: false, max_rel_l2: None, .. }) =
            self.criteria_of(Dtype::F64)?
        else {
            return Ok(false);
        };
        let depends_on_path = self.rules.flags.has_ignore || self.rules.flags.has_tolerance_globs;
        self.float_tolerance = (!depends_on_path).then_some(tolerance);
        Ok(floats_are_close(actual, expected, tolerance))
    }

    fn criteria_of(&self, dtype: Dtype) -> PyResult<Option<Criteria>> {
        let glob = self.tolerance_glob()?;
        match self.rules.known_criteria(glob.as_deref(), [dtype; 2]) {
            Some(criteria) => Ok(criteria),
            None => self.rules.learn_criteria(&self.path()?, glob.as_deref(), [dtype; 2]),
        }
    }
}

#[inline]
fn as_floats(actual: &Value<'_>, expected: &Value<'_>) -> Option<(f64, f64)> {
    let value = |side: &Value<'_>| Some(side.cast_exact::<PyFloat>().ok()?.value());
    value(actual).zip(value(expected))
}

fn floats_are_close(actual: f64, expected: f64, tolerance: Tolerance) -> bool {
    let Tolerance { rtol, atol, equal_nan } = tolerance;
    let error = (actual - expected).abs();
    actual == expected
        || (error.is_finite() && error <= atol + rtol * expected.abs())
        || (equal_nan && actual.is_nan() && expected.is_nan())
}
