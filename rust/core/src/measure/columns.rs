//! The loops of a measurement. Each fills a column of values for a block, and each vectorizes.

use super::metrics::WORST;
use super::{Criteria, Metrics};

/// Stands in a column of magnitudes for an element that does not count.
pub(super) const ABSENT: f64 = -1.0;

/// The elements of a block: few enough for all columns to stay in the nearest cache.
pub(super) const BLOCK: usize = 512;

/// One entry for each element of a block.
#[repr(C, align(64))]
pub(super) struct Columns {
    pub kept: [u8; BLOCK],
    /// The verdict of the tolerance.
    pub passed: [bool; BLOCK],
    pub same_bits: [bool; BLOCK],
    pub failed: [bool; BLOCK],
    pub steps: [u64; BLOCK],
    pub shortfalls: [f64; BLOCK],
    pub errors: [f64; BLOCK],
    pub relative_errors: [f64; BLOCK],
    ranks: [u64; BLOCK],
}

impl Default for Columns {
    fn default() -> Self {
        Self {
            kept: [1; BLOCK],
            passed: [true; BLOCK],
            same_bits: [true; BLOCK],
            failed: [false; BLOCK],
            steps: [0; BLOCK],
            shortfalls: [0.0; BLOCK],
            errors: [0.0; BLOCK],
            relative_errors: [0.0; BLOCK],
            ranks: [0; BLOCK],
        }
    }
}

/// The counts and maxima of a block. Magnitudes are held as bits, which order as they do.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub kept: u64,
    pub failed: u64,
    /// The elements that the mask drops, or that are not finite.
    pub absent: u64,
    /// False if no value is zero, NaN or infinite.
    pub may_be_odd: bool,
    pub error: i64,
    pub relative_error: i64,
    pub actual: i64,
    pub expected: i64,
    pub shortfall: i64,
    pub steps: u64,
}

impl Columns {
    /// Restores the columns that only some measurements fill.
    pub fn reset(&mut self) {
        self.kept.fill(1);
        self.same_bits.fill(true);
        self.steps.fill(0);
    }

    /// Applies the criteria and measures the errors.
    #[inline(always)]
    pub fn classify<const PARTS: usize>(
        &mut self,
        criteria: Criteria,
        actual: &[[f64; PARTS]],
        expected: &[[f64; PARTS]],
        differences: &[[f64; PARTS]],
    ) -> Totals {
        let len = actual.len();
        let max_steps = criteria.max_ulps.unwrap_or(u64::MAX);
        let (expected, differences) = (&expected[..len], &differences[..len]);
        let (kept, passed, same_bits) =
            (&self.kept[..len], &self.passed[..len], &self.same_bits[..len]);
        let (steps, shortfalls) = (&self.steps[..len], &self.shortfalls[..len]);
        let failures = &mut self.failed[..len];
        let (errors, relative_errors) = (&mut self.errors[..len], &mut self.relative_errors[..len]);

        let mut totals = Totals {
            error: bits(ABSENT),
            relative_error: bits(ABSENT),
            may_be_odd: true,
            ..Totals::default()
        };
        for i in 0..len {
            let (a, e, kept) = (actual[i], expected[i], kept[i] != 0);
            let finite = is_finite(a) & is_finite(e);
            let both_nan =
                (criteria.tolerance.equal_nan | criteria.bitwise) & is_nan(a) & is_nan(e);
            let near = (passed[i] | !criteria.enforces_tolerance) & (steps[i] <= max_steps);
            let failed =
                kept & !(same_bits[i] & ((finite & near) | (!finite & (equal(a, e) | both_nan))));
            failures[i] = failed;
            totals.kept = totals.kept.wrapping_add(kept.into());
            totals.failed = totals.failed.wrapping_add(failed.into());
            totals.absent = totals.absent.wrapping_add((!(kept & finite)).into());

            let counted = |value: f64| if kept & finite { value } else { ABSENT };
            let (error, size) = (counted(length(differences[i])), counted(length(e)));
            errors[i] = error;
            // Both overflow only for complex numbers, whose NaN then becomes 1.
            let ratio = if error == size { 1.0 } else { error / size };
            relative_errors[i] = if size > 0.0 { ratio } else { ABSENT };
            totals.error = totals.error.max(bits(error));
            totals.relative_error = totals.relative_error.max(bits(relative_errors[i]));
            totals.actual = totals.actual.max(bits(counted(length(a))));
            totals.expected = totals.expected.max(bits(size));
            // `abs` puts a NaN of either sign on top.
            let shortfall = if shortfalls[i] <= 0.0 { 0.0 } else { shortfalls[i].abs() };
            totals.shortfall = totals.shortfall.max(bits(counted(shortfall)));
            totals.steps = totals.steps.max(if kept & finite { steps[i] } else { 0 });
        }
        totals
    }

