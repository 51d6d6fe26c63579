//! Takes a tile through the loops of a measurement, block by block.

use fearless_simd::{Level, dispatch};
use num_traits::AsPrimitive;

use super::columns::{BLOCK, Columns, Totals, magnitude};
use super::found::Found;
use super::histogram::Counter;
use super::sums::{self, Sums};
use super::{Criteria, Frame, Metrics, ordinary, steps};
use crate::decode::{Block, sized};
use crate::precision::Double;
use crate::prefetch::prefetch;
use crate::rule::{Rule, to_float};
use crate::tiling::Tile;

#[derive(Default)]
pub(super) struct Scratch {
    doubles: [Vec<f64>; 2],
    integers: [Vec<i128>; 2],
    differences: Vec<f64>,
    columns: Columns,
    pub histogram: Counter,
}

pub(super) struct Measurer<'a> {
    level: Level,
    criteria: Criteria,
    frame: &'a Frame,
    metrics: &'a mut Metrics,
    scratch: &'a mut Scratch,
    pub sums: Sums,
}

impl<'a> Measurer<'a> {
    pub fn new(
        level: Level,
        criteria: Criteria,
        frame: &'a Frame,
        metrics: &'a mut Metrics,
        scratch: &'a mut Scratch,
    ) -> Self {
        Self { level, criteria, frame, metrics, scratch, sums: Sums::default() }
    }

