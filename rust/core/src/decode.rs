//! Turns a block of stored elements into the values that a rule computes with.

use std::borrow::Cow;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use num_traits::{Zero, float::FloatCore};

use crate::Dtype;
use crate::precision::{Float, Half, Precision, power_of_two};
use crate::prefetch::CACHE_LINE;

/// A run of contiguous elements in this machine's byte order, at any alignment.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub dtype: Dtype,
    pub bytes: &'a [u8],
}

impl<'a> Block<'a> {
    /// The number of elements.
    pub fn len(self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    #[inline]
    pub fn slice(self, start: usize, len: usize) -> Self {
        let size = self.dtype.size();
        Self { bytes: &self.bytes[start * size..][..len * size], ..self }
    }

    /// The elements as the type `T` of their size: in place, or copied if they are not aligned.
    #[inline]
    pub fn elements<T: Pod>(self) -> Cow<'a, [T]> {
        let copy = |_| {
            self.bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>).collect()
        };
        bytemuck::try_cast_slice(self.bytes).map_or_else(copy, Cow::Borrowed)
    }

    /// The values of a real block, promoted to the precision `P`: in place, or in `scratch`.
    pub fn reals<P: Precision>(
        self,
        level: Level,
        scratch: &'a mut Vec<P::Float>,
    ) -> &'a [P::Float] {
        if let Some(in_place) = self.in_place() {
            return in_place;
        }
        let values = sized(scratch, self.len());
        dispatch!(level, _ => self.convert::<P>(level, values));
        values
    }

    /// The values of a real or complex block, promoted to complex numbers of the precision `P`.
    pub fn complexes<P: Precision>(
        self,
        level: Level,
        scratch: &'a mut Vec<P::Float>,
    ) -> &'a [[P::Float; 2]] {
        if self.dtype.is_complex() {
            return Self { dtype: self.dtype.part(), ..self }
                .reals::<P>(level, scratch)
                .as_chunks()
                .0;
        }
        let (pairs, reals) = sized(scratch, 3 * self.len()).split_at_mut(2 * self.len());
        let pairs = pairs.as_chunks_mut().0;
        dispatch!(level, _ => self.convert::<P>(level, reals));
        for (pair, &real) in pairs.iter_mut().zip(&*reals) {
            *pair = [real, Zero::zero()];
        }
        pairs
    }

    /// The values of an integer block, in the one type that holds every integer dtype.
    pub fn integers(self, scratch: &'a mut Vec<i128>) -> &'a [i128] {
        let (bytes, values) = (self.bytes, sized(scratch, self.len()));
        match self.dtype {
            Dtype::Bool => map(bytes, values, |x: u8| (x != 0).into()),
            Dtype::U8 => map(bytes, values, |x: u8| x.into()),
            Dtype::U16 => map(bytes, values, |x: u16| x.into()),
            Dtype::U32 => map(bytes, values, |x: u32| x.into()),
            Dtype::U64 => map(bytes, values, |x: u64| x.into()),
            Dtype::I8 => map(bytes, values, |x: i8| x.into()),
            Dtype::I16 => map(bytes, values, |x: i16| x.into()),
            Dtype::I32 => map(bytes, values, |x: i32| x.into()),
            Dtype::I64 => map(bytes, values, |x: i64| x.into()),
            _ => unreachable!("only integers are promoted to an integer"),
        }
        values
    }

    /// The numbers of the block, if they are stored as `F` and aligned for it.
    fn in_place<F: Float>(self) -> Option<&'a [F]> {
        bytemuck::try_cast_slice(self.bytes).ok().filter(|_| self.dtype == F::DTYPE)
    }

    /// Writes the values of a real block, promoted to the precision `P`, into `values`.
    #[inline(always)]
    pub fn convert<P: Precision>(self, level: Level, values: &mut [P::Float]) {
        let bytes = self.bytes;
        match self.dtype {
            Dtype::Bool => map(bytes, values, |x: u8| Float::of(u8::from(x != 0))),
            Dtype::U8 => map(bytes, values, |x: u8| Float::of(x)),
            Dtype::I8 => map(bytes, values, |x: i8| Float::of(x)),
            Dtype::U16 => map(bytes, values, |x: u16| narrow::<P>(Float::of(x))),
            Dtype::U32 => map(bytes, values, |x: u32| narrow::<P>(Float::of(x))),
            Dtype::U64 => map(bytes, values, |x: u64| narrow::<P>(Float::of(x))),
            Dtype::I16 => map(bytes, values, |x: i16| narrow::<P>(Float::of(x))),
            Dtype::I32 => map(bytes, values, |x: i32| narrow::<P>(Float::of(x))),
            Dtype::I64 => map(bytes, values, |x: i64| narrow::<P>(Float::of(x))),
            Dtype::Mini(format) => map(bytes, values, |x: u8| Float::of(format.value(x))),
            Dtype::F16 => {
                let done = widen_halves_in_hardware(level, bytes, values);
                map(&bytes[2 * done..], &mut values[done..], |x: u16| Float::of(widen_half(x)));
            }
            Dtype::BF16 => {
                map(bytes, values, |x: u16| Float::of(f32::from_bits(u32::from(x) << 16)));
            }
            Dtype::F32 => map(bytes, values, |x: f32| Float::of(x)),
            Dtype::F64 => map(bytes, values, |x: f64| Float::of(x)),
            _ => unreachable!("complex numbers are converted part by part"),
        }
    }
}

