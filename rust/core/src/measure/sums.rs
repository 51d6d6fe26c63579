//! The sums from which norms, the cosine and a fitted scale are derived.
//!
//! Each is a float64 with an exponent of its own, so that no sum overflows or underflows.

use crate::precision::power_of_two;

/// The exponents of normal float64 numbers whose inverses are normal too lie within this of 0.
const LAST_EXPONENT: i32 = 1022;

/// The number `value * 2^exponent`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wide {
    pub value: f64,
    pub exponent: i32,
}

impl Wide {
    fn plus(self, other: Self) -> Self {
        if self.value == 0.0 || other.value == 0.0 {
            return if self.value == 0.0 { other } else { self };
        }
        let exponent = self.exponent.max(other.exponent);
        let aligned =
            |wide: Self| wide.value * power_of_two((wide.exponent - exponent).max(-LAST_EXPONENT));
        Self { value: aligned(self) + aligned(other), exponent }
    }
}

/// The sums over all finite pairs, where the error is `actual - expected`.
///
/// The parts of complex numbers count as numbers of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    pub squared_error: Wide,
    pub squared_actual: Wide,
    pub squared_expected: Wide,
    /// The sum of `actual * expected`.
    pub product: Wide,
    pub error: Wide,
}

impl Sums {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            squared_error: self.squared_error.plus(other.squared_error),
            squared_actual: self.squared_actual.plus(other.squared_actual),
            squared_expected: self.squared_expected.plus(other.squared_expected),
            product: self.product.plus(other.product),
            error: self.error.plus(other.error),
        }
    }
}

/// The same sums in plain float64.
#[derive(Clone, Copy, Default)]
pub(super) struct Plain {
    pub squared_error: f64,
    pub squared_actual: f64,
    pub squared_expected: f64,
    pub product: f64,
    pub error: f64,
}

/// The exponents of the powers of two by which the errors and the two sides have been divided.
#[derive(Clone, Copy)]
pub(super) struct Exponents {
    pub error: i32,
    pub actual: i32,
    pub expected: i32,
}

impl Plain {
    /// The true sums, if these are the sums of columns that were divided as `exponents` says.
    pub fn with_exponents(self, Exponents { error, actual, expected }: Exponents) -> Sums {
        Sums {
            squared_error: Wide { value: self.squared_error, exponent: 2 * error },
            squared_actual: Wide { value: self.squared_actual, exponent: 2 * actual },
            squared_expected: Wide { value: self.squared_expected, exponent: 2 * expected },
            product: Wide { value: self.product, exponent: actual + expected },
            error: Wide { value: self.error, exponent: error },
        }
    }

    /// These sums with values near 1 or below, so that a caller can multiply them without overflow.
    fn widened(self) -> Sums {
        let [error, actual, expected] =
            [self.squared_error, self.squared_actual, self.squared_expected]
                .map(|squares| if squares == 0.0 { 0 } else { exponent_of(squares) / 2 });
        let scaled = Self {
            squared_error: self.squared_error * power_of_two(-2 * error),
            squared_actual: self.squared_actual * power_of_two(-2 * actual),
            squared_expected: self.squared_expected * power_of_two(-2 * expected),
            product: self.product * power_of_two(-actual - expected),
            error: self.error * power_of_two(-error),
        };
        scaled.with_exponents(Exponents { error, actual, expected })
    }
}

/// What the errors of one block come to.
pub(super) struct Totals {
    pub sums: BlockSums,
    /// The greatest `|actual - expected|`.
    pub error: f64,
}

impl Totals {
    /// Whether `expected` is other than zero anywhere.
    pub fn expects_nonzero(&self) -> bool {
        match &self.sums {
            BlockSums::Plain(sums) => sums.squared_expected > 0.0,
            BlockSums::Scaled(sums) => sums.squared_expected.value > 0.0,
        }
    }
}

/// The sums of a block, which need a scale only near the ends of float64's range.
pub(super) enum BlockSums {
    Plain(Plain),
    Scaled(Sums),
}

/// The sums of the blocks of one task. Plain ones are kept apart, since they are cheaper to add.
#[derive(Default)]
pub(super) struct Accumulator {
    plain: Plain,
    scaled: Sums,
}

impl Accumulator {
    pub fn add(&mut self, sums: BlockSums) {
        match sums {
            BlockSums::Scaled(sums) => self.scaled = self.scaled.plus(sums),
            BlockSums::Plain(sums) => {
                self.plain.squared_error += sums.squared_error;
                self.plain.squared_actual += sums.squared_actual;
                self.plain.squared_expected += sums.squared_expected;
                self.plain.product += sums.product;
                self.plain.error += sums.error;
            }
        }
    }

    pub fn total(&self) -> Sums {
        self.scaled.plus(self.plain.widened())
    }
}

/// The exponent of a magnitude, moved to where `2^-exponent` is a normal number.
#[inline(always)]
pub(super) fn exponent_of(magnitude: f64) -> i32 {
    let biased = (magnitude.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as i32;
    (biased - (f64::MAX_EXP - 1)).clamp(-LAST_EXPONENT, LAST_EXPONENT)
}
