//! Finds the leaves that certainly meet their criteria.

mod exact;
pub(crate) mod leading;
mod mask;
mod norm;
mod screener;
mod steps;
mod tally;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fearless_simd::Level;
use smallvec::SmallVec;

use crate::operands::{Gathered, Operands};
use crate::rule::with_rule;
use crate::{Criteria, Error, Execution, Interrupted, View};
use screener::{Scratch, Screener};
use tally::Tally;

/// One value for each leaf, on the stack for a call with few.
pub type PerLeaf<T> = SmallVec<[T; 4]>;

/// One leaf to screen: two arrays, perhaps a mask, and the criteria that they must meet.
pub struct Screening<'a> {
    operands: Operands<'a>,
    criteria: Criteria,
}

impl<'a> Screening<'a> {
    /// `views` are actual and expected. Only the elements at which `mask` is true count.
    pub fn new(
        views: [View<'a>; 2],
        mask: Option<View<'a>>,
        criteria: Criteria,
    ) -> Result<Self, Error> {
        let operands = Operands::masked_in_fastest_order(views, mask)?;
        criteria.check_dtypes(operands.dtypes())?;
        Ok(Self { operands, criteria })
    }

    /// The bytes that the screen reads, as a measure of its work.
    pub fn bytes(&self) -> usize {
        self.operands.bytes()
    }

    fn run_task(&self, level: Level, task: usize, buffers: &mut Buffers) -> Tally {
        let Self { operands, criteria } = self;
        let mut tally = Tally::default();
        with_rule!(operands.dtypes(), criteria.tolerance, rule => {
            let mut screener = Screener::new(level, rule, criteria, &mut buffers.scratch);
            operands.visit(level, task, &mut buffers.gathered, |_, sides, mask| {
                if tally.may_clear(criteria, &operands.tiling) {
                    screener.scan(sides, mask, &mut tally);
                }
            });
        });
        tally
    }
}

/// The memory that one thread reuses from task to task.
#[derive(Default)]
struct Buffers {
    gathered: Gathered,
    scratch: Scratch,
}

/// A leaf's place among the tasks of a call, and what the threads have found in it so far.
struct Progress {
    tasks: Range<usize>,
    tally: Mutex<Tally>,
}

impl Progress {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns, for each leaf, whether it certainly meets its criteria.
///
/// `false` means "not cleared": a measurement has the last word. All leaves share one set of
/// threads. A leaf is read no further once it cannot clear, and the others go on.
pub fn screen(
    screenings: &[Screening<'_>],
    execution: Execution<'_>,
) -> Result<PerLeaf<bool>, Interrupted> {
    let (mut tasks, mut bytes) = (0_usize, 0_usize);
    let mut leaves = PerLeaf::with_capacity(screenings.len());
    for screening in screenings {
        let first = tasks;
        tasks = tasks.saturating_add(screening.operands.tasks());
        bytes = bytes.saturating_add(screening.bytes());
        leaves.push(Progress { tasks: first..tasks, tally: Mutex::default() });
    }

    let level = execution.level;
    let work = |buffers: &mut Buffers, task| {
        let number = leaves.partition_point(|leaf| leaf.tasks.end <= task);
        let (screening, leaf) = (&screenings[number], &leaves[number]);
        let found = screening.run_task(level, task - leaf.tasks.start, buffers);
        let mut tally = leaf.tally();
        tally.merge(found);
        let may_clear = tally.may_clear(&screening.criteria, &screening.operands.tiling);
        (!may_clear).then_some(leaf.tasks.end)
    };
    execution.run_with_skips(tasks, bytes, work, |buffers, _| buffers)?;

    let clears = |(screening, leaf): (&Screening<'_>, &Progress)| {
        leaf.tally().clears(&screening.criteria, &screening.operands.tiling)
    };
    Ok(screenings.iter().zip(&leaves).map(clears).collect())
}
