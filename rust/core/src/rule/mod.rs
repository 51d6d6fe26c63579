//! When two elements are close, for each family of dtypes.
//!
//! A rule is scalar code without branches. The kernel inlines it into loops that are compiled once
//! for each SIMD level, so `&` and `|` stand where `&&` and `||` would.

mod complex;
mod huge;
mod integer;
pub(crate) mod margins;
mod real;

use fearless_simd::Level;

pub(crate) use complex::Complex;
pub(crate) use huge::{Huge, has_huge_integers, is_huge, may_be_huge};
pub(crate) use integer::{Integer, to_float};
pub(crate) use real::Real;

use crate::decode::Block;
use crate::pairs::{Group, Pairs};
use crate::precision::Float;
use crate::{Dtype, Error, Magnitude};

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    rtol: f64,
    atol: f64,
    pub(crate) equal_nan: bool,
    pub(crate) integers_in_double: bool,
}

impl Tolerance {
    pub fn new(rtol: f64, atol: f64, equal_nan: bool) -> Result<Self, Error> {
        if !(rtol >= 0.0 && atol >= 0.0) {
            return Err(Error::Tolerance { rtol, atol });
        }
        // `abs` turns -0.0 into 0.0.
        Ok(Self { rtol: rtol.abs(), atol: atol.abs(), equal_nan, integers_in_double: false })
    }

    /// Whether integers use float64 arithmetic, not float32: torch follows its default dtype.
    pub fn integers_in_double(self, integers_in_double: bool) -> Self {
        Self { integers_in_double, ..self }
    }

    /// Only equal values are close. A tolerance that merely rounds to zero does not count.
    pub fn is_zero(self) -> bool {
        self.rtol == 0.0 && self.atol == 0.0
    }

    /// The greatest error that is close to an `expected` of this magnitude, computed in float64.
    fn allowed(self, magnitude: f64) -> f64 {
        magnitude * self.rtol + self.atol
    }
}

/// Evaluates an expression with the rule for two dtypes, whose type differs from case to case.
///
/// `with_rule!(for blocks, …)` takes two blocks in place of their dtypes. It spares them the slow
/// rule [`Huge`] unless they do hold a huge integer.
macro_rules! with_rule {
    (for $blocks:expr, $tolerance:expr, $rule:ident => $body:expr) => {{
        let blocks = $blocks;
        let (dtypes, huge) = ([blocks[0].dtype, blocks[1].dtype], || $crate::rule::has_huge_integers(blocks));
        with_rule!(@choose dtypes, huge(), $tolerance, $rule => $body)
    }};
    ($dtypes:expr, $tolerance:expr, $rule:ident => $body:expr) => {
        with_rule!(@choose $dtypes, true, $tolerance, $rule => $body)
    };
    (@choose $dtypes:expr, $huge:expr, $tolerance:expr, $rule:ident => $body:expr) => {{
        use $crate::Dtype;
        use $crate::precision::{Brain, Double, Half, Single};
        use $crate::rule::{Complex, Huge, Integer, Real, Rule, may_be_huge};

        let ([actual, expected], tolerance) = ($dtypes, $tolerance);
        let promoted = actual.promote(expected);
        let huge = may_be_huge([actual, expected]) && !promoted.is_integer() && $huge;
        macro_rules! apply {
            ($kind:ty) => {{
                let $rule = <$kind as Rule>::new(tolerance);
                $body
            }};
        }
        match promoted {
            // Float16 is not among these: a huge integer overflows it, and is close to nothing.
            Dtype::BF16 if huge => apply!(Huge<Real<Brain>>),
            Dtype::F32 if huge => apply!(Huge<Real<Single>>),
            Dtype::F64 if huge => apply!(Huge<Real<Double>>),
            Dtype::C64 if huge => apply!(Huge<Complex<Single>>),
            Dtype::C128 if huge => apply!(Huge<Complex<Double>>),
            Dtype::F16 => apply!(Real<Half>),
            Dtype::BF16 => apply!(Real<Brain>),
            Dtype::F32 => apply!(Real<Single>),
            Dtype::F64 => apply!(Real<Double>),
            Dtype::C32 => apply!(Complex<Half>),
            Dtype::C64 => apply!(Complex<Single>),
            Dtype::C128 => apply!(Complex<Double>),
            // The float holds these integers and their differences, and its rule vectorizes.
            integer if tolerance.integers_in_double && integer.size() <= 4 => apply!(Real<Double>),
            integer if integer.size() <= 2 => apply!(Real<Single>),
            _ if tolerance.integers_in_double => apply!(Integer<Double>),
            _ => apply!(Integer<Single>),
        }
    }};
}
pub(crate) use with_rule;

pub(crate) trait Rule: Copy {
    /// A decoded element. Its default is zero.
    type Value: Copy + Default;
    type Scratch: Default;
    /// An absolute and a relative difference, in forms that order as integers do.
    type Absolute: Copy + Default + Ord;
    type Relative: Copy + Default + Ord;
    type Shortfall: Float;

    fn new(tolerance: Tolerance) -> Self;

    /// The values of a block, in place or in `scratch`.
    fn decode<'a>(
        level: Level,
        block: Block<'a>,
        scratch: &'a mut Self::Scratch,
    ) -> &'a [Self::Value];

    /// Whether a value is neither NaN nor infinite.
    fn is_finite(value: Self::Value) -> bool;

    /// The exact verdict.
    fn close(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// A cheaper test that may miss a close pair, but must never clear one that `close` fails.
    fn clears(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// A number of steps within which any two finite values of `dtype` are close. None if steps
    /// prove too little to be worth counting.
    fn sure_steps(&self, _dtype: Dtype) -> Option<u64> {
        None
    }

    /// The number of pairs before the first group whose decoded values fail `test`.
    #[inline(always)]
    fn leading(
        level: Level,
        pairs: Pairs<'_>,
        scratch: &mut [Self::Scratch; 2],
        test: impl FnMut(&Group<Self::Value>, &Group<Self::Value>) -> bool,
    ) -> usize {
        pairs.leading_decoded(level, Self::decode, scratch, test)
    }

    /// The absolute and the relative difference, as torch's message gives them.
    fn differences(actual: Self::Value, expected: Self::Value) -> (Self::Absolute, Self::Relative);

    /// An `atol` at which two finite values are close, at this rule's `rtol`: the least, but for a
    /// rounding error. It is not positive if they need none, and not finite if none will do.
    fn shortfall(&self, actual: Self::Value, expected: Self::Value) -> Self::Shortfall;

    /// Rounds an `atol` up to a value that the rule does not round any further.
    fn representable(atol: f64) -> f64;

    fn magnitudes(absolute: Self::Absolute, relative: Self::Relative) -> (Magnitude, Magnitude);
}
