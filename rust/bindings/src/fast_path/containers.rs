//! The containers that the fast path opens: lists, tuples, dicts and plain dataclasses.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

use super::walk::{Goal, Key, Value, Walk};

/// The `_metadata` of a state dict is a dict of dicts of numbers, in the dict of attributes.
const PLAIN_DATA_DEPTH: usize = 3;

impl<'py> Walk<'_, 'py> {
    /// Visits the items of two containers of one kind, and returns whether it has.
    pub fn take_containers(
        &mut self,
        actual: &Value<'py>,
        expected: &Value<'py>,
    ) -> PyResult<bool> {
        if let Some(ours) = self.items_of(actual)? {
            let theirs = self.items_of(expected)?;
            return theirs.map_or(Ok(false), |theirs| self.take_sequences(&ours, &theirs));
        }
        if let (Some(actual), Some(expected)) = (as_dict(actual), as_dict(expected)) {
            return self.take_dicts(actual, expected);
        }
        if actual.get_type_ptr() != expected.get_type_ptr() {
            return Ok(false);
        }
        match self.rules.plain_fields(&actual.get_type())? {
            Some(fields) => self.take_dataclasses(&fields, actual, expected),
            None => Ok(false),
        }
    }

    /// The items of a sequence. Those of a list are copied, since another thread may resize it.
    fn items_of(&self, value: &Value<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        if let Ok(list) = value.cast_exact::<PyList>() {
            return Ok(Some(list.to_tuple()));
        }
        let Ok(tuple) = value.cast::<PyTuple>() else { return Ok(None) };
        let is_plain = value.is_exact_instance_of::<PyTuple>()
            || self.rules.is_plain_tuple(&value.get_type())?;
        Ok(is_plain.then(|| tuple.clone()))
    }

    fn take_sequences(
        &mut self,
        actual: &Bound<'py, PyTuple>,
        expected: &Bound<'py, PyTuple>,
    ) -> PyResult<bool> {
        if actual.len() != expected.len() {
            return Ok(false);
        }
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            self.visit_item(Key::Index(index), &actual, &expected)?;
        }
        Ok(true)
    }

    /// Keys that only one side has are handed back, as two dicts that hold just those.
    fn take_dicts(
        &mut self,
        actual: &Bound<'py, PyDict>,
        expected: &Bound<'py, PyDict>,
    ) -> PyResult<bool> {
        let (Some(actual_keys), Some(expected_keys)) = (plain_keys(actual)?, plain_keys(expected)?)
        else {
            return Ok(false);
        };
        let mut missing = Vec::new();
        for key in expected_keys {
            let Some(theirs) = expected.get_item(&key)? else { continue };
            let Some(ours) = actual.get_item(&key)? else {
                missing.push((key, theirs));
                // A report lists a missing key in its place; an assertion names all in one message.
                if self.goal == Goal::Metrics {
                    self.hand_back_keys(&[], &std::mem::take(&mut missing))?;
                }
                continue;
            };
            self.visit_item(Key::Name(key), &ours, &theirs)?;
        }
        let mut extra = Vec::new();
        // Counting matches is not enough: if another thread adds a key, its match would hide an extra key.
        for key in actual_keys {
            if !expected.contains(&key)?
                && let Some(ours) = actual.get_item(&key)?
            {
                extra.push((key, ours));
            }
        }
        if !(missing.is_empty() && extra.is_empty()) {
            self.hand_back_keys(&extra, &missing)?;
        }
        Ok(true)
    }

    fn hand_back_keys(
        &mut self,
        extra: &[(Value<'py>, Value<'py>)],
        missing: &[(Value<'py>, Value<'py>)],
    ) -> PyResult<()> {
        let (extra, missing) = (extra.into_py_dict(self.py)?, missing.into_py_dict(self.py)?);
        self.hand_back(&extra, &missing)
    }

    /// A dataclass is cleared whole or not at all: inside one, the full comparison has rules and
    /// an order of its own, which a path alone would not convey.
    fn take_dataclasses(
        &mut self,
        fields: &Bound<'py, PyTuple>,
        actual: &Value<'py>,
        expected: &Value<'py>,
    ) -> PyResult<bool> {
        self.read_waiting()?;
        let mark = self.found.mark();
        let was_in_dataclass = std::mem::replace(&mut self.in_dataclass, true);
        let mut is_whole = true;
        for name in fields {
            is_whole = is_whole && self.take_fields(name.cast()?, actual, expected)?;
        }
        self.in_dataclass = was_in_dataclass;
        self.read_waiting()?;
        let is_cleared = is_whole && !self.found.has_leftovers_since(mark);
        if !is_cleared {
            self.found.go_back(mark);
        }
        Ok(is_cleared)
    }

    fn take_fields(
        &mut self,
        name: &Bound<'py, PyString>,
        actual: &Value<'py>,
        expected: &Value<'py>,
    ) -> PyResult<bool> {
        let (Some(ours), Some(theirs)) = (actual.getattr_opt(name)?, expected.getattr_opt(name)?)
        else {
            return Ok(false);
        };
        let numeric_leaves = self.numeric_leaves;
        self.visit_item(Key::Name(name.clone().into_any()), &ours, &theirs)?;
        // Under `strict` a field without numbers is compared with `==`, which tells `[]` from `()`.
        let is_container = ours.is_instance_of::<PyList>()
            || ours.is_instance_of::<PyTuple>()
            || ours.is_instance_of::<PyDict>();
        Ok(!(self.rules.flags.strict && is_container && self.numeric_leaves == numeric_leaves))
    }
}

