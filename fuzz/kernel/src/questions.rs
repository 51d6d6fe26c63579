//! The kernel's entry points, each with its options.

use arbitrary::Arbitrary;
use proptest::test_runner::TestCaseResult;
use tensorclose_core::{Criteria, Dims, Dtype, Frame, Guess, Scale};

use crate::arrays::{Array, encode, tolerance};
use crate::layouts::Placement;
use crate::oracle::parts;
use crate::reference::Options;
use crate::references::{baselines, criteria, guesses, measurements, properties};
use crate::values::Number;

#[derive(Arbitrary, Debug)]
pub enum Question {
    Summarize,
    Screen {
        mask: Option<Mask>,
        rule: Option<Rule>,
    },
    /// The margins are those of the frame, before and after the arrays.
    Measure {
        mask: Option<Mask>,
        rule: Option<Rule>,
        margins: Vec<[u8; 2]>,
    },
    Fit(Vec<Relation>),
    Deviations {
        mask: Option<Mask>,
        baseline: Placement,
        pattern: Vec<i8>,
        wants_columns: bool,
    },
}

impl Question {
    /// Whether the kernel's answer is the reference's. None if the reference has none.
    pub fn ask(&self, arrays: [Array; 2], options: Options) -> Option<TestCaseResult> {
        let shape = arrays[0].layout.shape().to_vec();
        let mask = match self {
            Self::Screen { mask: Some(mask), .. }
            | Self::Measure { mask: Some(mask), .. }
            | Self::Deviations { mask: Some(mask), .. } => Some(mask.array(&shape)?),
            _ => None,
        };
        let has_bits = arrays[0].layout.dtype() == arrays[1].layout.dtype();
        let plain = Criteria::of(tolerance(options));
        Some(match self {
            Self::Summarize => properties::check(&arrays[0], &arrays[1], options),
            Self::Screen { rule, .. } => {
                let criteria = rule.map_or(plain, |rule| rule.added_to(plain, has_bits));
                criteria::check(&[criteria::Leaf { arrays, mask, options, criteria }])
            }
            Self::Measure { rule, margins, .. } => {
                let with_budget = Criteria { max_mismatches: Some(3), ..plain };
                let criteria = rule.map_or(plain, |rule| rule.added_to(with_budget, has_bits));
                let frame = frame(&shape, margins)?;
                let leaf = measurements::Leaf { arrays, mask, options, criteria, frame };
                measurements::check(&[leaf]).map(drop)
            }
            Self::Fit(relations) => {
                let can_round = guesses::can_round(&arrays[1]);
                let guess = |relation: &Relation| relation.guess(can_round);
                guesses::check(&arrays, &relations.iter().map(guess).collect::<Option<Vec<_>>>()?)
            }
            Self::Deviations { baseline, pattern, wants_columns, .. } => {
                let mut baseline = baseline.array(arrays[0].layout.dtype(), &shape)?;
                let dtype = baseline.layout.dtype();
                repeat(
                    pattern.iter().map(|&value| encode(dtype, [value.into(), 0.0], 0)),
                    &mut baseline,
                );
                let [actual, expected] = arrays;
                let arrays =
                    Some([actual, expected, baseline]).filter(|all| all.iter().all(is_summable))?;
                let (epsilon, least_normal) = (f32::EPSILON.into(), f32::MIN_POSITIVE.into());
                let scale =
                    Scale { multiplier: 1.0, epsilon, least_normal, ceiling: f64::INFINITY };
                baselines::check(&arrays, mask.as_ref(), scale, *wants_columns)
            }
        })
    }
}

#[derive(Arbitrary, Debug)]
pub struct Mask {
    placement: Placement,
    pattern: Vec<u8>,
}

impl Mask {
    fn array(&self, shape: &[usize]) -> Option<Array> {
        let mut mask = self.placement.array(Dtype::Bool, shape)?;
        repeat(self.pattern.iter().map(|&byte| vec![byte]), &mut mask);
        Some(mask)
    }
}

/// The criteria on single elements, beside the tolerance.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Rule {
    enforces_tolerance: bool,
    bitwise: bool,
    max_ulps: Option<u64>,
}

impl Rule {
    fn added_to(self, criteria: Criteria, has_bits: bool) -> Criteria {
        Criteria {
            enforces_tolerance: self.enforces_tolerance,
            bitwise: self.bitwise && has_bits,
            max_ulps: self.max_ulps.filter(|_| has_bits),
            ..criteria
        }
    }
}

#[derive(Arbitrary, Debug)]
pub struct Relation {
    scale: Option<Number>,
    offset: Number,
    rounding: Option<u8>,
    rtol: Number,
    atol: Number,
    counts_misfits: bool,
}

impl Relation {
    /// None unless the scale and the offset are finite.
    fn guess(&self, can_round: bool) -> Option<Guess> {
        let format = |number| guesses::FORMATS[usize::from(number) % guesses::FORMATS.len()];
        let (scale, offset) = (self.scale.map_or(1.0, Number::get), self.offset.get());
        (scale.is_finite() && offset.is_finite()).then(|| Guess {
            scale,
            offset,
            rounding: self.rounding.filter(|_| can_round).map(format),
            rtol: self.rtol.limit(),
            atol: self.atol.limit(),
            counts_misfits: self.counts_misfits,
        })
    }
}

/// None if the frame has more elements than can be counted.
fn frame(shape: &[usize], margins: &[[u8; 2]]) -> Option<Frame> {
    let margin = |dimension: usize| margins.get(dimension).unwrap_or(&[0; 2]).map(usize::from);
    let whole = |(dimension, len): (usize, &usize)| len.checked_add(margin(dimension).iter().sum());
    let whole: Dims<_> = shape.iter().enumerate().map(whole).collect::<Option<_>>()?;
    whole.iter().try_fold(1_usize, |numel, &len| numel.checked_mul(len))?;
    let origin = (0..shape.len()).map(|dimension| margin(dimension)[0]).collect();
    Some(Frame { shape: whole, origin })
}

fn repeat(pattern: impl Iterator<Item = Vec<u8>>, array: &mut Array) {
    let pattern: Vec<_> = pattern.collect();
    for (index, bytes) in (0..array.layout.numel()).zip(pattern.into_iter().cycle()) {
        array.set(index, bytes);
    }
}

/// Whether an array is real, has rows, and has no value whose fourth power leaves float64's range.
fn is_summable(array: &Array) -> bool {
    let layout = &array.layout;
    let is_in_range = |index| {
        let size = parts(array.get(index))[0].abs();
        size == 0.0 || !size.is_finite() || (1e-50..1e50).contains(&size)
    };
    !(layout.dtype().is_complex() || layout.shape().is_empty() || layout.numel() == 0)
        && (0..layout.numel()).all(is_in_range)
}
