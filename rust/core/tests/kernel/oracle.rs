//! The metrics of a leaf, one element at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tensorclose_core::{Criteria, ErrorMap, Frame, Magnitude, Metrics, Peak, Sums, Wide};

use crate::arrays::Array;
use crate::reference::{self, Options, Value};

/// The metrics that must be exact, in a form that a test can build.
#[derive(Debug, Default, PartialEq)]
pub struct Exact {
    numel: usize,
    mismatches: usize,
    nonfinite_mismatches: usize,
    zeros: [usize; 2],
    nonfinite: [usize; 2],
    max_abs: Option<Peak>,
    max_rel: Option<Peak>,
    max_ulps: Option<u64>,
    worst: Vec<usize>,
    histogram: BTreeMap<u16, usize>,
    region: Vec<(usize, usize)>,
    cells: BTreeMap<usize, usize>,
    error_map: Vec<u16>,
}

impl From<&Metrics> for Exact {
    fn from(metrics: &Metrics) -> Self {
        Self {
            numel: metrics.numel,
            mismatches: metrics.mismatches,
            nonfinite_mismatches: metrics.nonfinite_mismatches,
            zeros: metrics.zeros,
            nonfinite: metrics.nonfinite,
            max_abs: metrics.max_abs,
            max_rel: metrics.max_rel,
            max_ulps: metrics.max_ulps,
            worst: metrics.worst.iter().map(|worst| worst.index).collect(),
            histogram: metrics.histogram.counts().collect(),
            region: metrics.places.region.to_vec(),
            cells: metrics.places.cells().collect(),
            error_map: metrics.error_map.bins().collect(),
        }
    }
}

/// A pair that the mask keeps.
pub struct Pair {
    pub index: usize,
    pub values: [Value; 2],
    steps: Option<u64>,
    failed: bool,
}

impl Pair {
    pub fn new(
        [actual, expected]: &[Array; 2],
        index: usize,
        options: Options,
        criteria: Criteria,
    ) -> Self {
        let (dtype, other) = (actual.layout.dtype(), expected.layout.dtype());
        let (a, e, bytes) =
            (actual.get(index), expected.get(index), [actual.bytes(index), expected.bytes(index)]);
        let is_finite = a.is_finite() && e.is_finite();
        let steps = (is_finite && dtype == other && !dtype.is_integer())
            .then(|| reference::steps(dtype, &bytes[0], &bytes[1]));
        let is_close = reference::mismatch(dtype.promote(other), a, e, options).is_none();
        let passes = match (criteria.bitwise, is_finite) {
            (true, _) => bytes[0] == bytes[1],
            (false, true) => {
                (is_close || !criteria.enforces_tolerance)
                    && criteria.max_ulps.is_none_or(|limit| steps <= Some(limit))
            }
            (false, false) => is_close,
        };
        Self { index, values: [a, e], steps, failed: !passes }
    }

    pub fn is_finite(&self) -> bool {
        self.values.iter().all(|value| value.is_finite())
    }

    /// The parts of `actual - expected`, each rounded once.
    fn difference(&self) -> [f64; 2] {
        match self.values {
            [Value::Integer(a), Value::Integer(e)] => [(a - e) as f64, 0.0],
            [Value::Integer(a), Value::Parts(real, imaginary)] => [subtract(a, real), -imaginary],
            [Value::Parts(real, imaginary), Value::Integer(e)] => [-subtract(e, real), imaginary],
            [Value::Parts(a, b), Value::Parts(c, d)] => [a - c, b - d],
        }
    }
}

/// `integer - float` in fixed point, with an odd last bit standing for any bits beyond it.
fn subtract(integer: i128, float: f64) -> f64 {
    if integer.abs() <= 1 << 53 || float.abs() > 2_f64.powi(125) {
        return integer as f64 - float;
    }
    let point = if float.abs() < 2_f64.powi(64) { 60 } else { 0 };
    let scaled = float * 2_f64.powi(point);
    let fixed = scaled.floor() as i128 | i128::from(scaled.fract() != 0.0);
    ((integer << point) - fixed) as f64 / 2_f64.powi(point)
}

pub fn parts(value: Value) -> [f64; 2] {
    match value {
        Value::Integer(integer) => [integer as f64, 0.0],
        Value::Parts(real, imaginary) => [real, imaginary],
    }
}

fn length([real, imaginary]: [f64; 2]) -> f64 {
    real.hypot(imaginary)
}

fn raise(peak: &mut Option<Peak>, value: f64, index: usize) {
    if peak.is_none_or(|peak| matches!(peak.value, Magnitude::Float(best) if value > best)) {
        *peak = Some(Peak { value: Magnitude::Float(value), index });
    }
}

