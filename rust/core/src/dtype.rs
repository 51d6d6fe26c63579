//! Element types, and the type in which two of them are compared.

use crate::Minifloat;

/// The type of the elements of an array. A number in a name counts the bits of a whole element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dtype {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    /// A float of at most eight bits, stored in a byte.
    Mini(&'static Minifloat),
    F16,
    BF16,
    F32,
    F64,
    /// Two float16.
    C32,
    /// Two bfloat16.
    BC32,
    C64,
    C128,
}

use Dtype::*;

impl Dtype {
    /// Every dtype, the common ones first.
    pub fn all() -> impl Iterator<Item = Self> {
        [F32, F64, F16, BF16, I64, I32, I16, I8, U64, U32, U16, U8, Bool, C32, BC32, C64, C128]
            .into_iter()
            .chain(Minifloat::all().iter().map(Mini))
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|dtype| dtype.name() == name)
    }

    /// The name that torch, NumPy and ml_dtypes share.
    pub fn name(self) -> &'static str {
        match self {
            Bool => "bool",
            U8 => "uint8",
            U16 => "uint16",
            U32 => "uint32",
            U64 => "uint64",
            I8 => "int8",
            I16 => "int16",
            I32 => "int32",
            I64 => "int64",
            Mini(format) => format.name,
            F16 => "float16",
            BF16 => "bfloat16",
            F32 => "float32",
            F64 => "float64",
            C32 => "complex32",
            BC32 => "bcomplex32",
            C64 => "complex64",
            C128 => "complex128",
        }
    }

    /// The bytes that an element takes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            Bool | U8 | I8 | Mini(_) => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 | C32 | BC32 => 4,
            U64 | I64 | F64 | C64 => 8,
            C128 => 16,
        }
    }

    /// Whether this is an integer type or bool.
    pub fn is_integer(self) -> bool {
        matches!(self, Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, C32 | BC32 | C64 | C128)
    }

    /// The type of each part of a complex number. For a real type, that type itself.
    pub fn part(self) -> Self {
        match self {
            C32 => F16,
            BC32 => BF16,
            C64 => F32,
            C128 => F64,
            real => real,
        }
    }

    /// The dtype in which elements of these two are compared.
    ///
    /// That is torch's promotion, after widening the types in which torch cannot compute. Two
    /// integers are compared by value, so for them it is just the wider one.
    pub fn promote(self, other: Self) -> Self {
        let (one, other) = (self.with_arithmetic(), other.with_arithmetic());
        match (one.is_integer(), other.is_integer()) {
            (true, true) if one != Bool && one.size() >= other.size() => one,
            (true, _) => other,
            (false, true) => one,
            (false, false) if one == other => one,
            (false, false) => {
                let parts = [one.part(), other.part()];
                match (one.is_complex() || other.is_complex(), parts) {
                    (true, [F16, F16]) => C32,
                    (true, _) if parts.contains(&F64) => C128,
                    (true, _) => C64,
                    (false, _) if parts.contains(&F64) => F64,
                    (false, _) => F32,
                }
            }
        }
    }

    /// This type, or a wider one if torch cannot compute in it.
    fn with_arithmetic(self) -> Self {
        match self {
            Mini(_) => F32,
            BC32 => C64,
            other => other,
        }
    }
}
