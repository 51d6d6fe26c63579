//! Asks the CPU to load memory before it is needed.
//!
//! A loop that computes between its loads has too few of them in flight to keep memory busy.

use fearless_simd::Level;

/// The bytes that the CPU loads at once.
pub(crate) const CACHE_LINE: usize = 64;

/// Prefetches as many bytes as `values` take, from `distance` bytes further on.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
pub(crate) fn prefetch<T>(level: Level, values: &[T], distance: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    fearless_simd::kernel!(
        #[inline(always)]
        fn hint(_token: Sse2, address: *const i8) {
            _mm_prefetch::<_MM_HINT_T0>(address);
        }
    );
    let Some(token) = level.as_sse2() else { return };
    // A hint never faults, so it may point past the end.
    let start = values.as_ptr().cast::<i8>().wrapping_add(distance);
    for line in 0..size_of_val(values).div_ceil(CACHE_LINE) {
        hint(token, start.wrapping_add(line * CACHE_LINE));
    }
}

/// Does nothing: stable Rust has no safe prefetch for other CPUs.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn prefetch<T>(_: Level, _: &[T], _: usize) {}

#[inline(always)]
pub(crate) fn has_avx512(_level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(_level, Level::Avx512(_));
    #[cfg(not(target_arch = "x86_64"))]
    false
}
