//! Counts errors by their exponent.
//!
//! Adding 1 to a table for each error does not vectorize. But the errors of a block crowd into the
//! few exponents below their greatest, so each is packed into a byte, its *depth* below the
//! greatest, and the depths are counted one after the other until no error is left:
//!
//! ```text
//! errors  0.75  0.3  0.6  0.0  0.1  0.4
//! depths     0    1    0    -    3    1      2 at depth 0, 2 at 1, none at 2, 1 at 3: done
//! ```

use std::ops::RangeInclusive;

use fearless_simd::{Level, Simd, dispatch, prelude::*};

use super::BLOCK;

/// The depths that are counted in vectors. Normal noise leaves one error in a billion below them.
const DEPTHS: usize = 32;
/// The depths that are counted in one look at a block.
const DEPTHS_AT_ONCE: usize = 4;
/// The bytes of the widest vector, which is a whole number of any other.
const GROUP: usize = 64;
/// The bits of a float64 that lie below its key.
pub(super) const KEY_SHIFT: u32 = u64::BITS - u16::BITS;
/// The bits of a key that lie below the exponent.
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1 - KEY_SHIFT;

/// The top 16 bits of each error of a block, in order, and perhaps zeros after them.
///
/// The last bit is set where that is needed to tell an error from zero.
#[derive(Default)]
pub(super) struct Keys(Vec<u16>);

impl Keys {
    /// The memory for `len` keys.
    #[inline(always)]
    pub fn slots(&mut self, len: usize) -> &mut [u16] {
        self.0.resize(len, 0);
        &mut self.0
    }

    pub fn as_slice(&self) -> &[u16] {
        &self.0
    }

    pub fn fill(&mut self, level: Level, errors: &[f64]) {
        let keys = self.slots(errors.len());
        dispatch!(level, _ => for (key, &error) in keys.iter_mut().zip(errors) {
            *key = key_of(error);
        });
    }
}

/// How many errors there are of each exponent.
///
/// Bin 0 is for zero, and bin `b` ends just below `2^(b - 1023)`.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    zeros: usize,
    /// The counts of the bins from `first_bin` on.
    counts: Vec<usize>,
    first_bin: usize,
}

impl PartialEq for Histogram {
    fn eq(&self, other: &Self) -> bool {
        self.counts().eq(other.counts())
    }
}

impl Histogram {
    /// The number and the count of each bin that is not empty, in ascending order.
    pub fn counts(&self) -> impl Iterator<Item = (u16, usize)> {
        let others = (self.first_bin as u16..).zip(self.counts.iter().copied());
        std::iter::once((0, self.zeros)).chain(others).filter(|&(_, count)| count > 0)
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.zeros += other.zeros;
        if let Some(more) = other.counts.len().checked_sub(1) {
            let own = self.bins(other.first_bin..=other.first_bin + more);
            own.iter_mut().zip(&other.counts).for_each(|(own, other)| *own += other);
        }
    }

    /// Adds `count` errors, of which those that are not zero are in `keys`.
    pub(super) fn add(&mut self, level: Level, Keys(keys): &Keys, greatest: f64, count: usize) {
        let nonzero =
            if greatest > 0.0 { self.add_nonzero(level, keys, key_of(greatest)) } else { 0 };
        self.zeros += count - nonzero;
    }

    /// Counts the keys that are not zero, and returns their number.
    fn add_nonzero(&mut self, level: Level, keys: &[u16], greatest: u16) -> usize {
        let top = bin_of(greatest);
        // Subnormal errors have the exponent of zero, so the vectors must not count that deep.
        if top <= DEPTHS {
            return self.add_one_by_one(keys, top);
        }
        let crowded = self.bins(top + 1 - DEPTHS..=top);
        let (grouped, rest) = keys.split_at(keys.len() / GROUP * GROUP);
        let mut nonzero = 0;
        if !grouped.is_empty() {
            let deeper;
            (nonzero, deeper) =
                dispatch!(level, simd => count_depths(simd, grouped, greatest, crowded));
            if deeper > 0 {
                self.add_one_by_one(grouped, top - DEPTHS);
            }
        }
        nonzero + self.add_one_by_one(rest, top)
    }

