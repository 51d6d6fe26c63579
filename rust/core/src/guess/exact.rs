//! A guess, and the float64 arithmetic that decides where it holds.

use crate::precision::power_of_two;

/// The guess that `actual` is `scale * round(expected) + offset`, the *prediction*, to within
/// `atol + rtol * |prediction|`.
///
/// The arithmetic is that of float64, and treats the parts of complex numbers apart. Where both
/// sides are NaN, every guess holds.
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
    /// The greatest finite `|actual - prediction|` among them, or 0.
    pub greatest: f64,
}

impl Misfits {
    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.greatest = self.greatest.max(other.greatest);
    }
}

impl Guess {
    /// Whether all pairs are within the guess's tolerance. This is cheaper than `misfits`.
    #[inline(always)]
    pub(super) fn are_near(self, actual: &[f64], expected: &[f64]) -> bool {
        let mut all = true;
        for (&a, &e) in actual.iter().zip(expected) {
            all &= self.is_near(a, self.prediction(e));
        }
        all
    }

    /// The misfits among elements of `PARTS` numbers each.
    #[inline(always)]
    pub(super) fn misfits<const PARTS: usize>(self, [actual, expected]: [&[f64]; 2]) -> Misfits {
        // The bits of magnitudes order as they do, and a maximum of integers vectorizes.
        let (mut count, mut greatest) = (0_usize, 0_i64);
        for (a, e) in actual.as_chunks::<PARTS>().0.iter().zip(expected.as_chunks::<PARTS>().0) {
            let mut is_misfit = false;
            for (&a, &e) in a.iter().zip(e) {
                let prediction = self.prediction(e);
                let fits =
                    (a == prediction) | (a.is_nan() & e.is_nan()) | self.is_near(a, prediction);
                let distance = (a - prediction).abs();
                is_misfit |= !fits;
                greatest = greatest.max(if !fits & distance.is_finite() {
                    distance.to_bits() as i64
                } else {
                    0
                });
            }
            count = count.wrapping_add(is_misfit.into());
        }
        Misfits { count, greatest: f64::from_bits(greatest as u64) }
    }

    #[inline(always)]
    fn is_near(self, actual: f64, prediction: f64) -> bool {
        let allowed = self.atol + self.rtol * prediction.abs();
        // The cap stands for a test that the error is finite.
        (actual - prediction).abs() <= if allowed > f64::MAX { f64::MAX } else { allowed }
    }

    #[inline(always)]
    fn prediction(self, expected: f64) -> f64 {
        self.scale * self.rounded(expected) + self.offset
    }

    #[inline(always)]
    fn rounded(self, value: f64) -> f64 {
        const FRACTION_BITS: i32 = f64::MANTISSA_DIGITS as i32 - 1;
        const BIAS: i32 = f64::MAX_EXP - 1;

        let Some((fraction_bits, least_exponent)) = self.rounding else { return value };
        // Adding a far larger number pushes out the bits that the narrow float lacks.
        let exponent =
            ((value.abs().to_bits() >> FRACTION_BITS) as i32 - BIAS).max(least_exponent.into());
        let pusher = power_of_two(
            (exponent + FRACTION_BITS - i32::from(fraction_bits)).clamp(1 - BIAS, BIAS),
        );
        ((value.abs() + pusher) - pusher).copysign(value)
    }
}
