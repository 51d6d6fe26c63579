//! Floats of at most eight bits, stored one to a byte.

use crate::precision::power_of_two;

/// A format, described by what each of the 256 bytes means.
pub struct Minifloat {
    pub(crate) name: &'static str,
    /// The value of each byte.
    pub(crate) values: [f32; 256],
    /// The bytes that are NaN or infinite.
    nonfinite: ByteSet,
    /// The bit that holds the sign. In a format without a sign it is 256, which no byte has.
    pub(crate) sign_bit: u32,
}

/// The bytes whose bits under `mask` lie in `first..=last`.
#[derive(Clone, Copy)]
struct ByteSet {
    mask: u8,
    first: u8,
    last: u8,
}

impl ByteSet {
    const NONE: Self = Self { mask: 0, first: 1, last: 1 };

    #[inline(always)]
    const fn contains(self, byte: u8) -> bool {
        (byte & self.mask).wrapping_sub(self.first) <= self.last - self.first
    }
}

/// What a format gives up for its NaN and infinities.
#[derive(Clone, Copy)]
enum Specials {
    /// The top exponent holds the infinities and NaN.
    Ieee,
    /// The greatest magnitude is NaN.
    Top,
    /// Negative zero is NaN.
    NegativeZero,
    /// There is no sign, and the last byte is NaN.
    Unsigned,
    None,
}

/// Each with its bits of exponent, its bits of fraction and its bias, as ml_dtypes defines them.
static FORMATS: [Minifloat; 12] = [
    Minifloat::new("float8_e3m4", 3, 4, 3, Specials::Ieee),
    Minifloat::new("float8_e4m3", 4, 3, 7, Specials::Ieee),
    Minifloat::new("float8_e4m3b11fnuz", 4, 3, 11, Specials::NegativeZero),
    Minifloat::new("float8_e4m3fn", 4, 3, 7, Specials::Top),
    Minifloat::new("float8_e4m3fnuz", 4, 3, 8, Specials::NegativeZero),
    Minifloat::new("float8_e5m2", 5, 2, 15, Specials::Ieee),
    Minifloat::new("float8_e5m2fnuz", 5, 2, 16, Specials::NegativeZero),
    Minifloat::new("float8_e5m3fnu", 5, 3, 15, Specials::Unsigned),
    Minifloat::new("float8_e8m0fnu", 8, 0, 127, Specials::Unsigned),
    Minifloat::new("float6_e2m3fn", 2, 3, 1, Specials::None),
    Minifloat::new("float6_e3m2fn", 3, 2, 3, Specials::None),
    Minifloat::new("float4_e2m1fn", 2, 1, 1, Specials::None),
];

impl Minifloat {
    /// Every format that torch or ml_dtypes has.
    pub fn all() -> &'static [Self] {
        &FORMATS
    }

    pub fn value(&self, byte: u8) -> f32 {
        self.values[usize::from(byte)]
    }

    /// Whether a byte is neither NaN nor infinite. Unlike a look-up in `values`, this vectorizes.
    #[inline(always)]
    pub(crate) fn is_finite(&self, byte: u8) -> bool {
        !self.nonfinite.contains(byte)
    }

    /// The number of representable values from zero to a finite value, with its sign.
    #[inline(always)]
    pub(crate) fn ordinal(&self, byte: u8) -> i16 {
        let (bits, sign_bit) = (i16::from(byte), self.sign_bit as i16);
        if bits >= sign_bit { -(bits & (sign_bit - 1)) } else { bits }
    }

    const fn new(
        name: &'static str,
        exponent_bits: u32,
        fraction_bits: u32,
        bias: i32,
        specials: Specials,
    ) -> Self {
        let sign_bit = 1 << (exponent_bits + fraction_bits);
        let infinity = sign_bit - (1 << fraction_bits);
        let nonfinite = match specials {
            Specials::Ieee => ByteSet { mask: 0x7f, first: infinity as u8, last: 0x7f },
            Specials::Top => ByteSet { mask: 0x7f, first: 0x7f, last: 0x7f },
            Specials::NegativeZero => ByteSet { mask: 0xff, first: 0x80, last: 0x80 },
            Specials::Unsigned => ByteSet { mask: 0xff, first: 0xff, last: 0xff },
            Specials::None => ByteSet::NONE,
        };
        let mut values = [0.0; 256];
        let mut byte = 0;
        while byte < 256 {
            let magnitude = match byte % sign_bit {
                bits if bits == infinity && matches!(specials, Specials::Ieee) => f32::INFINITY,
                _ if nonfinite.contains(byte as u8) => f32::NAN,
                bits => finite_magnitude(bits, fraction_bits, bias),
            };
            let is_negative = byte >= sign_bit && !magnitude.is_nan();
            values[byte as usize] = if is_negative { -magnitude } else { magnitude };
            byte += 1;
        }
        Self { name, values, nonfinite, sign_bit }
    }
}

/// The value of the bits below the sign.
const fn finite_magnitude(bits: u32, fraction_bits: u32, bias: i32) -> f32 {
    let one = 1 << fraction_bits;
    let (significand, exponent) = match bits >> fraction_bits {
        // A format without a fraction has no subnormals, and no zero.
        0 if fraction_bits > 0 => (bits, 1),
        exponent => (one + bits % one, exponent as i32),
    };
    let scale = power_of_two(exponent - bias - fraction_bits as i32);
    (significand as f64 * scale) as f32
}

impl PartialEq for Minifloat {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl std::fmt::Debug for Minifloat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}
