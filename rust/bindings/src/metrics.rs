//! What the kernel found, as Python reads it. Nothing here refers to an array's memory.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyTuple};
use tensorclose_core::{self as kernel, Dims, Magnitude, Metrics, Peak, Scalar, Sums};

use crate::memory::Memory;

type Tuple<'py> = Bound<'py, PyTuple>;
type Number<'py> = Bound<'py, PyAny>;

pub fn number(py: Python<'_>, scalar: Scalar) -> PyResult<Number<'_>> {
    Ok(match scalar {
        Scalar::Bool(value) => PyBool::new(py, value).to_owned().into_any(),
        Scalar::Integer(value) => value.into_pyobject(py)?.into_any(),
        Scalar::Real(value) => PyFloat::new(py, value).into_any(),
        Scalar::Complex(real, imag) => PyComplex::from_doubles(py, real, imag).into_any(),
    })
}

/// Turns the kernel's row-major positions into indices of the whole array.
#[derive(Clone)]
struct Indexer {
    shape: Dims<usize>,
    origin: Dims<usize>,
}

impl Indexer {
    fn new(array: &Memory, origin: Option<&[usize]>) -> Self {
        let shape: Dims<usize> = array.shape().into();
        Self { origin: origin.map_or_else(|| Dims::from_elem(0, shape.len()), Dims::from), shape }
    }

    fn index<'py>(&self, py: Python<'py>, mut position: usize) -> PyResult<Tuple<'py>> {
        let mut index = self.origin.clone();
        for (coordinate, &len) in index.iter_mut().zip(&self.shape).rev() {
            *coordinate += position % len.max(1);
            position /= len.max(1);
        }
        PyTuple::new(py, index)
    }

    fn peak<'py>(&self, py: Python<'py>, peak: Peak) -> PyResult<(Number<'py>, Tuple<'py>)> {
        let value = match peak.value {
            Magnitude::Float(value) => PyFloat::new(py, value).into_any(),
            Magnitude::Integer(value) => value.into_pyobject(py)?.into_any(),
        };
        Ok((value, self.index(py, peak.index)?))
    }
}

/// The numbers of torch's message, for arrays that have a mismatch.
#[pyclass(frozen, module = "tensorclose._native")]
pub struct Summary {
    found: kernel::Summary,
    first: usize,
    indexer: Indexer,
}

impl Summary {
    pub fn of(found: kernel::Summary, array: &Memory) -> Option<Self> {
        Some(Self { found, first: found.first?, indexer: Indexer::new(array, None) })
    }
}

#[pymethods]
impl Summary {
    #[getter]
    fn mismatches(&self) -> usize {
        self.found.mismatches
    }

    #[getter]
    fn first<'py>(&self, py: Python<'py>) -> PyResult<Tuple<'py>> {
        self.indexer.index(py, self.first)
    }

    #[getter]
    fn absolute<'py>(&self, py: Python<'py>) -> PyResult<(Number<'py>, Tuple<'py>)> {
        self.indexer.peak(py, self.found.absolute)
    }

    #[getter]
    fn relative<'py>(&self, py: Python<'py>) -> PyResult<(Number<'py>, Tuple<'py>)> {
        self.indexer.peak(py, self.found.relative)
    }
}

/// The metrics of one leaf, under the names of Python's `Metrics`. Each is converted when it is read.
#[pyclass(frozen, module = "tensorclose._native")]
pub struct Measured {
    metrics: Metrics,
    /// Actual and expected at each of `metrics.worst`.
    worst_values: Vec<[Scalar; 2]>,
    indexer: Indexer,
}

impl Measured {
    /// `origin` is where the arrays lie in the frame that they were measured in, if in any.
    pub fn new(
        mut metrics: Metrics,
        [actual, expected]: [&Memory; 2],
        origin: Option<&[usize]>,
    ) -> PyResult<Self> {
        let values = |worst: &kernel::Worst| {
            let stored = |array: &Memory| array.value_at(worst.index, array.dtype());
            Ok([stored(actual)?, stored(expected)?])
        };
        let worst_values = metrics.worst.iter().map(values).collect::<PyResult<_>>()?;
        // The summary of a piece says nothing of the whole.
        metrics.summary = metrics.summary.filter(|_| origin.is_none());
        Ok(Self { metrics, worst_values, indexer: Indexer::new(expected, origin) })
    }

    pub fn has_mismatches(&self) -> bool {
        self.metrics.mismatches > 0
    }
}

