//! Takes the blocks of a leaf through the steps of a measurement.

use fearless_simd::Level;

use super::careful::{self, LAST_SAFE_INTEGER};
use super::columns::Columns;
use super::error_map::NONFINITE_KEY;
use super::estimate::Estimate;
use super::grid::Grid;
use super::histogram::Keys;
use super::judge::Judge;
use super::number::{DecodeScratch, DecodedPairs, Number};
use super::records::{Ceilings, Judged, Position};
use super::sums::{Accumulator, BlockSums, Totals};
use super::{BLOCK, Measurement, Metrics, steps};
use crate::decode::{Block, sized};
use crate::rule::margins::Margins;
use crate::tiling::Tile;
use crate::{Criteria, Dtype};

/// The memory that one thread reuses from block to block.
#[derive(Default)]
pub(super) struct Scratch {
    decoded: [DecodeScratch; 2],
    counted: Vec<bool>,
    /// For a whole tile, since places are cheaper to find for many lines at once.
    failed: Vec<bool>,
    /// For a whole tile too, up to its last block that has an error.
    keys: Vec<u16>,
    errors: Vec<f64>,
    places: Vec<u8>,
    folded: Vec<u16>,
    totals: TotalsScratch,
}

/// The part of that memory in which the totals of a block are found.
#[derive(Default)]
struct TotalsScratch {
    keys: Keys,
    blanked: [Vec<f64>; 2],
    careful: careful::Scratch,
}

/// What a block has for the map of errors.
struct Found {
    has_errors: bool,
    has_nonfinite_mismatches: bool,
}

/// The work of one thread on one task.
pub(super) struct Measurer<'a> {
    level: Level,
    measurement: &'a Measurement<'a>,
    margins: Option<Margins>,
    /// All that this thread has found in the leaf, but for the sums.
    metrics: &'a mut Metrics,
    /// The sums of this task alone, so that they do not depend on which thread had which task.
    pub sums: Accumulator,
    /// Whether the last estimate may have had suspects, as the next is then likely to.
    expects_suspects: bool,
}

impl<'a> Measurer<'a> {
    pub fn new(level: Level, measurement: &'a Measurement<'a>, metrics: &'a mut Metrics) -> Self {
        let margins = Margins::new(measurement.operands.dtypes(), measurement.criteria.tolerance);
        Self {
            level,
            measurement,
            margins,
            metrics,
            sums: Accumulator::default(),
            expects_suspects: true,
        }
    }

