//! Sums of squares that neither overflow nor underflow, the same at every SIMD level.

use fearless_simd::{Simd, f64x8, prelude::*};

use crate::precision::power_of_two;

/// Partial sums are kept apart in this many lanes, whatever the width of the CPU's vectors.
const LANES: usize = 8;

/// The number `value * 2^exponent`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wide {
    pub value: f64,
    pub exponent: i32,
}

/// The sums over all finite pairs, where the error is `actual - expected`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    pub squared_error: Wide,
    pub squared_actual: Wide,
    pub squared_expected: Wide,
    /// Of `actual * expected`.
    pub product: Wide,
    pub error: Wide,
}

impl Sums {
    fn from_fn(sum: impl FnMut(usize) -> Wide) -> Self {
        let [squared_error, squared_actual, squared_expected, product, error] =
            std::array::from_fn(sum);
        Self { squared_error, squared_actual, squared_expected, product, error }
    }
}

pub(super) fn added(one: Sums, other: Sums) -> Sums {
    Sums {
        squared_error: one.squared_error.plus(other.squared_error),
        squared_actual: one.squared_actual.plus(other.squared_actual),
        squared_expected: one.squared_expected.plus(other.squared_expected),
        product: one.product.plus(other.product),
        error: one.error.plus(other.error),
    }
}

/// Plain sums, scaled so that products of them cannot overflow.
pub(super) fn widened(sums: [f64; 5]) -> Sums {
    let [d, a, e] = [0, 1, 2].map(|i| if sums[i] == 0.0 { 0 } else { exponent(sums[i]) / 2 });
    let exponents = [2 * d, 2 * a, 2 * e, a + e, d];
    Sums::from_fn(|i| Wide { value: sums[i] * power_of_two(-exponents[i]), exponent: exponents[i] })
}

#[inline(always)]
fn exponent(magnitude: f64) -> i32 {
    ((magnitude.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(-1022, 1022)
}

impl Wide {
    fn plus(self, other: Self) -> Self {
        if self.value == 0.0 || other.value == 0.0 {
            return if self.value == 0.0 { other } else { self };
        }
        let exponent = self.exponent.max(other.exponent);
        let aligned = |wide: Self| wide.value * power_of_two((wide.exponent - exponent).max(-1022));
        Self { value: aligned(self) + aligned(other), exponent }
    }
}

/// The sums over the parts at which `errors` is not negative.
///
/// `greatest` bounds the magnitudes of `d`, `a` and `e`. Each is first scaled to about 1 by it.
#[inline(always)]
pub(super) fn of_block<S: Simd, const PARTS: usize>(
    simd: S,
    columns: [&[f64]; 3],
    errors: &[f64],
    greatest: [f64; 3],
) -> Sums {
    let [d, a, e] = [exponent(greatest[0]), exponent(greatest[1]), exponent(greatest[2])];
    let scales = [power_of_two(-d), power_of_two(-a), power_of_two(-e)];

    let mut lanes = [f64x8::splat(simd, 0.0); 5];
    let whole = columns[0].len() / LANES * LANES;
    for start in (0..whole).step_by(LANES) {
        let errors = &errors[start / PARTS..][..LANES / PARTS];
        let values = [&columns[0][start..], &columns[1][start..], &columns[2][start..]];
        add(simd, &mut lanes, f64x8::from_fn(simd, |lane| errors[lane / PARTS]), values, scales);
    }
    let mut rest = [[0.0; LANES]; 4];
    for (lane, part) in (whole..columns[0].len()).enumerate() {
        [rest[0][lane], rest[1][lane], rest[2][lane]] = columns.map(|column| column[part]);
        rest[3][lane] = errors[part / PARTS];
    }
    add(
        simd,
        &mut lanes,
        f64x8::from_slice(simd, &rest[3]),
        [&rest[0], &rest[1], &rest[2]],
        scales,
    );

    let exponents = [2 * d, 2 * a, 2 * e, a + e, d];
    Sums::from_fn(|i| Wide { value: lanes[i].as_slice().iter().sum(), exponent: exponents[i] })
}

#[inline(always)]
fn add<S: Simd>(
    simd: S,
    lanes: &mut [f64x8<S>; 5],
    errors: f64x8<S>,
    values: [&[f64]; 3],
    scales: [f64; 3],
) {
    let zero = f64x8::splat(simd, 0.0);
    let counts = errors.simd_ge(zero);
    let d = counts.select(f64x8::from_slice(simd, &values[0][..LANES]) * scales[0], zero);
    let a = counts.select(f64x8::from_slice(simd, &values[1][..LANES]) * scales[1], zero);
    let e = counts.select(f64x8::from_slice(simd, &values[2][..LANES]) * scales[2], zero);
    *lanes = [lanes[0] + d * d, lanes[1] + a * a, lanes[2] + e * e, lanes[3] + a * e, lanes[4] + d];
}
