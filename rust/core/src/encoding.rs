//! What the stored bits of each dtype say without being decoded: finiteness, and distance in steps.
//!
//! A *step* leads from one representable value to the next: it is 1 for an integer, and one ULP
//! for a float. A float stores a sign and a magnitude, and the magnitude, read as an integer,
//! counts the steps from zero. So the *ordinal* `±magnitude` numbers all finite floats in order,
//! with both zeros at 0, and two floats are as many steps apart as their ordinals differ. In
//! bfloat16:
//!
//! ```text
//! value     -1.0   -0.0    0.0    1.0   1.0078125    inf
//! bits      bf80   8000   0000   3f80        3f81   7f80
//! ordinal  -3f80      0      0   3f80        3f81   7f80
//! ```

use bytemuck::Pod;
use num_traits::{Bounded, NumCast, PrimInt, Unsigned};

use crate::Minifloat;

/// The way in which a dtype stores its values.
pub(crate) trait Encoding: Copy {
    type Bits: Pod + Default + Eq;
    /// The narrowest type that holds every distance, so that a vector holds as many as it can.
    type Steps: PrimInt + Unsigned + Into<u64>;

    /// Whether a value is neither NaN nor infinite.
    fn is_finite(self, bits: Self::Bits) -> bool;

    /// The number of steps between two finite values.
    fn steps(self, one: Self::Bits, other: Self::Bits) -> Self::Steps;

    /// The same for two values that are not on opposite sides of zero, which can be quicker.
    #[inline(always)]
    fn steps_on_one_side(self, one: Self::Bits, other: Self::Bits) -> Self::Steps {
        self.steps(one, other)
    }
}

/// A limit in the type of the distances. If it is too large for that, none exceeds it either way.
pub(crate) fn saturated<E: Encoding>(limit: u64) -> E::Steps {
    NumCast::from(limit).unwrap_or_else(E::Steps::max_value)
}

/// Integers with the width of the unsigned type `T`.
#[derive(Clone, Copy)]
pub(crate) struct Integers<T> {
    /// The sign bit, or zero for an unsigned dtype. Flipping it shifts signed values into the
    /// unsigned range, and keeps their distances.
    pub sign_bit: T,
}

impl<T: Pod + Default + PrimInt + Unsigned + Into<u64>> Encoding for Integers<T> {
    type Bits = T;
    type Steps = T;

    #[inline(always)]
    fn is_finite(self, _: T) -> bool {
        true
    }

    #[inline(always)]
    fn steps(self, one: T, other: T) -> T {
        let (one, other) = (one ^ self.sign_bit, other ^ self.sign_bit);
        one.max(other) - one.min(other)
    }
}

/// IEEE floats with the width of the signed type `T`.
#[derive(Clone, Copy)]
pub(crate) struct Floats<T> {
    /// The bits of infinity. Every greater magnitude is a NaN.
    infinity: T,
}

pub(crate) const F16: Floats<i16> = Floats { infinity: 0x7c00 };
pub(crate) const BF16: Floats<i16> = Floats { infinity: 0x7f80 };
pub(crate) const F32: Floats<i32> = Floats { infinity: f32::INFINITY.to_bits() as i32 };
pub(crate) const F64: Floats<i64> = Floats { infinity: f64::INFINITY.to_bits() as i64 };

macro_rules! floats {
    ($($bits:ty => $steps:ty),*) => {$(
        impl Encoding for Floats<$bits> {
            type Bits = $bits;
            type Steps = $steps;

            #[inline(always)]
            fn is_finite(self, bits: $bits) -> bool {
                bits & <$bits>::MAX < self.infinity
            }

            #[inline(always)]
            fn steps(self, one: $bits, other: $bits) -> $steps {
                let ordinal = |bits| if bits < 0 { <$bits>::MIN.wrapping_sub(bits) } else { bits };
                ordinal(one).abs_diff(ordinal(other))
            }

            #[inline(always)]
            fn steps_on_one_side(self, one: $bits, other: $bits) -> $steps {
                ((one & <$bits>::MAX) - (other & <$bits>::MAX)).unsigned_abs()
            }
        }
    )*};
}
floats!(i16 => u16, i32 => u32, i64 => u64);

impl Encoding for &Minifloat {
    type Bits = u8;
    type Steps = u16;

    #[inline(always)]
    fn is_finite(self, bits: u8) -> bool {
        Minifloat::is_finite(self, bits)
    }

    #[inline(always)]
    fn steps(self, one: u8, other: u8) -> u16 {
        self.ordinal(one).abs_diff(self.ordinal(other))
    }
}

/// Complex numbers, which are as far apart as their further parts.
#[derive(Clone, Copy)]
pub(crate) struct Complexes<E>(pub E);

impl<E: Encoding> Encoding for Complexes<E> {
    type Bits = [E::Bits; 2];
    type Steps = E::Steps;

    #[inline(always)]
    fn is_finite(self, [real, imaginary]: Self::Bits) -> bool {
        self.0.is_finite(real) & self.0.is_finite(imaginary)
    }

    #[inline(always)]
    fn steps(self, one: Self::Bits, other: Self::Bits) -> E::Steps {
        self.0.steps(one[0], other[0]).max(self.0.steps(one[1], other[1]))
    }
}

/// Evaluates an expression with the encoding of a dtype, whose type differs from case to case.
macro_rules! with_encoding {
    ($dtype:expr, $encoding:ident => $body:expr) => {{
        use $crate::Dtype;
        use $crate::encoding::{BF16, Complexes, F16, F32, F64, Integers};

        macro_rules! apply {
            ($value:expr) => {{
                let $encoding = $value;
                $body
            }};
        }
        match $dtype {
            // Any byte but 0 is true, so two bools are never further apart than their bytes.
            Dtype::Bool | Dtype::U8 => apply!(Integers { sign_bit: 0_u8 }),
            Dtype::U16 => apply!(Integers { sign_bit: 0_u16 }),
            Dtype::U32 => apply!(Integers { sign_bit: 0_u32 }),
            Dtype::U64 => apply!(Integers { sign_bit: 0_u64 }),
            Dtype::I8 => apply!(Integers { sign_bit: i8::MIN as u8 }),
            Dtype::I16 => apply!(Integers { sign_bit: i16::MIN as u16 }),
            Dtype::I32 => apply!(Integers { sign_bit: i32::MIN as u32 }),
            Dtype::I64 => apply!(Integers { sign_bit: i64::MIN as u64 }),
            Dtype::Mini(format) => apply!(format),
            Dtype::F16 => apply!(F16),
            Dtype::BF16 => apply!(BF16),
            Dtype::F32 => apply!(F32),
            Dtype::F64 => apply!(F64),
            Dtype::C32 => apply!(Complexes(F16)),
            Dtype::BC32 => apply!(Complexes(BF16)),
            Dtype::C64 => apply!(Complexes(F32)),
            Dtype::C128 => apply!(Complexes(F64)),
        }
    }};
}
pub(crate) use with_encoding;
