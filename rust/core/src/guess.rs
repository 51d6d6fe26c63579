//! Tests whether one array is a simple function of the other.

use std::ops::ControlFlow;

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

pub struct Fit<'a> {
    operands: Operands<'a>,
    guess: Guess,
}

#[derive(Default)]
struct Progress {
    refuted: bool,
    gathered: Gathered,
    decoded: [Vec<f64>; 2],
}

impl<'a> Fit<'a> {
    pub fn new(actual: View<'a>, expected: View<'a>, guess: Guess) -> Result<Self, Error> {
        Ok(Self { operands: Operands::in_fastest_order([actual, expected])?, guess })
    }

    pub fn bytes(&self) -> usize {
        self.operands.bytes()
    }

    /// Whether the guess holds for every element. It ends at the first for which it does not.
    pub fn holds(&self, execution: Execution<'_>) -> Result<bool, Interrupted> {
        let (level, guess) = (execution.level, self.guess);
        let complex = self.operands.dtypes().iter().any(|dtype| dtype.is_complex());
        let work = |Progress { refuted, gathered, decoded }: &mut Progress, task| {
            self.operands.visit(level, task, gathered, |tile, sides, _| {
                dispatch!(level, _ => for start in (0..tile.len).step_by(GROUP) {
                    let len = GROUP.min(tile.len - start);
                    let (a, e) = (sides[0].slice(start, len), sides[1].slice(start, len));
                    prefetch(level, a.bytes, PREFETCH_DISTANCE);
                    prefetch(level, e.bytes, PREFETCH_DISTANCE);
                    let [actual, expected] = decoded;
                    let actual = doubles(level, a, complex, actual);
                    *refuted |= !all_hold(guess, actual, doubles(level, e, complex, expected));
                });
            });
            if *refuted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let merge = |one: Progress, other| if one.refuted { one } else { other };
        Ok(!execution.run(self.operands.tasks(), self.bytes(), work, merge)?.refuted)
    }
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
