//! The exact rule that says when two elements are close, and its screen, for each family of dtypes.
//!
//! The exact rule rounds wherever torch does. In bfloat16, at `rtol = 0.0155` and `atol = 0`:
//!
//! ```text
//! expected = 1.0    actual = 1.015625    error = 0.015625
//! allowed  = 0.0155, rounded to bfloat16 = 0.01550293: a mismatch
//! ```
//!
//! At `rtol = 0.0156` the pair is close, since `allowed` rounds up to 0.015625. The screen saves
//! the cost of rounding by using a slightly smaller tolerance, 0.01548 here. It cannot clear this
//! pair, and leaves it to the exact rule.
//!
//! A rule is scalar code without branches. It is inlined into loops that are compiled once for each
//! SIMD level, so `&` and `|` stand where `&&` and `||` would.

mod complex;
mod huge;
mod integer;
pub(crate) mod margins;
mod real;
mod tolerance;

use fearless_simd::Level;

pub(crate) use complex::Complex;
pub(crate) use huge::{Huge, has_huge_integers, may_be_huge};
pub(crate) use integer::{Integer, to_float};
pub(crate) use real::Real;
pub use tolerance::Tolerance;

use crate::decode::Block;
use crate::pairs::{Group, Pairs};
use crate::precision::Float;
use crate::{Dtype, Magnitude};

/// Evaluates an expression with the rule for two dtypes, whose type differs from case to case.
///
/// `with_rule!(for blocks, …)` takes two blocks in place of their dtypes. It spares them the slow
/// rule [`Huge`] unless they do hold a huge integer.
macro_rules! with_rule {
    (for $blocks:expr, $tolerance:expr, $rule:ident => $body:expr) => {{
        let blocks = $blocks;
        let dtypes = [blocks[0].dtype, blocks[1].dtype];
        with_rule!(@choose dtypes, $crate::rule::has_huge_integers(blocks), $tolerance, $rule => $body)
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

/// A tolerance, applied in the arithmetic of one dtype.
pub(crate) trait Rule: Copy {
    /// A decoded element. Its default is zero.
    type Value: Copy + Default;
    /// The buffer that `decode` may fill.
    type Scratch: Default;
    /// An absolute difference, in a form that orders as an integer does.
    type Absolute: Copy + Default + Ord;
    /// A relative difference, in such a form.
    type Relative: Copy + Default + Ord;
    /// The float in which `shortfall` is computed.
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

    /// Whether a pair is close, by the exact rule.
    fn close(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// Whether a pair is certainly close. This screen is cheaper than `close` and may miss a close
    /// pair, but it must never clear one that `close` fails.
    fn clears(&self, actual: Self::Value, expected: Self::Value) -> bool;

    /// A part of `clears` that is cheaper still, since it need not clear equal values such as two
    /// infinities. A rule that has no such part clears nothing by it.
    #[inline(always)]
    fn clears_by_error(&self, _actual: Self::Value, _expected: Self::Value) -> bool {
        false
    }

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
    fn differences(
        &self,
        actual: Self::Value,
        expected: Self::Value,
    ) -> (Self::Absolute, Self::Relative);

    /// The least `atol`, but for a rounding error, at which two finite values are close at this
    /// rule's `rtol`. It is not positive if they need none, and not finite if none will do.
    fn shortfall(&self, actual: Self::Value, expected: Self::Value) -> Self::Shortfall;

    /// Rounds an `atol` up to a value that the rule does not round any further.
    fn representable(atol: f64) -> f64;

    /// The results of `differences`, as numbers.
    fn magnitudes(absolute: Self::Absolute, relative: Self::Relative) -> (Magnitude, Magnitude);
}
