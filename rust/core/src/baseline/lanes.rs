//! The loop over a run of decoded values. Nothing in it is fused, so all SIMD levels agree.

use std::ops::Range;

use fearless_simd::{Simd, f64x4, mask64x4, prelude::*};

use super::sums::{Scale, SliceSums, WholeSums};

const LANES: usize = 4;
const FIELDS: usize = SliceSums::FIELDS;
type Lanes = [f64; LANES];

/// The bits of a float64's exponent. They alone are the power of two at or below its magnitude.
const EXPONENT: u64 = f64::INFINITY.to_bits();

/// Decoded values that follow each other.
pub(super) struct Run<'a> {
    pub actual: &'a [f64],
    pub expected: &'a [f64],
    pub baseline: &'a [f64],
    /// Zero where an element is left out.
    pub mask: Option<&'a [f64]>,
}

/// The running sums of a strip: for each four columns, the lanes of each field of `SliceSums`.
pub(super) struct ColumnLanes(Vec<[Lanes; FIELDS]>);

impl ColumnLanes {
    pub fn zeros(columns: usize) -> Self {
        Self(vec![[[0.0; LANES]; FIELDS]; columns.div_ceil(LANES)])
    }

    pub fn sums(&self) -> impl Iterator<Item = SliceSums> {
        let of_lane = |fields: &[Lanes; FIELDS], lane: usize| {
            SliceSums::from_array(fields.map(|field| field[lane]))
        };
        self.0.iter().flat_map(move |fields| (0..LANES).map(move |lane| of_lane(fields, lane)))
    }
}

impl Run<'_> {
    #[inline(always)]
    pub fn piece(&self, range: Range<usize>) -> Self {
        Self {
            actual: &self.actual[range.clone()],
            expected: &self.expected[range.clone()],
            baseline: &self.baseline[range.clone()],
            mask: self.mask.map(|mask| &mask[range]),
        }
    }

    /// Adds a run within one row to its columns and to the whole, and returns what it adds to its row.
    #[inline(always)]
    pub fn add_to<S: Simd>(
        &self,
        simd: S,
        scale: Scale,
        columns: &mut ColumnLanes,
        whole: &mut WholeSums,
    ) -> SliceSums {
        let [(actual, actual_rest), (expected, expected_rest), (baseline, baseline_rest)] =
            [self.actual.as_chunks(), self.expected.as_chunks(), self.baseline.as_chunks()];
        let (mask, mask_rest) = self.mask.unwrap_or_default().as_chunks();
        let mut running = Running::new(simd, scale);
        let chunks = actual.iter().zip(expected).zip(baseline).zip(&mut columns.0);
        if self.mask.is_none()
            && scale.multiplier == 1.0
            && scale.ceiling.is_infinite()
            && are_finite(simd, [actual, expected, baseline])
        {
            let all = f64x4::splat(simd, 1.0);
            for (((a, e), b), columns) in chunks {
                let (a, e, b) = (load(simd, a), load(simd, e), load(simd, b));
                running.add_counted(simd, [a, e, b], running.step_at(e), all, columns);
            }
        } else {
            for (number, (((a, e), b), columns)) in chunks.enumerate() {
                running.add(simd, [a, e, b], mask.get(number).unwrap_or(&[1.0; LANES]), columns);
            }
        }
        if !actual_rest.is_empty() {
            let kept =
                if self.mask.is_some() { mask_rest } else { &[1.0; LANES][..actual_rest.len()] };
            let [a, e, b, kept] = [actual_rest, expected_rest, baseline_rest, kept].map(padded);
            running.add(simd, [&a, &e, &b], &kept, &mut columns.0[actual.len()]);
        }
        running.finish(whole)
    }
}

/// The sums of one run, in lanes.
struct Running<S: Simd> {
    multiplier: f64x4<S>,
    epsilon: f64x4<S>,
    least_normal: f64x4<S>,
    ceiling: f64x4<S>,
    /// The fields of `SliceSums`.
    row: [f64x4<S>; FIELDS],
    greatest_error: f64x4<S>,
    greatest_baseline_error: f64x4<S>,
    bias: f64x4<S>,
    baseline_bias: f64x4<S>,
    squared_bias: f64x4<S>,
    has_nonfinite: bool,
    has_nonfinite_baseline: bool,
}

impl<S: Simd> Running<S> {
    #[inline(always)]
    fn new(simd: S, scale: Scale) -> Self {
        let zero = f64x4::splat(simd, 0.0);
        Self {
            multiplier: f64x4::splat(simd, scale.multiplier),
            epsilon: f64x4::splat(simd, scale.epsilon),
            least_normal: f64x4::splat(simd, scale.least_normal * scale.multiplier),
            ceiling: f64x4::splat(simd, scale.ceiling),
            row: [zero; FIELDS],
            greatest_error: zero,
            greatest_baseline_error: zero,
            bias: zero,
            baseline_bias: zero,
            squared_bias: zero,
            has_nonfinite: false,
            has_nonfinite_baseline: false,
        }
    }

