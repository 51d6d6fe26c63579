//! Judges most pairs of a block without the rule's roundings, and bounds the block's records.
//!
//! Two limits lie a [margin](Margins) to either side of the tolerance. Only a pair whose error
//! falls between them is in *doubt*, and needs the exact rule. In bfloat16, at `atol = 0.01`:
//!
//! ```text
//! error   0 ... 0.00988 ... 0.01012 ...
//!          close       doubt       mismatch
//! ```
//!
//! A *suspect* is a pair that is not surely close.

use fearless_simd::{Level, Simd, dispatch, mask8x64, prelude::*};

use super::BLOCK;
use super::lanes::{Ahead, Lanes, STEP, padded};
use super::number::DecodedPairs;
use crate::rule::margins::Margins;

/// The pairs of one word of bits.
const WORD: usize = u64::BITS as usize;

/// The greatest values of a block, as computed in the type of its lanes.
pub(super) struct Estimate {
    /// The relative error, where `expected` is not zero.
    pub relative_error: f64,
    /// `error - rtol * |expected|`, at the `rtol` of the inner limit.
    pub excess: f64,
    /// The error of a suspect.
    pub suspect_error: f64,
    /// The relative error of a suspect. Infinite if one expects zero.
    pub suspect_relative_error: f64,
    /// False only if the block has no suspect.
    pub may_have_suspects: bool,
    /// The number of pairs in doubt.
    pub doubt_count: usize,
    /// One bit for each pair in doubt.
    doubts: [u64; BLOCK / WORD],
}

impl Estimate {
    /// For each side, false if no suspect is zero there: that makes a relative error 1 or infinite.
    pub fn may_have_zeros(&self) -> [bool; 2] {
        [self.suspect_relative_error >= 1.0, self.suspect_relative_error == f64::INFINITY]
    }

    /// False if no pair has values on both sides of zero: that makes a relative error 1 or more.
    pub fn may_cross_zero(&self) -> bool {
        self.relative_error >= 1.0
    }

