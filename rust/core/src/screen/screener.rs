//! Takes a tile through the screens, block by block.

use fearless_simd::{Level, dispatch};

use super::norm::Squares;
use super::tally::Tally;
use super::{exact, leading, mask, steps};
use crate::Criteria;
use crate::decode::Block;
use crate::rule::Rule;

const BLOCK: usize = 512;

#[derive(Default)]
pub(super) struct Scratch {
    blanked: [Vec<u8>; 2],
    doubles: [Vec<f64>; 2],
}

pub(super) struct Screener<'a, R: Rule> {
    level: Level,
    rule: R,
    criteria: &'a Criteria,
    scratch: &'a mut Scratch,
    decoded: [R::Scratch; 2],
}

impl<'a, R: Rule> Screener<'a, R> {
    pub fn new(level: Level, rule: R, criteria: &'a Criteria, scratch: &'a mut Scratch) -> Self {
        Self { level, rule, criteria, scratch, decoded: Default::default() }
    }

    pub fn scan(&mut self, sides: [Block<'_>; 2], mask: Option<&[u8]>, tally: &mut Tally) {
        let (level, rule, criteria, total) = (self.level, self.rule, self.criteria, sides[0].len());
        tally.rejected |= mask.is_some() && !sides.iter().all(|side| mask::can_blank(side.dtype));
        for start in (0..total).step_by(BLOCK) {
            let len = BLOCK.min(total - start);
            let mut blocks = sides.map(|side| side.slice(start, len));
            let mask = mask.map(|mask| &mask[start..][..len]);
            if let Some(mask) = mask {
                for (block, scratch) in blocks.iter_mut().zip(&mut self.scratch.blanked) {
                    *block = mask::blanked(level, *block, mask, scratch);
                }
            }
            tally.read += len;
            tally.kept += mask.map_or(len, |mask| mask::count_kept(level, mask));
            if criteria.max_rel_l2.is_some() {
                tally.squares += Squares::of(level, blocks, &mut self.scratch.doubles);
            }
            let mut marks = [false; BLOCK];
            if criteria.bitwise {
                exact::mark_different(blocks, &mut marks);
            } else if let Some(limit) = criteria.max_ulps {
                steps::mark_distant(blocks, limit, &mut marks);
            } else if leading::cleared(level, rule, blocks) == len {
                continue;
            }
            let [actual, expected] = &mut self.decoded;
            let values =
                [R::decode(level, blocks[0], actual), R::decode(level, blocks[1], expected)];
            match dispatch!(level, _ => exact::count(rule, criteria, values, &marks)) {
                Some(count) => tally.mismatches += count,
                None => tally.rejected = true,
            }
        }
    }
}
