//! The questions of Python's back-end interface, for arrays that Python has opened.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorclose_core::{self as kernel, Comparison, DeviationPass, Fit, Measurement, Screening};

use crate::array::Array;
use crate::criteria::{Criteria, Frame, Guess, Scale, Tolerance};
use crate::errors::{guarded, value_error};
use crate::execution::{self, check_intact};
use crate::memory::Memory;
use crate::metrics::{self, Measured, Summary, number};

type Number<'py> = Bound<'py, PyAny>;

/// Actual, expected, and perhaps a mask.
#[derive(FromPyObject)]
pub struct Opened<'py>(Bound<'py, Array>, Bound<'py, Array>, Option<Bound<'py, Array>>);

impl Opened<'_> {
    fn sides(&self) -> [&Memory; 2] {
        [&self.0.get().0, &self.1.get().0]
    }

    fn mask(&self) -> Option<&Memory> {
        self.2.as_ref().map(|mask| &mask.get().0)
    }

    fn all(&self) -> impl Iterator<Item = &Memory> {
        self.sides().into_iter().chain(self.mask())
    }

    /// The arrays, once it is known that Python has not freed them since it opened them.
    fn checked(&self) -> PyResult<Vec<&Memory>> {
        let arrays: Vec<_> = self.all().collect();
        check_intact(self.0.py(), &arrays)?;
        Ok(arrays)
    }
}

/// For each leaf, whether it certainly meets its criteria.
#[pyfunction]
pub fn screen(
    py: Python<'_>,
    leaves: Vec<(Opened<'_>, Criteria)>,
    rounds_atol: bool,
) -> PyResult<Vec<bool>> {
    guarded(|| {
        let arrays: Vec<_> = leaves.iter().flat_map(|(opened, _)| opened.all()).collect();
        check_intact(py, &arrays)?;
        let mut screenings = Vec::with_capacity(leaves.len());
        for (opened, criteria) in &leaves {
            let [actual, expected] = opened.sides();
            let (views, mask) = ([actual.view()?, expected.view()?], opened.mask());
            let criteria = criteria.for_kernel(py, actual, rounds_atol)?;
            let screening = Screening::new(views, mask.map(Memory::view).transpose()?, criteria);
            screenings.push(screening.map_err(value_error)?);
        }
        Ok(execution::screen(py, &arrays, &screenings)?.into_vec())
    })
}

/// The numbers of torch's message, or None if nothing mismatches.
#[pyfunction]
pub fn summarize(
    py: Python<'_>,
    opened: Opened<'_>,
    tolerance: Tolerance,
    rounds_atol: bool,
) -> PyResult<Option<Summary>> {
    guarded(|| {
        let (arrays, [actual, expected]) = (opened.checked()?, opened.sides());
        let tolerance = tolerance.for_kernel(py, actual, rounds_atol)?;
        let comparison =
            Comparison::new(actual.view()?, expected.view()?, tolerance).map_err(value_error)?;
        let found = execution::run(py, &arrays, comparison.bytes(), |execution| {
            comparison.summarize(execution)
        })?;
        Ok(Summary::of(found, expected))
    })
}

/// The metrics, in the coordinates of the frame if there is one.
#[pyfunction]
pub fn measure(
    py: Python<'_>,
    opened: Opened<'_>,
    criteria: Criteria,
    frame: Option<Frame>,
    rounds_atol: bool,
) -> PyResult<Measured> {
    guarded(|| {
        let (arrays, [actual, expected]) = (opened.checked()?, opened.sides());
        let measurement = Measurement::new(
            [actual.view()?, expected.view()?],
            opened.mask().map(Memory::view).transpose()?,
            criteria.for_kernel(py, actual, rounds_atol)?,
            frame.as_ref().and_then(Frame::for_kernel),
        );
        // Python may yet fail the leaf by a baseline.
        let measurement = measurement.map_err(value_error)?.always_mapped();
        let mut all = execution::measure(py, &arrays, &[measurement])?;
        let origin = frame.as_ref().map(|frame| &frame.origin[..]);
        Measured::new(all.swap_remove(0), opened.sides(), origin)
    })
}

/// How far actual and a baseline are from expected: by row, by column if wanted, and as a whole.
#[pyfunction]
pub fn deviations<'py>(
    py: Python<'py>,
    opened: Opened<'py>,
    baseline: Bound<'py, Array>,
    scale: Scale,
    wants_columns: bool,
) -> PyResult<Bound<'py, PyDict>> {
    guarded(|| {
        let ([actual, expected], baseline) = (opened.sides(), &baseline.get().0);
        let arrays: Vec<_> = opened.all().chain([baseline]).collect();
        check_intact(py, &arrays)?;
        let views = [actual.view()?, expected.view()?, baseline.view()?];
        let mask = opened.mask().map(Memory::view).transpose()?;
        let pass =
            DeviationPass::new(views, mask, scale.into(), wants_columns).map_err(value_error)?;
        let found = execution::run(py, &arrays, pass.bytes(), |execution| pass.run(execution))?;
        metrics::deviations(py, &found)
    })
}

/// For each guess, the count of its misfits and the greatest distance among them.
#[pyfunction]
pub fn test(
    py: Python<'_>,
    opened: Opened<'_>,
    guesses: Vec<Guess>,
) -> PyResult<Vec<(usize, f64)>> {
    guarded(|| {
        let (arrays, [actual, expected]) = (opened.checked()?, opened.sides());
        let guesses: Vec<_> = guesses.into_iter().map(kernel::Guess::from).collect();
        let fit = Fit::new(actual.view()?, expected.view()?, &guesses).map_err(value_error)?;
        let all = execution::run(py, &arrays, fit.bytes(), |execution| fit.run(execution))?;
        Ok(all.iter().map(|misfits| (misfits.count, misfits.greatest)).collect())
    })
}

/// The `count` pairs of values from the index `start` on, along the dimension `dim`.
#[pyfunction]
pub fn sample<'py>(
    py: Python<'py>,
    opened: Opened<'py>,
    start: Vec<usize>,
    dim: usize,
    count: usize,
) -> PyResult<Vec<(Number<'py>, Number<'py>)>> {
    guarded(|| {
        opened.checked()?;
        let [actual, expected] = opened.sides();
        let shape = expected.shape();
        let later =
            shape.get(dim + 1..).ok_or_else(|| PyIndexError::new_err("no such dimension"))?;
        let first = start.iter().zip(shape).fold(0, |position, (at, len)| position * len + at);
        let step: usize = later.iter().product();
        let stored =
            |array: &Memory, position| number(py, array.value_at(position, array.dtype())?);
        let positions = (0..count).map(|steps| first + steps * step);
        positions
            .map(|position| Ok((stored(actual, position)?, stored(expected, position)?)))
            .collect()
    })
}

/// The values of two 0-d arrays, promoted to their common dtype.
#[pyfunction]
pub fn scalars<'py>(py: Python<'py>, opened: Opened<'py>) -> PyResult<(Number<'py>, Number<'py>)> {
    guarded(|| {
        opened.checked()?;
        let [actual, expected] = opened.sides();
        let values = (actual.value_at(0, expected.dtype())?, expected.value_at(0, actual.dtype())?);
        Ok((number(py, values.0)?, number(py, values.1)?))
    })
}
