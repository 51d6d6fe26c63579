use std::cmp::Reverse;

use super::histogram::Histogram;
use super::places::Places;
use super::sums::Sums;
use crate::{Peak, Summary};

/// How many of the worst elements are kept.
pub(super) const WORST: usize = 5;

/// What a measurement found. Indices are row-major; whatever is not a count covers the finite pairs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    /// The elements that the mask keeps.
    pub numel: usize,
    pub mismatches: usize,
    pub nonfinite_mismatches: usize,
    /// The mismatches at which each side is zero, and those at which it is not finite.
    pub zeros: [usize; 2],
    pub nonfinite: [usize; 2],
    pub max_abs: Option<Peak>,
    /// Where expected is not zero.
    pub max_rel: Option<Peak>,
    /// For floats of one dtype.
    pub max_ulps: Option<u64>,
    /// An `atol` that clears every finite pair; infinite if there is none.
    pub needed_atol: f64,
    pub sums: Sums,
    /// Worst first: non-finite mismatches, other mismatches, then by error.
    pub worst: Vec<Worst>,
    pub histogram: Histogram,
    pub places: Places,
    /// The numbers of torch's message, if the tolerance alone decides and there is no mask.
    pub summary: Option<Summary>,
}

/// One of the worst elements. The higher the rank, the worse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Worst {
    pub rank: u64,
    pub index: usize,
}

impl Metrics {
    pub(super) fn merge(&mut self, other: Self) {
        self.numel += other.numel;
        self.mismatches += other.mismatches;
        self.nonfinite_mismatches += other.nonfinite_mismatches;
        for side in 0..2 {
            self.zeros[side] += other.zeros[side];
            self.nonfinite[side] += other.nonfinite[side];
        }
        for (own, other) in [(&mut self.max_abs, other.max_abs), (&mut self.max_rel, other.max_rel)]
        {
            if let Some(other) = other {
                own.get_or_insert(other).merge(other);
            }
        }
        self.max_ulps = self.max_ulps.max(other.max_ulps);
        self.needed_atol = self.needed_atol.max(other.needed_atol);
        other.worst.into_iter().for_each(|Worst { rank, index }| self.admit(rank, index));
        self.histogram.merge(&other.histogram);
        self.summary = self.summary.into_iter().chain(other.summary).reduce(Summary::merge);
        self.places.merge(other.places);
    }

    pub(super) fn is_among_worst(&self, rank: u64, index: usize) -> bool {
        let beats = |other: &Worst| (rank, Reverse(index)) > (other.rank, Reverse(other.index));
        rank > 0 && self.worst.get(WORST - 1).is_none_or(beats)
    }

    pub(super) fn admit(&mut self, rank: u64, index: usize) {
        self.worst.push(Worst { rank, index });
        self.worst.sort_unstable_by_key(|&Worst { rank, index }| (Reverse(rank), index));
        self.worst.truncate(WORST);
    }
}
