//! Two views and a tolerance, from their checks to the summary.

use std::ops::ControlFlow;

use fearless_simd::Level;

use crate::decode::Block;
use crate::kernel::Kernel;
use crate::precision::{Brain, Double, Half, Single};
use crate::rule::{Complex, Integer, Real, Rule};
use crate::tiling::{ACTUAL, EXPECTED, Tiling};
use crate::{Dtype, Error, Execution, Interrupted, Magnitude, Summary, Tolerance, View, gather};

/// The bytes of input that a thread takes at a time.
const TASK_BYTES: usize = 1 << 20;

pub struct Comparison<'a> {
    views: [View<'a>; 2],
    tolerance: Tolerance,
    tiling: Tiling,
    tiles: usize,
    tiles_per_task: usize,
}

/// What one thread has found, and its buffers for gathered tiles.
#[derive(Default)]
struct Progress {
    summary: Summary,
    gathered: [Vec<u8>; 2],
}

impl Progress {
    fn merge(self, other: Self) -> Self {
        Self { summary: self.summary.merge(other.summary), ..self }
    }
}

impl<'a> Comparison<'a> {
    pub fn new(actual: View<'a>, expected: View<'a>, tolerance: Tolerance) -> Result<Self, Error> {
        let layouts = [actual.layout, expected.layout];
        if actual.layout.shape() != expected.layout.shape() {
            let [actual, expected] = layouts.map(|layout| Box::new(layout.shape().into()));
            return Err(Error::Shapes(actual, expected));
        }
        let tiling = Tiling::new(layouts);
        let pair_size = actual.layout.dtype().size() + expected.layout.dtype().size();
        let tiles_per_task = TASK_BYTES.div_ceil(tiling.tile_capacity() * pair_size);
        let tiles = tiling.tile_count();
        Ok(Self { views: [actual, expected], tolerance, tiling, tiles, tiles_per_task })
    }

    /// The bytes that the comparison reads, as a measure of its work.
    pub fn bytes(&self) -> usize {
        let [actual, expected] = self.dtypes();
        self.tiling.walked.saturating_mul(actual.size() + expected.size())
    }

    pub fn summarize(&self, execution: Execution<'_>) -> Result<Summary, Interrupted> {
        let level = execution.level;
        let work = |progress: &mut Progress, task| {
            self.run_task(level, task, progress);
            ControlFlow::Continue(())
        };
        let mut summary = execution.run(self.tasks(), self.bytes(), work, Progress::merge)?.summary;
        summary.mismatches *= self.tiling.repeats;
        if let Magnitude::Float(whole) = summary.absolute.value
            && self.dtypes().iter().all(|dtype| dtype.is_integer())
        {
            summary.absolute.value = Magnitude::Integer(whole as u128);
        }
        Ok(summary)
    }

    fn dtypes(&self) -> [Dtype; 2] {
        self.views.map(|view| view.layout.dtype())
    }

    fn tasks(&self) -> usize {
        self.tiles.div_ceil(self.tiles_per_task)
    }

    fn run_task(&self, level: Level, task: usize, progress: &mut Progress) {
        let [actual, expected] = self.dtypes();
        let (tolerance, in_double) = (self.tolerance, self.tolerance.integers_in_double);
        macro_rules! scan {
            ($rule:ty) => {
                self.scan(level, <$rule>::new(tolerance), task, progress)
            };
        }
        match actual.promote(expected) {
            Dtype::F16 => scan!(Real<Half>),
            Dtype::BF16 => scan!(Real<Brain>),
            Dtype::F32 => scan!(Real<Single>),
            Dtype::F64 => scan!(Real<Double>),
            Dtype::C32 => scan!(Complex<Half>),
            Dtype::C64 => scan!(Complex<Single>),
            Dtype::C128 => scan!(Complex<Double>),
            // The float holds these integers and their differences, and its rule vectorizes.
            integer if in_double && integer.size() <= 4 => scan!(Real<Double>),
            integer if integer.size() <= 2 => scan!(Real<Single>),
            _ if in_double => scan!(Integer<Double>),
            _ => scan!(Integer<Single>),
        }
    }

    fn scan<R: Rule>(&self, level: Level, rule: R, task: usize, progress: &mut Progress) {
        let mut kernel = Kernel::new(level, rule);
        let first = task * self.tiles_per_task;
        for number in first..self.tiles.min(first + self.tiles_per_task) {
            let tile = self.tiling.tile(number);
            let [actual, expected] = &mut progress.gathered;
            let sides = [(ACTUAL, actual), (EXPECTED, expected)].map(|(side, scratch)| {
                let view = self.views[side];
                let bytes = gather::contiguous(level, view, &tile, side, scratch);
                Block { dtype: view.layout.dtype(), bytes }
            });
            kernel.scan(&tile, sides, &mut progress.summary);
        }
    }
}

/// Whether nothing mismatches. The comparisons share one set of threads, and end at a mismatch.
pub fn all_close(
    comparisons: &[Comparison<'_>],
    execution: Execution<'_>,
) -> Result<bool, Interrupted> {
    let (mut tasks, mut bytes) = (0_usize, 0_usize);
    let mut first_tasks = crate::Dims::new();
    for comparison in comparisons {
        first_tasks.push(tasks);
        tasks = tasks.saturating_add(comparison.tasks());
        bytes = bytes.saturating_add(comparison.bytes());
    }
    let level = execution.level;
    let work = |progress: &mut Progress, task| {
        let owner = first_tasks.partition_point(|&first| first <= task) - 1;
        comparisons[owner].run_task(level, task - first_tasks[owner], progress);
        match progress.summary.mismatches {
            0 => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    };
    Ok(execution.run(tasks, bytes, work, Progress::merge)?.summary.mismatches == 0)
}
