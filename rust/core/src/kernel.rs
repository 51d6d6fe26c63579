//! Finds the mismatches of a tile, with their indices and differences, for a [`Summary`].

use fearless_simd::{Level, dispatch};

use crate::decode::Block;
use crate::pairs::Pairs;
use crate::prefetch::prefetch;
use crate::rule::Rule;
use crate::screen::leading_close;
use crate::tiling::Tile;
use crate::{Magnitude, Peak, Summary};

/// The pairs that get the exact rule at once. Their results stay in the first-level cache.
const BLOCK: usize = 512;

/// A rule, with the scratch space to apply it on one thread.
pub(crate) struct Kernel<R: Rule> {
    level: Level,
    rule: R,
    decoded: [R::Scratch; 2],
    /// The verdict and the differences of each pair of the last block that got the exact rule.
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
        let pairs = Pairs::new(sides, None);
        let (mut start, mut is_failing) = (0, false);
        while start < tile.len {
            // Mismatches come in runs, on which the screen would be wasted.
            if !is_failing {
                start += leading_close(self.level, self.rule, pairs.skip(start), &mut self.decoded);
            }
            let block = pairs.skip(start).take(BLOCK);
            let found = self.inspect(block.blocks);
            is_failing = found.is_some();
            if let Some(found) = found {
                self.record(found, tile, start, summary);
            }
            start += block.len;
        }
    }

    /// Applies the exact rule to a block, and returns its mismatches if it has any.
    fn inspect(&mut self, blocks: [Block<'_>; 2]) -> Option<Found<R>> {
        let Self { level, rule, decoded: [actual, expected], mismatched, absolute, relative } =
            self;
        let (level, rule) = (*level, *rule);
        if blocks[0].bytes.is_empty() {
            return None;
        }
        let actual = R::decode(level, blocks[0], actual);
        let expected = R::decode(level, blocks[1], expected);
        blocks.iter().for_each(|block| prefetch(level, block.bytes, block.bytes.len()));
        mismatched.resize(actual.len(), false);
        absolute.resize(actual.len(), Default::default());
        relative.resize(actual.len(), Default::default());
        let found = dispatch!(level, _ => {
            apply_rule(rule, actual, expected, mismatched, absolute, relative)
        });
        (found.count > 0).then_some(found)
    }

    /// Adds the mismatches of the last block, which begins at `start`, to `summary`.
    ///
    /// Finding an index is slow, so it is done only if the block could improve on the best so far.
    fn record(&self, found: Found<R>, tile: &Tile<'_>, start: usize, summary: &mut Summary) {
        summary.mismatches += found.count as usize;
        let lower_bound = tile.lower_bound(start, start + self.mismatched.len() - 1);
        if summary.first.is_none_or(|first| lower_bound < first) {
            let first = locate(tile, start, &self.mismatched, true);
            summary.first = first.into_iter().chain(summary.first).min();
        }
        let improve = |peak: &mut Peak, value: Magnitude, find: &dyn Fn() -> Option<usize>| {
            if (Peak { value, index: lower_bound }).beats(*peak)
                && let Some(index) = find()
            {
                peak.merge(Peak { value, index });
            }
        };
        let (absolute, relative) = R::magnitudes(found.absolute, found.relative);
        improve(&mut summary.absolute, absolute, &|| {
            locate(tile, start, &self.absolute, found.absolute)
        });
        improve(&mut summary.relative, relative, &|| {
            locate(tile, start, &self.relative, found.relative)
        });
    }
}

/// The mismatches of a block, and their greatest differences.
struct Found<R: Rule> {
    count: u32,
    absolute: R::Absolute,
    relative: R::Relative,
}

/// Applies the exact rule, and keeps the verdict and the differences of each element.
#[inline(always)]
fn apply_rule<R: Rule>(
    rule: R,
    actual: &[R::Value],
    expected: &[R::Value],
    mismatched: &mut [bool],
    absolute: &mut [R::Absolute],
    relative: &mut [R::Relative],
) -> Found<R> {
    let mut found =
        Found::<R> { count: 0, absolute: Default::default(), relative: Default::default() };
    let results = mismatched.iter_mut().zip(absolute).zip(relative);
    for (((mismatched, absolute), relative), (&a, &e)) in results.zip(actual.iter().zip(expected)) {
        let differences = rule.differences(a, e);
        *mismatched = !rule.close(a, e);
        (*absolute, *relative) = if *mismatched { differences } else { Default::default() };
        found.count = found.count.wrapping_add(u32::from(*mismatched));
        found.absolute = found.absolute.max(*absolute);
        found.relative = found.relative.max(*relative);
    }
    found
}

/// The lowest row-major index at which a block that begins at `start` holds `wanted`.
fn locate<T: PartialEq>(tile: &Tile<'_>, start: usize, values: &[T], wanted: T) -> Option<usize> {
    let hits = values.iter().enumerate().filter(|(_, value)| **value == wanted);
    tile.lowest_index(hits.map(|(offset, _)| start + offset))
}
