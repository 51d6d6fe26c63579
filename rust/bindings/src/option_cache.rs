//! A cache of what a function has returned for sets of options.
//!
//! `functools.lru_cache` would not do. It takes `-0.0` for `0.0`, which a message tells apart, and
//! it takes a tensor for the same tolerance after that has been changed in place.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

/// When there are so many entries, all are forgotten. A suite may use a new tolerance in each call.
const MAX_ENTRIES: usize = 256;
/// Larger options are not cached. The limit also stops the recursion on a list that holds itself.
const MAX_KEY_BYTES: usize = 2048;

/// The options as bytes: for each value a tag for its type, and then its content.
type Key = SmallVec<[u8; 64]>;
type Entries = HashMap<Key, Py<PyAny>>;

#[pyclass(frozen, module = "tensorclose._native")]
pub struct OptionCache {
    function: Py<PyAny>,
    entries: Mutex<Entries>,
}

#[pymethods]
impl OptionCache {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self { function, entries: Mutex::default() }
    }

    /// `function(values, named)`. It is remembered if those hold only plain numbers and strings.
    ///
    /// No other thread may change `named` itself, which holds for a call's `**options`.
    fn get(&self, values: &Bound<'_, PyTuple>, named: &Bound<'_, PyDict>) -> PyResult<Py<PyAny>> {
        let py = values.py();
        let mut key = Key::new();
        if encode_options(values, named, &mut key).is_none() {
            return self.function.call1(py, (values, named));
        }
        if let Some(known) = self.entries().get(&key) {
            return Ok(known.clone_ref(py));
        }
        self.learn(values, named)
    }
}

impl OptionCache {
    /// Calls the function, and remembers its result.
    ///
    /// The key and the result are made from one copy of the options. Otherwise a list that is
    /// changed meanwhile, or afterwards, would give later calls the result for other options.
    #[cold]
    fn learn(&self, values: &Bound<'_, PyTuple>, named: &Bound<'_, PyDict>) -> PyResult<Py<PyAny>> {
        static DEEPCOPY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = values.py();
        let copies = DEEPCOPY.import(py, "copy", "deepcopy")?.call1(((values, named),))?;
        let (values, named) = copies.extract()?;
        let mut key = Key::new();
        let has_key = encode_options(&values, &named, &mut key).is_some();
        let result = self.function.call1(py, (values, named))?;
        // Dropping an entry can run Python code, so that waits until the lock is released.
        let is_full = self.entries().len() >= MAX_ENTRIES;
        let _forgotten = is_full.then(|| std::mem::take(&mut *self.entries()));
        let _replaced = has_key.then(|| self.entries().insert(key, result.clone_ref(py)));
        Ok(result)
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn encode_options(
    values: &Bound<'_, PyTuple>,
    named: &Bound<'_, PyDict>,
    key: &mut Key,
) -> Option<()> {
    encode_items(b't', values, key)?;
    encode_entries(named, key)
}

/// Adds a value to the key; None if it is not of an exact built-in type, or too large.
fn encode(value: &Bound<'_, PyAny>, key: &mut Key) -> Option<()> {
    if value.is_none() {
        key.push(b'N');
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        key.push(if flag.is_true() { b'T' } else { b'F' });
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        add(b'f', float.value().to_bits(), key)?;
    } else if let Ok(integer) = value.cast_exact::<PyInt>() {
        add(b'i', integer.extract().ok()?, key)?;
    } else if let Ok(text) = value.cast_exact::<PyString>() {
        let text = text.to_str().ok().filter(|text| text.len() <= MAX_KEY_BYTES)?;
        add(b's', text.len() as u64, key)?;
        key.extend_from_slice(text.as_bytes());
    } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
        encode_items(b't', tuple, key)?;
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        // Copied, as a dict is, since another thread may resize it.
        let list = (list.len() <= MAX_KEY_BYTES).then(|| list.to_tuple())?;
        encode_items(b'l', &list, key)?;
    } else {
        let dict = value.cast_exact::<PyDict>().ok().filter(|dict| dict.len() <= MAX_KEY_BYTES)?;
        encode_entries(&dict.copy().ok()?, key)?;
    }
    Some(())
}

fn encode_items(tag: u8, items: &Bound<'_, PyTuple>, key: &mut Key) -> Option<()> {
    add(tag, items.len() as u64, key)?;
    items.iter_borrowed().try_for_each(|item| encode(&item, key))
}

/// PyO3 panics if the dict changes meanwhile.
fn encode_entries(dict: &Bound<'_, PyDict>, key: &mut Key) -> Option<()> {
    add(b'd', dict.len() as u64, key)?;
    dict.iter().try_for_each(|(name, item)| encode(&name, key).and_then(|()| encode(&item, key)))
}

#[inline]
fn add(tag: u8, content: u64, key: &mut Key) -> Option<()> {
    key.push(tag);
    key.extend_from_slice(&content.to_ne_bytes());
    (key.len() <= MAX_KEY_BYTES).then_some(())
}
