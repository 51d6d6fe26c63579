//! The screen at the speed of memory, for two sides of one dtype: straight from the stored bytes.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, Simd, dispatch};

use crate::Dtype;
use crate::decode::Block;
use crate::minifloat::NanBytes;
use crate::precision::Precision;
use crate::prefetch::{has_avx512, prefetch};
use crate::rule::Rule;

/// The floats that are decoded and screened together, in registers.
const GROUP: usize = 64;
/// The bytes that are compared together.
const BYTE_GROUP: usize = 256;
const PREFETCH_DISTANCE: usize = 1024;

/// How many leading elements are certainly close, found without decoding into scratch.
pub(crate) fn cleared(level: Level, rule: impl Rule, [actual, expected]: [Block<'_>; 2]) -> usize {
    let bytes = [actual.bytes, expected.bytes];
    match actual.dtype {
        dtype if dtype != expected.dtype => 0,
        dtype if dtype.is_integer() || dtype.size() == 1 => identical(level, dtype, bytes),
        dtype => rule.screen(level, dtype, bytes),
    }
}

/// How many leading elements `clears` accepts, where each is stored as the floats of `P` in a `V`.
#[inline(always)]
pub(crate) fn floats<P: Precision, V: Pod>(
    level: Level,
    [actual, expected]: [&[u8]; 2],
    clears: impl Fn(V, V) -> bool,
) -> usize {
    let groups = dispatch!(level, simd => {
        leading_groups(simd, actual, expected, GROUP * P::DTYPE.size(), #[inline(always)] |a, e| {
            let mut values = [[P::Float::zeroed(); GROUP]; 2];
            Block { dtype: P::DTYPE, bytes: a }.convert::<P>(simd.level(), &mut values[0]);
            Block { dtype: P::DTYPE, bytes: e }.convert::<P>(simd.level(), &mut values[1]);
            let (a, e): (&[V], &[V]) = (bytemuck::cast_slice(&values[0]), bytemuck::cast_slice(&values[1]));
            let mut cleared = true;
            for (&a, &e) in a.iter().zip(e) {
                cleared &= clears(a, e);
            }
            cleared
        })
    });
    groups * GROUP * size_of::<P::Float>() / size_of::<V>()
}

/// How many leading 16-bit floats are finite, and at most `steps` bit patterns apart.
pub(crate) fn neighbours(
    level: Level,
    steps: u16,
    infinity: u16,
    [actual, expected]: [&[u8]; 2],
) -> usize {
    let groups = dispatch!(level, simd => {
        leading_groups(simd, actual, expected, BYTE_GROUP, #[inline(always)] |a, e| {
            let (mut furthest, mut largest) = (0, 0);
            for (&a, &e) in a.as_chunks().0.iter().zip(e.as_chunks().0) {
                let (a, e) = (u16::from_ne_bytes(a), u16::from_ne_bytes(e));
                furthest = a.abs_diff(e).max(furthest);
                largest = (a & 0x7fff).max(e & 0x7fff).max(largest);
            }
            (furthest <= steps) & (largest < infinity)
        })
    });
    groups * BYTE_GROUP / 2
}

/// How many leading elements the bytes alone show to be equal, in the dtypes that are usually exact.
pub(crate) fn identical(level: Level, dtype: Dtype, [actual, expected]: [&[u8]; 2]) -> usize {
    let nan = if let Dtype::Mini(format) = dtype { format.nan_bytes() } else { NanBytes::NONE };
    let groups = dispatch!(level, simd => {
        leading_groups(simd, actual, expected, BYTE_GROUP, #[inline(always)] |a, e| {
            let mut differing = 0;
            for (&a, &e) in a.iter().zip(e) {
                differing |= (a ^ e) | u8::from(nan.contains(a));
            }
            differing == 0
        })
    });
    groups * BYTE_GROUP / dtype.size()
}

#[inline(always)]
fn leading_groups(
    simd: impl Simd,
    actual: &[u8],
    expected: &[u8],
    size: usize,
    clears: impl Fn(&[u8], &[u8]) -> bool,
) -> usize {
    let mut groups = 0;
    for (a, e) in actual.chunks_exact(size).zip(expected.chunks_exact(size)) {
        // With AVX-512 the loads run far enough ahead by themselves, unless floats must be widened.
        if size < BYTE_GROUP || !has_avx512(simd.level()) {
            prefetch(simd.level(), a, PREFETCH_DISTANCE);
            prefetch(simd.level(), e, PREFETCH_DISTANCE);
        }
        if !clears(a, e) {
            break;
        }
        groups += 1;
    }
    groups
}