    /// Adds four elements, of which any may not count.
    #[inline(always)]
    fn add(&mut self, simd: S, values: [&Lanes; 3], mask: &Lanes, columns: &mut [Lanes; FIELDS]) {
        let (a, e, b) = (load(simd, values[0]), load(simd, values[1]), load(simd, values[2]));
        let is_kept =
            load(simd, mask).simd_gt(0.0) & !(is_finite(e) & e.abs().simd_ge(self.ceiling));
        let has_reference = is_kept & is_finite(e);
        let counts = has_reference & is_finite(a) & is_finite(b);
        if !counts.all_true() {
            self.has_nonfinite |= (is_kept & !counts).any_true();
            self.has_nonfinite_baseline |= (has_reference & !is_finite(b)).any_true();
        }

        let e = only(counts, e) * self.multiplier;
        let (a, b) = (only(counts, a) * self.multiplier, only(counts, b) * self.multiplier);
        let (step, count) = (only(counts, self.step_at(e)), only(counts, f64x4::splat(simd, 1.0)));
        self.add_counted(simd, [a, e, b], step, count, columns);
    }

    #[inline(always)]
    fn step_at(&self, expected: f64x4<S>) -> f64x4<S> {
        let binade: f64x4<S> = (expected.to_bits() & EXPONENT).bitcast();
        binade.max(self.least_normal) * self.epsilon
    }

    /// Adds four scaled elements. In the lane of one that does not count, every argument is zero.
    #[inline(always)]
    fn add_counted(
        &mut self,
        simd: S,
        [a, e, b]: [f64x4<S>; 3],
        step: f64x4<S>,
        count: f64x4<S>,
        columns: &mut [Lanes; FIELDS],
    ) {
        let (error, baseline_error) = (a - e, b - e);
        let terms = [error * error, baseline_error * baseline_error, e * e, step * step, count];
        let ([row @ .., row_step], [columns @ .., column_step]) = (&mut self.row, columns);
        for ((row, column), term) in row.iter_mut().zip(columns).zip(terms) {
            *row += term;
            (load(simd, column) + term).store_array(column);
        }
        *row_step = row_step.max(step);
        load(simd, column_step).max(step).store_array(column_step);

        self.greatest_error = self.greatest_error.max(error.abs());
        self.greatest_baseline_error = self.greatest_baseline_error.max(baseline_error.abs());
        self.bias += error * e;
        self.baseline_bias += baseline_error * e;
        self.squared_bias += (error * e) * (error * e);
    }

    #[inline(always)]
    fn finish(self, whole: &mut WholeSums) -> SliceSums {
        whole.add(WholeSums {
            greatest_error: self.greatest_error.reduce_max(),
            greatest_baseline_error: self.greatest_baseline_error.reduce_max(),
            bias: self.bias.reduce_sum(),
            baseline_bias: self.baseline_bias.reduce_sum(),
            squared_bias: self.squared_bias.reduce_sum(),
            has_nonfinite: self.has_nonfinite,
            has_nonfinite_baseline: self.has_nonfinite_baseline,
        });
        let [errors, baseline_errors, expected, steps, count, step] = self.row;
        SliceSums {
            squared_error: errors.reduce_sum(),
            squared_baseline_error: baseline_errors.reduce_sum(),
            squared_expected: expected.reduce_sum(),
            squared_step: steps.reduce_sum(),
            counted: count.reduce_sum(),
            greatest_step: step.reduce_max(),
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &Lanes) -> f64x4<S> {
    f64x4::load_array_ref(simd, values)
}

/// True only if all values are finite. It may be false for finite ones whose sum overflows.
#[inline(always)]
fn are_finite<S: Simd>(simd: S, [actual, expected, baseline]: [&[Lanes]; 3]) -> bool {
    let mut are_finite = mask64x4::splat(simd, true);
    for ((a, e), b) in actual.iter().zip(expected).zip(baseline) {
        are_finite &= is_finite(load(simd, a) + load(simd, e) + load(simd, b));
    }
    are_finite.all_true()
}

#[inline(always)]
fn is_finite<S: Simd>(values: f64x4<S>) -> mask64x4<S> {
    values.abs().simd_lt(f64::INFINITY)
}

/// The values, with zeros where the mask is false.
#[inline(always)]
fn only<S: Simd>(mask: mask64x4<S>, values: f64x4<S>) -> f64x4<S> {
    (values.to_bits() & mask.to_vector().cast_unsigned()).bitcast()
}

/// Fewer values than there are lanes, and then zeros.
#[inline(always)]
fn padded(values: &[f64]) -> Lanes {
    std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))
}
