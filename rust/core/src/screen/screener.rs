//! Applies all criteria of a leaf to a run of pairs.

use fearless_simd::Level;

use super::tally::{Mismatches, Tally};
use super::{bits, norm, tolerance};
use crate::pairs::Pairs;
use crate::rule::{Rule, with_rule};
use crate::{Criteria, Dtype};

/// The pairs that go through all criteria before the next are read, so that later criteria find
/// them in the cache. The proof in [`norm`] counts on this number.
const BLOCK: usize = 8192;

/// The buffers that one thread reuses from leaf to leaf.
#[derive(Default)]
pub(super) struct Scratch {
    mask: Vec<u8>,
    norm: norm::Scratch,
}

/// Adds what `pairs` hold to `tally`.
pub(super) fn scan(
    level: Level,
    criteria: &Criteria,
    pairs: Pairs<'_>,
    scratch: &mut Scratch,
    tally: &mut Tally,
) {
    // A tolerance that is not enforced serves only to check the pairs that are not finite.
    let given = criteria.tolerance;
    let tolerance = if criteria.enforces_tolerance { given } else { given.without_limit() };
    with_rule!(for pairs.blocks, tolerance, rule => {
        let mut screener = Screener { level, criteria, rule, decoded: Default::default(), scratch };
        let mut rest = pairs;
        while rest.len > BLOCK {
            screener.scan(rest.take(BLOCK), tally);
            rest = rest.skip(BLOCK);
        }
        screener.scan(rest, tally);
    });
}

/// The criteria of one leaf with the rule for its tolerance, on one thread.
struct Screener<'a, R: Rule> {
    level: Level,
    criteria: &'a Criteria,
    rule: R,
    decoded: [R::Scratch; 2],
    scratch: &'a mut Scratch,
}

impl<R: Rule> Screener<'_, R> {
    fn scan(&mut self, block: Pairs<'_>, tally: &mut Tally) {
        let mut is_finite = false;
        if self.criteria.max_rel_l2.is_some() {
            let squares;
            (squares, is_finite) = norm::squares(self.level, block, &mut self.scratch.norm);
            tally.squares += squares;
        }
        tally.mismatches += self.count_mismatches(block, is_finite);
        tally.read += block.len;
        tally.kept += block.count_kept(self.level);
    }

    /// The pairs that fail any criterion on single elements. A pair that fails two counts once.
    /// `is_finite` says whether all are already known to be finite.
    fn count_mismatches<'a>(&'a mut self, mut block: Pairs<'a>, mut is_finite: bool) -> Mismatches {
        let (level, criteria, dtypes) = (self.level, self.criteria, block.dtypes());
        if asks_for_same_bits(criteria, dtypes) {
            let rest = block.skip(bits::leading_within(level, block, 0));
            return if rest.is_empty() {
                Mismatches::default()
            } else {
                bits::count_different(level, rest)
            };
        }

        let mut distant = 0;
        if let Some(limit) = criteria.max_ulps.filter(|_| !dtypes[0].is_integer()) {
            if bits::leading_within(level, block, limit) == block.len {
                is_finite = true;
            } else {
                let kept = block.count_kept(level);
                block = bits::drop_distant(level, block, limit, &mut self.scratch.mask);
                distant = kept - block.count_kept(level);
            }
        }
        if is_finite && !criteria.enforces_tolerance {
            return Mismatches { count: distant, has_nonfinite: false };
        }
        // A NaN or an infinity must match under any criteria, which is just what a tolerance asks.
        let found = tolerance::count_not_close(level, self.rule, block, &mut self.decoded);
        let not_close = if criteria.enforces_tolerance { found.count } else { 0 };
        Mismatches { count: distant + not_close, ..found }
    }
}

/// Whether the criteria pass exactly those pairs whose bits are the same.
fn asks_for_same_bits(criteria: &Criteria, [actual, expected]: [Dtype; 2]) -> bool {
    // Bools are left out, since any byte but 0 is true.
    let are_integers = actual == expected && actual.is_integer() && actual != Dtype::Bool;
    criteria.bitwise
        || (are_integers && criteria.enforces_tolerance && criteria.tolerance.is_zero())
}