    /// Counts the keys in the bins `1..=last`, and returns their number.
    fn add_one_by_one(&mut self, keys: &[u16], last: usize) -> usize {
        let mut added = 0;
        for bin in keys.iter().map(|&key| bin_of(key)).filter(|bin| (1..=last).contains(bin)) {
            match self.counts.get_mut(bin.wrapping_sub(self.first_bin)) {
                Some(count) => *count += 1,
                None => self.bins(bin..=bin)[0] += 1,
            }
            added += 1;
        }
        added
    }

    /// The counts of a range of bins, for which room is made.
    fn bins(&mut self, range: RangeInclusive<usize>) -> &mut [usize] {
        let (first, last) = range.into_inner();
        if self.counts.is_empty() {
            self.first_bin = first;
        } else if first < self.first_bin {
            self.counts.splice(..0, std::iter::repeat_n(0, self.first_bin - first));
            self.first_bin = first;
        }
        self.counts.resize(self.counts.len().max(last + 1 - self.first_bin), 0);
        &mut self.counts[first - self.first_bin..=last - self.first_bin]
    }
}

#[inline(always)]
fn key_of(error: f64) -> u16 {
    (error.to_bits() >> KEY_SHIFT) as u16 | u16::from(error > 0.0)
}

#[inline(always)]
pub(super) fn bin_of(key: u16) -> usize {
    usize::from(key >> FRACTION_BITS) + usize::from(key != 0)
}

/// Adds whole groups of keys to `bins`, the last of which is for depth 0. Returns how many
/// errors are not zero, and how many of those are too deep for `bins`.
#[inline(always)]
fn count_depths<S: Simd>(
    simd: S,
    keys: &[u16],
    greatest: u16,
    bins: &mut [usize],
) -> (usize, usize) {
    let mut depths = [0; BLOCK];
    let depths = &mut depths[..keys.len()];
    let nonzero = keys.len() - pack_depths(simd, keys, greatest, depths);
    let mut left = nonzero;
    for (first, bins) in (0..).step_by(DEPTHS_AT_ONCE).zip(bins.rchunks_exact_mut(DEPTHS_AT_ONCE)) {
        // A block has so few vectors that no lane of these overflows.
        let mut counts = [S::i8s::splat(simd, 0); DEPTHS_AT_ONCE];
        for vector in depths.chunks_exact(S::i8s::LEN) {
            let vector = S::i8s::from_slice(simd, vector);
            for (i, count) in counts.iter_mut().enumerate() {
                *count -= vector.simd_eq(first + i as i8).to_vector();
            }
        }
        for (bin, count) in bins.iter_mut().rev().zip(counts) {
            let count = count.cast_unsigned().pairwise_widening_add().reduce_sum();
            *bin += usize::from(count);
            left -= usize::from(count);
        }
        if left == 0 {
            break;
        }
    }
    (nonzero, left)
}

/// Fills `depths`, where 127 stands for any greater depth too, and returns the number of zeros.
#[inline(always)]
fn pack_depths<S: Simd>(simd: S, keys: &[u16], greatest: u16, depths: &mut [i8]) -> usize {
    let top = S::u16s::splat(simd, greatest >> FRACTION_BITS);
    let mut zeros = S::i16s::splat(simd, 0);
    let lanes = S::i8s::LEN;
    for (keys, depths) in keys.chunks_exact(lanes).zip(depths.chunks_exact_mut(lanes)) {
        let (low, high) = keys.split_at(lanes / 2);
        let (low, high) = (S::u16s::from_slice(simd, low), S::u16s::from_slice(simd, high));
        zeros -= low.simd_eq(0).to_vector() + high.simd_eq(0).to_vector();
        let (low, high) = (top - (low >> FRACTION_BITS), top - (high >> FRACTION_BITS));
        low.cast_signed().saturating_narrow(high.cast_signed()).store_slice(depths);
    }
    zeros.reduce_sum() as usize
}
