//! The criteria that look at stored bits: `max_ulps` and `bitwise`.

use fearless_simd::{Level, dispatch};
use num_traits::{PrimInt, Unsigned, WrappingAdd};

use super::columns::Columns;
use crate::Dtype;
use crate::decode::Block;

/// Whether steps are counted between these dtypes: they are for floats of one dtype.
pub(super) fn have_steps([actual, expected]: [Dtype; 2]) -> bool {
    actual == expected && !actual.is_integer()
}

/// Evaluates an expression with the stored bits of both sides, and with a function that gives the
/// steps between two elements, in lanes no wider than they need.
macro_rules! with_steps {
    ($blocks:expr, $may_cross:literal, |$sides:ident, $steps:ident| $body:expr) => {{
        macro_rules! apply {
            ($bits:ty, $lane:ty, $parts:literal, $sign_bit:expr) => {{
                let [actual, expected] = $blocks.map(Block::elements::<[$bits; $parts]>);
                let $sides = [&actual[..], &expected[..]];
                let $steps = steps::<$bits, $lane, $parts, $may_cross>($sign_bit);
                $body
            }};
        }
        match $blocks[0].dtype {
            Dtype::Mini(format) => apply!(u8, u16, 1, format.sign_bit as u16),
            Dtype::F16 | Dtype::BF16 => apply!(u16, u16, 1, 1 << 15),
            Dtype::F32 => apply!(u32, u32, 1, 1 << 31),
            Dtype::C32 | Dtype::BC32 => apply!(u16, u16, 2, 1 << 15),
            Dtype::C64 => apply!(u32, u32, 2, 1 << 31),
            Dtype::C128 => apply!(u64, u64, 2, 1 << 63),
            _ => apply!(u64, u64, 1, 1 << 63),
        }
    }};
}

/// The most steps between the values of any pair, all of which must be finite.
///
/// It is quicker to find unless a pair `may_cross` zero, from a negative to a positive value.
pub(super) fn greatest(level: Level, blocks: [Block<'_>; 2], may_cross: bool) -> u64 {
    dispatch!(level, _ => match may_cross {
        true => with_steps!(blocks, true, |sides, steps| max_of(sides, steps)),
        false => with_steps!(blocks, false, |sides, steps| max_of(sides, steps)),
    })
}

/// The most steps between the values of a counted pair. Marks those with more than `limit`.
pub(super) fn greatest_and_mark(
    level: Level,
    blocks: [Block<'_>; 2],
    limit: Option<u64>,
    columns: &mut Columns<'_>,
) -> u64 {
    let (counted, failed) = (&*columns.counted, &mut *columns.failed);
    dispatch!(level, _ => with_steps!(blocks, true, |sides, steps| {
        mark_beyond(sides, steps, limit, counted, failed)
    }))
}

#[inline(always)]
fn max_of<T: Copy, Lane: PrimInt + Into<u64>>(
    [actual, expected]: [&[T]; 2],
    steps: impl Fn(T, T) -> Lane,
) -> u64 {
    let mut greatest = Lane::zero();
    for (&a, &e) in actual.iter().zip(expected) {
        greatest = greatest.max(steps(a, e));
    }
    greatest.into()
}

#[inline(always)]
fn mark_beyond<T: Copy, Lane: PrimInt + Into<u64>>(
    [actual, expected]: [&[T]; 2],
    steps: impl Fn(T, T) -> Lane,
    limit: Option<u64>,
    counted: &[bool],
    failed: &mut [bool],
) -> u64 {
    let limit = limit.and_then(Lane::from).unwrap_or(Lane::max_value());
    let len = failed.len();
    let (actual, expected, counted) = (&actual[..len], &expected[..len], &counted[..len]);
    let mut greatest = Lane::zero();
    for i in 0..len {
        let steps = steps(actual[i], expected[i])
            & if counted[i] { Lane::max_value() } else { Lane::zero() };
        failed[i] |= steps > limit;
        greatest = greatest.max(steps);
    }
    greatest.into()
}

/// The steps between two elements. For complex numbers, they are those of the further parts.
#[inline(always)]
fn steps<Bits, Lane, const PARTS: usize, const MAY_CROSS: bool>(
    sign_bit: Lane,
) -> impl Fn([Bits; PARTS], [Bits; PARTS]) -> Lane
where
    Bits: Copy + Into<Lane>,
    Lane: PrimInt + Unsigned + WrappingAdd,
{
    #[inline(always)]
    move |a, e| {
        let first = between(a[0].into(), e[0].into(), sign_bit, MAY_CROSS);
        first.max(between(a[PARTS - 1].into(), e[PARTS - 1].into(), sign_bit, MAY_CROSS))
    }
}

/// The steps between two floats. The bits below the sign count the steps from zero.
#[inline(always)]
fn between<Lane: PrimInt + Unsigned + WrappingAdd>(
    one: Lane,
    other: Lane,
    sign_bit: Lane,
    may_cross: bool,
) -> Lane {
    let have_same_sign = !may_cross || (one >= sign_bit) == (other >= sign_bit);
    let (one, other) = (one & (sign_bit - Lane::one()), other & (sign_bit - Lane::one()));
    if have_same_sign { one.max(other) - one.min(other) } else { one.wrapping_add(&other) }
}

/// Marks the pairs whose bits differ.
pub(super) fn mark_unequal_bits(
    level: Level,
    [actual, expected]: [Block<'_>; 2],
    failed: &mut [bool],
) {
    #[inline(always)]
    fn mark<const SIZE: usize>(actual: &[u8], expected: &[u8], failed: &mut [bool]) {
        let pairs = actual.as_chunks::<SIZE>().0.iter().zip(expected.as_chunks::<SIZE>().0);
        for (failed, (a, e)) in failed.iter_mut().zip(pairs) {
            *failed |= a != e;
        }
    }
    dispatch!(level, _ => match actual.dtype.size() {
        1 => mark::<1>(actual.bytes, expected.bytes, failed),
        2 => mark::<2>(actual.bytes, expected.bytes, failed),
        4 => mark::<4>(actual.bytes, expected.bytes, failed),
        8 => mark::<8>(actual.bytes, expected.bytes, failed),
        _ => mark::<16>(actual.bytes, expected.bytes, failed),
    });
}
