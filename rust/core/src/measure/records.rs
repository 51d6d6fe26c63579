//! The metrics that are a greatest value, and the ceilings that spare most blocks a search.

use fearless_simd::{Level, Simd, dispatch, mask64x4, prelude::*};

use super::Metrics;
use super::columns::Columns;
use super::estimate::Estimate;
use super::judge::Judge;
use super::lanes::Lanes;
use super::number::{DecodedPairs, Number};
use super::search::{first_nonzero, first_pair};
use super::sums::Totals;
use super::worst::{self, NONFINITE_MISMATCH, Worst};
use crate::rule::margins::Margins;
use crate::tiling::Tile;
use crate::{Dtype, Magnitude, Peak, Summary};

/// Values that no pair of a block exceeds. NaN is the greatest, as it is in a summary.
pub(super) struct Ceilings {
    /// The greatest error itself.
    error: f64,
    /// None if `expected` is zero throughout.
    relative_error: Option<f64>,
    shortfall: f64,
    /// The error of a mismatch, and its two differences in torch's message.
    pub mismatch_error: f64,
    absolute: f64,
    relative: f64,
}

impl Ceilings {
    /// The ceilings of a block of which only the greatest error is known.
    pub fn loose(totals: &Totals) -> Self {
        let error = totals.error;
        let if_unequal = |ceiling| if error > 0.0 { ceiling } else { 0.0 };
        Self {
            error,
            relative_error: totals.expects_nonzero().then_some(if_unequal(f64::INFINITY)),
            shortfall: if_unequal(f64::INFINITY),
            mismatch_error: error,
            absolute: f64::NAN,
            relative: f64::NAN,
        }
    }

    /// The ceilings of a block that has been estimated in lanes of `N`.
    pub fn estimated<N: Number>(totals: &Totals, estimate: &Estimate, margins: &Margins) -> Self {
        let error = totals.error;
        // An error has been rounded once in float32, and a relative error twice. Below a half, the
        // first rounding is exact (Sterbenz's lemma).
        let rounding = if N::DTYPE == Dtype::F32 { f64::from(f32::EPSILON) / 2.0 } else { 0.0 };
        let roundings = if estimate.relative_error < 0.5 { 1.0 } else { 3.0 };
        let mismatch_error = error.min(estimate.suspect_error * (1.0 + rounding));
        Self {
            error,
            relative_error: totals
                .expects_nonzero()
                .then_some(estimate.relative_error * (1.0 + roundings * rounding)),
            shortfall: margins.shortfall(error, estimate.excess),
            mismatch_error,
            absolute: margins.absolute(estimate.suspect_error),
            relative: margins.relative(estimate.suspect_relative_error, N::DTYPE),
        }
    }

    /// Lowers the ceiling of the relative error to `record`, if the estimate is a tie with it.
    ///
    /// Scaled 16-bit floats tie in every block. Below a half, a relative error of theirs is a ratio
    /// of two numbers of 11 bits, and float32 tells any two such ratios apart.
    pub fn settle_tie(&mut self, estimate: &Estimate, record: Option<Peak>) {
        if let Some(Peak { value: Magnitude::Float(record), .. }) = record
            && record < 0.5
            && f64::from(record as f32) == estimate.relative_error
        {
            self.relative_error = Some(record);
        }
    }

    /// Allows for mismatches that are not finite.
    pub fn admit_nonfinite(&mut self) {
        (self.mismatch_error, self.absolute, self.relative) =
            (NONFINITE_MISMATCH, f64::NAN, f64::NAN);
    }
}

/// Where a block lies. Its indices rise with its offsets.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    tile: &'a Tile<'a>,
    start: usize,
    /// The row-major index of the first pair.
    pub first: usize,
}

impl<'a> Position<'a> {
    pub fn new(tile: &'a Tile<'a>, start: usize) -> Self {
        Self { tile, start, first: tile.index(start) }
    }

    /// The row-major index of a pair.
    pub fn index(self, offset: usize) -> usize {
        self.tile.index(self.start + offset)
    }

    /// Whether a value in this block could take the place of a peak.
    pub fn may_beat(self, value: Magnitude, peak: Peak) -> bool {
        Peak { value, index: self.first }.beats(peak)
    }
}

/// A block whose pairs have been judged.
pub(super) struct Judged<'a, 'b, N> {
    pub level: Level,
    pub position: Position<'a>,
    pub pairs: &'a DecodedPairs<'a, N>,
    pub columns: &'a mut Columns<'b>,
    pub ceilings: Ceilings,
    pub mismatches: usize,
}

impl<N: Number> Judged<'_, '_, N> {
    /// Enters the block in every record that it breaks.
    pub fn raise_records(mut self, judge: &mut dyn Judge, metrics: &mut Metrics) {
        self.raise_worst(&mut metrics.worst);
        self.raise_max_abs(&mut metrics.max_abs);
        self.raise_max_rel(&mut metrics.max_rel);
        if self.ceilings.shortfall > metrics.needed_atol {
            judge.raise_atol(self.pairs.for_rule(), self.columns.counted, &mut metrics.needed_atol);
        }
        if let Some(summary) = metrics.summary.as_mut().filter(|_| self.mismatches > 0) {
            self.summarize(judge, summary);
        }
    }

