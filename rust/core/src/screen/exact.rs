//! Counts the mismatches of a block exactly.

use crate::Criteria;
use crate::decode::Block;
use crate::rule::Rule;

/// Marks the pairs whose bits differ.
pub(super) fn mark_different([actual, expected]: [Block<'_>; 2], marks: &mut [bool]) {
    let size = actual.dtype.size();
    let pairs = actual.bytes.chunks_exact(size).zip(expected.bytes.chunks_exact(size));
    marks.iter_mut().zip(pairs).for_each(|(mark, (a, e))| *mark = a != e);
}

/// The number of mismatches, or None if one of them has a NaN or an infinity.
#[inline(always)]
pub(super) fn count<R: Rule>(
    rule: R,
    criteria: &Criteria,
    [actual, expected]: [&[R::Value]; 2],
    marks: &[bool],
) -> Option<usize> {
    let (mut count, mut nonfinite) = (0_u32, false);
    for ((&a, &e), &marked) in actual.iter().zip(expected).zip(marks) {
        let (finite, close) = (R::is_finite(a) & R::is_finite(e), rule.close(a, e));
        let mismatched = match (criteria.bitwise, finite) {
            (true, _) => marked,
            (false, true) => marked | (criteria.enforces_tolerance & !close),
            (false, false) => !close,
        };
        count = count.wrapping_add(mismatched.into());
        nonfinite |= mismatched & !finite;
    }
    (!nonfinite).then_some(count as usize)
}
