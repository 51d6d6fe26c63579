//! The mismatches of a comparison, as torch's message reports them.

use std::cmp::Reverse;

/// The size of a difference: never negative, possibly NaN.
#[derive(Clone, Copy, Debug)]
pub enum Magnitude {
    Float(f64),
    Integer(u128),
}

impl Magnitude {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Integer(value) => value as f64,
        }
    }

    /// An integer that orders magnitudes of one kind, with NaN greatest. Zero is 0 in both kinds.
    pub(crate) fn rank(self) -> u128 {
        match self {
            Self::Float(value) if value.is_nan() => u128::MAX,
            Self::Float(value) => value.to_bits().into(),
            Self::Integer(value) => value,
        }
    }
}

impl PartialEq for Magnitude {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

/// The greatest value, and the first row-major index that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub value: Magnitude,
    pub index: usize,
}

impl Default for Peak {
    /// Close elements count as 0, so until something is greater the peak is the first element.
    fn default() -> Self {
        Self { value: Magnitude::Float(0.0), index: 0 }
    }
}

impl Peak {
    /// Whether this peak is greater, or as great and earlier.
    pub(crate) fn beats(self, other: Self) -> bool {
        (self.value.rank(), Reverse(self.index)) > (other.value.rank(), Reverse(other.index))
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if other.beats(*self) {
            *self = other;
        }
    }
}

/// The mismatches of two arrays.
///
/// Close pairs count as a difference of 0, NaN is the greatest difference, and a tie goes to the
/// first index in row-major order. So summaries of parts merge to the same result in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub mismatches: usize,
    /// The row-major index of the first mismatch.
    pub first: Option<usize>,
    /// The greatest `|actual - expected|`.
    pub absolute: Peak,
    /// The greatest `|actual - expected| / |expected|`.
    pub relative: Peak,
}

impl Summary {
    pub(crate) fn merge(mut self, other: Self) -> Self {
        self.mismatches += other.mismatches;
        self.first = self.first.into_iter().chain(other.first).min();
        self.absolute.merge(other.absolute);
        self.relative.merge(other.relative);
        self
    }
}
