//! Runs the kernel from Python: on how many threads, and so that Ctrl-C is heard.

use std::env;
use std::num::NonZero;

use pyo3::prelude::*;
use tensorclose_core::{
    self as kernel, Execution, Interrupted, Measurement, Metrics, PerLeaf, Screening,
};

use crate::errors::value_error;
use crate::memory::Memory;
use crate::torch::Torch;

/// Less input than this takes a few microseconds, and getting the interpreter back can take longer.
const BRIEF_BYTES: usize = 1 << 20;

/// Does work that reads so many bytes of `arrays`, which must be intact when it is called.
pub fn run<T: Send>(
    py: Python<'_>,
    arrays: &[&Memory],
    bytes: usize,
    work: impl FnOnce(Execution<'_>) -> Result<T, Interrupted> + Send,
) -> PyResult<T> {
    if bytes < BRIEF_BYTES {
        return work(Execution::new(1)).map_err(value_error);
    }
    let threads = thread_count(py)?;
    let mut signalled = Ok(());
    let result = py.detach(|| {
        let mut interrupted = || {
            // No thread reads while a handler runs, and none goes on if it has freed an array.
            // A daemon thread can get here while the interpreter shuts down, and cannot attach.
            let ask = |py: Python<'_>| py.check_signals().and_then(|()| check_intact(py, arrays));
            signalled = Python::try_attach(ask).unwrap_or(Ok(()));
            signalled.is_err()
        };
        work(Execution { interrupted: Some(&mut interrupted), ..Execution::new(threads) })
    });
    signalled?;
    result.map_err(value_error)
}

pub fn screen(
    py: Python<'_>,
    arrays: &[&Memory],
    leaves: &[Screening<'_>],
) -> PyResult<PerLeaf<bool>> {
    let bytes = leaves.iter().map(Screening::bytes).fold(0, usize::saturating_add);
    run(py, arrays, bytes, |execution| kernel::screen(leaves, execution))
}

pub fn measure(
    py: Python<'_>,
    arrays: &[&Memory],
    leaves: &[Measurement<'_>],
) -> PyResult<Vec<Metrics>> {
    let bytes = leaves.iter().map(Measurement::bytes).fold(0, usize::saturating_add);
    run(py, arrays, bytes, |execution| kernel::measure(leaves, execution))
}

/// Refuses arrays that Python code has freed since they were imported.
pub fn check_intact(py: Python<'_>, arrays: &[&Memory]) -> PyResult<()> {
    match arrays.iter().all(|array| array.is_intact(py)) {
        true => Ok(()),
        false => Err(value_error("The storage of a tensor was freed while it was being compared.")),
    }
}

/// The most threads that a comparison would use now.
#[pyfunction]
pub fn thread_count(py: Python<'_>) -> PyResult<usize> {
    let parse = |text: &str| text.trim().parse::<NonZero<usize>>().ok().map(NonZero::get);
    let setting = env::var_os("TENSORCLOSE_NUM_THREADS").unwrap_or_default();
    if !setting.is_empty() {
        return setting.to_str().and_then(parse).ok_or_else(|| {
            value_error(format!(
                "TENSORCLOSE_NUM_THREADS must be a positive whole number, but is {setting:?}."
            ))
        });
    }
    if let Some(torch) = Torch::loaded(py) {
        return torch.thread_count(py);
    }
    // OpenMP takes a list, with one number for each level of nesting.
    let openmp = env::var("OMP_NUM_THREADS").ok().and_then(|list| parse(list.split(',').next()?));
    Ok(openmp.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get)))
}