    pub fn scan<R: Rule>(
        &mut self,
        rule: R,
        decoded: &mut [R::Scratch; 2],
        tile: &Tile<'_>,
        sides: [Block<'_>; 2],
        mask: Option<&[u8]>,
    ) {
        let (level, enforced) = (self.level, self.criteria.enforces_tolerance);
        self.scratch.columns.reset();
        let complex = sides.iter().any(|side| side.dtype.is_complex());
        let may_be_ordinary = mask.is_none() && !complex && !are_wide_integers(sides);
        for start in (0..tile.len).step_by(BLOCK) {
            let len = BLOCK.min(tile.len - start);
            let blocks = sides.map(|side| side.slice(start, len));
            let [actual, expected] = decoded;
            let values =
                [R::decode(level, blocks[0], actual), R::decode(level, blocks[1], expected)];

            let failed = &mut self.scratch.columns.failed;
            let verdicts = may_be_ordinary
                .then(|| dispatch!(level, _ => ordinary::judge(rule, enforced, values, failed)));
            let shortfall = match verdicts {
                Some((failed, shortfall)) if self.add_ordinary(tile, start, blocks, failed) => {
                    shortfall
                }
                _ => {
                    blocks
                        .iter()
                        .for_each(|block| prefetch(level, block.bytes, 2 * block.bytes.len()));
                    let columns = &mut self.scratch.columns;
                    if let Some(mask) = mask {
                        columns.kept[..len].copy_from_slice(&mask[start..][..len]);
                    }
                    dispatch!(level, _ => apply_rule(rule, values, &mut columns.passed, &mut columns.shortfalls));
                    match complex {
                        true => self.add_any::<2>(tile, start, blocks),
                        false => self.add_any::<1>(tile, start, blocks),
                    }
                }
            };
            let shortfall = if shortfall.is_nan() { f64::INFINITY } else { shortfall };
            if shortfall > self.metrics.needed_atol {
                self.metrics.needed_atol = R::representable(shortfall);
            }
        }
    }

    /// Adds a block whose failures are known, if it is ordinary and meets the other criteria.
    #[inline(never)]
    fn add_ordinary(
        &mut self,
        tile: &Tile<'_>,
        start: usize,
        blocks: [Block<'_>; 2],
        failed: u32,
    ) -> bool {
        let (level, criteria) = (self.level, self.criteria);
        let steps =
            has_steps(blocks).then(|| dispatch!(level, _ => steps::greatest_distance(blocks)));
        if criteria.max_ulps.is_some_and(|limit| steps > Some(limit))
            || (criteria.bitwise && blocks[0].bytes != blocks[1].bytes)
        {
            return false;
        }
        let Scratch { doubles: [actual, expected], columns, histogram, .. } = self.scratch;
        let values =
            [blocks[0].reals::<Double>(level, actual), blocks[1].reals::<Double>(level, expected)];
        let Some((totals, sums)) =
            dispatch!(level, simd => ordinary::measure(simd, blocks, values, columns))
        else {
            return false;
        };
        self.sums = sums::added(self.sums, sums);
        let totals = Totals { failed: failed.into(), steps: steps.unwrap_or(0), ..totals };
        let found = Found { totals, has_steps: steps.is_some(), columns, histogram };
        dispatch!(level, _ => found.record::<1>(values, (self.frame, tile, start), self.metrics));
        true
    }

    /// Adds a block of any kind, and returns its greatest shortfall.
    #[inline(never)]
    fn add_any<const PARTS: usize>(
        &mut self,
        tile: &Tile<'_>,
        start: usize,
        blocks: [Block<'_>; 2],
    ) -> f64 {
        let (level, criteria) = (self.level, self.criteria);
        let Scratch { doubles: [actual, expected], integers, differences, columns, histogram } =
            self.scratch;
        let [actual, expected] =
            [(blocks[0], actual), (blocks[1], expected)].map(|(block, scratch)| match PARTS {
                1 => block.reals::<Double>(level, scratch),
                _ => block.complexes::<Double>(level, scratch).as_flattened(),
            });
        let (has_steps, wide_integers) = (has_steps(blocks), are_wide_integers(blocks));
        let differences = sized(differences, actual.len());
        if wide_integers {
            let [a, e] = integers;
            let exact = blocks[0].integers(a).iter().zip(blocks[1].integers(e));
            differences
                .iter_mut()
                .zip(exact)
                .for_each(|(difference, (a, e))| *difference = to_float(a - e));
        }

        dispatch!(level, simd => {
            if !wide_integers {
                subtract(actual, expected, 1.0, differences);
            }
            if has_steps {
                steps::distances(blocks, &mut columns.steps);
            }
            if criteria.bitwise {
                steps::same_bits(blocks, &mut columns.same_bits);
            }
            let (a, e) = (actual.as_chunks::<PARTS>().0, expected.as_chunks::<PARTS>().0);
            let totals = columns.classify(criteria, a, e, differences.as_chunks().0);
            if totals.error >= 0 {
                let overflowed = magnitude(totals.error).is_infinite();
                if overflowed {
                    subtract(actual, expected, 0.5, differences);
                }
                let greatest = [magnitude(totals.error), magnitude(totals.actual), magnitude(totals.expected)];
                let mut block = sums::of_block::<_, PARTS>(simd, [differences, actual, expected], &columns.errors, greatest);
                block.squared_error.exponent += 2 * i32::from(overflowed);
                block.error.exponent += i32::from(overflowed);
                self.sums = sums::added(self.sums, block);
            }
            let found = Found { totals, has_steps, columns, histogram };
            found.record::<PARTS>([actual, expected], (self.frame, tile, start), self.metrics);
            magnitude(totals.shortfall)
        })
    }
}

fn has_steps([actual, expected]: [Block<'_>; 2]) -> bool {
    actual.dtype == expected.dtype && !actual.dtype.is_integer()
}

/// A double does not hold every 64-bit integer, so those are subtracted first.
fn are_wide_integers(blocks: [Block<'_>; 2]) -> bool {
    blocks.iter().all(|block| block.dtype.is_integer())
        && blocks.iter().any(|block| block.dtype.size() == 8)
}

#[inline(always)]
fn apply_rule<R: Rule>(
    rule: R,
    [actual, expected]: [&[R::Value]; 2],
    passed: &mut [bool],
    shortfalls: &mut [f64],
) {
    for ((passed, shortfall), (&a, &e)) in
        passed.iter_mut().zip(shortfalls).zip(actual.iter().zip(expected))
    {
        *passed = rule.close(a, e);
        *shortfall = rule.shortfall(a, e).as_();
    }
}

#[inline(always)]
fn subtract(actual: &[f64], expected: &[f64], scale: f64, differences: &mut [f64]) {
    for (difference, (&a, &e)) in differences.iter_mut().zip(actual.iter().zip(expected)) {
        *difference = a * scale - e * scale;
    }
}
