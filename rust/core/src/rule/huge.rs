//! The rule for a float against a 64-bit integer that float64 cannot be trusted to hold.
//!
//! torch promotes the integer to the float's dtype, so `2**53 + 1` equals `float(2**53)` there.
//! Here, a pair with a *huge* integer, one beyond ±2^53, is close only if it is close once promoted
//! and its exact error is within the tolerance too. All other pairs keep the promoted rule.

use fearless_simd::{Level, dispatch};
use num_traits::AsPrimitive;

use super::integer::{round_up, to_float};
use super::real::gap;
use super::{Rule, Tolerance};
use crate::decode::Block;
use crate::precision::{Double, Float};
use crate::{Dtype, Magnitude};

/// Float64 holds every integer up to this magnitude.
const LAST_SAFE_INTEGER: u64 = 1 << f64::MANTISSA_DIGITS;

fn is_huge(integer: i128) -> bool {
    integer.unsigned_abs() > LAST_SAFE_INTEGER.into()
}

/// Whether either dtype can hold a huge integer.
#[inline]
pub(crate) fn may_be_huge(dtypes: [Dtype; 2]) -> bool {
    dtypes.iter().any(|dtype| matches!(dtype, Dtype::I64 | Dtype::U64))
}

/// Whether either block holds a huge integer.
pub(crate) fn has_huge_integers(blocks: [Block<'_>; 2]) -> bool {
    blocks.into_iter().any(|block| match block.dtype {
        Dtype::I64 => any(&block.elements(), |x: i64| x.unsigned_abs() > LAST_SAFE_INTEGER),
        Dtype::U64 => any(&block.elements(), |x: u64| x > LAST_SAFE_INTEGER),
        _ => false,
    })
}

fn any<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> bool {
    dispatch!(Level::new(), _ => values.iter().fold(false, |found, &value| found | test(value)))
}

/// The promoted rule `R`, made stricter for huge integers.
#[derive(Clone, Copy)]
pub(crate) struct Huge<R> {
    promoted: R,
    tolerance: Tolerance,
}

/// An element as it is promoted, and as it is stored.
#[derive(Clone, Copy, Default)]
pub(crate) struct Value<V> {
    promoted: V,
    /// The stored integer, or zero on the side of the floats.
    integer: i128,
    /// The stored real and imaginary parts, or zeros on the side of the integers.
    parts: [f64; 2],
}

#[derive(Default)]
pub(crate) struct Scratch<V, S> {
    values: Vec<Value<V>>,
    promoted: S,
    integers: Vec<i128>,
    parts: Vec<f64>,
}

/// The lengths of `actual - expected` and of `expected`, from the stored values.
struct Exact {
    error: f64,
    expected: f64,
}

impl Exact {
    /// None unless the pair is a huge integer and a finite float.
    #[inline(always)]
    fn of<V>(actual: &Value<V>, expected: &Value<V>) -> Option<Self> {
        let integer = actual.integer + expected.integer;
        let parts = if is_huge(actual.integer) { expected.parts } else { actual.parts };
        is_huge(integer).then(|| Self::between(integer, parts, is_huge(expected.integer)))?
    }

    #[inline(never)]
    fn between(integer: i128, [real, imaginary]: [f64; 2], expects_integer: bool) -> Option<Self> {
        // Beyond this, the integer is far less than one step of the float.
        const LARGEST_SUBTRACTED: f64 = (1_u128 << 126) as f64;
        // A float with a fraction is below 2^52, so the distance is above that, where float64 has
        // no fractions. Rounding it up to a whole number first therefore loses nothing.
        let distance = match real.abs() <= LARGEST_SUBTRACTED {
            true => round_up((integer - real.floor() as i128).max(real.ceil() as i128 - integer)),
            false => real.abs(),
        };
        let expected =
            if expects_integer { to_float::<f64>(integer).abs() } else { real.hypot(imaginary) };
        (real.is_finite() && imaginary.is_finite())
            .then(|| Self { error: distance.hypot(imaginary), expected })
    }
}

impl<R: Rule> Rule for Huge<R> {
    type Value = Value<R::Value>;
    type Shortfall = f64;
    type Scratch = Scratch<R::Value, R::Scratch>;
    type Absolute = u64;
    type Relative = u64;

    fn new(tolerance: Tolerance) -> Self {
        Self { promoted: R::new(tolerance), tolerance }
    }

    fn decode<'a>(
        level: Level,
        block: Block<'a>,
        scratch: &'a mut Self::Scratch,
    ) -> &'a [Self::Value] {
        let Scratch { values, promoted, integers, parts } = scratch;
        let promoted = R::decode(level, block, promoted).iter().copied();
        values.clear();
        if block.dtype.is_integer() {
            let stored = promoted.zip(block.integers(integers));
            values.extend(stored.map(|(promoted, &integer)| Value {
                promoted,
                integer,
                parts: [0.0; 2],
            }));
        } else {
            let stored = promoted.zip(block.complexes::<Double>(level, parts));
            values.extend(stored.map(|(promoted, &parts)| Value { promoted, integer: 0, parts }));
        }
        values
    }

    #[inline]
    fn is_finite(value: Self::Value) -> bool {
        R::is_finite(value.promoted)
    }

    #[inline]
    fn close(&self, actual: Self::Value, expected: Self::Value) -> bool {
        self.promoted.close(actual.promoted, expected.promoted)
            && Exact::of(&actual, &expected)
                .is_none_or(|exact| exact.error <= self.tolerance.allowed(exact.expected))
    }

    #[inline]
    fn clears(&self, actual: Self::Value, expected: Self::Value) -> bool {
        self.close(actual, expected)
    }

    #[inline]
    fn differences(&self, actual: Self::Value, expected: Self::Value) -> (u64, u64) {
        // A pair that torch fails too keeps torch's numbers.
        if self.promoted.close(actual.promoted, expected.promoted)
            && let Some(Exact { error, expected }) = Exact::of(&actual, &expected)
        {
            return (error.key(), (error / expected).key());
        }
        let (absolute, relative) = self.promoted.differences(actual.promoted, expected.promoted);
        let (absolute, relative) = R::magnitudes(absolute, relative);
        (absolute.to_f64().key(), relative.to_f64().key())
    }

    #[inline]
    fn shortfall(&self, actual: Self::Value, expected: Self::Value) -> f64 {
        let promoted = self.promoted.shortfall(actual.promoted, expected.promoted).as_();
        let exact = Exact::of(&actual, &expected).map_or(promoted, |Exact { error, expected }| {
            gap(error, expected * self.tolerance.rtol, error == 0.0)
        });
        // Unlike `max`, this keeps a NaN of the promoted rule, which says that no `atol` will do.
        if exact > promoted { exact } else { promoted }
    }

    fn representable(atol: f64) -> f64 {
        R::representable(atol)
    }

    fn magnitudes(absolute: u64, relative: u64) -> (Magnitude, Magnitude) {
        (Magnitude::Float(f64::from_key(absolute)), Magnitude::Float(f64::from_key(relative)))
    }
}