    /// Adds a tile to the metrics.
    pub fn add_tile(
        &mut self,
        judge: &mut dyn Judge,
        tile: &Tile<'_>,
        sides: [Block<'_>; 2],
        mask: Option<&[u8]>,
        scratch: &mut Scratch,
    ) {
        let mismatches_before = self.metrics.mismatches;
        scratch.failed.resize(tile.len, false);
        scratch.keys.clear();
        // An estimate must be as precise as the rule.
        let in_double = self.measurement.criteria.tolerance.integers_in_double;
        let fits_float32 = |dtype: Dtype| {
            dtype == Dtype::F32 || (dtype.size() <= 2 && !(in_double && dtype.is_integer()))
        };
        if sides.iter().any(|side| side.dtype.is_complex()) {
            self.add_blocks::<[f64; 2]>(judge, tile, sides, mask, scratch);
        } else if sides.iter().all(|side| fits_float32(side.dtype)) {
            self.add_blocks::<f32>(judge, tile, sides, mask, scratch);
        } else {
            self.add_blocks::<f64>(judge, tile, sides, mask, scratch);
        }
        self.add_to_maps(tile, self.metrics.mismatches > mismatches_before, scratch);
    }

    fn add_to_maps(&mut self, tile: &Tile<'_>, has_mismatches: bool, scratch: &mut Scratch) {
        let Measurement { frame, operands, is_always_mapped, .. } = self.measurement;
        let layout = operands.views[0].layout;
        let may_fail = has_mismatches || *is_always_mapped || tile.len < layout.numel();
        let grid = || Grid::new(frame, layout.shape());
        if has_mismatches {
            self.metrics.places.add(
                self.level,
                &grid(),
                tile,
                &scratch.failed,
                &mut scratch.places,
            );
        }
        if may_fail && !scratch.keys.is_empty() {
            scratch.keys.resize(tile.len, 0);
            self.metrics.error_map.add(
                self.level,
                &grid(),
                tile,
                &scratch.keys,
                &mut scratch.folded,
            );
        }
    }

    fn add_blocks<N: Number>(
        &mut self,
        judge: &mut dyn Judge,
        tile: &Tile<'_>,
        sides: [Block<'_>; 2],
        mask: Option<&[u8]>,
        scratch: &mut Scratch,
    ) {
        let Scratch { decoded: [actual, expected], counted, failed, keys, errors, totals, .. } =
            scratch;
        for (start, failed) in (0..).step_by(BLOCK).zip(failed.chunks_mut(BLOCK)) {
            let len = failed.len();
            let stored = &[sides[0].slice(start, len), sides[1].slice(start, len)];
            let are_identical =
                stored[0].dtype == stored[1].dtype && stored[0].bytes == stored[1].bytes;
            let expected = N::decode(self.level, stored[1], expected);
            let actual =
                if are_identical { expected } else { N::decode(self.level, stored[0], actual) };
            let pairs = &DecodedPairs { stored, values: [actual, expected], are_identical };
            counted.resize(len, true);
            let mask = mask.map(|mask| &mask[start..][..len]);
            let columns = &mut Columns::new(self.level, mask, counted, failed, sized(errors, len));
            let found = self.add_block(judge, Position::new(tile, start), pairs, columns, totals);
            if found.has_errors {
                keys.resize(start, 0);
                keys.extend_from_slice(&totals.keys.as_slice()[..len]);
            }
            if found.has_nonfinite_mismatches {
                keys.resize(start + len, 0);
                columns.mark_nonfinite_mismatches(self.level, &mut keys[start..], NONFINITE_KEY);
            }
        }
    }

    fn add_block<N: Number>(
        &mut self,
        judge: &mut dyn Judge,
        position: Position<'_>,
        pairs: &DecodedPairs<'_, N>,
        columns: &mut Columns<'_>,
        scratch: &mut TotalsScratch,
    ) -> Found {
        let level = self.level;
        let (totals, estimate) = self.find_totals(pairs, columns, scratch);
        let estimate = estimate.as_ref();
        self.metrics.numel += columns.kept_count;
        self.metrics.histogram.add(level, &scratch.keys, totals.error, columns.counted_count);

        self.find_mismatches(judge, pairs, columns, estimate);
        let (mismatches, nonfinite) = self.count_mismatches(pairs, columns, estimate);
        if columns.counted_count > 0 || mismatches > 0 {
            let ceilings = self.ceilings::<N>(&totals, estimate, nonfinite > 0);
            let block = Judged { level, position, pairs, columns, ceilings, mismatches };
            block.raise_records(judge, self.metrics);
        }
        self.sums.add(totals.sums);
        Found { has_errors: totals.error > 0.0, has_nonfinite_mismatches: nonfinite > 0 }
    }

    /// Whether a pair can fail that is within the tolerance, and so is no suspect of an estimate.
    fn compares_bits(&self) -> bool {
        self.measurement.criteria.bitwise || self.measurement.criteria.max_ulps.is_some()
    }

    /// The lowest ceilings that are known for a block.
    fn ceilings<N: Number>(
        &self,
        totals: &Totals,
        estimate: Option<&Estimate>,
        has_nonfinite_mismatch: bool,
    ) -> Ceilings {
        let mut ceilings = Ceilings::loose(totals);
        if let (Some(estimate), Some(margins)) = (estimate, &self.margins) {
            ceilings = Ceilings::estimated::<N>(totals, estimate, margins);
            if let [Dtype::F16, Dtype::F16] | [Dtype::BF16, Dtype::BF16] =
                self.measurement.operands.dtypes()
            {
                ceilings.settle_tie(estimate, self.metrics.max_rel);
            }
        }
        if has_nonfinite_mismatch {
            ceilings.admit_nonfinite();
        } else if self.compares_bits() {
            ceilings.mismatch_error = totals.error;
        }
        ceilings
    }

    /// Finds the totals by the quickest way that the block allows, and estimates it if it can.
    fn find_totals<N: Number>(
        &mut self,
        pairs: &DecodedPairs<'_, N>,
        columns: &mut Columns<'_>,
        scratch: &mut TotalsScratch,
    ) -> (Totals, Option<Estimate>) {
        if let Some(found) = self.try_quickly(pairs, columns, scratch) {
            return found;
        }
        columns.drop_nonfinite(self.level, pairs.values);
        if columns.has_nonfinite()
            && let Some(found) = self.try_quickly(pairs, columns, scratch)
        {
            return found;
        }
        let totals = careful::totals(
            self.level,
            *pairs.stored,
            columns.counted,
            columns.errors,
            &mut scratch.careful,
        );
        scratch.keys.fill(self.level, columns.errors);
        columns.keep_errors();
        (totals, None)
    }

    /// The totals and the estimate of the counted pairs, if those are finite and moderate.
    fn try_quickly<N: Number>(
        &mut self,
        pairs: &DecodedPairs<'_, N>,
        columns: &mut Columns<'_>,
        scratch: &mut TotalsScratch,
    ) -> Option<(Totals, Option<Estimate>)> {
        let pairs = &DecodedPairs {
            values: columns.blanked(self.level, pairs.values, &mut scratch.blanked),
            ..*pairs
        };
        let totals = N::quick_totals(self.level, pairs, &mut scratch.keys)?;
        let greatest_integer = greatest_integer(pairs.stored, &totals);
        if greatest_integer >= LAST_SAFE_INTEGER {
            return None;
        }
        let margins = self.margins.as_ref().filter(|margins| {
            !pairs.are_identical
                && greatest_integer <= margins.last_integer
                && margins.absolute(totals.error).is_finite()
        });
        let estimate = margins.and_then(|margins| {
            N::estimate(self.level, pairs, margins, self.expects_suspects, columns.failed)
        });
        self.expects_suspects = estimate.as_ref().is_none_or(|found| found.may_have_suspects);
        Some((totals, estimate))
    }

    /// Fills the column `failed` by every criterion for single pairs, and raises `max_ulps`.
    fn find_mismatches<N: Number>(
        &mut self,
        judge: &mut dyn Judge,
        pairs: &DecodedPairs<'_, N>,
        columns: &mut Columns<'_>,
        estimate: Option<&Estimate>,
    ) {
        let (level, stored) = (self.level, *pairs.stored);
        let Criteria { tolerance, enforces_tolerance, max_ulps, bitwise, .. } =
            self.measurement.criteria;
        match estimate {
            _ if pairs.are_identical || !enforces_tolerance => columns.failed.fill(false),
            Some(estimate) => judge.settle_doubts(pairs.for_rule(), estimate, columns.failed),
            None => judge.mark_mismatches(pairs.for_rule(), columns.failed),
        }
        let has_steps = steps::have_steps([stored[0].dtype, stored[1].dtype]);
        if has_steps && columns.counted_count > 0 {
            let steps = match max_ulps {
                _ if pairs.are_identical => 0,
                None if columns.counts_all() => {
                    steps::greatest(level, stored, estimate.is_none_or(Estimate::may_cross_zero))
                }
                limit => steps::greatest_and_mark(level, stored, limit, columns),
            };
            self.metrics.max_ulps = self.metrics.max_ulps.max(Some(steps));
        }
        if columns.has_nonfinite() {
            columns.judge_nonfinite(level, pairs.values, tolerance.equal_nan || bitwise);
        }
        if bitwise && !pairs.are_identical {
            steps::mark_unequal_bits(level, stored, columns.failed);
        }
        if self.measurement.criteria.limits_outliers && has_steps {
            let steps = steps::greatest_of_mismatches(level, stored, columns);
            self.metrics.mismatch_ulps = self.metrics.mismatch_ulps.max(steps);
        }
    }

    /// Adds to the counts of mismatches. Returns the block's, and how many of them are not finite.
    fn count_mismatches<N: Number>(
        &mut self,
        pairs: &DecodedPairs<'_, N>,
        columns: &mut Columns<'_>,
        estimate: Option<&Estimate>,
    ) -> (usize, usize) {
        let may_have_zeros = match estimate {
            Some(estimate) if !self.compares_bits() => estimate.may_have_zeros(),
            _ => [true; 2],
        };
        let metrics = &mut *self.metrics;
        let (level, [actual, expected]) = (self.level, pairs.values);
        let (all, nonfinite) = columns.count_mismatches(level);
        for (side, values) in [actual, expected].into_iter().enumerate() {
            if nonfinite > 0 || (all > 0 && may_have_zeros[side]) {
                metrics.zeros[side] += columns.count_mismatches_at(level, values, N::is_zero);
            }
            if nonfinite > 0 {
                metrics.nonfinite[side] +=
                    columns.count_mismatches_at(level, values, |value| !value.is_finite());
            }
        }
        metrics.mismatches += all;
        metrics.nonfinite_mismatches += nonfinite;
        (all, nonfinite)
    }
}

/// A magnitude that no stored integer of a block exceeds: the root of the sum of their squares.
fn greatest_integer([actual, expected]: &[Block<'_>; 2], totals: &Totals) -> f64 {
    let BlockSums::Plain(sums) = &totals.sums else { return f64::INFINITY };
    let bound =
        |side: &Block<'_>, squares: f64| if side.dtype.is_integer() { squares.sqrt() } else { 0.0 };
    bound(actual, sums.squared_actual).max(bound(expected, sums.squared_expected))
}
