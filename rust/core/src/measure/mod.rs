//! Measures every element of two arrays in one pass, for a report and for the verdict of criteria.
//!
//! The tolerance decides in the dtype's own arithmetic, as in a comparison. The metrics are those
//! of the values as stored, computed in float64.
//!
//! # The method
//!
//! A leaf is cut into blocks that stay in the nearest cache. Every block pays for what adds up, in
//! four short loops:
//!
//! | Loop | What it gives |
//! |---|---|
//! | [`quick`], or [`careful`] for extreme values | the sums, and the exponent of each error |
//! | [`estimate`], and [`judge`] for pairs in doubt | the verdict of each pair |
//! | [`histogram`] | the counts of the exponents |
//! | [`steps`] | the greatest distance in ULPs |
//!
//! The exponents also go into the [`error_map`], a tile at a time.
//!
//! The other metrics are [`records`], such as the greatest error and its index. A record is costly
//! to find but seldom broken, so a block is searched only if it may break one:
//!
//! ```text
//! block                0     1     2     3     4     5
//! its greatest error  0.3   0.2   0.5   0.5   0.1   0.4
//! searched            yes   no    yes   no    no    no
//! ```
//!
//! In noise, the `n`th block breaks a record with a chance of `1 / n`. A search is exact, and ties
//! go to the lowest index, so no record depends on which thread saw which block. Sums are added in
//! the order of the blocks and in lanes of a fixed width, so threads and SIMD levels change no bit.

mod careful;
mod columns;
mod error_map;
mod estimate;
mod grid;
mod histogram;
mod judge;
mod lanes;
mod measurer;
mod metrics;
mod number;
mod places;
mod quick;
mod records;
mod run;
mod search;
mod steps;
mod sums;
mod worst;

pub use error_map::ErrorMap;
pub use grid::Frame;
pub use histogram::Histogram;
pub use metrics::Metrics;
pub use places::Places;
pub use run::measure;
pub use sums::{Sums, Wide};
pub use worst::Worst;

use fearless_simd::Level;

use crate::operands::Operands;
use crate::rule::with_rule;
use crate::{Criteria, Dims, Error, Layout, Magnitude, Summary, View};
use judge::Applied;
use measurer::Measurer;
use run::Buffers;

/// The elements of a block. Both sides of a float32 block, and of the next, fill a cache of 32 KiB.
const BLOCK: usize = 2048;
/// About how many times as long as reading a leaf it takes to measure it.
const COST: usize = 4;

/// One leaf to measure.
pub struct Measurement<'a> {
    operands: Operands<'a>,
    criteria: Criteria,
    frame: Frame,
    has_summary: bool,
    /// Whether the map of errors is wanted even if nothing mismatches.
    is_always_mapped: bool,
}

impl<'a> Measurement<'a> {
    /// `views` are actual and expected. Only the elements at which `mask` is true count. Without a
    /// frame, the arrays are the whole.
    pub fn new(
        views: [View<'a>; 2],
        mask: Option<View<'a>>,
        criteria: Criteria,
        frame: Option<Frame>,
    ) -> Result<Self, Error> {
        // Both walks keep indices rising within a tile. The first has fewer and larger tiles.
        let operands = match views.iter().chain(&mask).all(|view| is_contiguous(view.layout)) {
            true => Operands::masked_in_fastest_order(views, mask)?,
            false => Operands::in_row_major_order(views, mask)?,
        };
        criteria.check_dtypes(operands.dtypes())?;
        let shape = views[0].layout.shape();
        if frame.as_ref().is_some_and(|frame| !frame.holds(shape)) {
            return Err(Error::Placement);
        }
        let is_always_mapped = frame.is_some() || criteria.max_rel_l2.is_some();
        let frame = frame.unwrap_or_else(|| Frame {
            shape: Dims::from_slice(shape),
            origin: Dims::from_elem(0, shape.len()),
        });
        let has_summary = mask.is_none()
            && criteria.enforces_tolerance
            && !(criteria.bitwise || criteria.has_budget())
            && criteria.max_ulps.is_none()
            && criteria.max_rel_l2.is_none();
        Ok(Self { operands, criteria, frame, has_summary, is_always_mapped })
    }

    /// The same for a leaf that the caller may fail by tests of its own. Without this, a small leaf
    /// that surely passes gets no map of errors, which would be a large share of its cost.
    pub fn always_mapped(self) -> Self {
        Self { is_always_mapped: true, ..self }
    }

    /// The work of the measurement, as the bytes that could be read in the same time.
    pub fn bytes(&self) -> usize {
        self.operands.bytes().saturating_mul(COST)
    }

    /// Adds a task to `metrics`, and returns its sums.
    fn run_task(
        &self,
        level: Level,
        task: usize,
        metrics: &mut Metrics,
        buffers: &mut Buffers,
    ) -> Sums {
        let mut measurer = Measurer::new(level, self, metrics);
        self.operands.visit(level, task, &mut buffers.gathered, |tile, sides, mask| {
            with_rule!(for sides, self.criteria.tolerance, rule => {
                let judge = &mut Applied::new(level, rule);
                measurer.add_tile(judge, tile, sides, mask, &mut buffers.scratch);
            });
        });
        measurer.sums.total()
    }

    /// Shows the greatest difference of integers as a whole number, though a float has judged it.
    fn finish(&self, mut metrics: Metrics) -> Metrics {
        if let Some(summary) = &mut metrics.summary
            && let Magnitude::Float(whole) = summary.absolute.value
            && self.operands.dtypes().iter().all(|dtype| dtype.is_integer())
        {
            summary.absolute.value = Magnitude::Integer(whole as u128);
        }
        metrics
    }

    /// The metrics of no elements.
    fn blank(&self) -> Metrics {
        Metrics { summary: self.has_summary.then(Summary::default), ..Metrics::default() }
    }
}

/// Whether the elements lie side by side in row-major order.
fn is_contiguous(layout: &Layout) -> bool {
    let mut dense = layout.dtype().size();
    layout.shape().iter().zip(layout.strides()).rev().all(|(&len, &stride)| {
        let is_dense = len == 1 || stride == dense as isize;
        dense = dense.saturating_mul(len);
        is_dense
    })
}
