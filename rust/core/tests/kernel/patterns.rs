//! Fills two arrays with the kinds of difference that break records in different ways.

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tensorclose_core::{Dtype, Layout};

use crate::arrays::{Array, below, encode, pick, set_pair};
use crate::reference::Options;

/// An array that is dense or has any layout, as luck has it.
pub fn array(rng: &mut TestRng, dtype: Dtype, shape: &[usize], is_dense: bool) -> Array {
    match is_dense {
        true => Array::new(Layout::contiguous(dtype, shape.into()).unwrap(), below(rng, 5) / 4),
        false => Array::with_random_layout(rng, dtype, shape),
    }
}

/// A number between -2 and 2, more often near 0.
pub fn noise(rng: &mut TestRng) -> f64 {
    [(); 2].map(|()| rng.next_u64() as i64 as f64 / 2_f64.powi(63)).iter().sum()
}

/// Sets `actual` to about `scale * expected + offset`, with a few special values among them.
pub fn fill(
    rng: &mut TestRng,
    [actual, expected]: &mut [Array; 2],
    options: Options,
    [scale, offset]: [f64; 2],
) {
    let numel = actual.layout.numel();
    let size = match expected.layout.dtype() {
        Dtype::F64 | Dtype::C128 => pick(rng, &[1.0, 1.0, 1.0, 1e-160, 1e-310, 1e160, 8e307]),
        Dtype::F16 => pick(rng, &[1.0, 1.0, 1e-6, 3e4]),
        dtype if dtype.is_integer() => pick(rng, &[5.0, 60.0, 1e4, 1e7, 1e16, 4e18]),
        _ => pick(rng, &[1.0, 1.0, 1.0, 50.0, 1e-25, 1e-39, 1.6e38]),
    };
    let (added, multiplied) =
        (pick(rng, &[0.0, 0.0, 1e-6, 0.01, 1.0]), pick(rng, &[0.0, 0.0, 1e-6, 0.01]));
    let special_rarity = pick(rng, &[1, 30, 1 + numel / 2, usize::MAX, usize::MAX]);
    let quiet_start = pick(rng, &[0, 0, numel / 2]);
    let distribution = below(rng, 7);
    for index in 0..numel {
        if below(rng, special_rarity) == 0 {
            let share = pick(rng, &[0.0, 0.5, 1.0, 1.0, 3.0]);
            set_pair(rng, [actual, expected], index, options, share);
            continue;
        }
        let e = [(); 2].map(|()| {
            size * match distribution {
                0 => index as f64 / numel as f64,
                1 => 1.0 - index as f64 / numel as f64,
                2 => below(rng, 3) as f64,
                3 => noise(rng).max(0.0),
                4 => noise(rng) * 0.5_f64.powi(below(rng, 70) as i32),
                _ => noise(rng),
            }
        });
        let a = e.map(|e| match index < quiet_start {
            true => e,
            false => {
                scale * e * (1.0 + multiplied * noise(rng)) + offset + size * added * noise(rng)
            }
        });
        actual.set(index, encode(actual.layout.dtype(), a, 0));
        expected.set(index, encode(expected.layout.dtype(), e, 0));
    }
}
