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

pub use metrics::Metrics;
pub use places::Frame;
pub use sums::Wide;

use crate::operands::{Gathered, Operands};
use crate::rule::with_rule;
use crate::{Criteria, Error, Execution, Interrupted, View};
use measurer::{Measurer, Scratch};
use sums::Sums;

pub struct Measurement<'a> {
    operands: Operands<'a>,
    criteria: Criteria,
    frame: Frame,
}

#[derive(Default)]
struct Progress {
    metrics: Metrics,
    /// Those of each task, to be added in the order of the tasks whichever thread did them.
    sums: Vec<(usize, Sums)>,
    gathered: Gathered,
    scratch: Box<Scratch>,
}

impl<'a> Measurement<'a> {
    /// Only elements where `mask` is true count.
    pub fn new(
        views: [View<'a>; 2],
        mask: Option<View<'a>>,
        criteria: Criteria,
        frame: Frame,
    ) -> Result<Self, Error> {
        let operands = Operands::in_row_major_order(views, mask)?;
        let [actual, expected] = operands.dtypes();
        if actual != expected && (criteria.bitwise || criteria.max_ulps.is_some()) {
            return Err(Error::Dtypes(actual, expected));
        }
        if !frame.holds(views[0].layout.shape()) {
            return Err(Error::Placement);
        }
        Ok(Self { operands, criteria, frame })
    }

    /// A measure of the work: a measurement takes several times as long as reading.
    pub fn bytes(&self) -> usize {
        self.operands.bytes().saturating_mul(4)
    }

    pub fn run(&self, execution: Execution<'_>) -> Result<Metrics, Interrupted> {
        let level = execution.level;
        let work = |Progress { metrics, sums, gathered, scratch }: &mut Progress, task| {
            let mut measurer = Measurer::new(level, self.criteria, &self.frame, metrics, scratch);
            with_rule!(self.operands.dtypes(), self.criteria.tolerance, rule => {
                let mut decoded = Default::default();
                self.operands.visit(level, task, gathered, |tile, sides, mask| {
                    measurer.scan(rule, &mut decoded, tile, sides, mask);
                });
            });
            sums.push((task, measurer.sums));
            ControlFlow::Continue(())
        };
        let merge = |mut one: Progress, other: Progress| {
            one.metrics.merge(other.metrics);
            other.scratch.histogram.add_to(&mut one.metrics.histogram);
            one.sums.extend(other.sums);
            one
        };
        let Progress { mut metrics, mut sums, scratch, .. } =
            execution.run(self.operands.tasks(), self.bytes(), work, merge)?;
        scratch.histogram.add_to(&mut metrics.histogram);
        sums.sort_unstable_by_key(|&(task, _)| task);
        metrics.sums =
            sums.into_iter().fold(Sums::default(), |total, (_, sums)| sums::added(total, sums));
        Ok(metrics)
    }
}
