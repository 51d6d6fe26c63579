//! Tests whether one array is a simple function of the other.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::{Level, dispatch};

use crate::decode::{Block, sized};
use crate::operands::{Gathered, Operands};
use crate::precision::{Double, power_of_two};
use crate::prefetch::prefetch;
use crate::{Error, Execution, Interrupted, View};

/// So few elements at a time let memory be fetched while others are tested.
const GROUP: usize = 128;
const PREFETCH_DISTANCE: usize = 1024;

/// That `actual` is `guess = scale * round(expected) + offset`, to within `atol + rtol * |guess|`.
///
/// The arithmetic is that of doubles, and treats the parts of complex numbers apart.
#[derive(Clone, Copy, Debug)]
pub struct Guess {
    pub scale: f64,
    pub offset: f64,
    /// The bits of the fraction and the least normal exponent of a float to round to.
    pub rounding: Option<(u8, i16)>,
    pub rtol: f64,
    pub atol: f64,
    /// Whether to count the misfits. Otherwise the guess is dropped at its first.
    pub counts_misfits: bool,
}

/// The elements for which a guess does not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Misfits {
    /// If the guess does not count its misfits, 1 stands for any number.
    pub count: usize,
    /// The greatest finite `|actual - guess|` among them, or 0.
    pub greatest: f64,
}

impl Misfits {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.greatest = self.greatest.max(other.greatest);
    }
}

impl Guess {
    #[inline(always)]
    fn predicted(self, expected: f64) -> f64 {
        self.scale * self.rounded(expected) + self.offset
    }

    #[inline(always)]
    fn is_near(self, actual: f64, expected: f64) -> bool {
        let guess = self.predicted(expected);
        let allowed = self.atol + self.rtol * guess.abs();
        // The cap stands for a test that the error is finite.
        (actual - guess).abs() <= if allowed > f64::MAX { f64::MAX } else { allowed }
    }

    #[inline(always)]
    fn holds(self, actual: f64, expected: f64) -> bool {
        let same = (actual == self.predicted(expected)) | (actual.is_nan() & expected.is_nan());
        same | self.is_near(actual, expected)
    }

    #[inline(always)]
    fn rounded(self, value: f64) -> f64 {
        let Some((fraction_bits, least_exponent)) = self.rounding else { return value };
        // Adding a far larger number pushes out the bits that the narrow float lacks.
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(least_exponent.into());
        let pusher = power_of_two((exponent + 52 - i32::from(fraction_bits)).clamp(-1022, 1023));
        ((value.abs() + pusher) - pusher).copysign(value)
    }
}

/// Two arrays, and the guesses to test on them in one pass.
pub struct Fit<'a> {
    operands: Operands<'a>,
    guesses: Vec<Guess>,
}

#[derive(Default)]
struct Progress {
    misfits: Vec<Misfits>,
    gathered: Gathered,
    decoded: [Vec<f64>; 2],
}

impl<'a> Fit<'a> {
    pub fn new(actual: View<'a>, expected: View<'a>, guesses: &[Guess]) -> Result<Self, Error> {
        Ok(Self {
            operands: Operands::in_fastest_order([actual, expected])?,
            guesses: guesses.into(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.operands.bytes()
    }

    /// The misfits of each guess. The pass ends when every guess has been dropped.
    pub fn run(&self, execution: Execution<'_>) -> Result<Vec<Misfits>, Interrupted> {
        let level = execution.level;
        let complex = self.operands.dtypes().iter().any(|dtype| dtype.is_complex());
        let dropped: Vec<_> = self.guesses.iter().map(|_| AtomicBool::new(false)).collect();
        let work = |Progress { misfits, gathered, decoded }: &mut Progress, task| {
            misfits.resize(self.guesses.len(), Misfits::default());
            self.operands.visit(level, task, gathered, |tile, sides, _| {
                dispatch!(level, _ => for start in (0..tile.len).step_by(GROUP) {
                    let len = GROUP.min(tile.len - start);
                    let (a, e) = (sides[0].slice(start, len), sides[1].slice(start, len));
                    prefetch(level, a.bytes, PREFETCH_DISTANCE);
                    prefetch(level, e.bytes, PREFETCH_DISTANCE);
                    let [actual, expected] = decoded;
                    let (actual, expected) = (doubles(level, a, complex, actual), doubles(level, e, complex, expected));
                    for ((&guess, dropped), misfits) in self.guesses.iter().zip(&dropped).zip(&mut *misfits) {
                        if !dropped.load(Relaxed) && !all_hold(guess, actual, expected) {
                            misfits.merge(count(guess, actual, expected, 1 + usize::from(complex)));
                            dropped.store(!guess.counts_misfits, Relaxed);
                        }
                    }
                });
            });
            match dropped.iter().all(|dropped| dropped.load(Relaxed)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let merge = |mut one: Progress, other: Progress| {
            one.misfits.resize(self.guesses.len(), Misfits::default());
            one.misfits.iter_mut().zip(other.misfits).for_each(|(own, other)| own.merge(other));
            one
        };
        let mut all = execution.run(self.operands.tasks(), self.bytes(), work, merge)?.misfits;
        all.resize(self.guesses.len(), Misfits::default());
        for (misfits, guess) in all.iter_mut().zip(&self.guesses) {
            match guess.counts_misfits {
                true => misfits.count *= self.operands.tiling.repeats,
                false => *misfits = Misfits { count: misfits.count.min(1), greatest: 0.0 },
            }
        }
        Ok(all)
    }
}

fn count(guess: Guess, actual: &[f64], expected: &[f64], parts: usize) -> Misfits {
    let mut misfits = Misfits::default();
    for (actual, expected) in actual.chunks(parts).zip(expected.chunks(parts)) {
        let wrong = actual.iter().zip(expected).filter(|&(&a, &e)| !guess.holds(a, e));
        let distances = wrong.map(|(a, &e)| (a - guess.predicted(e)).abs());
        if let Some(greatest) =
            distances.map(|d| if d.is_finite() { d } else { 0.0 }).reduce(f64::max)
        {
            misfits.merge(Misfits { count: 1, greatest });
        }
    }
    misfits
}

#[inline(always)]
fn doubles<'a>(
    level: Level,
    block: Block<'a>,
    complex: bool,
    scratch: &'a mut Vec<f64>,
) -> &'a [f64] {
    if complex {
        return block.complexes::<Double>(level, scratch).as_flattened();
    }
    let values = sized(scratch, block.len());
    block.convert::<Double>(level, values);
    values
}

#[inline(always)]
fn all_hold(guess: Guess, actual: &[f64], expected: &[f64]) -> bool {
    let pairs = || actual.iter().zip(expected);
    pairs().fold(true, |all, (&a, &e)| all & guess.is_near(a, e))
        || pairs().fold(true, |all, (&a, &e)| all & guess.holds(a, e))
}