    /// Adds the block's mismatches to torch's summary.
    fn summarize(&self, judge: &mut dyn Judge, summary: &mut Summary) {
        let (position, failed) = (self.position, &*self.columns.failed);
        summary.mismatches += self.mismatches;
        if summary.first.is_none_or(|first| position.first < first) {
            let first = first_nonzero(bytemuck::cast_slice(failed)).map(|i| position.index(i));
            summary.first = first.into_iter().chain(summary.first).min();
        }
        // A ceiling is a float, and the peak of integers may not be.
        let as_float = |peak: Peak| Peak { value: Magnitude::Float(peak.value.to_f64()), ..peak };
        if self.may_beat(self.ceilings.absolute, Some(as_float(summary.absolute)))
            || self.may_beat(self.ceilings.relative, Some(summary.relative))
        {
            judge.raise_peaks(self.pairs.for_rule(), failed, position, summary);
        }
    }

    fn raise_worst(&mut self, worst: &mut Vec<Worst>) {
        let rank = match self.mismatches {
            0 => worst::rank(self.ceilings.error, false),
            _ => worst::rank(self.ceilings.mismatch_error, true),
        };
        if let Some(least_rank) = worst::least_rank(worst, self.position.first)
            && rank >= least_rank
        {
            self.columns.fill_errors(self.level, self.pairs.values);
            for (rank, offset) in
                worst::of_block(self.level, self.columns.errors, self.columns.failed, least_rank)
            {
                worst::admit(worst, Worst { rank, index: self.position.index(offset) });
            }
        }
    }

    fn raise_max_abs(&mut self, peak: &mut Option<Peak>) {
        let greatest = self.ceilings.error;
        if self.may_beat(greatest, *peak) {
            self.columns.fill_errors(self.level, self.pairs.values);
            let errors = &*self.columns.errors;
            let offset = dispatch!(self.level, _ => {
                first_pair(errors, errors, #[inline(always)] |error, _| error == greatest)
            });
            self.enter(peak, greatest, offset);
        }
    }

    fn raise_max_rel(&mut self, peak: &mut Option<Peak>) {
        if !self.ceilings.relative_error.is_some_and(|ceiling| self.may_beat(ceiling, *peak)) {
            return;
        }
        if peak.is_some_and(|peak| self.is_surely_within(peak)) {
            return;
        }
        self.columns.fill_errors(self.level, self.pairs.values);
        // The cap lets a relative error that overflows tie with an infinite record.
        let record = peak.map_or(0.0, |peak| peak.value.to_f64().min(f64::MAX));
        let (errors, expected) = (&*self.columns.errors, self.pairs.values[1]);
        dispatch!(self.level, _ => {
            let mut greatest = NO_KEY;
            for (&error, &e) in errors.iter().zip(expected) {
                greatest = relative_key(error, e, record).max(greatest);
            }
            let value = f64::from_bits(greatest as u64);
            if greatest != NO_KEY && self.may_beat(value, *peak) {
                let offset = first_pair(errors, expected, #[inline(always)] |error, e| {
                    relative_key(error, e, record) == greatest
                });
                self.enter(peak, value, offset);
            }
        });
    }

    /// Whether a test with no division shows that no relative error beats an earlier peak.
    ///
    /// Scaled float32 comes here often: its relative errors are too close for the estimate to tell.
    fn is_surely_within(&self, peak: Peak) -> bool {
        if N::DTYPE != Dtype::F32 || self.position.first < peak.index {
            return false;
        }
        let values = self.pairs.values.map(bytemuck::cast_slice);
        dispatch!(self.level, simd => are_within(simd, values, peak.value.to_f64()))
    }

    fn may_beat(&self, value: f64, peak: Option<Peak>) -> bool {
        peak.is_none_or(|peak| self.position.may_beat(Magnitude::Float(value), peak))
    }

    fn enter(&self, peak: &mut Option<Peak>, value: f64, offset: Option<usize>) {
        if let Some(offset) = offset {
            let found = Peak { value: Magnitude::Float(value), index: self.position.index(offset) };
            peak.get_or_insert(found).merge(found);
        }
    }
}

/// True only if no relative error is above `limit`.
#[inline(always)]
fn are_within(simd: impl Simd, values: [&[f32]; 2], limit: f64) -> bool {
    // Without these bits of the limit, its product with a float32 is exact.
    let limit = f64::from_bits(limit.to_bits() & (u64::MAX << f32::MANTISSA_DIGITS));
    let [(actual, rest), (expected, _)] = values.map(<[f32]>::as_chunks);
    let mut beyond = mask64x4::splat(simd, false);
    for (a, e) in actual.iter().zip(expected) {
        for (a, e) in Lanes::widen(simd, a).into_iter().zip(Lanes::widen(simd, e)) {
            beyond |= (a - e).abs().simd_gt(e.abs() * limit) & e.simd_ne(0.0);
        }
    }
    rest.is_empty() && beyond.all_false()
}

/// The key of a pair that has no relative error, or one that cannot be a record.
const NO_KEY: i64 = -1;

/// The bits of a relative error, which order as it does: a maximum of integers vectorizes.
#[inline(always)]
fn relative_key<N: Number>(error: f64, expected: N, record: f64) -> i64 {
    // The length of a complex number is slow to find, and most errors are far below the record.
    if N::DTYPE.is_complex() && 2.0 * error < record * expected.least_length() {
        return NO_KEY;
    }
    let size = expected.length();
    // The lengths of two finite complex numbers can both overflow, and must not give NaN.
    let relative = if N::DTYPE.is_complex() && error == size { 1.0 } else { error / size };
    if (error >= 0.0) & (size > 0.0) { relative.to_bits() as i64 } else { NO_KEY }
}
