//! Shares the tasks of many leaves among threads, and merges what those find.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use super::measurer::Scratch;
use super::{Measurement, Metrics, Sums};
use crate::operands::Gathered;
use crate::{Execution, Interrupted, PerLeaf};

/// The memory that one thread reuses from task to task.
#[derive(Default)]
pub(super) struct Buffers {
    pub gathered: Gathered,
    pub scratch: Scratch,
}

/// What one thread has found and not yet handed in.
#[derive(Default)]
struct Progress {
    /// The leaf of the thread's last task, and its metrics but for the sums.
    current: Option<(usize, Metrics)>,
    sums: Vec<TaskSums>,
    buffers: Buffers,
}

/// The sums of one task. They wait until the end, since the order of additions changes a sum.
struct TaskSums {
    task: usize,
    leaf: usize,
    sums: Sums,
}

/// Returns the metrics of each leaf. The leaves share one set of threads.
pub fn measure(
    measurements: &[Measurement<'_>],
    execution: Execution<'_>,
) -> Result<Vec<Metrics>, Interrupted> {
    let (mut tasks, mut bytes) = (0_usize, 0_usize);
    let mut first_tasks = PerLeaf::with_capacity(measurements.len());
    for measurement in measurements {
        first_tasks.push(tasks);
        tasks = tasks.saturating_add(measurement.operands.tasks());
        bytes = bytes.saturating_add(measurement.bytes());
    }

    let all: Vec<_> =
        measurements.iter().map(|measurement| Mutex::new(measurement.blank())).collect();
    let hand_in = |found: Option<(usize, Metrics)>| {
        if let Some((leaf, part)) = found {
            all[leaf].lock().unwrap_or_else(PoisonError::into_inner).merge(part);
        }
    };
    let level = execution.level;
    let work = |Progress { current, sums, buffers }: &mut Progress, task| {
        let leaf = first_tasks.partition_point(|&first| first <= task) - 1;
        let measurement = &measurements[leaf];
        hand_in(current.take_if(|(last, _)| *last != leaf));
        let (_, metrics) = current.get_or_insert_with(|| (leaf, measurement.blank()));
        sums.push(TaskSums {
            task,
            leaf,
            sums: measurement.run_task(level, task - first_tasks[leaf], metrics, buffers),
        });
        ControlFlow::Continue(())
    };
    let merge = |mut one: Progress, other: Progress| {
        hand_in(other.current);
        one.sums.extend(other.sums);
        one
    };
    let Progress { current, mut sums, .. } = execution.run(tasks, bytes, work, merge)?;
    hand_in(current);

    let finish = |(metrics, measurement): (Mutex<Metrics>, &Measurement<'_>)| {
        measurement.finish(metrics.into_inner().unwrap_or_else(PoisonError::into_inner))
    };
    let mut all: Vec<_> = all.into_iter().zip(measurements).map(finish).collect();
    sums.sort_unstable_by_key(|part| part.task);
    for part in sums {
        all[part.leaf].sums = all[part.leaf].sums.plus(part.sums);
    }
    Ok(all)
}
