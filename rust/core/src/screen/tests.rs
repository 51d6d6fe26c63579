//! A screen must never clear a pair that the exact rule fails, at any SIMD level.
//!
//! Each check takes all 65,536 values of a 16-bit type as `actual`. The quick tests hold them
//! against a sample of `expected` values, and the exhaustive ones against all.

#[path = "../../tests/kernel/levels.rs"]
mod levels;

use fearless_simd::{Level, dispatch};
use half::{bf16, f16};

use super::{bits, leading_close, norm};
use crate::decode::Block;
use crate::encoding::{self, Encoding, Floats};
use crate::pairs::{GROUP, Pairs};
use crate::precision::{Brain, Half, Precision};
use crate::rule::{Complex, Real, Rule};
use crate::{Dtype, Minifloat, Tolerance};
use levels::levels;

const INFINITY: f64 = f64::INFINITY;
/// Defaults; each tolerance alone; subnormal in either half type or in float32; huge and infinite.
const TOLERANCES: [(f64, f64); 18] = [
    (1e-3, 1e-5),
    (1.6e-2, 1e-5),
    (2e-2, 2e-2),
    (0.0, 0.0),
    (0.3, 0.0),
    (0.0, 0.3),
    (1.0, 1.0),
    (1.0, 5e-38),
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

fn tolerances_of_both_roundings() -> impl Iterator<Item = Tolerance> {
    tolerances().flat_map(|tolerance| [true, false].map(|rounds| tolerance.rounds_atol(rounds)))
}

/// A 16-bit float, as the `half` crate decodes it.
trait Format: Precision<Float = f32> {
    const ENCODING: Floats<i16>;

    fn value(bits: u16) -> f32;

    fn values() -> Vec<f32> {
        every_pattern().into_iter().map(Self::value).collect()
    }
}

impl Format for Half {
    const ENCODING: Floats<i16> = encoding::F16;

    fn value(bits: u16) -> f32 {
        f16::from_bits(bits).to_f32()
    }
}

impl Format for Brain {
    const ENCODING: Floats<i16> = encoding::BF16;

    fn value(bits: u16) -> f32 {
        bf16::from_bits(bits).to_f32()
    }
}

fn every_pattern() -> Vec<u16> {
    (0..=u16::MAX).collect()
}

/// A fixed sequence that spreads evenly over all bit patterns, from 0: its step is 2^16 over the
/// golden ratio.
fn scattered(count: u16) -> impl Iterator<Item = u16> {
    (0..count).map(|step| step.wrapping_mul(40_503))
}

/// Scattered patterns, small subnormals, and the ends of the normal range of both types.
fn sample() -> Vec<u16> {
    let extremes = [0x7bff, 0x7c00, 0x7f7f, 0x7f80, 0x0400, 0x0080, 0x8000];
    scattered(200).chain(1..20).chain(extremes).collect()
}

fn pairs<'a, T: bytemuck::Pod>(dtype: Dtype, sides: [&'a [T]; 2]) -> Pairs<'a> {
    Pairs::new(sides.map(|side| Block { dtype, bytes: bytemuck::cast_slice(side) }), None)
}

/// Neither the test on steps nor the test on values passes a pair that is not close.
fn check_tolerances<P: Format>(expected: &[u16]) {
    let values = P::values();
    let at = |level| tolerances_of_both_roundings().map(move |tolerance| (level, tolerance));
    for (level, tolerance) in levels().into_iter().flat_map(at) {
        let rule = Real::<P>::new(tolerance);
        let steps = rule.sure_steps(P::DTYPE).unwrap() as u16;
        for &bits in expected {
            let (e, e_bits) = (P::value(bits), bits as i16);
            let wrong = dispatch!(level, _ => {
                let mut wrong = false;
                for (a_bits, &a) in values.iter().enumerate() {
                    let near = bits::is_within(P::ENCODING, a_bits as i16, e_bits, steps);
                    wrong |= (near | rule.clears(a, e)) & !rule.close(a, e);
                }
                wrong
            });
            assert!(!wrong, "cleared a mismatch with {e:e} at {tolerance:?} and {level:?}");
        }
    }
}

