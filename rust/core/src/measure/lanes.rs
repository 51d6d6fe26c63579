//! The two floats that the explicit vector loops are written for, and what those loops share.

use fearless_simd::{Simd, SimdFloatElement, f32x8, f64x4, f64x8, mask32x8, mask64x8, prelude::*};

use crate::decode::Block;
use crate::precision::Float;
use crate::prefetch::{CACHE_LINE, prefetch};

/// The values that a loop takes at once. It is fixed, so that all SIMD levels add in one order, and
/// the bits of a mask fill a byte.
pub(super) const STEP: usize = 8;

/// A float that fills the lanes of a vector.
pub(super) trait Lanes: Float + SimdFloatElement {
    /// The vector of one step.
    type Vector<S: Simd>: SimdFloat<S, Element = Self, Array = [Self; STEP]>;

    fn widen<S: Simd>(simd: S, values: &[Self; STEP]) -> [f64x4<S>; 2];

    /// `sum + x * y` for two widened values, with the same result at every SIMD level.
    fn add_product<S: Simd>(sum: f64x4<S>, x: f64x4<S>, y: f64x4<S>) -> f64x4<S>;

    /// The vector, with zeros where the mask is false.
    fn kept<S: Simd>(
        mask: <Self::Vector<S> as SimdBase<S>>::Mask,
        vector: Self::Vector<S>,
    ) -> Self::Vector<S>;

    /// The greater of each two lanes. One of them must not be negative, and neither may be NaN.
    fn greater<S: Simd>(one: Self::Vector<S>, other: Self::Vector<S>) -> Self::Vector<S>;

    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: f64) -> Self::Vector<S> {
        Self::Vector::splat(simd, Self::of(value))
    }
}

impl Lanes for f32 {
    type Vector<S: Simd> = f32x8<S>;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, values: &[f32; STEP]) -> [f64x4<S>; 2] {
        f32x8::from_slice(simd, values).widen().into()
    }

    /// Float64 holds the product of two float32 exactly, so it may be fused or not.
    #[inline(always)]
    fn add_product<S: Simd>(sum: f64x4<S>, x: f64x4<S>, y: f64x4<S>) -> f64x4<S> {
        x.mul_add(y, sum)
    }

    /// Compares the bits as integers, which leaves the units for floats to the other work.
    #[inline(always)]
    fn greater<S: Simd>(one: f32x8<S>, other: f32x8<S>) -> f32x8<S> {
        one.to_bits().cast_signed().max(other.to_bits().cast_signed()).bitcast()
    }

    #[inline(always)]
    fn kept<S: Simd>(mask: mask32x8<S>, vector: f32x8<S>) -> f32x8<S> {
        (vector.to_bits() & mask.to_vector().cast_unsigned()).bitcast()
    }
}

impl Lanes for f64 {
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, values: &[f64; STEP]) -> [f64x4<S>; 2] {
        [f64x4::from_slice(simd, &values[..4]), f64x4::from_slice(simd, &values[4..])]
    }

    #[inline(always)]
    fn add_product<S: Simd>(sum: f64x4<S>, x: f64x4<S>, y: f64x4<S>) -> f64x4<S> {
        sum + x * y
    }

    #[inline(always)]
    fn greater<S: Simd>(one: f64x8<S>, other: f64x8<S>) -> f64x8<S> {
        one.max(other)
    }

    #[inline(always)]
    fn kept<S: Simd>(mask: mask64x8<S>, vector: f64x8<S>) -> f64x8<S> {
        (vector.to_bits() & mask.to_vector().cast_unsigned()).bitcast()
    }
}

/// The values and then zeros, which are close, add to no sum and raise no maximum.
#[inline(always)]
pub(super) fn padded<F: Float, const LEN: usize>(values: &[F]) -> [F; LEN] {
    let mut padded = [F::zero(); LEN];
    padded[..values.len()].copy_from_slice(values);
    padded
}

/// Prefetches the block that follows one, in step with a loop over that one.
///
/// Each long loop asks for one side of the next block, so that memory is busy throughout.
pub(super) struct Ahead<'a> {
    /// The first byte of the block, from which distances count.
    start: &'a [u8; 1],
    distance: usize,
    element_size: usize,
}

impl<'a> Ahead<'a> {
    #[inline(always)]
    pub fn of(block: Block<'a>) -> Self {
        let start = block.bytes.first_chunk().unwrap_or(&[0]);
        Self { start, distance: block.bytes.len(), element_size: block.dtype.size() }
    }

    /// Asks for as many elements as the loop has taken. None is stored wider than it is decoded.
    #[inline(always)]
    pub fn advance<F, const LEN: usize>(&mut self, simd: impl Simd, taken: &[F; LEN]) {
        for line in 0..size_of_val(taken).div_ceil(CACHE_LINE) {
            prefetch(simd.level(), self.start, self.distance + line * CACHE_LINE);
        }
        self.distance += LEN * self.element_size;
    }
}
