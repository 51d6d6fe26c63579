//! The totals of a block that the quick loop cannot take: one with complex numbers, with integers
//! that float64 does not hold, or with values whose squares overflow or underflow.
//!
//! Each column is first scaled by a power of two, which is exact, so that its greatest value is
//! about 1. The sums keep those exponents: the squares of `[3 * 2^600, 2^600]` come to
//! `2.5 * 2^1202`.

use fearless_simd::{Level, Simd, dispatch, f64x4, prelude::*};

use super::number::Number;
use super::sums::{BlockSums, Exponents, Plain, Totals, exponent_of};
use crate::decode::{Block, sized};
use crate::precision::{Double, power_of_two};
use crate::rule::to_float;

/// Partial sums are kept apart in this many lanes, whatever the width of the CPU's vectors.
const LANES: usize = 4;
/// Float64 holds every integer up to this magnitude.
pub(super) const LAST_SAFE_INTEGER: f64 = power_of_two(f64::MANTISSA_DIGITS as i32);

/// The memory that the careful way reuses from block to block.
#[derive(Default)]
pub(super) struct Scratch {
    doubles: [Vec<f64>; 2],
    integers: [Vec<i128>; 2],
    differences: Vec<f64>,
}

/// Fills `errors` and returns the totals. Pairs that are not `counted` stand as pairs of zeros.
pub(super) fn totals(
    level: Level,
    blocks: [Block<'_>; 2],
    counted: &[bool],
    errors: &mut [f64],
    Scratch { doubles, integers, differences }: &mut Scratch,
) -> Totals {
    let parts = 1 + usize::from(blocks.iter().any(|block| block.dtype.is_complex()));
    for (block, doubles) in blocks.into_iter().zip(&mut *doubles) {
        decode(level, block, parts, counted, doubles, differences);
    }
    let [actual, expected] = doubles.each_ref().map(Vec::as_slice);
    let differences = sized(differences, actual.len());
    dispatch!(level, _ => subtract(actual, expected, 1.0, differences));
    subtract_integers(blocks, [actual, expected], counted, integers, differences, parts);

    dispatch!(level, simd => {
        let error = match parts {
            1 => measure_errors(differences, errors),
            _ => measure_errors::<[f64; 2]>(differences.as_chunks().0, errors),
        };
        // The difference of two finite values can overflow. That of their halves cannot.
        let is_halved = error.is_infinite();
        if is_halved {
            subtract(actual, expected, 0.5, differences);
        }
        let (sums, mut exponents) = scaled_sums(simd, differences, actual, expected);
        exponents.error += i32::from(is_halved);
        Totals { sums: BlockSums::Scaled(sums.with_exponents(exponents)), error }
    })
}

/// Fills `doubles` with the parts of each element, or with zeros where it is not counted.
fn decode(
    level: Level,
    block: Block<'_>,
    parts: usize,
    counted: &[bool],
    doubles: &mut Vec<f64>,
    scratch: &mut Vec<f64>,
) {
    doubles.clear();
    doubles.extend_from_slice(match parts {
        1 => block.reals::<Double>(level, scratch),
        _ => block.complexes::<Double>(level, scratch).as_flattened(),
    });
    if counted.iter().fold(false, |any, counted| any | !counted) {
        for (element, _) in doubles.chunks_mut(parts).zip(counted).filter(|(_, counted)| !**counted)
        {
            element.fill(0.0);
        }
    }
}

#[inline(always)]
fn subtract(actual: &[f64], expected: &[f64], scale: f64, differences: &mut [f64]) {
    for (difference, (&a, &e)) in differences.iter_mut().zip(actual.iter().zip(expected)) {
        *difference = a * scale - e * scale;
    }
}

/// Redoes the real part of each difference from the stored integers, which `doubles` has rounded.
fn subtract_integers(
    blocks: [Block<'_>; 2],
    doubles: [&[f64]; 2],
    counted: &[bool],
    [actual, expected]: &mut [Vec<i128>; 2],
    differences: &mut [f64],
    parts: usize,
) {
    let [actual, expected] = [(blocks[0], actual), (blocks[1], expected)]
        .map(|(block, scratch)| block.dtype.is_integer().then(|| block.integers(scratch)));
    for i in (0..counted.len()).filter(|&i| counted[i]) {
        differences[i * parts] = match (actual, expected) {
            (Some(a), Some(e)) => to_float(a[i] - e[i]),
            (Some(a), None) => difference(a[i], doubles[1][i * parts]),
            (None, Some(e)) => -difference(e[i], doubles[0][i * parts]),
            (None, None) => return,
        };
    }
}

/// `integer - float`, rounded once.
fn difference(integer: i128, float: f64) -> f64 {
    /// Beyond this, a 64-bit integer is less than half a step of the float.
    const LAST_SUBTRACTED: f64 = power_of_two(120);

    let rounded = to_float::<f64>(integer);
    if rounded.abs() < LAST_SAFE_INTEGER || float.abs() > LAST_SUBTRACTED {
        return rounded - float;
    }
    let (whole, fraction) = (integer - float as i128, float.fract());
    if fraction == 0.0 || whole.unsigned_abs() <= LAST_SAFE_INTEGER as u128 {
        return to_float::<f64>(whole) - fraction;
    }
    // Up here a fraction can only break a tie, and a half of the same sign breaks it alike.
    to_float::<f64>(2 * whole - fraction.signum() as i128) / 2.0
}

/// Fills `errors`, and returns the greatest.
#[inline(always)]
fn measure_errors<N: Number>(differences: &[N], errors: &mut [f64]) -> f64 {
    for (error, difference) in errors.iter_mut().zip(differences) {
        *error = difference.length();
    }
    greatest_magnitude(errors)
}

/// The sums of three columns, each divided by a power of two, and the exponents of those.
#[inline(always)]
fn scaled_sums<S: Simd>(
    simd: S,
    differences: &[f64],
    actual: &[f64],
    expected: &[f64],
) -> (Plain, Exponents) {
    let exponents = Exponents {
        error: exponent_of(greatest_magnitude(differences)),
        actual: exponent_of(greatest_magnitude(actual)),
        expected: exponent_of(greatest_magnitude(expected)),
    };
    let mut sums = [f64x4::splat(simd, 0.0); 5];
    for start in (0..differences.len()).step_by(LANES) {
        let d = load(simd, &differences[start..]) * power_of_two(-exponents.error);
        let a = load(simd, &actual[start..]) * power_of_two(-exponents.actual);
        let e = load(simd, &expected[start..]) * power_of_two(-exponents.expected);
        sums = [sums[0] + d * d, sums[1] + a * a, sums[2] + e * e, sums[3] + a * e, sums[4] + d];
    }
    let [squared_error, squared_actual, squared_expected, product, error] =
        sums.map(f64x4::reduce_sum);
    (Plain { squared_error, squared_actual, squared_expected, product, error }, exponents)
}

#[inline(always)]
fn greatest_magnitude(values: &[f64]) -> f64 {
    // The bits of magnitudes order as they do, and a maximum of integers vectorizes.
    let mut greatest = 0;
    for value in values {
        greatest = value.abs().to_bits().max(greatest);
    }
    f64::from_bits(greatest)
}

/// The first values, and zeros where they run out.
#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64]) -> f64x4<S> {
    match values.first_chunk() {
        Some(lanes) => f64x4::load_array_ref(simd, lanes),
        None => f64x4::from_fn(simd, |lane| values.get(lane).copied().unwrap_or(0.0)),
    }
}