    /// Takes the block's worst elements, for as long as they are among the worst of all.
    #[inline(always)]
    pub fn rank(
        &mut self,
        len: usize,
        ceiling: u64,
        first: usize,
        index_at: impl Fn(usize) -> usize,
        metrics: &mut Metrics,
    ) {
        if !metrics.is_among_worst(ceiling, first) {
            return;
        }
        let ranks = &mut self.ranks[..len];
        for (slot, (&error, &failed)) in ranks.iter_mut().zip(self.errors.iter().zip(&self.failed))
        {
            *slot = rank(error, failed);
        }
        for _ in 0..WORST {
            let greatest = ranks.iter().fold(0, |greatest, &rank| rank.max(greatest));
            if !metrics.is_among_worst(greatest, first) {
                return;
            }
            let Some(offset) = ranks.iter().position(|&rank| rank == greatest) else { return };
            metrics.admit(greatest, index_at(offset));
            ranks[offset] = 0;
        }
    }
}

#[inline(always)]
pub(super) fn count_oddities<const PARTS: usize>(
    actual: &[[f64; PARTS]],
    expected: &[[f64; PARTS]],
    failed: &[bool],
    metrics: &mut Metrics,
) {
    let mut counts = [0_usize; 5];
    for ((&a, &e), &failed) in actual.iter().zip(expected).zip(failed) {
        counts[0] += usize::from(failed & equal(a, [0.0; PARTS]));
        counts[1] += usize::from(failed & equal(e, [0.0; PARTS]));
        counts[2] += usize::from(failed & !is_finite(a));
        counts[3] += usize::from(failed & !is_finite(e));
        counts[4] += usize::from(failed & !(is_finite(a) & is_finite(e)));
    }
    for side in 0..2 {
        metrics.zeros[side] += counts[side];
        metrics.nonfinite[side] += counts[2 + side];
    }
    metrics.nonfinite_mismatches += counts[4];
}

/// Non-finite mismatches on top, then other mismatches, each by error. What does not count is 0.
#[inline(always)]
pub(super) fn rank(error: f64, failed: bool) -> u64 {
    let by_error = if error >= 0.0 {
        error.to_bits().wrapping_add(1)
    } else {
        u64::from(failed) * (u64::MAX >> 1)
    };
    by_error | u64::from(failed) << 63
}

#[inline(always)]
pub(super) fn bits(magnitude: f64) -> i64 {
    magnitude.to_bits() as i64
}

#[inline(always)]
pub(super) fn magnitude(bits: i64) -> f64 {
    f64::from_bits(bits as u64)
}

#[inline(always)]
fn length<const PARTS: usize>(parts: [f64; PARTS]) -> f64 {
    if PARTS == 1 { parts[0].abs() } else { parts[0].hypot(parts[PARTS - 1]) }
}

#[inline(always)]
fn is_finite<const PARTS: usize>(parts: [f64; PARTS]) -> bool {
    parts[0].is_finite() & parts[PARTS - 1].is_finite()
}

#[inline(always)]
fn is_nan<const PARTS: usize>(parts: [f64; PARTS]) -> bool {
    parts[0].is_nan() | parts[PARTS - 1].is_nan()
}

#[inline(always)]
fn equal<const PARTS: usize>(one: [f64; PARTS], other: [f64; PARTS]) -> bool {
    (one[0] == other[0]) & (one[PARTS - 1] == other[PARTS - 1])
}
