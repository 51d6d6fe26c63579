//! A fit finds the oracle's misfits, at every SIMD level and thread count.

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tensorclose_core::{Dtype, Execution, Fit, Guess, Layout, Misfits, View};

use crate::arrays::{Array, below, encode, pick, random_number, random_options};
use crate::oracle::parts;
use crate::properties::{config, random_dtypes, rng};
use crate::{levels, patterns};

/// The bits of the fraction and the least normal exponent of some floats.
pub const FORMATS: [(u8, i16); 6] =
    [(2, -14), (3, -6), (7, -126), (10, -14), (22, -126), (23, -126)];

fn prediction(guess: Guess, expected: f64) -> f64 {
    let rounded = match guess.rounding {
        Some((fraction_bits, least_exponent)) if expected.is_finite() => {
            let exponent =
                ((expected.abs().to_bits() >> 52) as i32 - 1023).max(least_exponent.into());
            let step = 2_f64.powi(exponent - i32::from(fraction_bits));
            (expected / step).round_ties_even() * step
        }
        _ => expected,
    };
    guess.scale * rounded + guess.offset
}

fn misfits(guess: Guess, [actual, expected]: &[Array; 2]) -> Misfits {
    let is_complex = actual.layout.dtype().is_complex() || expected.layout.dtype().is_complex();
    let mut misfits = Misfits::default();
    for index in 0..actual.layout.numel() {
        let mut is_misfit = false;
        let pairs = parts(actual.get(index)).into_iter().zip(parts(expected.get(index)));
        for (a, e) in pairs.take(1 + usize::from(is_complex)) {
            let prediction = prediction(guess, e);
            let distance = (a - prediction).abs();
            let is_near =
                distance.is_finite() && distance <= guess.atol + guess.rtol * prediction.abs();
            if !(is_near || a == prediction || (a.is_nan() && e.is_nan())) {
                is_misfit = true;
                misfits.greatest =
                    misfits.greatest.max(if distance.is_finite() { distance } else { 0.0 });
            }
        }
        misfits.count += usize::from(is_misfit);
    }
    if guess.counts_misfits {
        misfits
    } else {
        Misfits { count: misfits.count.min(1), greatest: 0.0 }
    }
}

fn random_guess(rng: &mut TestRng) -> Guess {
    Guess {
        scale: pick(rng, &[1.0, 1.0, 1.0, 1.01, 1.0 + 1e-5, -0.3, 0.0, 1e-30, 1e30, 1e-50]),
        offset: pick(rng, &[0.0, 0.0, 0.0, 0.1, -1000.1, 1e-37, 1e39]),
        rounding: (below(rng, 3) == 0).then(|| pick(rng, &FORMATS)),
        rtol: pick(rng, &[0.0, 0.0, 1e-7, 4.8e-7, 1e-5, 0.03, 5.0, f64::INFINITY]),
        atol: pick(rng, &[0.0, 0.0, 1e-42, 1e-36, 1e-5, 0.1, 1e30]),
        counts_misfits: below(rng, 3) > 0,
    }
}

pub fn check(arrays: &[Array; 2], guesses: &[Guess]) -> Result<(), TestCaseError> {
    let wanted: Vec<_> = guesses.iter().map(|&guess| misfits(guess, arrays)).collect();
    let fit = Fit::new(arrays[0].view(), arrays[1].view(), guesses).unwrap();
    for (level, threads) in levels().into_iter().zip([1, 2, 5].into_iter().cycle()) {
        let found =
            fit.run(Execution { level, bytes_per_thread: 1, ..Execution::new(threads) }).unwrap();
        prop_assert_eq!(
            &found,
            &wanted,
            "{:?}",
            (level, &arrays[0].layout, &arrays[1].layout, guesses)
        );
    }
    Ok(())
}

/// Rounding is meant for values far from the end of float64's range.
pub fn can_round(expected: &Array) -> bool {
    let has_finite_part = |index| parts(expected.get(index)).iter().any(|part| part.is_normal());
    (0..expected.layout.numel()).all(|index| expected.is_moderate(index) || !has_finite_part(index))
}

fn check_random_arrays(rng: &mut TestRng) -> Result<(), TestCaseError> {
    let shapes: [&[usize]; 7] = [&[], &[0, 2], &[16], &[700], &[9, 1, 33], &[64, 48], &[520, 530]];
    let sizes = if below(rng, 100) == 0 { &shapes[6..] } else { &shapes[..6] };
    let (shape, is_dense, options) = (pick(rng, sizes), below(rng, 2) == 0, random_options(rng));
    let mut arrays = random_dtypes(rng).map(|dtype| patterns::array(rng, dtype, shape, is_dense));
    let mut guesses: Vec<_> = (0..below(rng, 7)).map(|_| random_guess(rng)).collect();
    let relation = guesses.first().map_or([1.0, 0.0], |guess| [guess.scale, guess.offset]);
    patterns::fill(rng, &mut arrays, options, relation);
    if !can_round(&arrays[1]) {
        guesses.iter_mut().for_each(|guess| guess.rounding = None);
    }
    check(&arrays, &guesses)
}

/// All pairs of the block are the same, so nothing else keeps the screen from deciding.
fn check_pair_at_the_edge(rng: &mut TestRng) -> Result<(), TestCaseError> {
    let guess = random_guess(rng);
    let dtype = pick(rng, &[Dtype::F32, Dtype::F32, Dtype::F16, Dtype::BF16]);
    let e = encode(dtype, [random_number(rng), 0.0], 0);
    let prediction = prediction(guess, parts(crate::reference::read(dtype, &e))[0]);
    let allowed = guess.atol + guess.rtol * prediction.abs();
    let edge = prediction + pick(rng, &[-1.0, 0.0, 1.0]) * allowed;
    let a = encode(Dtype::F32, [edge, 0.0], below(rng, 5) as i128 - 2);
    let arrays = [(Dtype::F32, a), (dtype, e)].map(|(dtype, bytes)| {
        let mut array = Array::new(Layout::contiguous(dtype, [256][..].into()).unwrap(), 0);
        (0..256).for_each(|index| array.set(index, bytes.clone()));
        array
    });
    check(&arrays, &[guess])
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn any_arrays_and_guesses(seed: [u8; 32]) {
        check_random_arrays(&mut rng(seed))?;
    }

    #[test]
    fn pairs_at_the_edge_of_a_guess(seed: [u8; 32]) {
        let rng = &mut rng(seed);
        (0..25).try_for_each(|_| check_pair_at_the_edge(rng))?;
    }
}

#[test]
fn a_pass_that_would_take_days_ends_when_its_guesses_are_refuted() {
    let len = 1 << 25;
    let layouts = [[1, 0], [0, 1]]
        .map(|strides| Layout::new(Dtype::U8, [len, len][..].into(), strides[..].into()).unwrap());
    let zeros = vec![0; len];
    let [rows, columns] = layouts.each_ref().map(|layout| View::new(layout, &zeros).unwrap());
    let guess = |offset| Guess {
        scale: 1.0,
        offset,
        rounding: None,
        rtol: 0.0,
        atol: 0.0,
        counts_misfits: false,
    };
    let found = Fit::new(rows, columns, &[guess(1.0), guess(2.0)]).unwrap().run(Execution::new(2));
    assert_eq!(found, Ok(vec![Misfits { count: 1, greatest: 0.0 }; 2]));
}
