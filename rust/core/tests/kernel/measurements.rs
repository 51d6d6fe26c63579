//! A measurement gives the oracle's metrics, and the same bits however it runs.

use half::{bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tensorclose_core::{
    Criteria, Dtype, Execution, Frame, Layout, Magnitude, Measurement, Metrics, Tolerance, View,
    Wide, measure,
};

use crate::arrays::{Array, below, pick, random_options, tolerance};
use crate::oracle::{self, Exact, Pair};
use crate::properties::{config, random_dtypes, rng};
use crate::reference::{self, Options, Value};
use crate::{levels, patterns};

pub struct Leaf {
    pub arrays: [Array; 2],
    pub mask: Option<Array>,
    pub options: Options,
    pub criteria: Criteria,
    pub frame: Frame,
}

impl Leaf {
    fn random(rng: &mut TestRng, shape: &[usize]) -> Self {
        let dtypes = match below(rng, 2) {
            0 => [pick(rng, &[Dtype::F32, Dtype::BF16, Dtype::F16]); 2],
            _ => random_dtypes(rng),
        };
        let (options, is_dense) = (random_options(rng), below(rng, 2) == 0);
        let mut arrays = dtypes.map(|dtype| patterns::array(rng, dtype, shape, is_dense));
        let relation = [
            pick(rng, &[1.0, 1.0, 1.0, 1.0, 1.01, 2.0, -1.0, 0.0]),
            pick(rng, &[0.0, 0.0, 0.0, 1.0]),
        ];
        patterns::fill(rng, &mut arrays, options, relation);

        let mut mask =
            (below(rng, 4) == 0).then(|| patterns::array(rng, Dtype::Bool, shape, is_dense));
        if let Some(mask) = &mut mask {
            let bytes =
                pick(rng, &[&[0, 1][..], &[0, 1, 1, 2, 255], &[1], &[0], &[0, 0, 0, 0, 128]]);
            (0..mask.layout.numel()).for_each(|index| mask.set(index, vec![pick(rng, bytes)]));
        }
        let has_bits = dtypes[0] == dtypes[1];
        let criteria = match below(rng, 4) {
            0 => Criteria {
                enforces_tolerance: below(rng, 2) == 0,
                bitwise: has_bits && below(rng, 4) == 0,
                max_ulps: (has_bits && below(rng, 2) == 0)
                    .then(|| pick(rng, &[0, 1, 300, 1 << 32])),
                max_mismatches: Some(3),
                ..Criteria::of(tolerance(options))
            },
            _ => Criteria::of(tolerance(options)),
        };
        let mut margins =
            || -> Vec<_> { shape.iter().map(|_| pick(rng, &[0, 0, 0, 1, 50])).collect() };
        let (origin, beyond) = (margins(), margins());
        let whole = (0..shape.len())
            .map(|dimension| origin[dimension] + shape[dimension] + beyond[dimension]);
        let frame = Frame { shape: whole.collect(), origin: origin[..].into() };
        Self { arrays, mask, options, criteria, frame }
    }

    /// Two dense arrays of one dimension, under a tolerance alone.
    fn of(sides: [(Dtype, Vec<Vec<u8>>); 2], rtol: f64, atol: f64) -> Self {
        let len = sides[0].1.len();
        let arrays = sides.map(|(dtype, elements)| {
            let mut array = Array::new(Layout::contiguous(dtype, [len][..].into()).unwrap(), 0);
            elements.into_iter().enumerate().for_each(|(index, bytes)| array.set(index, bytes));
            array
        });
        let options =
            Options { rtol, atol, equal_nan: false, integers_in_double: false, rounds_atol: true };
        let frame = Frame { shape: [len][..].into(), origin: [0][..].into() };
        Self { arrays, mask: None, options, criteria: Criteria::of(tolerance(options)), frame }
    }

    fn measurement(&self) -> Measurement<'_> {
        let (views, mask) =
            (self.arrays.each_ref().map(Array::view), self.mask.as_ref().map(Array::view));
        Measurement::new(views, mask, self.criteria, Some(self.frame.clone())).unwrap()
    }

    fn check(&self, metrics: &Metrics) -> Result<(), TestCaseError> {
        let [actual, expected] = &self.arrays;
        let case = (&actual.layout, &expected.layout, self.criteria, self.mask.is_some());
        let is_kept =
            |&index: &usize| self.mask.as_ref().is_none_or(|mask| mask.bytes(index) != [0]);
        let pair = |index| Pair::new(&self.arrays, index, self.options, self.criteria);
        let pairs: Vec<_> = (0..actual.layout.numel()).filter(is_kept).map(pair).collect();
        prop_assert_eq!(
            Exact::from(metrics),
            oracle::exact(&pairs, actual, &self.frame),
            "{:?}",
            case
        );
        prop_assert_eq!(oracle::check_sums(&pairs, metrics.sums), [true; 5], "{:?}", case);

        let promoted = actual.layout.dtype().promote(expected.layout.dtype());
        let summarize = || {
            reference::summarize(
                promoted,
                pairs.iter().map(|pair| pair.values.into()),
                self.options,
            )
        };
        let has_summary = self.mask.is_none() && self.criteria.max_mismatches.is_none();
        prop_assert_eq!(metrics.summary, has_summary.then(summarize), "{:?}", case);

        let finite: Vec<_> = pairs.iter().filter(|pair| pair.is_finite()).collect();
        prop_assert_eq!(metrics.needed_atol, self.greatest_lone_atol(&finite), "{:?}", case);
        let raised = Options { atol: metrics.needed_atol, ..self.options };
        let is_close = |pair: &&Pair| {
            reference::mismatch(promoted, pair.values[0], pair.values[1], raised).is_none()
        };
        prop_assert!(raised.atol.is_infinite() || finite.iter().all(is_close), "{:?}", case);
        Ok(())
    }

    /// The greatest `needed_atol` of these pairs as leaves of their own, where no record hides one.
    fn greatest_lone_atol(&self, pairs: &[&Pair]) -> f64 {
        let layouts = self
            .arrays
            .each_ref()
            .map(|array| Layout::contiguous(array.layout.dtype(), [][..].into()).unwrap());
        let alone = |pair: &&Pair| {
            let bytes = self.arrays.each_ref().map(|array| array.bytes(pair.index));
            let views = [0, 1].map(|side| View::new(&layouts[side], &bytes[side]).unwrap());
            let criteria = Criteria { enforces_tolerance: false, ..self.criteria };
            measure(&[Measurement::new(views, None, criteria, None).unwrap()], Execution::new(1))
                .unwrap()[0]
                .needed_atol
        };
        pairs.iter().map(alone).fold(0.0, f64::max)
    }
}

