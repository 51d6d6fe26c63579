//! The criteria that look at stored bits: `max_ulps` and `bitwise`.

use fearless_simd::{Level, dispatch};
use num_traits::{Bounded, Zero};

use super::columns::Columns;
use crate::Dtype;
use crate::decode::Block;
use crate::encoding::{Encoding, saturated, with_encoding};

/// Whether steps are counted between these dtypes: they are for floats of one dtype.
pub(super) fn have_steps([actual, expected]: [Dtype; 2]) -> bool {
    actual == expected && !actual.is_integer()
}

/// The most steps between the values of any pair, all of which must be finite.
///
/// It is quicker to find unless a pair `may_cross` zero, from a negative to a positive value.
pub(super) fn greatest(level: Level, blocks: [Block<'_>; 2], may_cross: bool) -> u64 {
    with_encoding!(blocks[0].dtype, encoding => dispatch!(level, _ => match may_cross {
        true => greatest_of::<_, true>(encoding, blocks),
        false => greatest_of::<_, false>(encoding, blocks),
    }))
}

/// The most steps between the values of a counted pair. Marks those with more than `limit`.
pub(super) fn greatest_and_mark(
    level: Level,
    blocks: [Block<'_>; 2],
    limit: Option<u64>,
    columns: &mut Columns<'_>,
) -> u64 {
    let (counted, failed) = (&*columns.counted, &mut *columns.failed);
    with_encoding!(blocks[0].dtype, encoding => dispatch!(level, _ => {
        mark_beyond(encoding, blocks, limit.unwrap_or(u64::MAX), counted, failed)
    }))
}

/// The most steps between the values of a counted pair that has failed.
pub(super) fn greatest_of_mismatches(
    level: Level,
    blocks: [Block<'_>; 2],
    columns: &Columns<'_>,
) -> u64 {
    with_encoding!(blocks[0].dtype, encoding => dispatch!(level, _ => {
        let (actual, expected) = (blocks[0].elements(), blocks[1].elements());
        let pairs = actual.iter().zip(&*expected).zip(columns.counted.iter().zip(&*columns.failed));
        let mismatches = pairs.filter(|&(_, (&counted, &failed))| counted & failed);
        mismatches.map(|((&a, &e), _)| encoding.steps(a, e)).max().map_or(0, Into::into)
    }))
}

#[inline(always)]
fn greatest_of<E: Encoding, const MAY_CROSS: bool>(encoding: E, blocks: [Block<'_>; 2]) -> u64 {
    let (actual, expected) = (blocks[0].elements(), blocks[1].elements());
    let mut greatest = E::Steps::zero();
    for (&a, &e) in actual.iter().zip(&*expected) {
        let steps = if MAY_CROSS { encoding.steps(a, e) } else { encoding.steps_on_one_side(a, e) };
        greatest = greatest.max(steps);
    }
    greatest.into()
}

#[inline(always)]
fn mark_beyond<E: Encoding>(
    encoding: E,
    blocks: [Block<'_>; 2],
    limit: u64,
    counted: &[bool],
    failed: &mut [bool],
) -> u64 {
    let (limit, len) = (saturated::<E>(limit), failed.len());
    let (actual, expected) = (blocks[0].elements(), blocks[1].elements());
    let (actual, expected, counted) = (&actual[..len], &expected[..len], &counted[..len]);
    let mut greatest = E::Steps::zero();
    for i in 0..len {
        let steps = encoding.steps(actual[i], expected[i])
            & if counted[i] { E::Steps::max_value() } else { E::Steps::zero() };
        failed[i] |= steps > limit;
        greatest = greatest.max(steps);
    }
    greatest.into()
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
