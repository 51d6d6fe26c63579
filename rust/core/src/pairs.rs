//! Reads two blocks side by side, at the speed of memory.
//!
//! Every screen is a test on a *group* of 64 pairs, and this module has the one loop that feeds
//! them. A group has a fixed length, so the compiler turns a test into straight vector code, and
//! the loop can prefetch a little between any two groups.
//!
//! A pair of zeros meets every criterion and adds nothing to a norm. So the loop fills up the last
//! group with zeros, and puts zeros where a mask drops a pair. No test knows of either:
//!
//! ```text
//! actual   1.0  NaN  3.0          the test sees   1.0  0.0  3.0  0.0 … 0.0
//! expected 1.0  2.0  3.5                          1.0  0.0  3.5  0.0 … 0.0
//! mask     yes  no   yes
//! ```

use bytemuck::Pod;
use fearless_simd::{Level, Simd, dispatch};

use crate::Dtype;
use crate::decode::Block;
use crate::prefetch::{has_avx512, prefetch};

/// The number of pairs in a group.
pub(crate) const GROUP: usize = 64;
/// One side of a group.
pub(crate) type Group<T> = [T; GROUP];

/// The elements that are decoded at once. Their values stay in the first-level cache.
const DECODED_AT_ONCE: usize = 512;
/// How far ahead the loop prefetches, in bytes: about what memory delivers during one cache miss.
const PREFETCH_DISTANCE: usize = 1024;

/// Two blocks of one length, and the mask that says which of their pairs count.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    /// Actual and expected.
    pub blocks: [Block<'a>; 2],
    /// One byte for each pair, which is zero if the pair is dropped.
    pub mask: Option<&'a [u8]>,
    /// The number of pairs, dropped ones included.
    pub len: usize,
}

