//! What two arrays must meet: a rule for each element, and limits on the whole.

use crate::{Dtype, Error, Tolerance};

/// All that one leaf must meet. A NaN or an infinity passes only if the other side has the same.
#[derive(Clone, Copy, Debug)]
pub struct Criteria {
    /// Gives `equal_nan` and the `rtol` of `needed_atol` even where it is not enforced.
    pub tolerance: Tolerance,
    pub enforces_tolerance: bool,
    pub max_ulps: Option<u64>,
    pub bitwise: bool,
    /// The limit on `‖actual - expected‖ / ‖expected‖`.
    pub max_rel_l2: Option<f64>,
    /// The budget: how many finite pairs may fail the fields above, as a count and as a share of
    /// the elements that the mask keeps. With neither, none may. With both, each must hold.
    pub max_mismatches: Option<u64>,
    pub max_mismatch_ratio: Option<f64>,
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
