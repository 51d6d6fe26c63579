//! Tests whether one array is a simple function of the other: a multiple, a shift or a rounding.
//!
//! All guesses share one pass. It takes the arrays in short groups, decodes each group once, and
//! tries every guess that is still alive on it. For each, the first of three tests that can tell
//! has the word:
//!
//! 1. the [`screen`] in float32, which can only accept;
//! 2. the tolerance in float64, which can only accept too, since it knows nothing of NaN;
//! 3. the count of misfits.

mod exact;
mod screen;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use exact::{Guess, Misfits};

use fearless_simd::{Level, Simd, dispatch};
use smallvec::{SmallVec, smallvec};

use crate::decode::{Block, sized};
use crate::operands::{Gathered, Operands};
use crate::precision::{Double, Single};
use crate::prefetch::prefetch;
use crate::{Dtype, Error, Execution, Interrupted, View};
use screen::Screen;

/// The elements of a group: so few that the next arrive from memory while these are tested.
const GROUP: usize = 256;
/// How many groups ahead the pass prefetches.
const GROUPS_AHEAD: usize = 2;

/// One value for each guess, on the stack for the few that a call has.
type PerGuess<T> = SmallVec<[T; 4]>;

/// Two arrays, and the guesses to test on them in one pass.
pub struct Fit<'a> {
    operands: Operands<'a>,
    guesses: PerGuess<Guess>,
}

/// A guess during the pass.
struct Trial {
    guess: Guess,
    screen: Option<Screen>,
    /// Whether any thread has found a misfit, for a guess that does not count them.
    is_dropped: AtomicBool,
}

/// What one thread has found, and its buffers.
#[derive(Default)]
struct Progress {
    misfits: PerGuess<Misfits>,
    gathered: Gathered,
    scratch: Scratch,
}

/// The memory into which a group is decoded, for each side.
#[derive(Default)]
struct Scratch {
    singles: [Vec<f32>; 2],
    doubles: [Vec<f64>; 2],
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
        let is_screened =
            self.operands.tiling.walked >= GROUP && can_screen(self.operands.dtypes());
        let trial = |&guess| Trial {
            guess,
            screen: is_screened.then(|| Screen::new(guess)).flatten(),
            is_dropped: AtomicBool::new(false),
        };
        let trials: PerGuess<_> = self.guesses.iter().map(trial).collect();
        let are_all_dropped = || trials.iter().all(|trial| trial.is_dropped.load(Relaxed));

        let work = |Progress { misfits, gathered, scratch }: &mut Progress, task| {
            misfits.resize(trials.len(), Misfits::default());
            self.operands.visit(level, task, gathered, |_, sides, _| {
                if !are_all_dropped() {
                    dispatch!(level, simd => test_tile(simd, &trials, sides, misfits, scratch));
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

/// Whether float32 holds every value of both dtypes, and the parts of both line up.
fn can_screen([actual, expected]: [Dtype; 2]) -> bool {
    let fits = |dtype: Dtype| dtype.part().size() <= 2 || dtype.part() == Dtype::F32;
    fits(actual) && fits(expected) && actual.is_complex() == expected.is_complex()
}

#[inline(always)]
fn test_tile<S: Simd>(
    simd: S,
    trials: &[Trial],
    sides: [Block<'_>; 2],
    misfits: &mut [Misfits],
    scratch: &mut Scratch,
) {
    let (level, len) = (simd.level(), sides[0].len());
    let has_screens = trials.iter().any(|trial| trial.screen.is_some());
    let is_complex = sides.iter().any(|side| side.dtype.is_complex());
    let mut is_settled: PerGuess<_> = smallvec![false; trials.len()];
    for start in (0..len).step_by(GROUP) {
        let group_len = GROUP.min(len - start);
        let (a, e) = (sides[0].slice(start, group_len), sides[1].slice(start, group_len));
        prefetch(level, a.bytes, GROUPS_AHEAD * a.bytes.len());
        prefetch(level, e.bytes, GROUPS_AHEAD * e.bytes.len());

        let [actual, expected] = &mut scratch.singles;
        let singles = match has_screens && group_len.is_multiple_of(screen::WIDEST_VECTOR) {
            true => Some([singles(level, a, actual), singles(level, e, expected)]),
            false => None,
        };
        let mut are_all_settled = true;
        for (trial, is_settled) in trials.iter().zip(&mut is_settled) {
            *is_settled = match (&trial.screen, singles) {
                _ if trial.is_dropped.load(Relaxed) => true,
                (Some(screen), Some(singles)) => screen.accepts(simd, singles),
                _ => false,
            };
            are_all_settled &= *is_settled;
        }
        if are_all_settled {
            continue;
        }

        let [actual, expected] = &mut scratch.doubles;
        let doubles =
            [doubles(level, a, is_complex, actual), doubles(level, e, is_complex, expected)];
        for ((Trial { guess, is_dropped, .. }, &is_settled), misfits) in
            trials.iter().zip(&is_settled).zip(&mut *misfits)
        {
            if !is_settled && !guess.are_near(doubles) {
                misfits.merge(if is_complex {
                    guess.misfits::<2>(doubles)
                } else {
                    guess.misfits::<1>(doubles)
                });
                if misfits.count > 0 && !guess.counts_misfits {
                    is_dropped.store(true, Relaxed);
                }
            }
        }
    }
}

/// The parts of a group's elements, as float32.
#[inline(always)]
fn singles<'a>(level: Level, block: Block<'a>, scratch: &'a mut Vec<f32>) -> &'a [f32] {
    let parts = Block { dtype: block.dtype.part(), ..block };
    if parts.dtype == Dtype::F32
        && let Ok(in_place) = bytemuck::try_cast_slice(parts.bytes)
    {
        return in_place;
    }
    let values = sized(scratch, parts.len());
    parts.convert::<Single>(level, values);
    values
}

/// The parts of a group's elements, as float64.
fn doubles<'a>(
    level: Level,
    block: Block<'a>,
    is_complex: bool,
    scratch: &'a mut Vec<f64>,
) -> &'a [f64] {
    match is_complex {
        true => block.complexes::<Double>(level, scratch).as_flattened(),
        false => block.reals::<Double>(level, scratch),
    }
}
