//! Adds up how far `actual` and a baseline are from `expected`, for each row and for each column.
//!
//! A *row* runs along the last dimension, and a *column* is one index of that dimension. The sums of
//! any other slice follow from those of its rows, so the caller needs no second pass for them.
//!
//! A task takes some rows of a *strip* of columns. What the tasks find is added up in their order,
//! so no sum depends on the threads.

mod lanes;
mod sums;

use std::ops::{ControlFlow, Range};

use fearless_simd::{Level, dispatch};

use crate::decode::{Block, sized};
use crate::precision::{Double, Single};
use crate::{Dtype, Error, Execution, Interrupted, View, gather, operands};
use lanes::{ColumnLanes, Run};
pub use sums::{Deviations, Scale, SliceSums, WholeSums};

/// The columns of a strip. Their sums and one decoded row stay in the nearest cache.
const STRIP: usize = 512;
/// The same where columns have no sums, and so a single row can be all that a task gets.
const STRIP_WITHOUT_SUMS: usize = 1 << 16;
/// About how many elements a task takes.
const TASK_ELEMENTS: usize = 1 << 18;
/// About how many times as long as reading the arrays it takes to add them up.
const COST: usize = 4;

/// The pass over actual, expected and the baseline: real arrays of one shape, with at least one dimension.
pub struct DeviationPass<'a> {
    views: [View<'a>; 3],
    mask: Option<View<'a>>,
    scale: Scale,
    wants_columns: bool,
    rows: usize,
    columns: usize,
}

/// The part of the arrays that one task reads.
struct Patch {
    rows: Range<usize>,
    columns: Range<usize>,
}

/// What one thread has found in each of its tasks, and its buffers.
#[derive(Default)]
struct Progress {
    found: Vec<(usize, Deviations)>,
    sides: [Scratch; 3],
    mask: Scratch,
}

#[derive(Default)]
struct Scratch {
    gathered: Vec<u8>,
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl<'a> DeviationPass<'a> {
    pub fn new(
        views: [View<'a>; 3],
        mask: Option<View<'a>>,
        scale: Scale,
        wants_columns: bool,
    ) -> Result<Self, Error> {
        let [actual, expected, baseline] = views;
        operands::check([actual, expected], mask)?;
        operands::check([baseline, expected], None)?;
        if let Some(dtype) = views.iter().map(|view| view.layout.dtype()).find(|d| d.is_complex()) {
            return Err(Error::Conversion(dtype, Dtype::F64));
        }
        let columns = expected.layout.shape().last().copied().unwrap_or(1);
        let rows = expected.layout.numel().checked_div(columns).unwrap_or(0);
        Ok(Self { views, mask, scale, wants_columns, rows, columns })
    }

    /// The work of the pass, as the bytes that could be read meanwhile.
    pub fn bytes(&self) -> usize {
        let size: usize = self.views.iter().map(|view| view.layout.dtype().size()).sum();
        (self.rows * self.columns).saturating_mul(size * COST)
    }

    /// Returns the sums. They take memory for each row, and for each column if those are wanted.
    pub fn run(&self, execution: Execution<'_>) -> Result<Deviations, Interrupted> {
        let level = execution.level;
        let work = |progress: &mut Progress, task| {
            let found = self.sum_patch(level, &self.patch(task), progress);
            progress.found.push((task, found));
            ControlFlow::Continue(())
        };
        let merge = |mut one: Progress, other: Progress| {
            one.found.extend(other.found);
            one
        };
        let mut found = execution.run(self.tasks(), self.bytes(), work, merge)?.found;
        found.sort_by_key(|&(task, _)| task);

        let mut all = Deviations::zeros(self.rows, self.columns * usize::from(self.wants_columns));
        for (task, deviations) in found {
            let Patch { rows, columns } = self.patch(task);
            all.add(&deviations, rows.start, columns.start);
        }
        Ok(all)
    }

    /// The rows and the columns of a whole patch.
    fn patch_size(&self) -> (usize, usize) {
        let strip = if self.wants_columns { STRIP } else { STRIP_WITHOUT_SUMS };
        let columns = self.columns.clamp(1, strip);
        (TASK_ELEMENTS / columns, columns)
    }

    fn tasks(&self) -> usize {
        let (rows, columns) = self.patch_size();
        self.rows.div_ceil(rows) * self.columns.div_ceil(columns)
    }

    fn patch(&self, task: usize) -> Patch {
        let (rows, columns) = self.patch_size();
        let strips = self.columns.div_ceil(columns);
        let (row, column) = (task / strips * rows, task % strips * columns);
        Patch {
            rows: row..self.rows.min(row + rows),
            columns: column..self.columns.min(column + columns),
        }
    }

    /// How many rows are decoded at once. Short rows of contiguous arrays fill a strip together.
    fn rows_at_once(&self) -> usize {
        let are_contiguous =
            self.views.iter().chain(&self.mask).all(|view| view.layout.is_contiguous());
        if are_contiguous { (STRIP / self.columns).max(1) } else { 1 }
    }

    fn sum_patch(&self, level: Level, patch: &Patch, progress: &mut Progress) -> Deviations {
        let mut found = Deviations::zeros(patch.rows.len(), 0);
        let mut columns = ColumnLanes::zeros(patch.columns.len().min(STRIP));
        let rows_at_once = self.rows_at_once();
        for (row, sums) in
            patch.rows.clone().step_by(rows_at_once).zip(found.rows.chunks_mut(rows_at_once))
        {
            for column in patch.columns.clone().step_by(STRIP) {
                let width = STRIP.min(patch.columns.end - column);
                let (first, len) = (row * self.columns + column, sums.len() * width);
                // A strip goes on in the next row. Otherwise memory is read straight on.
                let prefetch_distance =
                    if self.wants_columns { len.max(self.columns) } else { len };
                let read =
                    |view, scratch| doubles(level, view, first, len, prefetch_distance, scratch);
                let [actual, expected, baseline] = &mut progress.sides;
                let run = Run {
                    actual: read(self.views[0], actual),
                    expected: read(self.views[1], expected),
                    baseline: read(self.views[2], baseline),
                    mask: self.mask.map(|mask| read(mask, &mut progress.mask)),
                };
                dispatch!(level, simd => {
                    for (number, sums) in sums.iter_mut().enumerate() {
                        let piece = run.piece(number * width..(number + 1) * width);
                        sums.add(piece.add_to(simd, self.scale, &mut columns, &mut found.whole));
                    }
                });
            }
        }
        if self.wants_columns {
            found.columns = columns.sums().take(patch.columns.len()).collect();
        }
        found
    }
}

/// The values of `len` elements along a row, from the one at the row-major index `first`.
///
/// Meanwhile it asks for the memory of those that are `prefetch_distance` elements further on.
fn doubles<'a>(
    level: Level,
    view: View<'a>,
    first: usize,
    len: usize,
    prefetch_distance: usize,
    scratch: &'a mut Scratch,
) -> &'a [f64] {
    let Scratch { gathered, singles, doubles } = scratch;
    let dtype = view.layout.dtype();
    let mut block = Block { dtype, bytes: gather::along_row(level, view, first, len, gathered) };
    crate::prefetch::prefetch(level, block.bytes, prefetch_distance.wrapping_mul(dtype.size()));
    // The CPU's own instruction for float16 gives float32.
    if dtype == Dtype::F16 {
        let singles = sized(singles, len);
        dispatch!(level, _ => block.convert::<Single>(level, singles));
        block = Block { dtype: Dtype::F32, bytes: bytemuck::cast_slice(singles) };
    }
    block.reals::<Double>(level, doubles)
}
