//! The screen gives the reference's verdict for any criteria, masks, layouts and thread counts.
//!
//! Each leaf is screened at limits that it just meets, and at limits that it just misses.

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tensorclose_core::{Criteria, Dtype, Execution, Layout, Screening, screen};

use crate::arrays::{Array, below, encode, pick, random_options, set_pair, tolerance};
use crate::levels;
use crate::properties::{config, random_dtypes, rng};
use crate::reference::{self, Options, Value};

pub struct Leaf {
    pub arrays: [Array; 2],
    pub mask: Option<Array>,
    pub options: Options,
    /// Those on single elements only.
    pub criteria: Criteria,
}

/// What the reference finds among the pairs that the mask keeps.
#[derive(Debug, Default)]
struct Truth {
    kept: usize,
    mismatches: u64,
    has_nonfinite_mismatch: bool,
    /// The norms of `actual - expected` and of `expected`, over the finite pairs.
    norms: [f64; 2],
    /// Whether a value is so large or small, or not finite, that the norm's screen may give up.
    has_extremes: bool,
}

impl Leaf {
    fn random(rng: &mut TestRng, shape: &[usize]) -> Self {
        let dtypes = random_dtypes(rng);
        let is_dense = below(rng, 3) == 0;
        let array = |rng: &mut TestRng, dtype| match is_dense {
            true => Array::new(Layout::contiguous(dtype, shape.into()).unwrap(), below(rng, 5) / 4),
            false => Array::with_random_layout(rng, dtype, shape),
        };
        let arrays = dtypes.map(|dtype| array(rng, dtype));
        let mask = (below(rng, 2) == 0).then(|| array(rng, Dtype::Bool));
        let (options, has_bits) = (random_options(rng), dtypes[0] == dtypes[1]);
        let criteria = Criteria {
            enforces_tolerance: below(rng, 3) > 0,
            bitwise: has_bits && below(rng, 6) == 0,
            max_ulps: (has_bits && below(rng, 3) == 0)
                .then(|| pick(rng, &[0, 1, 2, 300, 1 << 32, u64::MAX])),
            ..Criteria::of(tolerance(options))
        };
        let mut leaf = Self { arrays, mask, options, criteria };
        leaf.fill(rng);
        leaf
    }

    /// Ordinary values that are equal or nearly so, with borderline and special ones among them.
    fn fill(&mut self, rng: &mut TestRng) {
        let [actual, expected] = &mut self.arrays;
        let numel = actual.layout.numel();
        let (rarity, noise) =
            (pick(rng, &[3, 1 + numel / 4, 1 + numel, usize::MAX]), pick(rng, &[1, 1, 2, 4]));
        let ordinary: Vec<_> = (0..61)
            .map(|_| {
                let value = [1 + below(rng, 6), below(rng, 3)].map(|part| part as f64);
                let steps = below(rng, noise) as i128;
                (
                    encode(actual.layout.dtype(), value, steps),
                    encode(expected.layout.dtype(), value, 0),
                )
            })
            .collect();
        let mask_bytes =
            pick(rng, &[&[0, 1][..], &[0, 1, 1, 1, 2, 255], &[1], &[0, 0, 0, 0, 0, 0, 128]]);
        for index in 0..numel {
            if below(rng, rarity) == 0 {
                let share = pick(rng, &[0.0, 0.5, 1.0, 3.0]);
                set_pair(rng, [actual, expected], index, self.options, share);
            } else {
                let (a, e) = ordinary[below(rng, ordinary.len())].clone();
                actual.set(index, a);
                expected.set(index, e);
            }
            if let Some(mask) = &mut self.mask {
                mask.set(index, vec![pick(rng, mask_bytes)]);
            }
        }
    }

    fn truth(&self) -> Truth {
        let ([actual, expected], criteria) = (&self.arrays, self.criteria);
        let dtype = actual.layout.dtype();
        let promoted = dtype.promote(expected.layout.dtype());
        let is_kept =
            |&index: &usize| self.mask.as_ref().is_none_or(|mask| mask.bytes(index) != [0]);
        let is_huge = |value| matches!(value, Value::Integer(integer) if integer.abs() > 1 << 53);
        let has_huge =
            |array: &Array| (0..array.layout.numel()).any(|index| is_huge(array.get(index)));
        let mut truth =
            Truth { has_extremes: self.arrays.iter().any(has_huge), ..Truth::default() };
        for index in (0..actual.layout.numel()).filter(is_kept) {
            let (a, e, bytes) = (
                actual.get(index),
                expected.get(index),
                [actual.bytes(index), expected.bytes(index)],
            );
            let is_finite = a.is_finite() && e.is_finite();
            let is_close = reference::mismatch(promoted, a, e, self.options).is_none();
            let is_near = |limit| {
                dtype.is_integer() || reference::steps(dtype, &bytes[0], &bytes[1]) <= limit
            };
            let matches = match (criteria.bitwise, is_finite) {
                (true, _) => bytes[0] == bytes[1],
                (false, true) => {
                    (is_close || !criteria.enforces_tolerance)
                        && criteria.max_ulps.is_none_or(is_near)
                }
                (false, false) => is_close,
            };
            truth.kept += 1;
            truth.mismatches += u64::from(!matches);
            truth.has_nonfinite_mismatch |= !matches && !is_finite;
            let lengths = [reference::distance(a, e), reference::distance(e, Value::Integer(0))];
            truth.has_extremes |=
                lengths.iter().any(|length| *length != 0.0 && !(1e-12..1e12).contains(length));
            if is_finite {
                truth.norms = [0, 1].map(|side| truth.norms[side].hypot(lengths[side]));
            }
        }
        truth
    }

