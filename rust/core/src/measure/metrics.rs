//! What a measurement found, in a form that merges across threads.

use super::error_map::ErrorMap;
use super::histogram::Histogram;
use super::places::Places;
use super::sums::Sums;
use super::worst::{self, Worst};
use crate::{Peak, Summary};

/// What a measurement found.
///
/// Indices are row-major. Whatever is not a count covers the finite pairs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    /// The elements that the mask keeps.
    pub numel: usize,
    /// The pairs that fail a criterion for single pairs. A budget excuses none of them.
    pub mismatches: usize,
    /// The mismatches at which either side is NaN or infinite.
    pub nonfinite_mismatches: usize,
    /// The mismatches at which each side is zero, and those at which it is not finite.
    pub zeros: [usize; 2],
    pub nonfinite: [usize; 2],
    /// The greatest `|actual - expected|`.
    pub max_abs: Option<Peak>,
    /// The greatest error over `|expected|`, where that is not zero.
    pub max_rel: Option<Peak>,
    /// The greatest distance in steps between representable values, for floats of one dtype.
    pub max_ulps: Option<u64>,
    /// The same among the mismatches alone. It is sought only under `limits_outliers`.
    pub mismatch_ulps: u64,
    /// An `atol` that clears every finite pair; infinite if there is none.
    pub needed_atol: f64,
    pub sums: Sums,
    /// The five worst elements, in order: non-finite mismatches, other mismatches, then by error.
    pub worst: Vec<Worst>,
    pub histogram: Histogram,
    pub places: Places,
    pub error_map: ErrorMap,
    /// The numbers of torch's message, if the tolerance alone decides and there is no mask.
    pub summary: Option<Summary>,
}

impl Metrics {
    /// Adds what another thread found in the same leaf. Neither has its sums yet.
    pub(super) fn merge(&mut self, other: Self) {
        if self.numel == 0 {
            *self = other;
            return;
        }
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
        self.mismatch_ulps = self.mismatch_ulps.max(other.mismatch_ulps);
        self.needed_atol = self.needed_atol.max(other.needed_atol);
        other.worst.into_iter().for_each(|element| worst::admit(&mut self.worst, element));
        self.histogram.merge(&other.histogram);
        self.summary = self.summary.into_iter().chain(other.summary).reduce(Summary::merge);
        self.places.merge(other.places);
        self.error_map.merge(other.error_map);
    }
}
