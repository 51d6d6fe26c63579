//! What two arrays must meet: a rule for each element, and limits on the whole.

use crate::{Dtype, Error, Tolerance};

/// The criteria of one leaf. Under any of them, a NaN or an infinity must be on both sides.
#[derive(Clone, Copy, Debug)]
pub struct Criteria {
    /// Where it is not enforced, it still gives `equal_nan`, and the `rtol` for `needed_atol`.
    pub tolerance: Tolerance,
    /// Whether each pair must be within `tolerance`.
    pub enforces_tolerance: bool,
    /// The most representable values from one float of a pair to the other. Integers ignore it.
    pub max_ulps: Option<u64>,
    /// Whether each pair must have the same bits.
    pub bitwise: bool,
    /// The limit on `‖actual - expected‖ / ‖expected‖`.
    pub max_rel_l2: Option<f64>,
    /// The budget: how many finite pairs may fail the criteria on single elements.
    pub max_mismatches: Option<u64>,
    /// The budget as a share of the pairs that the mask keeps. With neither form, no pair may fail.
    /// With both, each must hold.
    pub max_mismatch_ratio: Option<f64>,
    /// Whether the caller limits how far off a mismatch within the budget may be. No screen knows
    /// that, so none then clears a mismatch, and a measurement gives `mismatch_ulps`.
    pub limits_outliers: bool,
}

impl Criteria {
    /// The criteria of torch's assertion, in which a tolerance alone decides.
    pub fn of(tolerance: Tolerance) -> Self {
        Self {
            tolerance,
            enforces_tolerance: true,
            max_ulps: None,
            bitwise: false,
            max_rel_l2: None,
            max_mismatches: None,
            max_mismatch_ratio: None,
            limits_outliers: false,
        }
    }

    /// Whether any mismatches are allowed for.
    pub(crate) fn has_budget(&self) -> bool {
        self.max_mismatches.is_some() || self.max_mismatch_ratio.is_some()
    }

    /// Refuses two different dtypes under `bitwise` or `max_ulps`, which compare stored bits.
    pub(crate) fn check_dtypes(&self, [actual, expected]: [Dtype; 2]) -> Result<(), Error> {
        match actual != expected && (self.bitwise || self.max_ulps.is_some()) {
            true => Err(Error::Dtypes(actual, expected)),
            false => Ok(()),
        }
    }
}
