//! The loops over a block of elements: one generic source, compiled for every SIMD level.

use fearless_simd::{Level, dispatch};

use crate::decode::Block;
use crate::minifloat::NanBytes;
use crate::rule::Rule;
use crate::tiling::Tile;
use crate::{Dtype, Magnitude, Peak, Summary};

/// The elements that are decoded and screened at once: their scratch stays in the nearest cache.
const BLOCK: usize = 512;

/// A rule, with the scratch space to apply it on one thread.
pub(crate) struct Kernel<R: Rule> {
    level: Level,
    rule: R,
    decoded: [R::Scratch; 2],
    /// For each element of the last block that was measured.
    mismatched: Vec<bool>,
    absolute: Vec<R::Absolute>,
    relative: Vec<R::Relative>,
}

impl<R: Rule> Kernel<R> {
    pub fn new(level: Level, rule: R) -> Self {
        let (mismatched, absolute, relative) = Default::default();
        Self { level, rule, decoded: Default::default(), mismatched, absolute, relative }
    }

    /// Adds the mismatches of a tile to `summary`.
    pub fn scan(&mut self, tile: &Tile<'_>, sides: [Block<'_>; 2], summary: &mut Summary) {
        if dispatch!(self.level, _ => identical(sides)) {
            return;
        }
        for start in (0..tile.len).step_by(BLOCK) {
            let len = BLOCK.min(tile.len - start);
            let [actual, expected] = &mut self.decoded;
            let actual = R::decode(self.level, sides[0].slice(start, len), actual);
            let expected = R::decode(self.level, sides[1].slice(start, len), expected);
            let rule = self.rule;
            if dispatch!(self.level, _ => screen(rule, actual, expected)) {
                continue;
            }
            self.mismatched.resize(len, false);
            self.absolute.resize(len, Default::default());
            self.relative.resize(len, Default::default());
            let (mismatched, absolute, relative) =
                (&mut self.mismatched, &mut self.absolute, &mut self.relative);
            let (count, max_absolute, max_relative) = dispatch!(self.level, _ => {
                measure(rule, actual, expected, mismatched, absolute, relative)
            });
            if count == 0 {
                continue;
            }
            summary.mismatches += count;

            // An index is looked for only where this block could improve on the best so far.
            let lower_bound = tile.lower_bound(start, start + len - 1);
            if summary.first.is_none_or(|first| lower_bound < first) {
                let first = locate(tile, start, mismatched, true);
                summary.first = first.into_iter().chain(summary.first).min();
            }
            let improve = |peak: &mut Peak, value: Magnitude, find: &dyn Fn() -> Option<usize>| {
                if (Peak { value, index: lower_bound }).beats(*peak)
                    && let Some(index) = find()
                {
                    peak.merge(Peak { value, index });
                }
            };
            let values = R::magnitudes(max_absolute, max_relative);
            improve(&mut summary.absolute, values.0, &|| {
                locate(tile, start, absolute, max_absolute)
            });
            improve(&mut summary.relative, values.1, &|| {
                locate(tile, start, relative, max_relative)
            });
        }
    }
}

/// Whether the bytes alone show equality, for the dtypes that are usually compared exactly.
#[inline(always)]
fn identical([actual, expected]: [Block<'_>; 2]) -> bool {
    let nan = match actual.dtype {
        dtype if dtype != expected.dtype => return false,
        Dtype::Mini(format) => format.nan_bytes(),
        dtype if dtype.is_integer() => NanBytes::NONE,
        _ => return false,
    };
    let mut differing = 0;
    for (&a, &e) in actual.bytes.iter().zip(expected.bytes) {
        differing |= (a ^ e) | u8::from(nan.contains(a));
    }
    differing == 0
}

#[inline(always)]
fn screen<R: Rule>(rule: R, actual: &[R::Value], expected: &[R::Value]) -> bool {
    let mut cleared = true;
    for (&a, &e) in actual.iter().zip(expected) {
        cleared &= rule.clears(a, e);
    }
    cleared
}

/// Applies the exact rule, and returns the count of mismatches and their greatest differences.
#[inline(always)]
fn measure<R: Rule>(
    rule: R,
    actual: &[R::Value],
    expected: &[R::Value],
    mismatched: &mut [bool],
    absolute: &mut [R::Absolute],
    relative: &mut [R::Relative],
) -> (usize, R::Absolute, R::Relative) {
    let (mut count, mut max_absolute, mut max_relative) =
        (0_u32, R::Absolute::default(), R::Relative::default());
    let results = mismatched.iter_mut().zip(absolute).zip(relative);
    for (((mismatched, absolute), relative), (&a, &e)) in results.zip(actual.iter().zip(expected)) {
        let differences = R::differences(a, e);
        *mismatched = !rule.close(a, e);
        (*absolute, *relative) = if *mismatched { differences } else { Default::default() };
        count = count.wrapping_add(u32::from(*mismatched));
        max_absolute = max_absolute.max(*absolute);
        max_relative = max_relative.max(*relative);
    }
    (count as usize, max_absolute, max_relative)
}

/// The lowest row-major index at which a block that begins at `start` holds `wanted`.
fn locate<T: PartialEq>(tile: &Tile<'_>, start: usize, values: &[T], wanted: T) -> Option<usize> {
    let hits = values.iter().enumerate().filter(|(_, value)| **value == wanted);
    tile.lowest_index(hits.map(|(offset, _)| start + offset))
}
