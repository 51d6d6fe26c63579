//! Runs the kernel from Python: on how many threads, and so that Ctrl-C is heard.

use std::env;
use std::num::NonZero;

use pyo3::prelude::*;
use tensorclose_core::{Execution, Interrupted};

use crate::errors::value_error;
use crate::torch::Torch;

/// Less input than this takes a few microseconds, and getting the interpreter back can take longer.
const BRIEF_BYTES: usize = 1 << 20;

pub fn run<T: Send>(
    py: Python<'_>,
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
            // A daemon thread can get here while the interpreter shuts down.
            signalled = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            signalled.is_err()
        };
        work(Execution { interrupted: Some(&mut interrupted), ..Execution::new(threads) })
    });
    signalled?;
    result.map_err(value_error)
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
