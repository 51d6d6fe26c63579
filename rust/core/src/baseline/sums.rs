//! What the pass over a baseline is told, and what it returns.
//!
//! With `e` for expected, the error is `d = actual - e`, and the baseline's is `b = baseline - e`.
//! An element *counts* if the mask keeps it and all three values are finite.

/// The units in which values are added up.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// A power of two that multiplies every value, so that squares of float64 stay in range.
    pub multiplier: f64,
    /// The step from 1 to the next value, in the dtype whose steps are wanted.
    pub epsilon: f64,
    /// That dtype's least normal value. Below it, steps get no smaller.
    pub least_normal: f64,
    /// An element is left out, as if by the mask, if `|e|` is finite and not below this.
    pub ceiling: f64,
}

/// The sums over the elements of one row or column that count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SliceSums {
    pub squared_error: f64,
    pub squared_baseline_error: f64,
    pub squared_expected: f64,
    /// Of the steps at `|e|`.
    pub squared_step: f64,
    pub counted: f64,
    pub greatest_step: f64,
}

/// What is wanted only of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WholeSums {
    pub greatest_error: f64,
    pub greatest_baseline_error: f64,
    /// The sums of `d·e`, `b·e` and `(d·e)²`.
    pub bias: f64,
    pub baseline_bias: f64,
    pub squared_bias: f64,
    /// Whether an element that the mask keeps does not count.
    pub has_nonfinite: bool,
    /// Whether at one of those `e` is finite, and the baseline is not.
    pub has_nonfinite_baseline: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deviations {
    pub rows: Vec<SliceSums>,
    /// Empty unless they were wanted.
    pub columns: Vec<SliceSums>,
    pub whole: WholeSums,
}

impl SliceSums {
    pub const FIELDS: usize = 6;

    /// The fields, in their order.
    pub fn to_array(self) -> [f64; Self::FIELDS] {
        [
            self.squared_error,
            self.squared_baseline_error,
            self.squared_expected,
            self.squared_step,
            self.counted,
            self.greatest_step,
        ]
    }

    pub(super) fn from_array(fields: [f64; Self::FIELDS]) -> Self {
        let [
            squared_error,
            squared_baseline_error,
            squared_expected,
            squared_step,
            counted,
            greatest_step,
        ] = fields;
        Self {
            squared_error,
            squared_baseline_error,
            squared_expected,
            squared_step,
            counted,
            greatest_step,
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, other: Self) {
        self.squared_error += other.squared_error;
        self.squared_baseline_error += other.squared_baseline_error;
        self.squared_expected += other.squared_expected;
        self.squared_step += other.squared_step;
        self.counted += other.counted;
        self.greatest_step = self.greatest_step.max(other.greatest_step);
    }
}

impl WholeSums {
    #[inline(always)]
    pub(super) fn add(&mut self, other: Self) {
        self.greatest_error = self.greatest_error.max(other.greatest_error);
        self.greatest_baseline_error =
            self.greatest_baseline_error.max(other.greatest_baseline_error);
        self.bias += other.bias;
        self.baseline_bias += other.baseline_bias;
        self.squared_bias += other.squared_bias;
        self.has_nonfinite |= other.has_nonfinite;
        self.has_nonfinite_baseline |= other.has_nonfinite_baseline;
    }
}

impl Deviations {
    pub(super) fn zeros(rows: usize, columns: usize) -> Self {
        let zeros = |len| vec![SliceSums::default(); len];
        Self { rows: zeros(rows), columns: zeros(columns), whole: WholeSums::default() }
    }

    /// Adds those of a part that starts at this row and column.
    pub(super) fn add(&mut self, part: &Self, row: usize, column: usize) {
        let rows = self.rows.iter_mut().skip(row).zip(&part.rows);
        let columns = self.columns.iter_mut().skip(column).zip(&part.columns);
        rows.chain(columns).for_each(|(own, &other)| own.add(other));
        self.whole.add(part.whole);
    }
}
