//! Shares numbered tasks among threads that live for one call.
//!
//! There is no pool: one would hang in a forked child, and data loaders fork.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fearless_simd::Level;

/// The bytes of input that repay starting one more thread.
const BYTES_PER_THREAD: usize = 6 << 20;
/// The time between two calls of `interrupted`: too short for a person to notice after Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The resources with which a call runs. They never change a verdict.
pub struct Execution<'a> {
    /// The SIMD instructions to use.
    pub level: Level,
    /// The most threads that work, the calling one among them.
    pub threads: usize,
    /// The least input for each thread. A call with less uses fewer threads.
    pub bytes_per_thread: usize,
    /// A callback that says whether to give up. It runs now and then, on the calling thread.
    ///
    /// No thread reads the arrays while it runs, nor after it has returned true. So it may free
    /// them, provided that it then returns true.
    pub interrupted: Option<&'a mut dyn FnMut() -> bool>,
}

/// The error of a call that `Execution::interrupted` has stopped.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the comparison was interrupted")]
pub struct Interrupted;

impl Execution<'_> {
    /// The best SIMD level of this CPU, at most so many threads, and no interruption.
    pub fn new(threads: usize) -> Self {
        Self { level: Level::new(), threads, bytes_per_thread: BYTES_PER_THREAD, interrupted: None }
    }

    /// Runs tasks until all are done or one breaks, and merges the states of the threads.
    pub(crate) fn run<State: Default + Send>(
        self,
        tasks: usize,
        bytes: usize,
        work: impl Fn(&mut State, usize) -> ControlFlow<()> + Sync,
        merge: impl Fn(State, State) -> State,
    ) -> Result<State, Interrupted> {
        let work = |state: &mut State, task| work(state, task).is_break().then_some(tasks);
        self.run_with_skips(tasks, bytes, work, merge)
    }

    /// Like `run`, but `work` may return a later task, and those before it are then skipped.
    pub(crate) fn run_with_skips<State: Default + Send>(
        self,
        tasks: usize,
        bytes: usize,
        work: impl Fn(&mut State, usize) -> Option<usize> + Sync,
        merge: impl Fn(State, State) -> State,
    ) -> Result<State, Interrupted> {
        let queue = Queue { tasks, next: AtomicUsize::new(0), reading: RwLock::new(()) };
        let threads = self.threads.min(tasks).min(bytes / self.bytes_per_thread.max(1));
        if threads <= 1 {
            return queue.lead(&work, self.interrupted);
        }
        let mode = subnormal_mode();
        let (sender, states) = mpsc::channel();
        let own = thread::scope(|scope| {
            let help = || {
                // POSIX threads inherit the mode. One that did not would reach other verdicts.
                if subnormal_mode() == mode {
                    sender.send(queue.help(&work)).ok();
                }
            };
            // If the system refuses a thread, the others do its share.
            let helpers: Vec<_> = (1..threads)
                .map_while(|_| thread::Builder::new().spawn_scoped(scope, help).ok())
                .collect();
            let own = queue.lead(&work, self.interrupted);
            // Each helper has at most one task left, which takes less time than sleeping and
            // waking.
            while !helpers.iter().all(|helper| helper.is_finished()) {
                thread::yield_now();
            }
            own
        });
        Ok(states.try_iter().fold(own?, merge))
    }
}

/// The tasks of one call, which threads take in order.
struct Queue {
    tasks: usize,
    next: AtomicUsize,
    /// Shared by the other threads for the length of a task, and held alone by the calling thread
    /// while it asks whether to give up.
    reading: RwLock<()>,
}

impl Queue {
    /// Does the calling thread's share of the work, and asks between tasks whether to give up.
    fn lead<State: Default>(
        &self,
        work: impl Fn(&mut State, usize) -> Option<usize>,
        mut interrupted: Option<&mut dyn FnMut() -> bool>,
    ) -> Result<State, Interrupted> {
        let mut state = State::default();
        // The clock is first read after a task, so a call of one task never reads it.
        let mut last_poll = None;
        while self.run_next(&mut state, &work) && self.next.load(Relaxed) < self.tasks {
            if let Some(interrupted) = &mut interrupted
                && last_poll.get_or_insert_with(Instant::now).elapsed() >= POLL_INTERVAL
            {
                let _alone = self.reading.write();
                if interrupted() {
                    self.next.store(self.tasks, Relaxed);
                    return Err(Interrupted);
                }
                last_poll = None;
            }
        }
        Ok(state)
    }

    /// Does another thread's share of the work.
    fn help<State: Default>(&self, work: impl Fn(&mut State, usize) -> Option<usize>) -> State {
        let mut state = State::default();
        // A task is taken under the lock, so none begins after an interruption.
        while let Ok(_shared) = self.reading.read()
            && self.run_next(&mut state, &work)
        {}
        state
    }

    /// Runs the next task, and returns whether there was one.
    fn run_next<State>(
        &self,
        state: &mut State,
        work: impl Fn(&mut State, usize) -> Option<usize>,
    ) -> bool {
        let advance = |task| (task < self.tasks).then(|| task + 1);
        let Ok(task) = self.next.fetch_update(Relaxed, Relaxed, advance) else { return false };
        if let Some(later) = work(state, task) {
            self.next.fetch_max(later, Relaxed);
        }
        true
    }
}

/// Whether this thread reads subnormals as zero, and whether it writes them as zero.
fn subnormal_mode() -> (bool, bool) {
    (
        black_box(f32::from_bits(1)) == 0.0,
        black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0,
    )
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    /// A Python signal handler runs in `interrupted`, and may free what the tasks read.
    #[test]
    fn no_task_runs_during_the_question_nor_after_a_yes() {
        // Each task counts its beginning and its end.
        let (begun, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = |_: &mut (), _| {
            begun.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(3));
            ended.fetch_add(1, SeqCst);
            ControlFlow::Continue(())
        };
        let mut counts = Vec::new();
        let mut interrupted = || {
            let count = ended.load(SeqCst);
            thread::sleep(Duration::from_millis(20));
            assert_eq!(begun.load(SeqCst), count, "a task ran during the question");
            counts.push(count);
            counts.len() == 3
        };
        let execution = Execution { interrupted: Some(&mut interrupted), ..Execution::new(4) };
        assert_eq!(execution.run(usize::MAX, usize::MAX, work, |(), ()| ()), Err(Interrupted));
        assert!(counts.is_sorted_by(|earlier, later| earlier < later), "a no must let work go on");
        assert_eq!(Some(&begun.load(SeqCst)), counts.last(), "a task began after the yes");
    }
}
