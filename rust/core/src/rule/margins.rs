//! How far the rule for real numbers can stray from exact arithmetic.
//!
//! The rule rounds three times to judge a pair, and again for each of its differences. In a half
//! type those roundings cost more than all the rest. Code that leaves them out can still tell what
//! the rule would find for most pairs, if it keeps the margins that are given here.

use num_traits::{AsPrimitive, float::FloatCore};

use super::Tolerance;
use crate::Dtype;
use crate::precision::{Brain, Double, Float, Half, Precision, Single};

/// The roundings to a half type that lie between `error <= atol + rtol * |expected|` and the
/// rule's verdict: one of the error, and two of either term of the sum.
const HALF_ROUNDINGS: f64 = 3.0;
/// The roundings in the CPU's own float, here and in the rule together, are fewer than this.
const FLOAT_ROUNDINGS: f64 = 16.0;

/// The margins for one pair of dtypes and one tolerance.
#[derive(Clone, Copy)]
pub(crate) struct Margins {
    /// The format in which the rule computes, and the rounding of a magnitude to it.
    dtype: Dtype,
    round: fn(f64) -> f64,
    /// A share that outweighs all the roundings of one result, where they are normal.
    share: f64,
    /// An amount that outweighs them where they are subnormal, or flushed to zero.
    amount: f64,
    /// The margins hold only for integers up to this magnitude: the rule rounds neither them nor
    /// their differences.
    pub last_integer: f64,
    /// A pair is close if its error is within this limit, and does not overflow.
    pub inner: Limit,
    /// A pair is not close if its error is beyond this limit.
    pub outer: Limit,
}

/// The limit `atol + rtol * |expected|` on an error.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub rtol: f64,
    pub atol: f64,
}

impl Margins {
    /// None for complex numbers, and for a tolerance that float32 cannot work with.
    pub fn new([actual, expected]: [Dtype; 2], tolerance: Tolerance) -> Option<Self> {
        // An infinite `rtol` fails against zero, and a subnormal one has no share to give up.
        let is_moderate = |rtol: f64| {
            rtol == 0.0 || ((rtol / 2.0) as f32).is_normal() && ((rtol * 2.0) as f32).is_normal()
        };
        if !is_moderate(tolerance.rtol) {
            return None;
        }
        match actual.promote(expected) {
            complex if complex.is_complex() => None,
            Dtype::F16 => Some(Self::of::<Half>(tolerance)),
            Dtype::BF16 => Some(Self::of::<Brain>(tolerance)),
            Dtype::F64 => Some(Self::of::<Double>(tolerance)),
            integer if integer.is_integer() && tolerance.integers_in_double => {
                Some(Self::of::<Double>(tolerance))
            }
            _ => Some(Self::of::<Single>(tolerance)),
        }
    }

    fn of<P: Precision>(Tolerance { rtol, atol, .. }: Tolerance) -> Self {
        let (half_share, half_amount) = P::ROUNDING_ERROR;
        let (float_share, float_amount) =
            (P::Float::epsilon().as_() / 2.0, P::Float::min_positive_value().as_());
        // The square covers the roundings of roundings.
        let share = HALF_ROUNDINGS * half_share + FLOAT_ROUNDINGS * float_share;
        let share = share + share * share;
        let amount = HALF_ROUNDINGS * half_amount + FLOAT_ROUNDINGS * float_amount;
        Self {
            dtype: P::DTYPE,
            round: |magnitude| P::round(Float::of(magnitude)).as_(),
            share,
            amount,
            last_integer: 0.5 / half_share.max(float_share),
            inner: Limit { rtol: rtol * (1.0 - share), atol: atol * (1.0 - share) - amount },
            outer: Limit { rtol: rtol * (1.0 + share), atol: atol * (1.0 + share) + amount },
        }
    }

    /// The greatest absolute difference of pairs whose errors are at most `error`.
    ///
    /// Rounding keeps order. That `error` was first rounded to float64 changes nothing: float64
    /// has more than twice the digits of float32.
    pub fn absolute(&self, error: f64) -> f64 {
        (self.round)(error)
    }

    /// The greatest relative difference of pairs whose relative errors, as computed in the dtype
    /// `lanes`, are at most this one.
    pub fn relative(&self, relative_error: f64, lanes: Dtype) -> f64 {
        // The rule divides the same error if it rounds it alike, or not at all: the difference of
        // two floats within a factor of two is exact (Sterbenz's lemma).
        let is_exact = lanes == self.dtype || relative_error < 0.5;
        // Nor can it round an error past `|expected|` or its double, which the format holds. These
        // are the errors of an `actual` that is zero, doubled or negated.
        let share = if is_exact || relative_error == 1.0 || relative_error == 2.0 {
            0.0
        } else {
            self.share
        };
        (self.round)(relative_error * (1.0 + share))
    }

    /// The greatest shortfall of pairs whose errors are at most `error`, and at most `excess` above
    /// `inner.rtol * |expected|`.
    pub fn shortfall(&self, error: f64, excess: f64) -> f64 {
        // Rounding keeps order, so a pair with no excess has no shortfall.
        let amount = if excess > 0.0 { self.amount } else { 0.0 };
        (excess * (1.0 + self.share) + amount).min(self.absolute(error))
    }
}
