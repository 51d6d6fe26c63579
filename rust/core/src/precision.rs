//! The four float formats in which a comparison can compute.
//!
//! CPUs compute only in float32 and float64. Like torch, the kernel holds a float16 or bfloat16 in
//! a float32, and rounds after each operation. Rounding has no branches, so that it vectorizes.

use bytemuck::Pod;
use num_traits::{AsPrimitive, float::FloatCore};

use crate::Dtype;

/// A float that the CPU computes in.
pub(crate) trait Float: FloatCore + Pod + Default + Send + Sync + AsPrimitive<f64> {
    /// A magnitude as an integer of the same order, with all NaNs alike and greatest. The maximum
    /// of integers vectorizes, and that of floats does not.
    type Key: Copy + Default + Ord + Send;
    const DTYPE: Dtype;
    /// The bits of the significand.
    const DIGITS: u32;

    /// The key of the magnitude.
    fn key(self) -> Self::Key;
    fn from_key(key: Self::Key) -> Self;
    /// The nearest float to any number.
    fn of<T: AsPrimitive<f32> + AsPrimitive<f64>>(value: T) -> Self;
    fn with_sign_of(self, sign: Self) -> Self;
    fn hypot(self, other: Self) -> Self;
}

macro_rules! float {
    ($float:ty, $key:ty, $dtype:expr, $hypot:expr) => {
        impl Float for $float {
            type Key = $key;
            const DTYPE: Dtype = $dtype;
            const DIGITS: u32 = <$float>::MANTISSA_DIGITS;

            #[inline(always)]
            fn key(self) -> $key {
                self.abs().to_bits().min(Self::INFINITY.to_bits() + 1)
            }
            #[inline(always)]
            fn from_key(key: $key) -> Self {
                Self::from_bits(key)
            }
            #[inline(always)]
            fn of<T: AsPrimitive<f32> + AsPrimitive<f64>>(value: T) -> Self {
                value.as_()
            }
            #[inline(always)]
            fn with_sign_of(self, sign: Self) -> Self {
                self.copysign(sign)
            }
            #[inline(always)]
            fn hypot(self, other: Self) -> Self {
                $hypot(self, other)
            }
        }
    };
}

float!(f32, u32, Dtype::F32, hypot_through_double);
float!(f64, u64, Dtype::F64, f64::hypot);

/// The value of libm's `hypotf`, in a form that vectorizes.
#[inline(always)]
fn hypot_through_double(x: f32, y: f32) -> f32 {
    let (wide_x, wide_y) = (f64::from(x), f64::from(y));
    let length = (wide_x * wide_x + wide_y * wide_y).sqrt() as f32;
    if x.is_infinite() | y.is_infinite() { f32::INFINITY } else { length }
}

/// A format, held in a [`Float`] that is at least as wide.
pub(crate) trait Precision: Copy + Send + Sync + 'static {
    type Float: Float;
    const DTYPE: Dtype;
    /// The greatest finite value.
    const MAX: Self::Float;
    /// Bounds on the error of `round`: relative for normal results, absolute for subnormal ones.
    const ROUNDING_ERROR: (f64, f64) = (0.0, 0.0);

    /// Rounds a magnitude to nearest even, overflowing to infinity.
    #[inline(always)]
    fn round(magnitude: Self::Float) -> Self::Float {
        magnitude
    }

    /// Rounds a float64 magnitude in one step. Through float32, it could land on a false tie.
    fn round_double(magnitude: f64) -> Self::Float {
        Float::of(magnitude)
    }

    /// The least value of the format that is not below a magnitude.
    fn round_up(magnitude: f64) -> f64 {
        let mut raised = magnitude;
        // A step starts far below the spacing of float32, and grows so slowly that it skips no
        // value.
        let mut step = magnitude * power_of_two(-26);
        while Self::round_double(raised).as_() < magnitude {
            raised += step;
            step = (step * 1.25).max(f64::MIN_POSITIVE);
        }
        Self::round_double(raised).as_()
    }
}