    /// Shows `visit` the offset of each pair in doubt.
    #[inline(always)]
    pub fn visit_doubts(&self, mut visit: impl FnMut(usize)) {
        for (number, mut word) in self.doubts.into_iter().enumerate() {
            while word != 0 {
                visit(number * WORD + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }
}

/// Sets `failed` for every suspect. All values must be finite, and no error may overflow.
///
/// Half of the work is for suspects. Unless the caller `expects_suspects`, it is first left out.
pub(super) fn estimate<F: Lanes>(
    level: Level,
    pairs: &DecodedPairs<'_, F>,
    margins: &Margins,
    expects_suspects: bool,
    failed: &mut [bool],
) -> Estimate {
    if !expects_suspects {
        let estimate = dispatch!(level, simd => scan::<_, F, false>(simd, pairs, margins, failed));
        if !estimate.may_have_suspects {
            return estimate;
        }
    }
    dispatch!(level, simd => scan::<_, F, true>(simd, pairs, margins, failed))
}

/// The estimate. Without `FINDS_SUSPECTS`, it stands only if it shows that there are none.
#[inline(always)]
fn scan<S: Simd, F: Lanes, const FINDS_SUSPECTS: bool>(
    simd: S,
    pairs: &DecodedPairs<'_, F>,
    margins: &Margins,
    failed: &mut [bool],
) -> Estimate {
    let [mut suspects, mut mismatches] = [[0; BLOCK / STEP]; 2];
    let [(actual, actual_rest), (expected, expected_rest)] = pairs.values.map(<[F]>::as_chunks);
    // A call between the steps would push the running values out of their registers.
    let last = [padded(actual_rest), padded(expected_rest)];
    let (mut greatest, mut ahead) =
        (Greatest::<S, F>::new(simd, margins), Ahead::of(pairs.stored[1]));
    for ((a, e), (suspects, mismatches)) in
        actual.iter().zip(expected).zip(suspects.iter_mut().zip(&mut mismatches))
    {
        ahead.advance(simd, e);
        if let Some(bits) = greatest.add::<FINDS_SUSPECTS>(simd, a, e) {
            (*suspects, *mismatches) = bits;
        }
    }
    if !actual_rest.is_empty()
        && let Some(bits) = greatest.add::<FINDS_SUSPECTS>(simd, &last[0], &last[1])
    {
        (suspects[actual.len()], mismatches[actual.len()]) = bits;
    }
    let mut estimate = Estimate {
        relative_error: greatest.relative_error.reduce_max().as_(),
        excess: greatest.excess.reduce_max().as_(),
        suspect_error: greatest.suspect_error.reduce_max().as_(),
        suspect_relative_error: greatest.suspect_relative_error.reduce_max().as_(),
        may_have_suspects: greatest.excess.simd_gt(greatest.inner_atol).any_true(),
        doubt_count: 0,
        doubts: [0; BLOCK / WORD],
    };
    if !FINDS_SUSPECTS {
        failed.fill(false);
        return estimate;
    }

    let (suspects, mismatches) = (suspects.as_chunks().0, mismatches.as_chunks().0);
    let (failed, failed_rest) = failed.as_chunks_mut::<WORD>();
    for (failed, &suspects) in failed.iter_mut().zip(suspects) {
        *failed = unpacked(simd, suspects);
    }
    if let Some(&suspects) = suspects.get(failed.len()) {
        failed_rest.copy_from_slice(&unpacked(simd, suspects)[..failed_rest.len()]);
    }
    for (doubts, (&suspects, &mismatches)) in
        estimate.doubts.iter_mut().zip(suspects.iter().zip(mismatches))
    {
        *doubts = u64::from_le_bytes(suspects) & !u64::from_le_bytes(mismatches);
        estimate.doubt_count += doubts.count_ones() as usize;
    }
    estimate
}

/// One flag for each bit of a word.
#[inline(always)]
fn unpacked(simd: impl Simd, word: [u8; WORD / STEP]) -> [bool; WORD] {
    let lanes = mask8x64::from_bitmask(simd, u64::from_le_bytes(word)).to_vector();
    let mut flags = [false; WORD];
    for (flag, &lane) in flags.iter_mut().zip(lanes.as_slice()) {
        *flag = lane != 0;
    }
    flags
}

/// The limits, and the greatest values so far in each lane.
struct Greatest<S: Simd, F: Lanes> {
    inner_rtol: F::Vector<S>,
    inner_atol: F::Vector<S>,
    outer_rtol: F::Vector<S>,
    outer_atol: F::Vector<S>,
    relative_error: F::Vector<S>,
    excess: F::Vector<S>,
    suspect_error: F::Vector<S>,
    suspect_relative_error: F::Vector<S>,
}

impl<S: Simd, F: Lanes> Greatest<S, F> {
    #[inline(always)]
    fn new(simd: S, Margins { inner, outer, .. }: &Margins) -> Self {
        let zero = F::splat(simd, 0.0);
        Self {
            inner_rtol: F::splat(simd, inner.rtol),
            inner_atol: F::splat(simd, inner.atol),
            outer_rtol: F::splat(simd, outer.rtol),
            outer_atol: F::splat(simd, outer.atol),
            relative_error: zero,
            excess: zero,
            suspect_error: zero,
            suspect_relative_error: zero,
        }
    }

    /// Adds one step. Returns the bits of its suspects and of its sure mismatches, if it finds them.
    #[inline(always)]
    fn add<const FINDS_SUSPECTS: bool>(
        &mut self,
        simd: S,
        actual: &[F; STEP],
        expected: &[F; STEP],
    ) -> Option<(u8, u8)> {
        let (a, e) =
            (F::Vector::load_array_ref(simd, actual), F::Vector::load_array_ref(simd, expected));
        let (error, size) = ((a - e).abs(), e.abs());
        let (ratio, excess) = (error / size, (-size).mul_add(self.inner_rtol, error));
        self.relative_error =
            F::greater(self.relative_error, F::kept(size.simd_gt(F::zero()), ratio));
        self.excess = F::greater(self.excess, excess);
        if !FINDS_SUSPECTS {
            return None;
        }

        let is_suspect = excess.simd_gt(self.inner_atol) & a.simd_ne(e);
        let is_mismatch = (-size).mul_add(self.outer_rtol, error).simd_gt(self.outer_atol);
        self.suspect_error = F::greater(self.suspect_error, F::kept(is_suspect, error));
        self.suspect_relative_error =
            F::greater(self.suspect_relative_error, F::kept(is_suspect, ratio));
        Some((is_suspect.to_bitmask() as u8, is_mismatch.to_bitmask() as u8))
    }
}