/// Checks leaves that are measured in one call, and returns their metrics.
pub fn check(leaves: &[Leaf]) -> Result<Vec<Metrics>, TestCaseError> {
    let measurements: Vec<_> = leaves.iter().map(Leaf::measurement).collect();
    let all = measure(&measurements, Execution::new(1)).unwrap();
    leaves.iter().zip(&all).try_for_each(|(leaf, metrics)| leaf.check(metrics))?;
    for (level, threads) in levels().into_iter().zip([2, 3, 5].into_iter().cycle()) {
        let execution = Execution { level, bytes_per_thread: 1, ..Execution::new(threads) };
        prop_assert_eq!(&measure(&measurements, execution).unwrap(), &all, "{:?}", level);
    }
    Ok(all)
}

fn check_random(seed: [u8; 32], count: usize, shapes: &[&[usize]]) -> Result<(), TestCaseError> {
    let rng = &mut rng(seed);
    let leaf = |_| {
        let shape = pick(rng, shapes);
        Leaf::random(rng, shape)
    };
    check(&(0..count).map(leaf).collect::<Vec<_>>()).map(drop)
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn small_leaves(seed: [u8; 32]) {
        let shapes: [&[usize]; 9] =
            [&[], &[0, 2], &[1, 1], &[3], &[16], &[71], &[8, 8], &[3, 1, 5, 2], &[130]];
        check_random(seed, 4, &shapes)?;
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn leaves_of_several_blocks(seed: [u8; 32]) {
        let shapes: [&[usize]; 6] =
            [&[9001], &[3, 2100], &[9, 25, 33], &[2500, 3], &[6200, 1], &[100, 70]];
        check_random(seed, 1, &shapes)?;
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn leaves_of_several_tasks(seed: [u8; 32]) {
        check_random(seed, 1, &[&[300_001], &[523, 611], &[3, 70, 33, 41], &[100_001, 3]])?;
    }
}

/// Each finite `expected`, against the values of `actual` round both ends of its tolerance.
#[test]
fn every_half_float_at_the_edge_of_its_tolerance() {
    for dtype in [Dtype::F16, Dtype::BF16] {
        let value = |bits: u16| oracle::parts(reference::read(dtype, &bits.to_le_bytes()))[0];
        let nearest = |value| {
            if dtype == Dtype::F16 {
                f16::from_f64(value).to_bits()
            } else {
                bf16::from_f64(value).to_bits()
            }
        };
        for (rtol, atol) in
            [(1e-3, 1e-5), (0.016, 1e-5), (0.02, 0.02), (0.3, 0.0), (0.0, 0.01), (3.0, 1e-7)]
        {
            let (mut actual, mut expected) = (Vec::new(), Vec::new());
            for e in (0..=u16::MAX)
                .filter(|&e| value(e).abs() < if dtype == Dtype::F16 { 1e4 } else { 1e37 })
            {
                let edges = [-1.0, 1.0]
                    .map(|sign| nearest(value(e) + sign * (atol + rtol * value(e).abs())));
                for a in edges.into_iter().flat_map(|edge| [edge.wrapping_sub(1), edge, edge + 1]) {
                    // Equal pairs keep those in doubt too few to send the whole block to the rule.
                    actual.extend([a].into_iter().chain([e; 15]));
                    expected.extend([e; 16]);
                }
            }
            let options = Options {
                rtol,
                atol,
                equal_nan: false,
                integers_in_double: false,
                rounds_atol: true,
            };
            let fails = |(&a, &e)| {
                reference::mismatch(
                    dtype,
                    Value::Parts(value(a), 0.0),
                    Value::Parts(value(e), 0.0),
                    options,
                )
                .is_some()
            };
            let mismatches =
                actual.iter().zip(&expected).step_by(16).filter(|&pair| fails(pair)).count();
            let layout = Layout::contiguous(dtype, [actual.len()][..].into()).unwrap();
            let views = [&actual, &expected]
                .map(|side| View::new(&layout, bytemuck::cast_slice(side)).unwrap());
            let leaf =
                [Measurement::new(views, None, Criteria::of(tolerance(options)), None).unwrap()];
            for level in levels() {
                let metrics = measure(&leaf, Execution { level, ..Execution::new(1) }).unwrap();
                assert_eq!(metrics[0].mismatches, mismatches, "{dtype:?} {options:?} {level:?}");
            }
        }
    }
}

#[test]
fn a_huge_integer_differs_from_the_float_that_it_rounds_to() {
    let integers = (Dtype::I64, vec![((1_i64 << 53) + 1).to_le_bytes().into()]);
    let floats = (Dtype::F64, vec![2_f64.powi(53).to_le_bytes().into()]);
    for metrics in check(&[
        Leaf::of([integers.clone(), floats.clone()], 0.0, 0.0),
        Leaf::of([floats, integers], 0.0, 0.0),
    ])
    .unwrap()
    {
        assert_eq!(
            (metrics.mismatches, metrics.max_abs.unwrap().value),
            (1, Magnitude::Float(1.0))
        );
    }
}

#[test]
fn the_sums_give_a_scale_that_is_close_to_one() {
    let rng = &mut rng([0; 32]);
    let expected: Vec<_> = (0..1 << 20).map(|_| patterns::noise(rng) as f32).collect();
    let actual: Vec<_> = expected.iter().map(|&e| (f64::from(e) * (1.0 + 1e-5)) as f32).collect();
    let layout = Layout::contiguous(Dtype::F32, [actual.len()][..].into()).unwrap();
    let views =
        [&actual, &expected].map(|side| View::new(&layout, bytemuck::cast_slice(side)).unwrap());
    let criteria = Criteria::of(Tolerance::new(0.0, 0.0, false).unwrap());
    let sums =
        measure(&[Measurement::new(views, None, criteria, None).unwrap()], Execution::new(1))
            .unwrap()[0]
            .sums;
    let plain = |wide: Wide| wide.value * 2_f64.powi(wide.exponent);
    let excess = plain(sums.product) / plain(sums.squared_expected) - 1.0;
    assert!((excess / 1e-5 - 1.0).abs() < 1e-4, "{excess}");
}
