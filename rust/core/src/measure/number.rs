//! The three types in which a measurement holds decoded elements.

use bytemuck::Pod;
use fearless_simd::Level;

use super::estimate::{self, Estimate};
use super::histogram::Keys;
use super::quick;
use super::sums::Totals;
use crate::Dtype;
use crate::decode::Block;
use crate::precision::{Double, Single};
use crate::rule::margins::Margins;

/// A decoded element: `f32` where that holds both dtypes, else `f64`, or two for a complex number.
pub(super) trait Number: Pod + PartialEq {
    const DTYPE: Dtype;

    /// The values of a block, in place or in `scratch`.
    fn decode<'a>(level: Level, block: Block<'a>, scratch: &'a mut DecodeScratch) -> &'a [Self];

    /// The absolute value.
    fn length(self) -> f64;

    /// `|self - other|`, computed in float64.
    fn distance(self, other: Self) -> f64;

    /// A lower bound on the length that is cheap to find.
    fn least_length(self) -> f64 {
        self.length()
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self == Self::zeroed()
    }

    fn is_finite(self) -> bool;

    fn is_nan(self) -> bool;

    /// What [`quick::totals`] returns, for the types that it takes.
    fn quick_totals(_: Level, _: &DecodedPairs<'_, Self>, _: &mut Keys) -> Option<Totals> {
        None
    }

    /// What [`estimate::estimate`] returns, for the types that it takes.
    fn estimate(
        _: Level,
        _: &DecodedPairs<'_, Self>,
        _: &Margins,
        _expects_suspects: bool,
        _failed: &mut [bool],
    ) -> Option<Estimate> {
        None
    }
}

/// The elements of a block, as they are stored and as they are decoded.
#[derive(Clone, Copy)]
pub(super) struct DecodedPairs<'a, N> {
    pub stored: &'a [Block<'a>; 2],
    pub values: [&'a [N]; 2],
    /// Whether both sides have the same dtype and the same bytes.
    pub are_identical: bool,
}

impl<'a, N: Number> DecodedPairs<'a, N> {
    /// The blocks to hand to the rule: those already decoded, where it would decode them alike.
    pub fn for_rule(&self) -> [Block<'a>; 2] {
        match N::DTYPE.is_complex() || self.stored.iter().any(|side| side.dtype.is_integer()) {
            true => *self.stored,
            false => self
                .values
                .map(|values| Block { dtype: N::DTYPE, bytes: bytemuck::cast_slice(values) }),
        }
    }
}

/// The memory into which one side is decoded.
#[derive(Default)]
pub(super) struct DecodeScratch {
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

macro_rules! real {
    ($float:ty, $dtype:expr, $precision:ty, $scratch:ident) => {
        impl Number for $float {
            const DTYPE: Dtype = $dtype;

            fn decode<'a>(
                level: Level,
                block: Block<'a>,
                scratch: &'a mut DecodeScratch,
            ) -> &'a [Self] {
                block.reals::<$precision>(level, &mut scratch.$scratch)
            }

            #[inline(always)]
            fn length(self) -> f64 {
                self.abs().into()
            }

            #[inline(always)]
            fn distance(self, other: Self) -> f64 {
                (f64::from(self) - f64::from(other)).abs()
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.is_finite()
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }

            fn quick_totals(
                level: Level,
                pairs: &DecodedPairs<Self>,
                keys: &mut Keys,
            ) -> Option<Totals> {
                quick::totals(level, pairs, keys)
            }

            fn estimate(
                level: Level,
                pairs: &DecodedPairs<Self>,
                margins: &Margins,
                expects_suspects: bool,
                failed: &mut [bool],
            ) -> Option<Estimate> {
                Some(estimate::estimate(level, pairs, margins, expects_suspects, failed))
            }
        }
    };
}
real!(f32, Dtype::F32, Single, singles);
real!(f64, Dtype::F64, Double, doubles);

impl Number for [f64; 2] {
    const DTYPE: Dtype = Dtype::C128;

    fn decode<'a>(level: Level, block: Block<'a>, scratch: &'a mut DecodeScratch) -> &'a [Self] {
        block.complexes::<Double>(level, &mut scratch.doubles)
    }

    #[inline(always)]
    fn length(self) -> f64 {
        self[0].hypot(self[1])
    }

    #[inline(always)]
    fn least_length(self) -> f64 {
        self[0].abs().max(self[1].abs())
    }

    #[inline(always)]
    fn distance(self, other: Self) -> f64 {
        [self[0] - other[0], self[1] - other[1]].length()
    }

    #[inline(always)]
    fn is_finite(self) -> bool {
        self[0].is_finite() & self[1].is_finite()
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self[0].is_nan() | self[1].is_nan()
    }
}