#[pymethods]
impl Measured {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Tuple<'py>> {
        PyTuple::new(py, &self.indexer.shape)
    }

    #[getter]
    fn numel(&self) -> usize {
        self.metrics.numel
    }

    #[getter]
    fn mismatches(&self) -> usize {
        self.metrics.mismatches
    }

    #[getter]
    fn nonfinite_mismatches(&self) -> usize {
        self.metrics.nonfinite_mismatches
    }

    #[getter]
    fn zeros(&self) -> (usize, usize) {
        self.metrics.zeros.into()
    }

    #[getter]
    fn nonfinite(&self) -> (usize, usize) {
        self.metrics.nonfinite.into()
    }

    #[getter]
    fn max_abs<'py>(&self, py: Python<'py>) -> PyResult<Option<(Number<'py>, Tuple<'py>)>> {
        self.metrics.max_abs.map(|peak| self.indexer.peak(py, peak)).transpose()
    }

    #[getter]
    fn max_rel<'py>(&self, py: Python<'py>) -> PyResult<Option<(Number<'py>, Tuple<'py>)>> {
        self.metrics.max_rel.map(|peak| self.indexer.peak(py, peak)).transpose()
    }

    #[getter]
    fn max_ulps(&self) -> Option<u64> {
        self.metrics.max_ulps
    }

    #[getter]
    fn mismatch_ulps(&self) -> u64 {
        self.metrics.mismatch_ulps
    }

    #[getter]
    fn needed_atol(&self) -> f64 {
        self.metrics.needed_atol
    }

    /// The value and the exponent of each sum, in the order of Python's `Sums`.
    #[getter]
    fn sums(&self) -> [(f64, i32); 5] {
        let Sums { squared_error, squared_actual, squared_expected, product, error } =
            self.metrics.sums;
        [squared_error, squared_actual, squared_expected, product, error]
            .map(|sum| (sum.value, sum.exponent))
    }

    /// The rank, the index and the two values of each of the worst elements.
    #[getter]
    fn worst<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Vec<(u64, Tuple<'py>, Number<'py>, Number<'py>)>> {
        let element = |(worst, &[actual, expected]): (&kernel::Worst, &[Scalar; 2])| {
            let index = self.indexer.index(py, worst.index)?;
            Ok((worst.rank, index, number(py, actual)?, number(py, expected)?))
        };
        self.metrics.worst.iter().zip(&self.worst_values).map(element).collect()
    }

    #[getter]
    fn histogram<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.metrics.histogram.counts().into_py_dict(py)
    }

    #[getter]
    fn region<'py>(&self, py: Python<'py>) -> PyResult<Tuple<'py>> {
        // The kernel has given a 0-d array one dimension.
        PyTuple::new(py, self.metrics.places.region.iter().take(self.indexer.shape.len()))
    }

    #[getter]
    fn cells<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.metrics.places.cells().into_py_dict(py)
    }

    #[getter]
    fn error_map<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let bins: Vec<_> = self.metrics.error_map.bins().map(u16::to_ne_bytes).collect();
        PyBytes::new(py, bins.as_flattened())
    }

    #[getter]
    fn summary(&self) -> Option<Summary> {
        let found = self.metrics.summary?;
        Some(Summary { found, first: found.first?, indexer: self.indexer.clone() })
    }
}

/// The sums of a pass over a baseline, under the names of Python's `Deviations` and `WholeSums`.
pub fn deviations<'py>(
    py: Python<'py>,
    found: &kernel::Deviations,
) -> PyResult<Bound<'py, PyDict>> {
    let as_bytes = |slices: &[kernel::SliceSums]| {
        let mut bytes = Vec::with_capacity(size_of_val(slices));
        for field in 0..kernel::SliceSums::FIELDS {
            bytes.extend(slices.iter().flat_map(|sums| sums.to_array()[field].to_ne_bytes()));
        }
        PyBytes::new(py, &bytes)
    };
    let (fields, whole) = (PyDict::new(py), found.whole);
    fields.set_item("rows", as_bytes(&found.rows))?;
    fields.set_item("columns", as_bytes(&found.columns))?;
    fields.set_item("greatest_error", whole.greatest_error)?;
    fields.set_item("greatest_baseline_error", whole.greatest_baseline_error)?;
    fields.set_item("bias", whole.bias)?;
    fields.set_item("baseline_bias", whole.baseline_bias)?;
    fields.set_item("squared_bias", whole.squared_bias)?;
    fields.set_item("has_nonfinite", whole.has_nonfinite)?;
    fields.set_item("has_nonfinite_baseline", whole.has_nonfinite_baseline)?;
    Ok(fields)
}
