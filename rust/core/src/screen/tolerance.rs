//! The screen for a tolerance, and the count of mismatches under its exact rule.

use fearless_simd::Level;

use super::bits;
use super::tally::Mismatches;
use crate::pairs::{Pairs, all};
use crate::rule::Rule;

/// The pairs that get the exact rule before the screen is tried again. Where mismatches are dense,
/// each try wastes a group or two, which is little beside this many.
const EXACT_STRETCH: usize = 2048;

/// The number of leading pairs that are certainly close. It may stop short of the first mismatch.
///
/// The cheaper test goes first: it counts the steps between the stored numbers. From the group at
/// which that fails, the other computes with their values. Each rule proves that neither can clear
/// a mismatch: see [`Rule::sure_steps`] and [`Rule::clears`].
pub(crate) fn leading_close<R: Rule>(
    level: Level,
    rule: R,
    pairs: Pairs<'_>,
    scratch: &mut [R::Scratch; 2],
) -> usize {
    let [actual, expected] = pairs.dtypes();
    let steps = if actual == expected { rule.sure_steps(actual) } else { None };
    let near = steps.map_or(0, |steps| bits::leading_within(level, pairs, steps));
    if near == pairs.len {
        return near;
    }
    // The cheaper form of the test is used until it first fails.
    let mut by_error = true;
    near + R::leading(
        level,
        pairs.skip(near),
        scratch,
        #[inline(always)]
        move |actual, expected| {
            by_error = by_error && all(actual, expected, |a, e| rule.clears_by_error(a, e));
            by_error || all(actual, expected, |a, e| rule.clears(a, e))
        },
    )
}

/// The pairs that are not close.
pub(super) fn count_not_close<R: Rule>(
    level: Level,
    rule: R,
    pairs: Pairs<'_>,
    scratch: &mut [R::Scratch; 2],
) -> Mismatches {
    let mut found = Mismatches::default();
    let mut start = leading_close(level, rule, pairs, scratch);
    while start < pairs.len && !found.has_nonfinite {
        let stretch = pairs.skip(start).take(EXACT_STRETCH);
        found += apply_rule(level, rule, stretch, scratch);
        start += stretch.len;
        start += leading_close(level, rule, pairs.skip(start), scratch);
    }
    found
}

/// The pairs that are not close, by the exact rule alone.
fn apply_rule<R: Rule>(
    level: Level,
    rule: R,
    pairs: Pairs<'_>,
    scratch: &mut [R::Scratch; 2],
) -> Mismatches {
    let mut found = 0;
    let counter = &mut found;
    let passed = R::leading(
        level,
        pairs,
        scratch,
        #[inline(always)]
        move |actual, expected| {
            let (mut count, mut finite) = (0_u32, true);
            for (&a, &e) in actual.iter().zip(expected) {
                let close = rule.close(a, e);
                count = count.wrapping_add((!close).into());
                finite &= close | (R::is_finite(a) & R::is_finite(e));
            }
            *counter += count as usize;
            finite
        },
    );
    Mismatches { count: found, has_nonfinite: passed < pairs.len }
}