/// The position of each value among the sorted finite ones, or None if it is not finite.
fn ranks(values: &[f32]) -> Vec<Option<usize>> {
    let mut sorted: Vec<f32> = values.iter().copied().filter(|value| value.is_finite()).collect();
    sorted.sort_by(f32::total_cmp);
    sorted.dedup();
    let rank = |value: &f32| value.is_finite().then(|| sorted.partition_point(|less| less < value));
    values.iter().map(rank).collect()
}

/// The steps between two values are the difference of their ranks.
fn check_steps<P: Format>(expected: &[u16]) {
    let ranks = ranks(&P::values());
    let finite: Vec<_> = ranks.iter().map(Option::is_some).collect();
    let ranks: Vec<_> = ranks.iter().map(|rank| rank.unwrap_or(0) as u16).collect();
    for level in levels() {
        for &e in expected {
            let (e_bits, e) = (e as i16, usize::from(e));
            assert_eq!(P::ENCODING.is_finite(e_bits), finite[e]);
            let wrong = dispatch!(level, _ => {
                let (mut wrong, e_rank) = (false, ranks[e]);
                for (a_bits, (&rank, &finite)) in ranks.iter().zip(&finite).enumerate() {
                    let steps = P::ENCODING.steps(a_bits as i16, e_bits);
                    wrong |= finite & (steps != rank.abs_diff(e_rank));
                }
                wrong
            });
            assert!(!(wrong && finite[e]), "wrong steps to {e:x} at {level:?}");
        }
    }
}

/// No run of neighbouring values clears a limit just below its relative L2 error.
fn check_norms<P: Format>(expected: &[u16]) {
    const RUN: usize = 8 * GROUP;
    let (patterns, values, levels) = (every_pattern(), P::values(), levels());
    let scratch = &mut norm::Scratch::default();
    for &bits in expected.iter().filter(|&&bits| P::value(bits).is_finite()) {
        let (e, expected) = (f64::from(P::value(bits)), [bits; RUN]);
        for (actual, values) in patterns.chunks(RUN).zip(values.chunks(RUN)) {
            let finite = values.iter().filter(|value| value.is_finite());
            let errors: f64 = finite.clone().map(|&a| (f64::from(a) - e).powi(2)).sum();
            let ratio = (errors / (finite.clone().count() as f64 * e * e)).sqrt();
            for &level in &levels {
                let (squares, is_finite) =
                    norm::squares(level, pairs(P::DTYPE, [actual, &expected]), scratch);
                assert!(!squares.are_within(ratio * (1.0 + 5e-5)), "{bits:x} at {level:?}");
                assert!(!is_finite || values.iter().all(|value| value.is_finite()));
            }
        }
    }
}

macro_rules! for_both_half_types {
    ($check:ident, $quick:ident, $exhaustive:ident) => {
        #[test]
        fn $quick() {
            $check::<Half>(&sample());
            $check::<Brain>(&sample());
        }

        #[test]
        #[ignore = "takes minutes; `make test-exhaustive` runs it"]
        fn $exhaustive() {
            $check::<Half>(&every_pattern());
            $check::<Brain>(&every_pattern());
        }
    };
}
for_both_half_types!(check_tolerances, tolerances_on_a_sample, tolerances_on_all_pairs);
for_both_half_types!(check_steps, steps_on_a_sample, steps_on_all_pairs);
for_both_half_types!(check_norms, norms_on_a_sample, norms_on_all_pairs);

/// Whether the whole screen clears one pair, at some place in a group of zeros.
fn clears_alone<R: Rule, T: bytemuck::Pod>(
    level: Level,
    rule: R,
    dtype: Dtype,
    pair: [T; 2],
    place: usize,
) -> bool {
    let mut sides = [[T::zeroed(); GROUP]; 2];
    [sides[0][place % GROUP], sides[1][place % GROUP]] = pair;
    leading_close(level, rule, pairs(dtype, [&sides[0], &sides[1]]), &mut Default::default()) > 0
}