/// Float64.
#[derive(Clone, Copy)]
pub(crate) struct Double;
/// Float32.
#[derive(Clone, Copy)]
pub(crate) struct Single;
/// Float16.
#[derive(Clone, Copy)]
pub(crate) struct Half;
/// Bfloat16, which is the upper half of a float32.
#[derive(Clone, Copy)]
pub(crate) struct Brain;

impl Precision for Double {
    type Float = f64;
    const DTYPE: Dtype = Dtype::F64;
    const MAX: f64 = f64::MAX;
}

impl Precision for Single {
    type Float = f32;
    const DTYPE: Dtype = Dtype::F32;
    const MAX: f32 = f32::MAX;
}

impl Half {
    /// The bits of fraction that float32 has and float16 lacks.
    pub const MISSING_BITS: u32 = 13;
}

impl Precision for Half {
    type Float = f32;
    const DTYPE: Dtype = Dtype::F16;
    const MAX: f32 = 65504.0;
    const ROUNDING_ERROR: (f64, f64) = (power_of_two(-11), power_of_two(-25));

    #[inline(always)]
    fn round(magnitude: f32) -> f32 {
        // Adding a number 2^13 times larger pushes out the bits that float16 lacks. Below 2^-14,
        // its least normal value, the spacing stays the same, and from 2^16 on everything
        // overflows.
        let exponent = (magnitude.to_bits() >> 23 & 0xff).clamp(127 - 14, 127 + 16);
        let pusher = f32::from_bits((exponent + Self::MISSING_BITS) << 23);
        let rounded = (magnitude + pusher) - pusher;
        if rounded > Self::MAX { f32::INFINITY } else { rounded }
    }

    fn round_double(magnitude: f64) -> f32 {
        Self::round(round_to_odd(magnitude))
    }
}

impl Precision for Brain {
    type Float = f32;
    const DTYPE: Dtype = Dtype::BF16;
    const MAX: f32 = f32::from_bits(0x7f7f_0000);
    const ROUNDING_ERROR: (f64, f64) = (power_of_two(-8), power_of_two(-134));

    #[inline(always)]
    fn round(magnitude: f32) -> f32 {
        let bits = magnitude.to_bits();
        // Just under half a step is added, or exactly half to an odd value, so that ties go to
        // even.
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) & 0xffff_0000;
        if magnitude.is_nan() { magnitude } else { f32::from_bits(rounded) }
    }

    fn round_double(magnitude: f64) -> f32 {
        Self::round(round_to_odd(magnitude))
    }
}

/// `2^exponent`, for an exponent in the normal range of float64.
pub(crate) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// Rounds to float32 so that an inexact result has an odd last bit. A second rounding, to fewer
/// bits, then gives what one rounding would have.
fn round_to_odd(magnitude: f64) -> f32 {
    let nearest = magnitude as f32;
    match f64::from(nearest) {
        wide if wide == magnitude || nearest.to_bits() & 1 == 1 => nearest,
        wide if wide < magnitude => nearest.next_up(),
        _ => nearest.next_down(),
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::{Brain, Half, Precision};

    #[test]
    fn rounding_agrees_with_the_half_crate() {
        let same = |one: f32, other: f32| one == other || (one.is_nan() && other.is_nan());
        // Every pattern of the upper bits, with the lower ones at, below and above each kind of
        // tie.
        for bits in
            (0..1_u32 << 19).flat_map(|upper| [0, 1, 0xfff].map(|lower| upper << 12 | lower))
        {
            let value = f32::from_bits(bits);
            assert!(same(Half::round(value), f16::from_f32(value).to_f32()), "{value:e}");
            assert!(same(Brain::round(value), bf16::from_f32(value).to_f32()), "{value:e}");
        }
    }

    #[test]
    fn a_tolerance_is_rounded_once() {
        let (half_tie, brain_tie) = (1.0 + 2_f64.powi(-11), 1.0 + 2_f64.powi(-8));
        assert_eq!(Half::round_double(half_tie), 1.0);
        assert_eq!(Half::round_double(half_tie + 1e-12), 1.0 + 2_f32.powi(-10));
        assert_eq!(Brain::round_double(brain_tie + 1e-12), 1.0 + 2_f32.powi(-7));
        assert_eq!(Half::round_double(1e100), f32::INFINITY);
    }
}
