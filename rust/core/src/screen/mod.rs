//! Finds the leaves that certainly meet their criteria, at about the speed of reading them.
//!
//! A *screen* is a cheap test that errs only to one side: it may fail to clear a pair that meets a
//! criterion, but it never clears one that does not. The *exact rule* decides the rest. Take
//! bfloat16 at `rtol = 0.016` and `atol = 1e-5`, against an `expected` of 1.0:
//!
//! ```text
//! actual      within 2 steps?   error ≤ 0.01588?   exact rule
//! 1.015625    yes: cleared      not asked          not asked
//! 0.984375    no, 4 steps       yes: cleared       not asked
//! 1.0234375   no, 3 steps       no                 a mismatch
//! ```
//!
//! Each test runs over whole groups of pairs until a group fails it, and the next takes over from
//! there to the end of the block. So a test that does not suit the data wastes little.
//!
//! A tolerance ([`tolerance`]), `max_ulps` and `bitwise` ([`bits`]) and a budget of mismatches
//! ([`tally`]) are decided exactly. Only `max_rel_l2` ([`norm`]) can leave a leaf uncleared that
//! meets it: one within 0.01% of the limit, or with values whose squares are out of range.

mod bits;
mod norm;
mod screener;
mod source;
mod tally;
#[cfg(test)]
mod tests;
mod tolerance;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fearless_simd::Level;
use smallvec::SmallVec;

use crate::operands::Gathered;
use crate::{Criteria, Error, Execution, Interrupted, View};
use screener::Scratch;
use source::Source;
use tally::Tally;
pub(crate) use tolerance::leading_close;

/// One value for each leaf, on the stack for a call with few.
pub type PerLeaf<T> = SmallVec<[T; 4]>;

/// One leaf to screen: two arrays, perhaps a mask, and the criteria that they must meet.
pub struct Screening<'a> {
    source: Source<'a>,
    criteria: Criteria,
}

impl<'a> Screening<'a> {
    /// A leaf of `views`, which are actual and expected. Only the elements where `mask` is true
    /// count.
    ///
    /// Refuses shapes that differ, a mask that is not boolean, and two dtypes under `bitwise` or
    /// `max_ulps`.
    #[inline]
    pub fn new(
        views: [View<'a>; 2],
        mask: Option<View<'a>>,
        criteria: Criteria,
    ) -> Result<Self, Error> {
        let source = Source::new(views, mask)?;
        criteria.check_dtypes(views.map(|view| view.layout.dtype()))?;
        Ok(Self { source, criteria })
    }

    /// The bytes that the screen reads, as a measure of its work.
    pub fn bytes(&self) -> usize {
        self.source.bytes()
    }

    fn run_task(&self, level: Level, task: usize, worker: &mut Worker) -> Tally {
        let Self { source, criteria } = self;
        let mut tally = Tally::default();
        source.visit(level, task, &mut worker.gathered, |pairs| {
            if tally.may_clear(criteria, source.extent()) {
                screener::scan(level, criteria, pairs, &mut worker.scratch, &mut tally);
            }
        });
        tally
    }
}

/// What one thread keeps from task to task.
#[derive(Default)]
struct Worker {
    /// The leaf of its last task.
    leaf: usize,
    gathered: Gathered,
    scratch: Scratch,
}

/// A leaf's place among the tasks of a call, and what the threads have found in it so far.
#[derive(Default)]
struct Progress {
    tasks: Range<usize>,
    tally: Mutex<Tally>,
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
    let mut leaves = PerLeaf::<Progress>::new();
    leaves.resize_with(screenings.len(), Progress::default);
    for (screening, leaf) in screenings.iter().zip(&mut leaves) {
        let first = tasks;
        tasks = tasks.saturating_add(screening.source.tasks());
        bytes = bytes.saturating_add(screening.bytes());
        leaf.tasks = first..tasks;
    }

    let level = execution.level;
    let work = |worker: &mut Worker, task| {
        // A thread's tasks ascend, so the search goes on from its last leaf.
        while leaves[worker.leaf].tasks.end <= task {
            worker.leaf += 1;
        }
        let (screening, leaf) = (&screenings[worker.leaf], &leaves[worker.leaf]);
        let found = screening.run_task(level, task - leaf.tasks.start, worker);
        let mut tally = leaf.tally.lock().unwrap_or_else(PoisonError::into_inner);
        *tally += found;
        let may_clear = tally.may_clear(&screening.criteria, screening.source.extent());
        (!may_clear).then_some(leaf.tasks.end)
    };
    execution.run_with_skips(tasks, bytes, work, |worker, _| worker)?;

    let clears = |(screening, leaf): (&Screening<'_>, &mut Progress)| {
        let tally = leaf.tally.get_mut().unwrap_or_else(PoisonError::into_inner);
        tally.clears(&screening.criteria, screening.source.extent())
    };
    Ok(screenings.iter().zip(&mut leaves).map(clears).collect())
}
