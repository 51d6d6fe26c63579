//! Counts errors by their exponent.

use std::collections::BTreeMap;

use super::columns::BLOCK;

/// For zero, and for each exponent of a double.
const BINS: usize = 2049;
/// The errors of a block crowd into the bins just below its greatest.
const CROWDED_BINS: u16 = 24;

/// How many errors there are of each exponent. Bin 0 is for zero, and bin `b` ends at `2^(b - 1023)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram(BTreeMap<u16, usize>);

impl Histogram {
    /// The number and the count of each bin that is not empty, in ascending order.
    pub fn counts(&self) -> impl Iterator<Item = (u16, usize)> {
        self.0.iter().map(|(&bin, &count)| (bin, count))
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (bin, count) in other.counts() {
            *self.0.entry(bin).or_default() += count;
        }
    }
}

pub(super) struct Counter {
    counts: Vec<usize>,
    bins: [u16; BLOCK],
}

impl Default for Counter {
    fn default() -> Self {
        Self { counts: vec![0; BINS], bins: [0; BLOCK] }
    }
}

impl Counter {
    /// Counts one bin at a time, which vectorizes where a table would not. Negative errors are left out.
    #[inline(always)]
    pub fn add(&mut self, errors: &[f64], greatest: f64, left_out: usize) {
        let mut left = errors.len() - left_out;
        if greatest == 0.0 {
            self.counts[0] += left;
            return;
        }
        let bins = &mut self.bins[..errors.len()];
        for (bin, &error) in bins.iter_mut().zip(errors) {
            *bin = bin_of(error);
        }
        let top = bin_of(greatest);
        for bin in std::iter::once(0).chain((1..=top).rev().take(CROWDED_BINS.into())) {
            let count =
                bins.iter().fold(0_u16, |count, &other| count.wrapping_add((other == bin).into()));
            self.counts[usize::from(bin)] += usize::from(count);
            left -= usize::from(count);
            if left == 0 {
                return;
            }
        }
        for &bin in bins.iter().filter(|&&bin| bin > 0 && bin + CROWDED_BINS <= top) {
            self.counts[usize::from(bin)] += 1;
        }
    }

    pub fn move_to(&mut self, totals: &mut Histogram) {
        for (bin, count) in (0..).zip(&mut self.counts).filter(|(_, count)| **count > 0) {
            *totals.0.entry(bin).or_default() += std::mem::take(count);
        }
    }
}

#[inline(always)]
fn bin_of(error: f64) -> u16 {
    let bin = (error.to_bits() >> 52) + u64::from(error != 0.0);
    // The sign bit has taken a negative error past the last bin.
    bin as u16
}
