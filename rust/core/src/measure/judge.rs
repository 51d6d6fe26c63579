//! The loops that apply the exact rule to a block. Only these are compiled for each rule.

use fearless_simd::{Level, dispatch};
use num_traits::{AsPrimitive, Zero};

use super::estimate::Estimate;
use super::records::Position;
use super::search::first_pair;
use crate::decode::Block;
use crate::precision::Float;
use crate::rule::Rule;
use crate::{Peak, Summary};

/// Judging one pair alone takes about as long as judging so many in a vector loop.
const COST_OF_A_DOUBT: usize = 16;

/// The pairs whose shortfalls are held at once.
const RUN: usize = 256;

/// What a measurement asks of the rule, whichever that is.
pub(super) trait Judge {
    /// Sets `failed` for each pair.
    fn mark_mismatches(&mut self, blocks: [Block<'_>; 2], failed: &mut [bool]);

    /// Sets `failed` for each pair that is in doubt, and perhaps for the others.
    fn settle_doubts(&mut self, blocks: [Block<'_>; 2], estimate: &Estimate, failed: &mut [bool]);

    /// Raises `atol` until it clears every `counted` pair.
    fn raise_atol(&mut self, blocks: [Block<'_>; 2], counted: &[bool], atol: &mut f64);

    /// Raises the peaks of `summary` to the differences of the `failed` pairs.
    fn raise_peaks(
        &mut self,
        blocks: [Block<'_>; 2],
        failed: &[bool],
        position: Position<'_>,
        summary: &mut Summary,
    );
}

/// A rule, with the memory into which it decodes.
pub(super) struct Applied<R: Rule> {
    level: Level,
    rule: R,
    decoded: [R::Scratch; 2],
}

impl<R: Rule> Applied<R> {
    pub fn new(level: Level, rule: R) -> Self {
        Self { level, rule, decoded: Default::default() }
    }

    fn decode<'a>(&'a mut self, blocks: [Block<'a>; 2]) -> [&'a [R::Value]; 2] {
        let [actual, expected] = &mut self.decoded;
        [R::decode(self.level, blocks[0], actual), R::decode(self.level, blocks[1], expected)]
    }
}

impl<R: Rule> Judge for Applied<R> {
    fn mark_mismatches(&mut self, blocks: [Block<'_>; 2], failed: &mut [bool]) {
        let (level, rule) = (self.level, self.rule);
        let values = self.decode(blocks);
        dispatch!(level, _ => mark_mismatches(rule, values, failed));
    }

    fn settle_doubts(&mut self, blocks: [Block<'_>; 2], estimate: &Estimate, failed: &mut [bool]) {
        if estimate.doubt_count * COST_OF_A_DOUBT > failed.len() {
            self.mark_mismatches(blocks, failed);
        } else if estimate.doubt_count > 0 {
            let rule = self.rule;
            let [actual, expected] = self.decode(blocks);
            estimate.visit_doubts(|i| failed[i] = !rule.close(actual[i], expected[i]));
        }
    }

    fn raise_atol(&mut self, blocks: [Block<'_>; 2], counted: &[bool], atol: &mut f64) {
        let (level, rule) = (self.level, self.rule);
        let values = self.decode(blocks);
        let shortfall = dispatch!(level, _ => greatest_shortfall(rule, values, counted));
        if shortfall.is_nan() {
            *atol = f64::INFINITY;
        } else if shortfall > *atol {
            *atol = R::representable(shortfall);
        }
    }

    fn raise_peaks(
        &mut self,
        blocks: [Block<'_>; 2],
        failed: &[bool],
        position: Position<'_>,
        summary: &mut Summary,
    ) {
        let (level, rule) = (self.level, self.rule);
        let [actual, expected] = self.decode(blocks);
        dispatch!(level, _ => {
            let greatest = greatest_differences(rule, [actual, expected], failed);
            let (absolute, relative) = R::magnitudes(greatest.0, greatest.1);
            // An index is looked for only if the block could raise the peak.
            if position.may_beat(absolute, summary.absolute)
                && let Some(offset) = first_pair(actual, expected, #[inline(always)] |a, e| {
                    !rule.close(a, e) & (rule.differences(a, e).0 == greatest.0)
                })
            {
                summary.absolute.merge(Peak { value: absolute, index: position.index(offset) });
            }
            if position.may_beat(relative, summary.relative)
                && let Some(offset) = first_pair(actual, expected, #[inline(always)] |a, e| {
                    !rule.close(a, e) & (rule.differences(a, e).1 == greatest.1)
                })
            {
                summary.relative.merge(Peak { value: relative, index: position.index(offset) });
            }
        });
    }
}

#[inline(always)]
fn mark_mismatches<R: Rule>(rule: R, [actual, expected]: [&[R::Value]; 2], failed: &mut [bool]) {
    for (failed, (&a, &e)) in failed.iter_mut().zip(actual.iter().zip(expected)) {
        *failed = !rule.close(a, e);
    }
}

#[inline(always)]
fn greatest_shortfall<R: Rule>(
    rule: R,
    [actual, expected]: [&[R::Value]; 2],
    counted: &[bool],
) -> f64 {
    // In one loop, the compiler would branch round the pairs that do not count, and not vectorize.
    let mut shortfalls = [R::Shortfall::zero(); RUN];
    let mut greatest = Default::default();
    for ((actual, expected), counted) in
        actual.chunks(RUN).zip(expected.chunks(RUN)).zip(counted.chunks(RUN))
    {
        for (slot, (&a, &e)) in shortfalls.iter_mut().zip(actual.iter().zip(expected)) {
            let shortfall = rule.shortfall(a, e);
            *slot = if shortfall <= Zero::zero() { Zero::zero() } else { shortfall };
        }
        for (&shortfall, &counted) in shortfalls.iter().zip(counted) {
            let key = shortfall.key();
            greatest = if counted { key } else { Default::default() }.max(greatest);
        }
    }
    R::Shortfall::from_key(greatest).as_()
}

#[inline(always)]
fn greatest_differences<R: Rule>(
    rule: R,
    [actual, expected]: [&[R::Value]; 2],
    failed: &[bool],
) -> (R::Absolute, R::Relative) {
    let mut greatest: (R::Absolute, R::Relative) = Default::default();
    for ((&a, &e), &failed) in actual.iter().zip(expected).zip(failed) {
        let differences = rule.differences(a, e);
        let (absolute, relative) = if failed { differences } else { Default::default() };
        greatest = (greatest.0.max(absolute), greatest.1.max(relative));
    }
    greatest
}
