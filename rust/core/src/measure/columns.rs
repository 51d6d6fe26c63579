//! The state of each pair of a block, and the loops that set aside the pairs that have no error.
//!
//! A pair is *counted* if the mask keeps it and both values are finite. The long loops know nothing
//! of that: they get a copy with zeros in place of the other pairs.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x32};

use super::number::Number;
use super::worst::{NO_ERROR, NONFINITE_MISMATCH};
use crate::decode::sized;

/// One entry for each pair of a block.
pub(super) struct Columns<'a> {
    /// Not zero where the pair is kept. None if there is no mask.
    mask: Option<&'a [u8]>,
    pub counted: &'a mut [bool],
    pub failed: &'a mut [bool],
    /// `|actual - expected|`, or a mark for a pair that is not counted. See `fill_errors`.
    pub errors: &'a mut [f64],
    pub kept_count: usize,
    pub counted_count: usize,
    errors_state: Errors,
}

/// What the column of errors holds. Few blocks need it, so it is filled on demand.
#[derive(Clone, Copy, PartialEq)]
enum Errors {
    Stale,
    Unmarked,
    Ready,
}

impl<'a> Columns<'a> {
    /// Columns in which every pair that the mask keeps is counted.
    pub fn new(
        level: Level,
        mask: Option<&'a [u8]>,
        counted: &'a mut [bool],
        failed: &'a mut [bool],
        errors: &'a mut [f64],
    ) -> Self {
        let kept_count = match mask {
            None => {
                counted.fill(true);
                counted.len()
            }
            Some(mask) => dispatch!(level, simd => {
                for (counted, &kept) in counted.iter_mut().zip(mask) {
                    *counted = kept != 0;
                }
                count(simd, counted)
            }),
        };
        Self {
            mask,
            counted,
            failed,
            errors,
            kept_count,
            counted_count: kept_count,
            errors_state: Errors::Stale,
        }
    }

    pub fn counts_all(&self) -> bool {
        self.counted_count == self.counted.len()
    }

    /// Whether `drop_nonfinite` has dropped a pair.
    pub fn has_nonfinite(&self) -> bool {
        self.counted_count < self.kept_count
    }

    /// Stops counting the pairs that are not finite.
    pub fn drop_nonfinite<N: Number>(&mut self, level: Level, [actual, expected]: [&[N]; 2]) {
        let counted = &mut *self.counted;
        self.counted_count = dispatch!(level, simd => {
            for (counted, (a, e)) in counted.iter_mut().zip(actual.iter().zip(expected)) {
                *counted &= a.is_finite() & e.is_finite();
            }
            count(simd, counted)
        });
    }

    /// Both sides, with zeros at the pairs that are not counted.
    pub fn blanked<'b, N: Number>(
        &self,
        level: Level,
        values: [&'b [N]; 2],
        [actual, expected]: &'b mut [Vec<f64>; 2],
    ) -> [&'b [N]; 2] {
        if self.counts_all() {
            return values;
        }
        [(values[0], actual), (values[1], expected)].map(|(values, scratch)| {
            let doubles = sized(scratch, size_of_val(values).div_ceil(size_of::<f64>()));
            let copy = &mut bytemuck::cast_slice_mut(doubles)[..values.len()];
            dispatch!(level, _ => blank(values, self.counted, copy));
            &*copy
        })
    }

    /// Judges the pairs that are not counted: a NaN or an infinity must be matched by the same.
    pub fn judge_nonfinite<N: Number>(
        &mut self,
        level: Level,
        [actual, expected]: [&[N]; 2],
        equal_nan: bool,
    ) {
        let (failed, counted) = (&mut *self.failed, &*self.counted);
        dispatch!(level, _ => {
            let flags = failed.iter_mut().zip(counted);
            for ((failed, &counted), (&a, &e)) in flags.zip(actual.iter().zip(expected)) {
                let is_matched = (a == e) | (equal_nan & a.is_nan() & e.is_nan());
                *failed = (counted & *failed) | (!counted & !is_matched);
            }
        });
    }

