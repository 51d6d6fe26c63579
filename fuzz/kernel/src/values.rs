//! A tolerance, and the values of two arrays.

use arbitrary::Arbitrary;
use tensorclose_core::Dtype;

use crate::arrays::{Array, encode};
use crate::reference::Options;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Number {
    Zero,
    Sixteenths(i16),
    PowerOfTwo(i8),
    Single(f32),
    Double(f64),
}

impl Number {
    pub fn get(self) -> f64 {
        match self {
            Self::Zero => 0.0,
            Self::Sixteenths(count) => f64::from(count) / 16.0,
            Self::PowerOfTwo(exponent) => 2_f64.powi(exponent.into()),
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    /// As a tolerance, which is neither negative nor NaN.
    pub fn limit(self) -> f64 {
        // `min` turns NaN into infinity.
        self.get().abs().min(f64::INFINITY)
    }
}

#[derive(Arbitrary, Debug)]
enum Pair {
    /// So many steps in the last place from equal.
    Near {
        expected: [Number; 2],
        steps: i8,
    },
    /// So many steps in the last place from one end of the tolerance.
    Borderline {
        expected: [Number; 2],
        steps: i8,
        is_below: bool,
    },
    Bits([u128; 2]),
}

impl Pair {
    fn bytes(&self, dtypes: [Dtype; 2], options: Options) -> [Vec<u8>; 2] {
        let (expected, steps, share) = match *self {
            Self::Near { expected, steps } => (expected, steps, None),
            Self::Borderline { expected, steps, is_below } => {
                (expected, steps, Some(if is_below { -1.0 } else { 1.0 }))
            }
            Self::Bits(bits) => {
                return [0, 1].map(|side| bits[side].to_le_bytes()[..dtypes[side].size()].to_vec());
            }
        };
        let real = expected[0].get();
        let imaginary = if dtypes[1].is_complex() { expected[1].get() } else { 0.0 };
        let allowed = options.atol + options.rtol * real.hypot(imaginary);
        let actual = share.map_or(real, |share| real + share * allowed);
        [
            encode(dtypes[0], [actual, imaginary], steps.into()),
            encode(dtypes[1], [real, imaginary], 0),
        ]
    }
}

/// Equal pairs that differ from their neighbours, so that reading the wrong element shows. Coverage
/// would not lead the fuzzer to such values. Their count is a prime, and so fits few rows.
fn ramp() -> impl Iterator<Item = Pair> {
    (1..=113).map(|value| Pair::Near { expected: [Number::Sixteenths(16 * value); 2], steps: 0 })
}

#[derive(Arbitrary, Debug)]
pub struct Values {
    rtol: Number,
    atol: Number,
    equal_nan: bool,
    integers_in_double: bool,
    rounds_atol: bool,
    /// Pairs that repeat through the arrays, before those of `ramp`.
    pattern: Vec<Pair>,
    lacks_ramp: bool,
    /// Single pairs, each with its index.
    exceptions: Vec<(u32, Pair)>,
}

impl Values {
    pub fn options(&self) -> Options {
        let Self { rtol, atol, equal_nan, integers_in_double, rounds_atol, .. } = *self;
        Options {
            rtol: rtol.limit(),
            atol: atol.limit(),
            equal_nan,
            integers_in_double,
            rounds_atol,
        }
    }

    pub fn fill(&self, arrays: &mut [Array; 2]) {
        let (numel, dtypes) =
            (arrays[0].layout.numel(), arrays.each_ref().map(|array| array.layout.dtype()));
        let bytes = |pair: &Pair| pair.bytes(dtypes, self.options());
        let mut pattern: Vec<_> = self.pattern.iter().map(bytes).collect();
        if !self.lacks_ramp {
            pattern.extend(ramp().take(numel).map(|pair| bytes(&pair)));
        }
        let exceptions = self
            .exceptions
            .iter()
            .filter_map(|(index, pair)| Some(((*index as usize).checked_rem(numel)?, bytes(pair))));
        for (index, pair) in (0..numel).zip(pattern.into_iter().cycle()).chain(exceptions) {
            arrays.iter_mut().zip(pair).for_each(|(array, bytes)| array.set(index, bytes));
        }
    }
}