/// `len` slots of a buffer, which grows only when they are first needed.
pub(crate) fn sized<T: Pod>(scratch: &mut Vec<T>, len: usize) -> &mut [T] {
    // The slack lets the slots start on a cache line, so that no vector straddles two.
    let slack = CACHE_LINE / size_of::<T>();
    if scratch.len() < len + slack {
        scratch.resize(len + slack, T::zeroed());
    }
    let start = scratch.as_ptr().align_offset(CACHE_LINE).min(slack);
    &mut scratch[start..start + len]
}

/// Fills `values` with the converted elements of type `S` in `bytes`.
#[inline(always)]
fn map<S: Pod, T>(bytes: &[u8], values: &mut [T], convert: impl Fn(S) -> T) {
    for (value, stored) in values.iter_mut().zip(bytes.chunks_exact(size_of::<S>())) {
        *value = convert(bytemuck::pod_read_unaligned(stored));
    }
}

/// Rounds an integer to `P`. One that overflows stays finite, so that it equals no infinity,
/// yet so large that its distance from any value of `P` rounds to infinity.
#[inline(always)]
fn narrow<P: Precision>(integer: P::Float) -> P::Float {
    let magnitude = P::round(integer.abs());
    if magnitude > P::MAX { FloatCore::max_value() } else { magnitude }.with_sign_of(integer)
}

/// The value of a float16, for CPUs that have no instruction for it.
#[inline(always)]
fn widen_half(bits: u16) -> f32 {
    // Float16 has a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction.
    const LEAST_NORMAL: u32 = 0x0400;
    const INFINITY: u32 = 0x7c00;
    const LEAST_SUBNORMAL: f32 = power_of_two(-24) as f32;
    const BIAS_CHANGE: u32 = (127 - 15) << 23;

    let magnitude = u32::from(bits & 0x7fff);
    let aligned = magnitude << Half::MISSING_BITS;
    let widened = match magnitude {
        // Through an integer, because arithmetic on subnormals is slow, or flushed.
        0..LEAST_NORMAL => (magnitude as i32 as f32 * LEAST_SUBNORMAL).to_bits(),
        LEAST_NORMAL..INFINITY => aligned + BIAS_CHANGE,
        _ => aligned | f32::INFINITY.to_bits(),
    };
    f32::from_bits(widened | u32::from(bits & 0x8000) << 16)
}

/// Converts as many leading values as the CPU's own instruction can, and returns their number.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
fn widen_halves_in_hardware<F: Float>(level: Level, bytes: &[u8], values: &mut [F]) -> usize {
    use std::arch::x86_64::{_mm256_cvtph_ps, _mm512_cvtph_ps};

    macro_rules! widen {
        ($name:ident, $token:ident, $lanes:literal, $instruction:ident) => {
            fearless_simd::kernel!(
                #[inline(always)]
                fn $name(_token: $token, bytes: &[u8], values: &mut [f32]) -> usize {
                    let vectors = values.as_chunks_mut::<$lanes>().0;
                    map(bytes, vectors, |halves| bytemuck::cast($instruction(halves)));
                    vectors.len() * $lanes
                }
            );
        };
    }
    widen!(by_sixteen, Avx512, 16, _mm512_cvtph_ps);
    widen!(by_eight, Avx2, 8, _mm256_cvtph_ps);

    match level {
        _ if F::DTYPE != Dtype::F32 => 0,
        Level::Avx512(token) => by_sixteen(token, bytes, bytemuck::cast_slice_mut(values)),
        Level::Avx2(token) => by_eight(token, bytes, bytemuck::cast_slice_mut(values)),
        _ => 0,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn widen_halves_in_hardware<F: Float>(_: Level, _: &[u8], _: &mut [F]) -> usize {
    0
}