/// A dict, or an `OrderedDict` whose attributes hold nothing to compare.
fn as_dict<'a, 'py>(value: &'a Value<'py>) -> Option<&'a Bound<'py, PyDict>> {
    let dict = value.cast::<PyDict>().ok()?;
    has_plain_attributes(dict, PLAIN_DATA_DEPTH).then_some(dict)
}

fn has_plain_attributes(dict: &Bound<'_, PyDict>, depth: usize) -> bool {
    static ORDERED_DICT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = dict.py();
    let is_ordered = || {
        let ordered_dict = ORDERED_DICT.import(py, "collections", "OrderedDict");
        ordered_dict.is_ok_and(|ordered_dict| dict.is_exact_instance(ordered_dict))
    };
    let attributes = || dict.getattr(intern!(py, "__dict__"));
    dict.is_exact_instance_of::<PyDict>()
        || (is_ordered() && attributes().is_ok_and(|attributes| is_plain_data(&attributes, depth)))
}

/// Whether a value is a number, a string, None, or dicts of them that nest at most so deep.
fn is_plain_data(value: &Bound<'_, PyAny>, depth: usize) -> bool {
    match (value.cast::<PyDict>(), depth.checked_sub(1)) {
        (Ok(dict), Some(depth)) => {
            has_plain_attributes(dict, depth)
                && dict.values().iter().all(|item| is_plain_data(&item, depth))
        }
        _ => {
            value.is_none()
                || is_plain_key(value)
                || value.is_exact_instance_of::<PyBool>()
                || value.is_exact_instance_of::<PyFloat>()
        }
    }
}

fn is_plain_key(key: &Bound<'_, PyAny>) -> bool {
    key.is_exact_instance_of::<PyString>() || key.is_exact_instance_of::<PyInt>()
}

/// The keys in the mapping's own order, if all are strings or integers.
fn plain_keys<'py>(dict: &Bound<'py, PyDict>) -> PyResult<Option<Vec<Value<'py>>>> {
    let keys: Vec<_> = match dict.is_exact_instance_of::<PyDict>() {
        // In one step, since another thread may resize it.
        true => dict.keys().iter().collect(),
        false => dict.try_iter()?.collect::<PyResult<_>>()?,
    };
    Ok(keys.iter().all(is_plain_key).then_some(keys))
}
