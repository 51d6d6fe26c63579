//! The screens and the exact rules for `bitwise` and `max_ulps`, on the stored bits of one dtype.
//!
//! The screen needs no margin, since nothing is rounded: it clears a pair only if both values are
//! finite and their exact distance in steps is within the limit. For a limit of 0 it asks for the
//! same bits, so it serves `bitwise` too.

use bytemuck::Pod;
use fearless_simd::Level;

use super::tally::Mismatches;
use crate::decode::sized;
use crate::encoding::{Encoding, saturated, with_encoding};
use crate::pairs::{GROUP, Pairs, all, count};

/// The number of leading pairs that are certainly finite and at most `limit` steps apart.
pub(super) fn leading_within(level: Level, pairs: Pairs<'_>, limit: u64) -> usize {
    fn identical<E: Encoding>(level: Level, pairs: Pairs<'_>, encoding: E) -> usize {
        leading_where(level, pairs, move |a, e| (a == e) & encoding.is_finite(a))
    }
    fn within<E: Encoding>(level: Level, pairs: Pairs<'_>, encoding: E, limit: u64) -> usize {
        let limit = saturated::<E>(limit);
        leading_where(level, pairs, move |a, e| is_within(encoding, a, e, limit))
    }
    with_encoding!(pairs.blocks[0].dtype, encoding => match limit {
        0 => identical(level, pairs, encoding),
        _ => within(level, pairs, encoding, limit),
    })
}

/// The pairs whose bits differ.
pub(super) fn count_different(level: Level, pairs: Pairs<'_>) -> Mismatches {
    fn different<E: Encoding>(level: Level, pairs: Pairs<'_>, encoding: E) -> Mismatches {
        let mut found = 0;
        let counter = &mut found;
        let passed = pairs.leading_stored(
            level,
            #[inline(always)]
            move |_, actual, expected| {
                *counter += count(actual, expected, |a, e| a != e);
                all(actual, expected, |a, e| (a == e) | are_finite(encoding, a, e))
            },
        );
        Mismatches { count: found, has_nonfinite: passed < pairs.len }
    }
    with_encoding!(pairs.blocks[0].dtype, encoding => different(level, pairs, encoding))
}

/// The same pairs under a narrower mask, which drops the finite ones more than `limit` steps apart.
pub(super) fn drop_distant<'a>(
    level: Level,
    pairs: Pairs<'a>,
    limit: u64,
    scratch: &'a mut Vec<u8>,
) -> Pairs<'a> {
    fn narrow<E: Encoding>(
        level: Level,
        pairs: Pairs<'_>,
        encoding: E,
        limit: u64,
        mask: &mut [u8],
    ) {
        let limit = saturated::<E>(limit);
        let mut groups = mask.as_chunks_mut::<GROUP>().0.iter_mut();
        pairs.leading_stored(
            level,
            #[inline(always)]
            move |_, actual, expected| {
                let Some(mask) = groups.next() else { return false };
                // A copy cannot overlap the values, so the compiler is free to vectorize.
                let mut narrowed = *mask;
                for ((kept, &a), &e) in narrowed.iter_mut().zip(actual).zip(expected) {
                    let is_distant = are_finite(encoding, a, e) & (encoding.steps(a, e) > limit);
                    *kept = if is_distant { 0 } else { *kept };
                }
                *mask = narrowed;
                true
            },
        );
    }
    let mask = sized(scratch, pairs.len.next_multiple_of(GROUP));
    match pairs.mask {
        Some(given) => mask[..pairs.len].copy_from_slice(given),
        None => mask.fill(1),
    }
    with_encoding!(pairs.blocks[0].dtype, encoding => narrow(level, pairs, encoding, limit, mask));
    Pairs { mask: Some(&mask[..pairs.len]), ..pairs }
}

/// The number of pairs before the first group in which a pair fails `test`.
#[inline(always)]
fn leading_where<T: Pod + Default>(
    level: Level,
    pairs: Pairs<'_>,
    test: impl Fn(T, T) -> bool + Copy,
) -> usize {
    pairs.leading_stored(
        level,
        #[inline(always)]
        move |_, actual, expected| all(actual, expected, test),
    )
}

/// Whether a pair is finite and at most `limit` steps apart.
#[inline(always)]
pub(super) fn is_within<E: Encoding>(
    encoding: E,
    actual: E::Bits,
    expected: E::Bits,
    limit: E::Steps,
) -> bool {
    are_finite(encoding, actual, expected) & (encoding.steps(actual, expected) <= limit)
}

#[inline(always)]
fn are_finite<E: Encoding>(encoding: E, actual: E::Bits, expected: E::Bits) -> bool {
    encoding.is_finite(actual) & encoding.is_finite(expected)
}
