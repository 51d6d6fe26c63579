//! Measures every element of two arrays in one pass, for a report and for the verdict of criteria.
//!
//! The tolerance decides in the dtype's own arithmetic, as in a comparison. The metrics are those
//! of the values as stored, computed in float64.
//!
//! # The method
//!
//! A leaf is cut into blocks that stay in the nearest cache, and a few short loops run over each.
//! Every block pays for what adds up: the sums, the histogram and the verdict of each pair.
//!
//! The other metrics are *records*, such as the greatest error and its index. A record is costly to
//! find but seldom broken, so a block is searched only if its greatest error says that it may be:
//!
//! ```text
//! block                0     1     2     3     4     5
//! its greatest error  0.3   0.2   0.5   0.5   0.1   0.4
//! searched            yes   no    yes   no    no    no
//! ```
//!
//! In noise, block `n` breaks a record with a chance of `1 / n`. A search is exact, and ties go to
//! the lowest index, so no record depends on which thread saw which block. Sums are added in the
//! order of the blocks and in lanes of a fixed width, so threads and SIMD levels change no bit.

mod careful;
mod columns;
mod estimate;
mod histogram;
mod judge;
mod lanes;
mod measurer;
mod metrics;
mod number;
mod places;
mod quick;
mod records;
mod search;
mod steps;
mod sums;
mod worst;

use std::ops::ControlFlow;

pub use histogram::Histogram;
pub use metrics::Metrics;
pub use places::{Frame, Places};
pub use sums::{Sums, Wide};
pub use worst::Worst;

use fearless_simd::Level;

use crate::operands::{Gathered, Operands};
use crate::rule::with_rule;
use crate::{Criteria, Dims, Error, Execution, Interrupted, Layout, Magnitude, Summary, View};
use judge::Applied;
use measurer::{Measurer, Scratch};

/// The elements of a block: as many as keep their values and errors in a cache of 32 KiB.
const BLOCK: usize = 2048;
/// About how many times as long as reading a leaf it takes to measure it.
const COST: usize = 4;

/// One leaf to measure.
pub struct Measurement<'a> {
    operands: Operands<'a>,
    criteria: Criteria,
    frame: Frame,
    has_summary: bool,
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
        let frame = frame.unwrap_or_else(|| Frame {
            shape: Dims::from_slice(shape),
            origin: Dims::from_elem(0, shape.len()),
        });
        let has_summary = mask.is_none()
            && criteria.enforces_tolerance
            && !(criteria.bitwise || criteria.has_budget())
            && criteria.max_ulps.is_none()
            && criteria.max_rel_l2.is_none();
        Ok(Self { operands, criteria, frame, has_summary })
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
                measurer.add_tile(&mut Applied::new(level, rule), tile, sides, mask, &mut buffers.scratch);
            });
        });
        measurer.sums.total()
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

/// The memory that one thread reuses from task to task.
#[derive(Default)]
struct Buffers {
    gathered: Gathered,
    scratch: Scratch,
}

/// What one thread has found.
#[derive(Default)]
struct Progress {
    /// Each leaf that the thread has worked on, and its metrics but for the sums.
    metrics: Vec<(usize, Metrics)>,
    /// Each task, its leaf and its sums, which must be added in the order of the tasks.
    sums: Vec<(usize, usize, Sums)>,
    buffers: Buffers,
}

impl Progress {
    fn merge(mut self, other: Self) -> Self {
        self.metrics.extend(other.metrics);
        self.sums.extend(other.sums);
        self
    }
}

/// Returns the metrics of each leaf. The leaves share one set of threads.
pub fn measure(
    measurements: &[Measurement<'_>],
    execution: Execution<'_>,
) -> Result<Vec<Metrics>, Interrupted> {
    let (mut tasks, mut bytes) = (0_usize, 0_usize);
    let mut first_tasks = Dims::with_capacity(measurements.len());
    for measurement in measurements {
        first_tasks.push(tasks);
        tasks = tasks.saturating_add(measurement.operands.tasks());
        bytes = bytes.saturating_add(measurement.bytes());
    }

    let level = execution.level;
    let work = |Progress { metrics, sums, buffers }: &mut Progress, task| {
        let leaf = first_tasks.partition_point(|&first| first <= task) - 1;
        let measurement = &measurements[leaf];
        if metrics.last().is_none_or(|&(last, _)| last != leaf) {
            metrics.push((leaf, measurement.blank()));
        }
        if let Some((_, own)) = metrics.last_mut() {
            sums.push((
                task,
                leaf,
                measurement.run_task(level, task - first_tasks[leaf], own, buffers),
            ));
        }
        ControlFlow::Continue(())
    };
    let Progress { metrics, mut sums, .. } = execution.run(tasks, bytes, work, Progress::merge)?;

    let mut all: Vec<_> = measurements.iter().map(Measurement::blank).collect();
    for (leaf, part) in metrics {
        match all[leaf].numel {
            0 => all[leaf] = part,
            _ => all[leaf].merge(part),
        }
    }
    sums.sort_unstable_by_key(|&(task, ..)| task);
    for (_, leaf, part) in sums {
        all[leaf].sums = all[leaf].sums.plus(part);
    }
    for (metrics, measurement) in all.iter_mut().zip(measurements) {
        // Narrow integers are judged as floats, but torch's message shows whole numbers.
        if let Some(summary) = &mut metrics.summary
            && let Magnitude::Float(whole) = summary.absolute.value
            && measurement.operands.dtypes().iter().all(|dtype| dtype.is_integer())
        {
            summary.absolute.value = Magnitude::Integer(whole as u128);
        }
    }
    Ok(all)
}