    /// Passes the pairs that the mask drops. Returns the number of mismatches, and of those that
    /// are not finite.
    pub fn count_mismatches(&mut self, level: Level) -> (usize, usize) {
        let counted = if self.has_nonfinite() { &*self.counted } else { &[] };
        let (failed, mask) = (&mut *self.failed, self.mask.unwrap_or_default());
        dispatch!(level, simd => {
            for (failed, &kept) in failed.iter_mut().zip(mask) {
                *failed &= kept != 0;
            }
            let mut nonfinite = 0_u16;
            for (&failed, &counted) in failed.iter().zip(counted) {
                nonfinite = nonfinite.wrapping_add((failed & !counted).into());
            }
            (count(simd, failed), nonfinite.into())
        })
    }

    /// The number of mismatches at which one side meets `test`.
    pub fn count_mismatches_at<N: Number>(
        &self,
        level: Level,
        values: &[N],
        test: impl Fn(N) -> bool,
    ) -> usize {
        let failed: &[u8] = bytemuck::cast_slice(self.failed);
        dispatch!(level, _ => {
            // Mostly no value does, which is quicker to see.
            let mut any = false;
            for &value in values {
                any |= test(value);
            }
            let mut count = 0_u32;
            if any {
                for (&failed, &value) in failed.iter().zip(values) {
                    count = count.wrapping_add(if test(value) { failed.into() } else { 0 });
                }
            }
            count as usize
        })
    }

    /// Writes `mark` at each mismatch that is not finite.
    pub fn mark_nonfinite_mismatches(&self, level: Level, keys: &mut [u16], mark: u16) {
        let flags = self.failed.iter().zip(&*self.counted);
        dispatch!(level, _ => for (key, (&failed, &counted)) in keys.iter_mut().zip(flags) {
            *key = if failed & !counted { mark } else { *key };
        });
    }

    /// Notes that the errors of the counted pairs have been written, and must stay as they are.
    pub fn keep_errors(&mut self) {
        self.errors_state = Errors::Unmarked;
    }

    /// Completes the column of errors. The pairs must have been judged.
    pub fn fill_errors<N: Number>(&mut self, level: Level, [actual, expected]: [&[N]; 2]) {
        let state = std::mem::replace(&mut self.errors_state, Errors::Ready);
        let needs_marks = state != Errors::Ready && !self.counts_all();
        let (errors, flags) = (&mut *self.errors, self.counted.iter().zip(&*self.failed));
        dispatch!(level, _ => {
            if state == Errors::Stale {
                for (error, (a, &e)) in errors.iter_mut().zip(actual.iter().zip(expected)) {
                    *error = a.distance(e);
                }
            }
            if needs_marks {
                for (error, (&counted, &failed)) in errors.iter_mut().zip(flags) {
                    let mark = if failed { NONFINITE_MISMATCH } else { NO_ERROR };
                    *error = if counted { *error } else { mark };
                }
            }
        });
    }
}

#[inline(always)]
fn blank<N: Number>(values: &[N], counted: &[bool], copy: &mut [N]) {
    for ((slot, &value), &counted) in copy.iter_mut().zip(values).zip(counted) {
        *slot = if counted { value } else { N::zeroed() };
    }
}

#[inline(always)]
fn count(simd: impl Simd, flags: &[bool]) -> usize {
    // A block has so few vectors that no byte overflows.
    let (vectors, rest) = bytemuck::cast_slice::<_, u8>(flags).as_chunks();
    let mut counts = u8x32::splat(simd, 0);
    for vector in vectors {
        counts += u8x32::load_array_ref(simd, vector);
    }
    usize::from(counts.pairwise_widening_add().reduce_sum())
        + rest.iter().filter(|&&flag| flag != 0).count()
}
