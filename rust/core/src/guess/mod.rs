//! Tests whether one array is a simple function of the other: a scale, an offset or a rounding.
//!
//! All guesses share one pass. It decodes each block once, and tries on it every guess that has not
//! been dropped. A guess goes through three tests, and stops at the first that accepts the block:
//!
//! 1. the [`screen`] in float32;
//! 2. the tolerance in float64, which refuses any NaN or infinity;
//! 3. the [`exact`] count of misfits.

mod exact;
mod pass;
mod screen;

use std::ops::ControlFlow;

pub use exact::{Guess, Misfits};

use smallvec::SmallVec;

use crate::operands::{Gathered, Operands};
use crate::{Error, Execution, Interrupted, View};
use pass::{Scratch, Trial};

/// One value for each guess, on the stack for the few that a call has.
type PerGuess<T> = SmallVec<[T; 4]>;

/// Two arrays, and the guesses to test on them in one pass.
pub struct Fit<'a> {
    operands: Operands<'a>,
    guesses: PerGuess<Guess>,
}

/// What one thread has found, and its buffers.
#[derive(Default)]
struct Progress {
    misfits: PerGuess<Misfits>,
    gathered: Gathered,
    scratch: Scratch,
}

impl<'a> Fit<'a> {
    pub fn new(actual: View<'a>, expected: View<'a>, guesses: &[Guess]) -> Result<Self, Error> {
        Ok(Self {
            operands: Operands::in_fastest_order([actual, expected])?,
            guesses: SmallVec::from_slice(guesses),
        })
    }

    /// The bytes that the pass reads, as a measure of its work.
    pub fn bytes(&self) -> usize {
        self.operands.bytes()
    }

    /// Returns the misfits of each guess. The pass ends when every guess has been dropped.
    pub fn run(&self, execution: Execution<'_>) -> Result<Vec<Misfits>, Interrupted> {
        let level = execution.level;
        let trials: PerGuess<_> =
            self.guesses.iter().map(|&guess| Trial::new(guess, self.operands.dtypes())).collect();
        let are_all_dropped = || trials.iter().all(Trial::is_dropped);

        let work = |Progress { misfits, gathered, scratch }: &mut Progress, task| {
            misfits.resize(trials.len(), Misfits::default());
            self.operands.visit(level, task, gathered, |_, sides, _| {
                if !are_all_dropped() {
                    pass::test_tile(level, &trials, sides, misfits, scratch);
                }
            });
            if are_all_dropped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let merge = |mut one: Progress, other: Progress| {
            one.misfits.resize(trials.len(), Misfits::default());
            one.misfits.iter_mut().zip(other.misfits).for_each(|(own, other)| own.merge(other));
            one
        };
        let mut all = execution.run(self.operands.tasks(), self.bytes(), work, merge)?.misfits;
        all.resize(trials.len(), Misfits::default());

        let whole = |(found, guess): (Misfits, &Guess)| match guess.counts_misfits {
            true => Misfits { count: found.count * self.operands.tiling.repeats, ..found },
            // How much was found before the pass ended depends on the threads.
            false => Misfits { count: found.count.min(1), greatest: 0.0 },
        };
        Ok(all.into_iter().zip(&self.guesses).map(whole).collect())
    }
}