    /// Criteria near the leaf's limits, each with its verdict, or None where the screen may be
    /// unsure.
    fn cases(&self) -> Vec<(Criteria, Option<bool>)> {
        let (criteria, truth) = (self.criteria, self.truth());
        let is_all_dropped = truth.kept == 0 && self.arrays[0].layout.numel() > 0;
        let can_pass = !truth.has_nonfinite_mismatch && !is_all_dropped;
        let (count, share) = (truth.mismatches, truth.mismatches as f64 / truth.kept.max(1) as f64);
        let budget = |max_mismatches, max_mismatch_ratio| Criteria {
            max_mismatches,
            max_mismatch_ratio,
            ..criteria
        };
        let norm = |limit| Criteria { max_rel_l2: Some(limit), ..budget(Some(count), None) };
        let mut cases = vec![
            (criteria, Some(can_pass && count == 0)),
            (budget(Some(count), None), Some(can_pass)),
            (budget(None, Some(share)), Some(can_pass)),
        ];
        if count > 0 {
            cases.push((budget(Some(count - 1), Some(1.0)), Some(false)));
            cases.push((budget(Some(u64::MAX), Some(share.next_down())), Some(false)));
        }
        let unless_extreme = (!can_pass || !truth.has_extremes).then_some(can_pass);
        match truth.norms {
            [0.0, _] => cases.push((norm(0.0), unless_extreme)),
            [_, 0.0] => cases.push((norm(f64::INFINITY), Some(false))),
            [error, size] if (error / size).is_normal() => {
                cases.push((norm(error / size * (1.0 + 2e-4)), unless_extreme));
                // This much of the margin is left for the rounding of a measurement.
                cases.push((norm(error / size * (1.0 + 5e-5)), Some(false)));
            }
            _ => cases.push((norm(0.0), Some(false))),
        }
        cases
    }
}

/// Screens all cases of all leaves in one call.
pub fn check(leaves: &[Leaf]) -> Result<(), TestCaseError> {
    let cases: Vec<_> = leaves
        .iter()
        .flat_map(|leaf| leaf.cases().into_iter().map(move |case| (leaf, case)))
        .collect();
    let screenings: Vec<_> = cases
        .iter()
        .map(|(leaf, (criteria, _))| {
            let (views, mask) =
                (leaf.arrays.each_ref().map(Array::view), leaf.mask.as_ref().map(Array::view));
            Screening::new(views, mask, *criteria).unwrap()
        })
        .collect();
    for level in levels() {
        for threads in [1, 3] {
            let execution = Execution { level, bytes_per_thread: 1, ..Execution::new(threads) };
            for ((leaf, (criteria, wanted)), cleared) in
                cases.iter().zip(screen(&screenings, execution).unwrap())
            {
                let layouts: Vec<_> =
                    leaf.arrays.iter().chain(&leaf.mask).map(|array| &array.layout).collect();
                prop_assert!(
                    wanted.is_none_or(|wanted| wanted == cleared),
                    "{cleared} at {level:?}, {threads} threads\n{criteria:?}\n{layouts:?}\n{:?}",
                    leaf.truth()
                );
            }
        }
    }
    Ok(())
}

fn check_small_leaves(rng: &mut TestRng) -> Result<(), TestCaseError> {
    let lens = [0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 17];
    let mut leaves = Vec::new();
    for _ in 0..below(rng, 9) {
        let shape: Vec<_> = (0..below(rng, 4)).map(|_| pick(rng, &lens)).collect();
        leaves.push(Leaf::random(rng, &shape));
    }
    check(&leaves)
}

fn check_large_leaf(rng: &mut TestRng) -> Result<(), TestCaseError> {
    let shapes: [&[usize]; 7] =
        [&[8193], &[16_385], &[140_001], &[275, 151], &[3, 20, 33, 11], &[6_001, 3], &[5, 4096]];
    let shape = pick(rng, &shapes);
    check(&[Leaf::random(rng, shape)])
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn several_small_leaves(seed: [u8; 32]) {
        check_small_leaves(&mut rng(seed))?;
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_leaf_of_many_blocks_tiles_and_tasks(seed: [u8; 32]) {
        check_large_leaf(&mut rng(seed))?;
    }
}