/// Takes every value, with its nearest mismatch on each side, through the loops that ship.
fn check_borders<P: Format>() {
    let (values, levels) = (P::values(), levels());
    for rule in tolerances().map(Real::<P>::new) {
        for e in 0..=u16::MAX {
            let is_close = |&a: &usize| rule.close(values[a], values[usize::from(e)]);
            let (sign, at) = (usize::from(e & 0x8000), usize::from(e));
            let above = first_failing(at, sign + 0x7fff, is_close);
            let below = first_failing(at, sign, is_close);
            for a in [above, below].into_iter().filter(|a| !is_close(a)) {
                let clears = |&level| clears_alone(level, rule, P::DTYPE, [a as u16, e], at);
                assert!(!levels.iter().any(clears), "{a:x} against {e:x}");
            }
        }
    }
}

/// The first number on the way from `near` to `far` that fails `test`, or else `far`.
fn first_failing(mut near: usize, mut far: usize, test: impl Fn(&usize) -> bool) -> usize {
    while near.abs_diff(far) > 1 {
        let middle = near.midpoint(far);
        *(if test(&middle) { &mut near } else { &mut far }) = middle;
    }
    far
}

#[test]
fn the_nearest_mismatches_of_all_16_bit_values() {
    check_borders::<Half>();
    check_borders::<Brain>();
}

#[test]
fn steps_alone_clear_the_default_tolerances() {
    let steps = |rtol| Tolerance::new(rtol, 1e-5, false).unwrap();
    assert_eq!(Real::<Half>::new(steps(1e-3)).sure_steps(Dtype::F16), Some(1));
    assert_eq!(Real::<Brain>::new(steps(1.6e-2)).sure_steps(Dtype::BF16), Some(2));
}

#[test]
fn all_pairs_of_one_byte_values() {
    let formats = Minifloat::all().iter().map(Dtype::Mini);
    let levels = levels();
    for dtype in formats.chain([Dtype::U8, Dtype::I8]) {
        let value = |byte: u8| match dtype {
            Dtype::Mini(format) => format.value(byte),
            Dtype::I8 => (byte as i8).into(),
            _ => byte.into(),
        };
        let ranks = ranks(&(0..=u8::MAX).map(value).collect::<Vec<_>>());
        for [a, e] in every_pattern().into_iter().map(u16::to_le_bytes) {
            let pair = [[a], [e]];
            let is_within = |level, limit| {
                bits::leading_within(level, pairs(dtype, [&pair[0], &pair[1]]), limit) > 0
            };
            let steps =
                ranks[usize::from(a)].zip(ranks[usize::from(e)]).map(|(a, e)| a.abs_diff(e) as u64);
            for &level in &levels {
                match steps {
                    None => assert!(!is_within(level, 0) && !is_within(level, u64::MAX)),
                    Some(0) => assert!(is_within(level, 1)),
                    Some(steps) => assert!(is_within(level, steps) && !is_within(level, steps - 1)),
                }
            }
        }
    }
}

#[test]
fn a_sample_of_the_pairs_of_complex_halves() {
    let values = Half::values();
    for (real, imaginary) in scattered(40).zip(scattered(40).map(|bits| bits / 3)) {
        let e = [real, imaginary].map(Half::value);
        // Along an axis and along a diagonal: the octagon is tight at both.
        let diagonal = |x: f32| f16::from_f32(e[1] + (x - e[0])).to_f32();
        let actual: Vec<_> = values.iter().flat_map(|&x| [[x, e[1]], [x, diagonal(x)]]).collect();
        for rule in tolerances().map(Complex::<Half>::new) {
            for level in levels() {
                let wrong = dispatch!(level, _ => {
                    let mut wrong = false;
                    for &a in &actual {
                        wrong |= rule.clears(a, e) & !rule.close(a, e);
                    }
                    wrong
                });
                assert!(!wrong, "cleared a mismatch with {e:?} at {level:?}");
            }
        }
    }
}
