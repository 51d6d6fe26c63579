//! Enters a block's columns in the metrics.

use super::columns::{Columns, Totals, bits, count_oddities, magnitude, rank};
use super::histogram::Counter;
use super::{Frame, Metrics};
use crate::tiling::Tile;
use crate::{Magnitude, Peak};

pub(super) struct Found<'a> {
    pub totals: Totals,
    pub has_steps: bool,
    pub columns: &'a mut Columns,
    pub histogram: &'a mut Counter,
}

impl Found<'_> {
    #[inline(always)]
    pub fn record<const PARTS: usize>(
        self,
        [actual, expected]: [&[f64]; 2],
        (frame, tile, start): (&Frame, &Tile<'_>, usize),
        metrics: &mut Metrics,
    ) {
        let Self { totals, has_steps, columns, histogram } = self;
        let len = actual.len() / PARTS;
        metrics.numel += totals.kept as usize;
        let nonfinite_before = metrics.nonfinite_mismatches;
        if totals.failed > 0 {
            metrics.mismatches += totals.failed as usize;
            metrics.places.add(frame, tile, start, &columns.failed[..len]);
            if totals.may_be_odd {
                count_oddities::<PARTS>(
                    actual.as_chunks().0,
                    expected.as_chunks().0,
                    &columns.failed,
                    metrics,
                );
            }
        }
        let ceiling = match metrics.nonfinite_mismatches > nonfinite_before {
            true => u64::MAX,
            false => rank(magnitude(totals.error), totals.failed > 0),
        };
        let first = tile.index(start);
        columns.rank(len, ceiling, first, |offset| tile.index(start + offset), metrics);
        if totals.error < 0 {
            return;
        }
        metrics.max_ulps = metrics.max_ulps.max(has_steps.then_some(totals.steps));
        histogram.add(&columns.errors[..len], magnitude(totals.error), totals.absent as usize);
        for (peak, greatest, column) in [
            (&mut metrics.max_abs, totals.error, &columns.errors),
            (&mut metrics.max_rel, totals.relative_error, &columns.relative_errors),
        ] {
            // The index is looked for only if the block could improve on the peak.
            let at = |index| Peak { value: Magnitude::Float(magnitude(greatest)), index };
            if greatest >= 0
                && peak.is_none_or(|peak| at(first).beats(peak))
                && let Some(offset) =
                    column[..len].iter().position(|&value| bits(value) == greatest)
            {
                let found = at(tile.index(start + offset));
                peak.get_or_insert(found).merge(found);
            }
        }
    }
}