impl<'a> Pairs<'a> {
    pub fn new(blocks: [Block<'a>; 2], mask: Option<&'a [u8]>) -> Self {
        Self { blocks, mask, len: blocks[0].len() }
    }

    pub fn dtypes(self) -> [Dtype; 2] {
        [self.blocks[0].dtype, self.blocks[1].dtype]
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The number of pairs that the mask keeps.
    #[inline]
    pub fn count_kept(self, level: Level) -> usize {
        let Some(mask) = self.mask else { return self.len };
        // Counts in bytes fill a vector best, and a byte can count two groups.
        let count =
            |part: &[u8]| part.iter().fold(0_u8, |sum, &kept| sum.wrapping_add(kept.min(1)));
        dispatch!(level, _ => {
            let mut total = 0;
            for part in mask.chunks(2 * GROUP) {
                total += usize::from(count(part));
            }
            total
        })
    }

    #[inline(always)]
    fn slice(self, start: usize, len: usize) -> Self {
        let blocks = [self.blocks[0].slice(start, len), self.blocks[1].slice(start, len)];
        Self { blocks, mask: self.mask.map(|mask| &mask[start..][..len]), len }
    }

    /// The pairs after the first `count`.
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        self.slice(count, self.len - count)
    }

    /// The first `count` pairs, or all if there are fewer.
    #[inline(always)]
    pub fn take(self, count: usize) -> Self {
        self.slice(0, count.min(self.len))
    }

    /// The number of pairs before the first group that fails `test`, which sees the stored bits.
    /// `T` must have the size of an element.
    #[inline(always)]
    pub fn leading_stored<T: Pod + Default>(
        self,
        level: Level,
        test: impl FnMut(Level, &Group<T>, &Group<T>) -> bool,
    ) -> usize {
        let [actual, expected] = [self.blocks[0].elements(), self.blocks[1].elements()];
        leading(level, [&actual, &expected], self.mask, test)
    }

    /// The number of pairs before the first group that fails `test`, which sees decoded values.
    #[inline(always)]
    pub fn leading_decoded<T: Copy + Default, Scratch>(
        self,
        level: Level,
        decode: impl for<'s> Fn(Level, Block<'s>, &'s mut Scratch) -> &'s [T],
        [first, second]: &mut [Scratch; 2],
        mut test: impl FnMut(&Group<T>, &Group<T>) -> bool,
    ) -> usize {
        // Floats of the size of `T` are not decoded, so there is no scratch to keep small.
        let in_place = self
            .blocks
            .iter()
            .all(|block| block.dtype.size() == size_of::<T>() && !block.dtype.is_integer());
        let mut passed = 0;
        while passed < self.len {
            let part = if in_place { self } else { self.skip(passed).take(DECODED_AT_ONCE) };
            let [actual, expected] = part.blocks;
            if !in_place {
                prefetch(level, actual.bytes, actual.bytes.len());
                prefetch(level, expected.bytes, expected.bytes.len());
            }
            let values = [decode(level, actual, first), decode(level, expected, second)];
            let count = leading(
                level,
                values,
                part.mask,
                #[inline(always)]
                |_, a, e| test(a, e),
            );
            passed += count;
            if count < part.len {
                break;
            }
        }
        passed
    }
}

/// The number of pairs before the first group that fails `test`.
#[inline(always)]
fn leading<T: Copy + Default>(
    level: Level,
    sides: [&[T]; 2],
    mask: Option<&[u8]>,
    test: impl FnMut(Level, &Group<T>, &Group<T>) -> bool,
) -> usize {
    dispatch!(level, simd => feed_groups(simd, sides, mask, test))
}

#[inline(always)]
fn feed_groups<T: Copy + Default>(
    simd: impl Simd,
    [actual, expected]: [&[T]; 2],
    mask: Option<&[u8]>,
    mut test: impl FnMut(Level, &Group<T>, &Group<T>) -> bool,
) -> usize {
    let (level, len) = (simd.level(), actual.len());
    let expected = &expected[..len];
    let mut start = 0;
    while start < len {
        let (mut first, mut second);
        let (a, e) = match (actual[start..].first_chunk(), expected[start..].first_chunk(), mask) {
            (Some(a), Some(e), None) => {
                prefetch_group(level, a);
                prefetch_group(level, e);
                (a, e)
            }
            (Some(a), Some(e), Some(mask)) => {
                let mask = &mask[start..][..GROUP];
                prefetch_group(level, a);
                prefetch_group(level, e);
                prefetch(level, mask, PREFETCH_DISTANCE);
                first = blanked(*a, mask);
                second = blanked(*e, mask);
                (&first, &second)
            }
            _ => {
                let mask = mask.map(|mask| &mask[start..]);
                (first, second) = ([T::default(); GROUP], [T::default(); GROUP]);
                copy_rest(&actual[start..], mask, &mut first);
                copy_rest(&expected[start..], mask, &mut second);
                (&first, &second)
            }
        };
        if !test(level, a, e) {
            return start;
        }
        start += GROUP;
    }
    len
}

#[inline(always)]
fn prefetch_group<T>(level: Level, group: &Group<T>) {
    // With AVX-512 the loads run far enough ahead by themselves, unless the elements are narrow.
    if size_of::<T>() < 4 || !has_avx512(level) {
        prefetch(level, group, PREFETCH_DISTANCE);
    }
}

/// A group with zeros where the mask drops a pair.
#[inline(always)]
fn blanked<T: Copy + Default>(mut group: Group<T>, mask: &[u8]) -> Group<T> {
    for (value, &kept) in group.iter_mut().zip(mask) {
        *value = if kept != 0 { *value } else { T::default() };
    }
    group
}

/// Copies the last few elements into a group of zeros, but for those that the mask drops.
#[inline(never)]
fn copy_rest<T: Copy + Default>(rest: &[T], mask: Option<&[u8]>, group: &mut Group<T>) {
    group[..rest.len()].copy_from_slice(rest);
    if let Some(mask) = mask {
        *group = blanked(*group, mask);
    }
}

/// Whether all pairs of a group pass `test`. It has no early exit, so that it vectorizes.
#[inline(always)]
pub(crate) fn all<T: Copy>(
    actual: &Group<T>,
    expected: &Group<T>,
    test: impl Fn(T, T) -> bool,
) -> bool {
    let mut passed = true;
    for (&a, &e) in actual.iter().zip(expected) {
        passed &= test(a, e);
    }
    passed
}

/// The number of pairs of a group that pass `test`.
#[inline(always)]
pub(crate) fn count<T: Copy>(
    actual: &Group<T>,
    expected: &Group<T>,
    test: impl Fn(T, T) -> bool,
) -> usize {
    let mut passed = 0_u32;
    for (&a, &e) in actual.iter().zip(expected) {
        passed = passed.wrapping_add(test(a, e).into());
    }
    passed as usize
}
