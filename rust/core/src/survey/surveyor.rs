//! Takes a tile through the loops of a survey, block by block.

use fearless_simd::{Level, dispatch};

use super::columns::{BLOCK, Columns, bits, count_oddities, magnitude, rank};
use super::sums::{self, Sums};
use super::{Criteria, Figures, Frame, steps};
use crate::decode::{Block, sized};
use crate::precision::Double;
use crate::prefetch::prefetch;
use crate::rule::{Rule, to_float};
use crate::tiling::Tile;
use crate::{Magnitude, Peak};

#[derive(Default)]
pub(super) struct Scratch {
    doubles: [Vec<f64>; 2],
    integers: [Vec<i128>; 2],
    differences: Vec<f64>,
    columns: Columns,
}

pub(super) struct Surveyor<'a> {
    level: Level,
    criteria: Criteria,
    frame: &'a Frame,
    figures: &'a mut Figures,
    scratch: &'a mut Scratch,
    pub sums: Sums,
}

impl<'a> Surveyor<'a> {
    pub fn new(
        level: Level,
        criteria: Criteria,
        frame: &'a Frame,
        figures: &'a mut Figures,
        scratch: &'a mut Scratch,
    ) -> Self {
        Self { level, criteria, frame, figures, scratch, sums: Sums::default() }
    }

    pub fn scan<R: Rule>(
        &mut self,
        rule: R,
        decoded: &mut [R::Scratch; 2],
        tile: &Tile<'_>,
        sides: [Block<'_>; 2],
        mask: Option<&[u8]>,
    ) {
        let level = self.level;
        for start in (0..tile.len).step_by(BLOCK) {
            let len = BLOCK.min(tile.len - start);
            let blocks = sides.map(|side| side.slice(start, len));
            blocks.iter().for_each(|block| prefetch(level, block.bytes, 2 * block.bytes.len()));
            let columns = &mut self.scratch.columns;
            if let Some(mask) = mask {
                columns.kept[..len].copy_from_slice(&mask[start..][..len]);
            }
            let [actual, expected] = decoded;
            let (actual, expected) =
                (R::decode(level, blocks[0], actual), R::decode(level, blocks[1], expected));
            dispatch!(level, _ => apply_rule(rule, actual, expected, &mut columns.passed, &mut columns.shortfalls));
            let shortfall = match blocks.iter().any(|block| block.dtype.is_complex()) {
                true => self.measure::<2>(tile, start, blocks),
                false => self.measure::<1>(tile, start, blocks),
            };
            if shortfall > self.figures.needed_atol {
                self.figures.needed_atol = R::representable(shortfall);
            }
        }
    }

    /// Adds a block to the figures, and returns its greatest shortfall.
    #[inline(never)]
    fn measure<const PARTS: usize>(
        &mut self,
        tile: &Tile<'_>,
        start: usize,
        blocks: [Block<'_>; 2],
    ) -> f64 {
        let (level, criteria, frame, figures) =
            (self.level, self.criteria, self.frame, &mut *self.figures);
        let Scratch { doubles: [actual, expected], integers, differences, columns } = self.scratch;
        let [actual, expected] =
            [(blocks[0], actual), (blocks[1], expected)].map(|(block, scratch)| match PARTS {
                1 => block.reals::<Double>(level, scratch),
                _ => block.complexes::<Double>(level, scratch).as_flattened(),
            });
        let dtypes = blocks.map(|block| block.dtype);
        let has_steps = dtypes[0] == dtypes[1] && !dtypes[0].is_integer();
        // A double does not hold every 64-bit integer, so those are subtracted first.
        let wide_integers = dtypes.iter().all(|dtype| dtype.is_integer())
            && dtypes.iter().any(|dtype| dtype.size() == 8);
        let (len, differences) = (blocks[0].len(), sized(differences, actual.len()));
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
            figures.numel += totals.kept as usize;
            let nonfinite_before = figures.nonfinite_mismatches;
            if totals.failed > 0 {
                figures.mismatches += totals.failed as usize;
                count_oddities(a, e, &columns.failed, figures);
                figures.places.add(frame, tile, start, &columns.failed[..len]);
            }
            let ceiling = match figures.nonfinite_mismatches > nonfinite_before {
                true => u64::MAX,
                false => rank(magnitude(totals.error), totals.failed > 0),
            };
            columns.rank(len, ceiling, tile, start, figures);
            if totals.error >= 0 {
                figures.max_ulps = figures.max_ulps.max(has_steps.then_some(totals.steps));
                improve(&mut figures.max_abs, totals.error, &columns.errors[..len], tile, start);
                improve(&mut figures.max_rel, totals.relative_error, &columns.relative_errors[..len], tile, start);
                columns.count_bins(len, figures);

                let overflowed = magnitude(totals.error).is_infinite();
                if overflowed {
                    subtract(actual, expected, 0.5, differences);
                }
                let greatest = [magnitude(totals.error), magnitude(totals.actual), magnitude(totals.expected)];
                let mut block = sums::of_block::<_, PARTS>(simd, [differences, actual, expected], &columns.errors, greatest);
                block[0].exponent += 2 * i32::from(overflowed);
                block[4].exponent += i32::from(overflowed);
                self.sums = sums::added(self.sums, block);
            }
            magnitude(totals.shortfall.min(bits(f64::INFINITY)))
        })
    }
}

#[inline(always)]
fn apply_rule<R: Rule>(
    rule: R,
    actual: &[R::Value],
    expected: &[R::Value],
    passed: &mut [bool],
    shortfalls: &mut [f64],
) {
    for ((passed, shortfall), (&a, &e)) in
        passed.iter_mut().zip(shortfalls).zip(actual.iter().zip(expected))
    {
        *passed = rule.close(a, e);
        *shortfall = rule.shortfall(a, e);
    }
}

#[inline(always)]
fn subtract(actual: &[f64], expected: &[f64], scale: f64, differences: &mut [f64]) {
    for (difference, (&a, &e)) in differences.iter_mut().zip(actual.iter().zip(expected)) {
        *difference = a * scale - e * scale;
    }
}

/// Looks for the index of a block's greatest value only if that could improve on the peak.
#[inline(always)]
fn improve(peak: &mut Option<Peak>, greatest: i64, column: &[f64], tile: &Tile<'_>, start: usize) {
    let at = |offset| Peak {
        value: Magnitude::Float(magnitude(greatest)),
        index: tile.index(start + offset),
    };
    if greatest >= 0
        && peak.is_none_or(|peak| at(0).beats(peak))
        && let Some(found) = column.iter().position(|&value| bits(value) == greatest).map(at)
    {
        peak.get_or_insert(found).merge(found);
    }
}
