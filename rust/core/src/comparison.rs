//! Finds the mismatches of two arrays under a tolerance, for torch's message.

use std::ops::ControlFlow;

use fearless_simd::Level;

use crate::kernel::Kernel;
use crate::operands::{Gathered, Operands};
use crate::rule::with_rule;
use crate::{Error, Execution, Interrupted, Magnitude, Summary, Tolerance, View};

/// Two arrays of one shape, and the tolerance that their elements must meet.
pub struct Comparison<'a> {
    operands: Operands<'a>,
    tolerance: Tolerance,
}

/// What one thread has found, and its buffers.
#[derive(Default)]
struct Progress {
    summary: Summary,
    gathered: Gathered,
}

impl Progress {
    fn merge(self, other: Self) -> Self {
        Self { summary: self.summary.merge(other.summary), ..self }
    }
}

impl<'a> Comparison<'a> {
    /// Refuses two views whose shapes differ.
    pub fn new(actual: View<'a>, expected: View<'a>, tolerance: Tolerance) -> Result<Self, Error> {
        Ok(Self { operands: Operands::in_fastest_order([actual, expected])?, tolerance })
    }

    /// The bytes that the comparison reads, as a measure of its work.
    pub fn bytes(&self) -> usize {
        self.operands.bytes()
    }

    /// Reads all elements, and returns the count, the first and the worst of the mismatches.
    pub fn summarize(&self, execution: Execution<'_>) -> Result<Summary, Interrupted> {
        let level = execution.level;
        let work = |progress: &mut Progress, task| {
            self.run_task(level, task, progress);
            ControlFlow::Continue(())
        };
        let mut summary =
            execution.run(self.operands.tasks(), self.bytes(), work, Progress::merge)?.summary;
        summary.mismatches *= self.operands.tiling.repeats;
        // Narrow integers were compared as floats, but a message shows their difference as an
        // integer.
        if let Magnitude::Float(whole) = summary.absolute.value
            && self.operands.dtypes().iter().all(|dtype| dtype.is_integer())
        {
            summary.absolute.value = Magnitude::Integer(whole as u128);
        }
        Ok(summary)
    }

    fn run_task(&self, level: Level, task: usize, Progress { summary, gathered }: &mut Progress) {
        self.operands.visit(level, task, gathered, |tile, sides, _| {
            with_rule!(for sides, self.tolerance, rule => {
                Kernel::new(level, rule).scan(tile, sides, summary);
            });
        });
    }
}