/// Takes the pairs in row-major order.
pub fn exact(pairs: &[Pair], array: &Array, frame: &Frame) -> Exact {
    let mut exact = Exact { numel: pairs.len(), ..Exact::default() };
    let mut ranked = Vec::new();
    for pair in pairs {
        let coordinates = array.layout.unravel(pair.index).unwrap();
        let cell = cell_of(&coordinates, frame);
        if pair.failed {
            exact.add_mismatch(pair, &coordinates, frame);
            *exact.cells.entry(cell).or_default() += 1;
        }
        if !pair.is_finite() {
            exact.raise_cell(cell, if pair.failed { ErrorMap::NONFINITE } else { 0 });
            ranked.extend(pair.failed.then_some((Reverse((true, u64::MAX)), pair.index)));
            continue;
        }
        let (error, size) = (length(pair.difference()), length(parts(pair.values[1])));
        ranked.push((Reverse((pair.failed, error.to_bits())), pair.index));
        raise(&mut exact.max_abs, error, pair.index);
        if size > 0.0 {
            raise(&mut exact.max_rel, if error == size { 1.0 } else { error / size }, pair.index);
        }
        exact.max_ulps = exact.max_ulps.max(pair.steps);
        let bin = if error == 0.0 { 0 } else { (error.to_bits() >> 52) as u16 + 1 };
        *exact.histogram.entry(bin).or_default() += 1;
        exact.raise_cell(cell, bin);
    }
    ranked.sort_unstable();
    exact.worst = ranked.iter().take(5).map(|&(_, index)| index).collect();
    exact
}

impl Exact {
    fn add_mismatch(&mut self, pair: &Pair, coordinates: &[usize], frame: &Frame) {
        self.mismatches += 1;
        self.nonfinite_mismatches += usize::from(!pair.is_finite());
        for (side, value) in pair.values.into_iter().enumerate() {
            self.zeros[side] += usize::from(parts(value) == [0.0; 2]);
            self.nonfinite[side] += usize::from(!value.is_finite());
        }
        self.region.resize(coordinates.len(), (usize::MAX, 0));
        for (dimension, bounds) in self.region.iter_mut().enumerate() {
            let coordinate = frame.origin[dimension] + coordinates[dimension];
            *bounds = (bounds.0.min(coordinate), bounds.1.max(coordinate));
        }
    }

    fn raise_cell(&mut self, cell: usize, bin: u16) {
        if bin > 0 {
            self.error_map.resize(self.error_map.len().max(cell + 1), 0);
            self.error_map[cell] = self.error_map[cell].max(bin);
        }
    }
}

fn cell_of(coordinates: &[usize], frame: &Frame) -> usize {
    let mut index = 0;
    for (dimension, coordinate) in coordinates.iter().enumerate() {
        index = index * frame.shape[dimension] + frame.origin[dimension] + coordinate;
    }
    let columns = frame.shape.last().copied().unwrap_or(1);
    let rows = frame.shape.iter().product::<usize>() / columns;
    index / columns / rows.div_ceil(32) * 32 + index % columns / columns.div_ceil(32)
}

/// Numbers divided by `2^exponent`, so that the greatest is near 1.
struct Column {
    values: Vec<f64>,
    exponent: i32,
}

/// `value * 2^exponent`, also where that power is beyond float64.
fn scaled(value: f64, exponent: i32) -> f64 {
    let part = (exponent / 3).clamp(-1000, 1000);
    value
        * 2_f64.powi(part)
        * 2_f64.powi(part)
        * 2_f64.powi((exponent - 2 * part).clamp(-1000, 1000))
}

impl Column {
    fn new(values: Vec<f64>, exponent: i32) -> Self {
        let greatest =
            values.iter().fold(f64::MIN_POSITIVE, |greatest, value| value.abs().max(greatest));
        let more = greatest.log2() as i32;
        Self {
            values: values.iter().map(|&value| scaled(value, -more)).collect(),
            exponent: exponent + more,
        }
    }

    /// Whether `found` is the sum of the products of two columns, to within 1e-11 of their norms.
    fn has_products(&self, other: &Self, found: Wide) -> bool {
        let dot = |one: &Self, other: &Self| {
            one.values.iter().zip(&other.values).map(|(x, y)| x * y).sum::<f64>()
        };
        let found = scaled(found.value, found.exponent - self.exponent - other.exponent);
        (found - dot(self, other)).abs() <= 1e-11 * (dot(self, self) * dot(other, other)).sqrt()
    }
}

/// Whether each sum is right, in the order of the fields.
pub fn check_sums(pairs: &[Pair], sums: Sums) -> [bool; 5] {
    let finite = || pairs.iter().filter(|pair| pair.is_finite());
    let [a, e] =
        [0, 1].map(|side| finite().flat_map(|pair| parts(pair.values[side])).collect::<Vec<_>>());
    let errors: Vec<_> = finite().flat_map(Pair::difference).collect();
    let errors = match errors.iter().all(|error| error.is_finite()) {
        true => Column::new(errors, 0),
        false => Column::new(a.iter().zip(&e).map(|(a, e)| a / 2.0 - e / 2.0).collect(), 1),
    };
    let (ones, a, e) = (Column::new(vec![1.0; a.len()], 0), Column::new(a, 0), Column::new(e, 0));
    [
        errors.has_products(&errors, sums.squared_error),
        a.has_products(&a, sums.squared_actual),
        e.has_products(&e, sums.squared_expected),
        a.has_products(&e, sums.product),
        errors.has_products(&ones, sums.error),
    ]
}
