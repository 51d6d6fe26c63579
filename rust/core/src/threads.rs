//! Shares numbered tasks among threads that live for one call.
//!
//! There is no pool: one would hang in a forked child, and data loaders fork.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use fearless_simd::Level;

/// The bytes of input that repay starting one more thread.
const BYTES_PER_THREAD: usize = 6 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How a comparison runs. Nothing here changes its result.
pub struct Execution<'a> {
    pub level: Level,
    /// At most so many threads work, the calling one among them.
    pub threads: usize,
    pub bytes_per_thread: usize,
    /// Asked now and then, on the calling thread, whether to give up.
    pub interrupted: Option<&'a mut dyn FnMut() -> bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the comparison was interrupted")]
pub struct Interrupted;

impl Execution<'_> {
    pub fn new(threads: usize) -> Self {
        Self { level: Level::new(), threads, bytes_per_thread: BYTES_PER_THREAD, interrupted: None }
    }

    /// Runs tasks until all are done or one breaks, and merges the states of the threads.
    pub(crate) fn run<State: Default + Send>(
        mut self,
        tasks: usize,
        bytes: usize,
        work: impl Fn(&mut State, usize) -> ControlFlow<()> + Sync,
        merge: impl Fn(State, State) -> State,
    ) -> Result<State, Interrupted> {
        let next = AtomicUsize::new(0);
        let drain = |interrupted: &mut dyn FnMut() -> bool| {
            let mut state = State::default();
            loop {
                let task = next.fetch_add(1, Relaxed);
                if task >= tasks {
                    return Ok(state);
                }
                let stopped = task > 0 && interrupted();
                if stopped || work(&mut state, task).is_break() {
                    next.store(tasks, Relaxed);
                    return if stopped { Err(Interrupted) } else { Ok(state) };
                }
            }
        };
        let mut last_poll = None;
        let mut poll = || {
            let due = last_poll.get_or_insert_with(Instant::now).elapsed() >= POLL_INTERVAL;
            last_poll.take_if(|_| due).is_some()
                && self.interrupted.as_mut().is_some_and(|ask| ask())
        };

        let threads = self.threads.min(tasks).min(bytes / self.bytes_per_thread.max(1));
        if threads <= 1 {
            return drain(&mut poll);
        }
        let mode = subnormal_mode();
        let (sender, states) = mpsc::channel();
        let own = thread::scope(|scope| {
            let help = || {
                // POSIX threads inherit the mode. One that did not would reach other verdicts.
                if subnormal_mode() == mode {
                    sender.send(drain(&mut || false)).ok();
                }
            };
            // If the system refuses a thread, the others do its share.
            let helpers: Vec<_> = (1..threads)
                .map_while(|_| thread::Builder::new().spawn_scoped(scope, help).ok())
                .collect();
            let own = drain(&mut poll);
            // Each helper has at most one task left, which takes less time than sleeping and waking.
            while !helpers.iter().all(|helper| helper.is_finished()) {
                thread::yield_now();
            }
            own
        });
        states.try_iter().try_fold(own?, |merged, state| Ok(merge(merged, state?)))
    }
}

/// Whether this thread reads subnormals as zero, and whether it writes them as zero.
fn subnormal_mode() -> (bool, bool) {
    (
        black_box(f32::from_bits(1)) == 0.0,
        black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0,
    )
}
