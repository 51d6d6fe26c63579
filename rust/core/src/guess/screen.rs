//! Shows in float32 that a guess holds, in whose vectors twice as many pairs fit as in float64.
//!
//! Rounding to a narrower float is exact in both. The rest of a prediction is not: float32 moves
//! the scale, the product, the offset and the sum by a share of `u = 2^-24` each. The product is at
//! most `|prediction| + |offset|`, so the prediction moves by about `3u` times that. The screen
//! takes this *drift* off the tolerance, and so never accepts a misfit:
//!
//! ```text
//! the guess    |actual - 1.01 * expected| <= 8u * |prediction|
//! its screen   |actual - 1.01 * expected| <= 4u * |prediction|, all in float32
//! ```

use fearless_simd::{Simd, prelude::*};

use super::Guess;
use super::pass::RUN;
use crate::precision::power_of_two;

/// The greatest share by which one rounding to float32 moves a normal number.
const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;
/// The drift as a share: three roundings, and one more to cover the roundings of roundings.
const DRIFT: f64 = 4.0 * ROUNDING;
/// The share of the tolerance that covers the roundings of the test itself, which are fewer than 8.
const TEST_ERROR: f64 = 8.0 * ROUNDING;
/// An amount that covers the results that are subnormal in float32, or flushed to zero.
const UNDERFLOW: f64 = 8.0 * f32::MIN_POSITIVE as f64;
const FRACTION_BITS: u8 = f32::MANTISSA_DIGITS as u8 - 1;

/// A guess in float32, with a stricter tolerance.
#[derive(Clone, Copy)]
pub(super) struct Screen {
    scale: f32,
    offset: f32,
    rtol: f32,
    atol: f32,
    rounding: Option<Rounding>,
    tie: Tie,
}

/// A rounding that adds a far larger number, which pushes out the bits that the narrow float lacks.
#[derive(Clone, Copy)]
struct Rounding {
    least_normal: f32,
    /// That number, over the power of two below the value.
    pusher: f32,
}

/// The pairs that fit exactly, but that a screen with no `atol` left would refuse.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    None,
    /// Pairs of zeros.
    Zeros,
    /// Any `actual` that equals its prediction, which does not drift.
    Equal,
}

impl Screen {
    /// None if a number of the guess is beyond the reach of float32.
    pub fn new(Guess { scale, offset, rounding, rtol, atol, .. }: Guess) -> Option<Self> {
        let is_moderate = |number: f64| number == 0.0 || (number as f32).is_normal();
        if ![scale, offset, rtol, atol].into_iter().all(is_moderate) || rtol < 0.0 || atol < 0.0 {
            return None;
        }
        let rounding = match rounding {
            Some((fraction_bits, least_exponent)) => {
                Some(Rounding::new(fraction_bits, least_exponent)?)
            }
            None => None,
        };
        let is_exact = scale == 1.0 && offset == 0.0;
        // The drift moves both the error and the prediction on which `rtol` acts.
        let drift = if is_exact { 0.0 } else { DRIFT * (1.0 + rtol) };
        let atol = atol * (1.0 - TEST_ERROR) - drift * offset.abs() - UNDERFLOW * (1.0 + rtol);
        let rtol = rtol * (1.0 - TEST_ERROR) - drift;
        let tie = match atol < 0.0 && offset == 0.0 {
            false => Tie::None,
            true if is_exact => Tie::Equal,
            true => Tie::Zeros,
        };
        Some(Self {
            scale: scale as f32,
            offset: offset as f32,
            rtol: rtol as f32,
            atol: atol as f32,
            rounding,
            tie,
        })
    }

    /// Whether the guess surely holds for all pairs. It calls `before_run` before each run.
    #[inline(always)]
    pub fn accepts<S: Simd>(
        self,
        simd: S,
        runs: [&[[f32; RUN]]; 2],
        before_run: impl FnMut(),
    ) -> bool {
        // The common case gets a loop with no branches in it.
        match self {
            Self { rounding: None, tie: Tie::None, .. } => {
                self.scan::<S, true>(simd, runs, before_run)
            }
            _ => self.scan::<S, false>(simd, runs, before_run),
        }
    }

    #[inline(always)]
    fn scan<S: Simd, const IS_PLAIN: bool>(
        self,
        simd: S,
        [actual, expected]: [&[[f32; RUN]]; 2],
        mut before_run: impl FnMut(),
    ) -> bool {
        let lanes = S::f32s::LEN;
        let mut all = S::mask32s::splat(simd, true);
        for (actual, expected) in actual.iter().zip(expected) {
            before_run();
            for (a, e) in actual.chunks_exact(lanes).zip(expected.chunks_exact(lanes)) {
                let (a, mut e) = (S::f32s::from_slice(simd, a), S::f32s::from_slice(simd, e));
                if !IS_PLAIN && let Some(rounding) = self.rounding {
                    e = rounding.apply(e);
                }
                let prediction = e.mul_add(self.scale, self.offset);
                // Where anything is not finite, this is infinite or NaN.
                let excess = prediction.abs().mul_add(-self.rtol, (a - prediction).abs());
                let is_near = excess.simd_le(self.atol);
                all &= match if IS_PLAIN { Tie::None } else { self.tie } {
                    Tie::None => is_near,
                    Tie::Zeros => is_near | (a.simd_eq(0.0) & e.simd_eq(0.0)),
                    Tie::Equal => is_near | (a.simd_eq(e) & e.is_finite()),
                };
            }
        }
        all.all_true()
    }
}

impl Rounding {
    /// None unless the format is narrower than float32.
    fn new(fraction_bits: u8, least_exponent: i16) -> Option<Self> {
        let exponent = i32::from(least_exponent);
        (fraction_bits < FRACTION_BITS && (f32::MIN_EXP - 1..f32::MAX_EXP).contains(&exponent))
            .then(|| Self {
                least_normal: power_of_two(exponent) as f32,
                pusher: (1 << (FRACTION_BITS - fraction_bits)) as f32,
            })
    }

    /// The rounded values, or NaN or infinity for those so large that the sum overflows.
    #[inline(always)]
    fn apply<S: Simd, V: SimdFloat<S, Element = f32, Bits = S::u32s>>(self, values: V) -> V {
        let power = V::from_bits(values.to_bits() & f32::INFINITY.to_bits());
        let pusher = (power.max(self.least_normal) * self.pusher).copysign(values);
        (values + pusher) - pusher
    }
}
