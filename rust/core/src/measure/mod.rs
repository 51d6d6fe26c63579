//! Measures every element of two arrays, for a report and for criteria beyond a tolerance.
//!
//! The tolerance decides in the dtype's own arithmetic, as in a comparison. The metrics are those
//! of the values as stored, computed in doubles.

mod columns;
mod found;
mod histogram;
mod measurer;
mod metrics;
mod ordinary;
mod places;
mod steps;
mod sums;

use std::ops::ControlFlow;

pub use histogram::Histogram;
pub use metrics::{Metrics, Worst};
pub use places::{Frame, Places};
pub use sums::{Sums, Wide};

use fearless_simd::Level;

use crate::kernel::Kernel;
use crate::operands::{Gathered, Operands};
use crate::rule::with_rule;
use crate::{Criteria, Dims, Error, Execution, Interrupted, Magnitude, Summary, View};
use measurer::{Measurer, Scratch};

/// One leaf to measure.
pub struct Measurement<'a> {
    operands: Operands<'a>,
    criteria: Criteria,
    frame: Frame,
    has_summary: bool,
}

/// What one thread has found, and its buffers.
#[derive(Default)]
struct Progress {
    /// For each leaf that the thread has worked on.
    metrics: Vec<(usize, Metrics)>,
    /// The task, its leaf and its sums, to be added in the order of the tasks.
    sums: Vec<(usize, usize, Sums)>,
    gathered: Gathered,
    scratch: Box<Scratch>,
}

impl<'a> Measurement<'a> {
    /// Only elements where `mask` is true count. Without a frame, the arrays are the whole.
    pub fn new(
        views: [View<'a>; 2],
        mask: Option<View<'a>>,
        criteria: Criteria,
        frame: Option<Frame>,
    ) -> Result<Self, Error> {
        let operands = Operands::in_row_major_order(views, mask)?;
        let [actual, expected] = operands.dtypes();
        if actual != expected && (criteria.bitwise || criteria.max_ulps.is_some()) {
            return Err(Error::Dtypes(actual, expected));
        }
        let shape = views[0].layout.shape();
        if frame.as_ref().is_some_and(|frame| !frame.holds(shape)) {
            return Err(Error::Placement);
        }
        let frame = frame.unwrap_or_else(|| Frame {
            shape: shape.into(),
            origin: Dims::from_elem(0, shape.len()),
        });
        let has_summary = mask.is_none()
            && matches!(
                criteria,
                Criteria {
                    enforces_tolerance: true,
                    max_ulps: None,
                    bitwise: false,
                    max_rel_l2: None,
                    max_mismatches: None,
                    max_mismatch_ratio: None,
                    ..
                }
            );
        Ok(Self { operands, criteria, frame, has_summary })
    }

    /// A measure of the work: a measurement takes several times as long as reading.
    pub fn bytes(&self) -> usize {
        self.operands.bytes().saturating_mul(4)
    }

    fn run_task(
        &self,
        level: Level,
        task: usize,
        metrics: &mut Metrics,
        gathered: &mut Gathered,
        scratch: &mut Scratch,
    ) -> Sums {
        let mut summary = metrics.summary;
        let mut measurer = Measurer::new(level, self.criteria, &self.frame, metrics, scratch);
        with_rule!(self.operands.dtypes(), self.criteria.tolerance, rule => {
            let (mut decoded, mut kernel) = (Default::default(), Kernel::new(level, rule));
            self.operands.visit(level, task, gathered, |tile, sides, mask| {
                measurer.scan(rule, &mut decoded, tile, sides, mask);
                if let Some(summary) = &mut summary {
                    kernel.scan(tile, sides, summary);
                }
            });
        });
        let sums = measurer.sums;
        scratch.histogram.move_to(&mut metrics.histogram);
        metrics.summary = summary;
        sums
    }

    fn blank(&self) -> Metrics {
        Metrics { summary: self.has_summary.then(Summary::default), ..Metrics::default() }
    }
}

/// The metrics of each leaf. The leaves share one set of threads.
pub fn measure(
    measurements: &[Measurement<'_>],
    execution: Execution<'_>,
) -> Result<Vec<Metrics>, Interrupted> {
    let (mut tasks, mut bytes) = (0_usize, 0_usize);
    let mut first_tasks = Dims::new();
    for measurement in measurements {
        first_tasks.push(tasks);
        tasks = tasks.saturating_add(measurement.operands.tasks());
        bytes = bytes.saturating_add(measurement.bytes());
    }
    let level = execution.level;
    let work = |Progress { metrics, sums, gathered, scratch }: &mut Progress, task| {
        let leaf = first_tasks.partition_point(|&first| first <= task) - 1;
        let measurement = &measurements[leaf];
        let mut own = metrics
            .pop_if(|(last, _)| *last == leaf)
            .map_or_else(|| measurement.blank(), |(_, own)| own);
        sums.push((
            task,
            leaf,
            measurement.run_task(level, task - first_tasks[leaf], &mut own, gathered, scratch),
        ));
        metrics.push((leaf, own));
        ControlFlow::Continue(())
    };
    let merge = |mut one: Progress, other: Progress| {
        one.metrics.extend(other.metrics);
        one.sums.extend(other.sums);
        one
    };
    let Progress { metrics, mut sums, .. } = execution.run(tasks, bytes, work, merge)?;
    let mut all: Vec<_> = measurements.iter().map(Measurement::blank).collect();
    metrics.into_iter().for_each(|(leaf, part)| all[leaf].merge(part));
    sums.sort_unstable_by_key(|&(task, ..)| task);
    for (_, leaf, part) in sums {
        all[leaf].sums = sums::added(all[leaf].sums, part);
    }
    for (metrics, measurement) in all.iter_mut().zip(measurements) {
        if let Some(summary) = &mut metrics.summary
            && let Magnitude::Float(whole) = summary.absolute.value
            && measurement.operands.dtypes().iter().all(|dtype| dtype.is_integer())
        {
            summary.absolute.value = Magnitude::Integer(whole as u128);
        }
    }
    Ok(all)
}
