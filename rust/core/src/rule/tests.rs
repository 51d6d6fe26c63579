//! A screen must never clear a pair that the exact rule fails.

use fearless_simd::{Level, dispatch};
use half::{bf16, f16};

use super::{Complex, Real, Rule, Tolerance};
use crate::Dtype;
use crate::precision::{Brain, Half, Precision};

const INFINITY: f64 = f64::INFINITY;
/// Defaults; each tolerance alone; subnormal in either half type or in float32; huge and infinite.
const TOLERANCES: [(f64, f64); 16] = [
    (1e-3, 1e-5),
    (1.6e-2, 1e-5),
    (0.0, 0.0),
    (0.3, 0.0),
    (0.0, 0.3),
    (1.0, 1.0),
    (0.7, 6e-8),
    (0.7, 1e-40),
    (1e-7, 0.0),
    (1e-44, 1e-44),
    (1e-60, 0.0),
    (3e-38, 2e-38),
    (1e5, 0.0),
    (2.5, 6e4),
    (INFINITY, 1.0),
    (0.0, INFINITY),
];

fn tolerances() -> impl Iterator<Item = Tolerance> {
    TOLERANCES.into_iter().map(|(rtol, atol)| Tolerance::new(rtol, atol, false).unwrap())
}

fn halves() -> Vec<f32> {
    (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()).collect()
}

fn brains() -> Vec<f32> {
    (0..=u16::MAX).map(|bits| bf16::from_bits(bits).to_f32()).collect()
}

/// Checks every `actual` against every `expected`, and that the screen is of any use.
fn check<R: Rule>(rule: R, actual: &[R::Value], expected: impl Iterator<Item = R::Value>)
where
    R::Value: std::fmt::Debug,
{
    let mut cleared = 0_u64;
    for e in expected {
        let (count, wrong) = dispatch!(Level::new(), _ => {
            let (mut count, mut wrong) = (0_u32, false);
            for &a in actual {
                count = count.wrapping_add(rule.clears(a, e).into());
                wrong |= rule.clears(a, e) & !rule.close(a, e);
            }
            (count, wrong)
        });
        assert!(!wrong, "the screen cleared a mismatch with {e:?}");
        cleared += u64::from(count);
    }
    assert!(cleared > 0);
}

fn check_reals<P: Precision<Float = f32>>(values: &[f32], expected: &[u16]) {
    for tolerance in tolerances() {
        check(
            Real::<P>::new(tolerance),
            values,
            expected.iter().map(|&bits| values[usize::from(bits)]),
        );
    }
}

/// A fixed sequence that spreads evenly over all bit patterns, from 0.
fn scattered(count: u16) -> impl Iterator<Item = u16> {
    (0..count).map(|step| step.wrapping_mul(40_503))
}

#[test]
fn a_sample_of_the_pairs_of_16_bit_values() {
    let extremes = [0x7bff, 0x7c00, 0x7f7f, 0x7f80, 0x0400, 0x0080];
    let expected: Vec<u16> = scattered(700).chain(1..40).chain(extremes).collect();
    check_reals::<Half>(&halves(), &expected);
    check_reals::<Brain>(&brains(), &expected);
}

#[test]
#[ignore = "takes minutes; `make test-exhaustive` runs it"]
fn all_pairs_of_16_bit_values() {
    let expected: Vec<u16> = (0..=u16::MAX).collect();
    check_reals::<Half>(&halves(), &expected);
    check_reals::<Brain>(&brains(), &expected);
}

/// Every value against the furthest that steps alone clear, and against some nearer and further.
fn check_neighbours<P: Precision<Float = f32>>(values: &[f32], default_steps: u16) {
    let more = [(1e-3, 1.0), (2e-3, 1e-7), (0.1, 1e-3), (0.33334, 0.1), (1.0, 4e-38)];
    let more = more.map(|(rtol, atol)| Tolerance::new(rtol, atol, false).unwrap());
    let rules: Vec<_> = tolerances().chain(more).map(Real::<P>::new).collect();
    assert_eq!(rules[usize::from(P::DTYPE == Dtype::BF16)].sure_steps(), default_steps);
    for rule in rules {
        let steps = i32::from(rule.sure_steps());
        for offset in [0, 1, -1, steps / 2, -steps / 2, steps, -steps, steps + 1, -steps - 1] {
            for e in 0..=u16::MAX {
                let a = e.wrapping_add(offset as u16);
                let sides = [[a; 128], [e; 128]];
                let bytes = [0, 1].map(|side| bytemuck::cast_slice(&sides[side]));
                let close = rule.close(values[usize::from(a)], values[usize::from(e)]);
                assert!(close || rule.screen(Level::new(), P::DTYPE, bytes) == 0, "{a:x} {e:x}");
            }
        }
    }
}

#[test]
fn all_neighbours_among_16_bit_values() {
    check_neighbours::<Half>(&halves(), 1);
    check_neighbours::<Brain>(&brains(), 2);
}

#[test]
fn a_sample_of_the_pairs_of_complex_halves() {
    let values = halves();
    for tolerance in tolerances() {
        for (real, imaginary) in scattered(60).zip(scattered(60).map(|bits| bits / 3)) {
            let expected = [real, imaginary].map(|bits| values[usize::from(bits)]);
            // Along an axis and along a diagonal: the octagon is tight at both.
            let diagonal = |x: f32| f16::from_f32(expected[1] + (x - expected[0])).to_f32();
            let actual = values.iter().flat_map(|&x| [[x, expected[1]], [x, diagonal(x)]]);
            let actual: Vec<_> = actual.collect();
            if expected.iter().all(|part| part.is_finite()) {
                check(Complex::<Half>::new(tolerance), &actual, [expected].into_iter());
            }
        }
    }
}

#[test]
fn rounding_agrees_with_the_half_crate() {
    let same = |one: f32, other: f32| one == other || (one.is_nan() && other.is_nan());
    // Every pattern of the upper bits, with the lower ones at, below and above each kind of tie.
    for bits in (0..1_u32 << 19).flat_map(|upper| [0, 1, 0xfff].map(|lower| upper << 12 | lower)) {
        let value = f32::from_bits(bits);
        assert!(same(Half::round(value), f16::from_f32(value).to_f32()), "{value:e}");
        assert!(same(Brain::round(value), bf16::from_f32(value).to_f32()), "{value:e}");
    }
}

#[test]
fn a_tolerance_is_rounded_once() {
    let (half_tie, brain_tie) = (1.0 + 2_f64.powi(-11), 1.0 + 2_f64.powi(-8));
    assert_eq!(Half::round_double(half_tie), 1.0);
    assert_eq!(Half::round_double(half_tie + 1e-12), 1.0 + 2_f32.powi(-10));
    assert_eq!(Brain::round_double(brain_tie + 1e-12), 1.0 + 2_f32.powi(-7));
    assert_eq!(Half::round_double(1e100), f32::INFINITY);
}
