//! Tests all guesses on one tile, block by block.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::{Level, Simd, dispatch};

use super::screen::Screen;
use super::{Guess, Misfits, PerGuess};
use crate::Dtype;
use crate::decode::Block;
use crate::precision::{Double, Single};
use crate::prefetch::prefetch;

/// The elements that are decoded at once. They and the next block stay in the nearest cache.
const BLOCK: usize = 1024;
/// The numbers that are tested between two requests for memory.
pub(super) const RUN: usize = 128;

/// A guess during the pass.
pub(super) struct Trial {
    guess: Guess,
    screen: Option<Screen>,
    /// Whether any thread has found a misfit, for a guess that does not count them.
    is_dropped: AtomicBool,
}

impl Trial {
    pub fn new(guess: Guess, [actual, expected]: [Dtype; 2]) -> Self {
        let fits_float32 = |dtype: Dtype| dtype.part().size() <= 2 || dtype.part() == Dtype::F32;
        let can_screen = fits_float32(actual)
            && fits_float32(expected)
            && actual.is_complex() == expected.is_complex();
        Self {
            guess,
            screen: Screen::new(guess).filter(|_| can_screen),
            is_dropped: AtomicBool::new(false),
        }
    }

    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Relaxed)
    }
}

/// The memory into which a block is decoded, for each side.
#[derive(Default)]
pub(super) struct Scratch {
    singles: [Vec<f32>; 2],
    doubles: [Vec<f64>; 2],
}

/// Adds the misfits of a tile to those of each trial.
pub(super) fn test_tile(
    level: Level,
    trials: &[Trial],
    sides: [Block<'_>; 2],
    misfits: &mut [Misfits],
    scratch: &mut Scratch,
) {
    let len = sides[0].len();
    // A short block at the end is split off, so that the screen sees only whole runs.
    let whole = len - len % RUN;
    let ends = (BLOCK..whole).step_by(BLOCK).chain([whole, len]);
    let mut start = 0;
    for end in ends {
        if end > start {
            let blocks = [sides[0].slice(start, end - start), sides[1].slice(start, end - start)];
            test_block(level, trials, blocks, misfits, scratch);
        }
        start = end;
    }
}

fn test_block(
    level: Level,
    trials: &[Trial],
    blocks: [Block<'_>; 2],
    misfits: &mut [Misfits],
    scratch: &mut Scratch,
) {
    let mut open: PerGuess<_> =
        trials.iter().zip(misfits).filter(|(trial, _)| !trial.is_dropped()).collect();
    let is_complex = blocks.iter().any(|block| block.dtype.is_complex());
    let numbers = blocks[0].len() << usize::from(is_complex);
    let ahead = &mut Ahead::new(blocks, open.len() * numbers.div_ceil(RUN));

    if numbers.is_multiple_of(RUN) && open.iter().any(|(trial, _)| trial.screen.is_some()) {
        let [actual, expected] = &mut scratch.singles;
        let runs = [
            singles(level, blocks[0], actual).as_chunks().0,
            singles(level, blocks[1], expected).as_chunks().0,
        ];
        let mut accepts = |screen: Screen| {
            dispatch!(level, simd => {
                screen.accepts(simd, runs, #[inline(always)] || ahead.advance(simd))
            })
        };
        open.retain(|(trial, _)| !trial.screen.is_some_and(&mut accepts));
    }
    if open.is_empty() {
        return;
    }

    let [actual, expected] = &mut scratch.doubles;
    let values = [
        doubles(level, blocks[0], is_complex, actual),
        doubles(level, blocks[1], is_complex, expected),
    ];
    for (Trial { guess, is_dropped, .. }, misfits) in open {
        let found = dispatch!(level, simd => find_misfits(simd, *guess, values, is_complex, ahead));
        misfits.merge(found);
        if misfits.count > 0 && !guess.counts_misfits {
            is_dropped.store(true, Relaxed);
        }
    }
}

#[inline(always)]
fn find_misfits(
    simd: impl Simd,
    guess: Guess,
    [actual, expected]: [&[f64]; 2],
    is_complex: bool,
    ahead: &mut Ahead<'_>,
) -> Misfits {
    let mut misfits = Misfits::default();
    for (a, e) in actual.chunks(RUN).zip(expected.chunks(RUN)) {
        ahead.advance(simd);
        if !guess.are_near(a, e) {
            misfits.merge(if is_complex {
                guess.misfits::<2>([a, e])
            } else {
                guess.misfits::<1>([a, e])
            });
        }
    }
    misfits
}

/// Prefetches the blocks that follow two others, a piece for each run that is tested on those.
struct Ahead<'a> {
    /// For each side: a slice as long as a piece, and the distance from it to the next piece.
    sides: [(&'a [u8], usize); 2],
}

impl<'a> Ahead<'a> {
    fn new(blocks: [Block<'a>; 2], pieces: usize) -> Self {
        let first_piece =
            |bytes: &'a [u8]| (&bytes[..bytes.len().div_ceil(pieces.max(1))], bytes.len());
        Self { sides: [first_piece(blocks[0].bytes), first_piece(blocks[1].bytes)] }
    }

    #[inline(always)]
    fn advance(&mut self, simd: impl Simd) {
        for (piece, distance) in &mut self.sides {
            prefetch(simd.level(), piece, *distance);
            *distance += piece.len();
        }
    }
}

/// The parts of a block's elements, as float32.
fn singles<'a>(level: Level, block: Block<'a>, scratch: &'a mut Vec<f32>) -> &'a [f32] {
    Block { dtype: block.dtype.part(), ..block }.reals::<Single>(level, scratch)
}

/// The parts of a block's elements, as float64.
fn doubles<'a>(
    level: Level,
    block: Block<'a>,
    is_complex: bool,
    scratch: &'a mut Vec<f64>,
) -> &'a [f64] {
    match is_complex {
        true => block.complexes::<Double>(level, scratch).as_flattened(),
        false => block.reals::<Double>(level, scratch),
    }
}
