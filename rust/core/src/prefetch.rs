//! Arithmetic between loads leaves the CPU too few of them in flight to fill the memory bus.

use fearless_simd::Level;

/// Asks for as many bytes as these, `distance` further on.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
pub(crate) fn prefetch(level: Level, bytes: &[u8], distance: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    fearless_simd::kernel!(
        #[inline(always)]
        fn hint(_token: Sse2, line: &[u8], distance: usize) {
            // A hint never faults, so it may point past the end.
            _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_add(distance).cast());
        }
    );
    if let Some(token) = level.as_sse2() {
        bytes.chunks_exact(64).for_each(|line| hint(token, line, distance));
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn prefetch(_: Level, _: &[u8], _: usize) {}

#[inline(always)]
pub(crate) fn has_avx512(_level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(_level, Level::Avx512(_));
    #[cfg(not(target_arch = "x86_64"))]
    false
}
