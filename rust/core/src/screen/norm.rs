//! The screen for `max_rel_l2`.

use std::ops::AddAssign;

use fearless_simd::Level;

use crate::decode::Block;
use crate::precision::{Double, power_of_two};

/// The share of the limit that is given up, to cover the roundings here and in a measurement.
const MARGIN: f64 = 1e-4;
/// A sum of squares from here up has lost nothing that matters to underflow.
const LEAST_SUM: f64 = power_of_two(-900);

/// The sums of `(actual - expected)²` and of `expected²`.
#[derive(Clone, Copy, Default)]
pub(super) struct Squares {
    errors: f64,
    expected: f64,
}

impl AddAssign for Squares {
    fn add_assign(&mut self, other: Self) {
        self.errors += other.errors;
        self.expected += other.expected;
    }
}

impl Squares {
    /// Whether the relative L2 error is certainly at most `limit`.
    pub fn are_within(self, limit: f64) -> bool {
        if self.errors == 0.0 {
            return limit >= 0.0;
        }
        self.errors.is_finite()
            && (LEAST_SUM..f64::INFINITY).contains(&self.expected)
            && self.errors.sqrt() / self.expected.sqrt() <= limit * (1.0 - MARGIN)
    }

    /// The sums over the finite pairs of a block.
    pub fn of(
        level: Level,
        blocks: [Block<'_>; 2],
        [actual, expected]: &mut [Vec<f64>; 2],
    ) -> Self {
        let parts = 1 + usize::from(blocks.iter().any(|block| block.dtype.is_complex()));
        let [actual, expected] =
            [(blocks[0], actual), (blocks[1], expected)].map(|(block, scratch)| match parts {
                1 => block.reals::<Double>(level, scratch),
                _ => block.complexes::<Double>(level, scratch).as_flattened(),
            });
        for (block, values) in blocks.iter().zip([actual, expected]) {
            if block.dtype.is_integer() && values.iter().any(|x| x.abs() >= power_of_two(53)) {
                return Self { errors: f64::INFINITY, expected: 0.0 };
            }
        }
        let (mut sums, mut differs) = (Self::default(), false);
        for (a, e) in actual.chunks(parts).zip(expected.chunks(parts)) {
            if a.iter().chain(e).all(|part| part.is_finite()) {
                for (a, e) in a.iter().zip(e) {
                    sums += Self { errors: (a - e) * (a - e), expected: e * e };
                    differs |= a != e;
                }
            }
        }
        Self { errors: if differs { sums.errors + LEAST_SUM } else { 0.0 }, ..sums }
    }
}
