//! The running totals of one leaf, and the verdict that follows from them.

use std::ops::AddAssign;

use super::norm::Squares;
use super::source::Extent;
use crate::Criteria;

/// The pairs that fail a criterion on single elements.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Mismatches {
    pub count: usize,
    /// Whether one of them has a NaN or an infinity. No budget covers that, so counting may stop.
    pub has_nonfinite: bool,
}

impl AddAssign for Mismatches {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.has_nonfinite |= other.has_nonfinite;
    }
}

/// What the screen has found in some pairs of a leaf.
///
/// A pair that a broadcast repeats counts once here. Repeats change no share and no ratio of
/// norms, so only the check of `max_mismatches` multiplies by them.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The pairs that were read.
    pub read: usize,
    /// Those of them that the mask keeps.
    pub kept: usize,
    pub mismatches: Mismatches,
    pub squares: Squares,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.kept += other.kept;
        self.mismatches += other.mismatches;
        self.squares += other.squares;
    }
}

impl Tally {
    /// Whether the leaf would be within its budget if all unread pairs were kept, and matched.
    pub fn may_clear(&self, criteria: &Criteria, extent: Extent) -> bool {
        let Mismatches { count, has_nonfinite } = self.mismatches;
        let kept = self.kept + (extent.walked - self.read);
        let is_within_budget = || {
            criteria.has_budget()
                && !criteria.limits_outliers
                && criteria
                    .max_mismatches
                    .is_none_or(|most| (count * extent.repeats) as u64 <= most)
                && criteria.max_mismatch_ratio.is_none_or(|most| count as f64 / kept as f64 <= most)
        };
        !has_nonfinite && (count == 0 || is_within_budget())
    }

    /// Whether the whole leaf was read, and meets its criteria.
    pub fn clears(&self, criteria: &Criteria, extent: Extent) -> bool {
        // A mask that leaves nothing to compare is a mistake, which the caller has to report.
        let is_all_dropped = self.kept == 0 && extent.walked > 0;
        self.read == extent.walked
            && !is_all_dropped
            && self.may_clear(criteria, extent)
            && criteria.max_rel_l2.is_none_or(|limit| self.squares.are_within(limit))
    }
}
