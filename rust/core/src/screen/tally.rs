//! The running totals of one leaf, and the verdict that follows from them.

use super::norm::Squares;
use crate::Criteria;
use crate::tiling::Tiling;

/// What the screen has found in some elements of a leaf.
///
/// An element that a broadcast repeats counts once here. Repeats change no share and no ratio of
/// norms, so only the check of `max_mismatches` multiplies by them.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The elements that were read, and those of them that the mask keeps.
    pub read: usize,
    pub kept: usize,
    pub mismatches: usize,
    /// Whether something was found that no budget covers, such as a NaN on one side only.
    pub rejected: bool,
    pub squares: Squares,
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.read += other.read;
        self.kept += other.kept;
        self.mismatches += other.mismatches;
        self.rejected |= other.rejected;
        self.squares += other.squares;
    }

    /// Whether the leaf can still clear, if the mask keeps all unread elements and they all match.
    pub fn may_clear(&self, criteria: &Criteria, tiling: &Tiling) -> bool {
        let kept = self.kept + (tiling.walked - self.read);
        !self.rejected && self.is_within_budget(criteria, kept, tiling.repeats)
    }

    /// Whether the whole leaf was read, and meets its criteria.
    pub fn clears(&self, criteria: &Criteria, tiling: &Tiling) -> bool {
        self.read == tiling.walked
            && (self.kept > 0 || tiling.walked == 0)
            && self.may_clear(criteria, tiling)
            && criteria.max_rel_l2.is_none_or(|limit| self.squares.are_within(limit))
    }

    fn is_within_budget(&self, criteria: &Criteria, kept: usize, repeats: usize) -> bool {
        let (count, ratio) = (criteria.max_mismatches, criteria.max_mismatch_ratio);
        self.mismatches == 0
            || (criteria.has_budget()
                && count.is_none_or(|count| (self.mismatches * repeats) as u64 <= count)
                && ratio.is_none_or(|ratio| self.mismatches as f64 / kept as f64 <= ratio))
    }
}
