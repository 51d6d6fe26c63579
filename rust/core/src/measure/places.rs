//! Where the mismatches lie: a box round them, and a coarse map.
//!
//! Lines of the array that fall into one row of cells make a *band*. The lines of a band are first
//! added up column by column, which vectorizes, so the work of finding cells is done once for all
//! of them:
//!
//! ```text
//! lines of a band   0 1 0 0 1 0
//!                   0 1 1 0 0 0
//! their columns     0 2 1 0 1 0
//! cells of three    3     1
//! ```

use fearless_simd::{Level, dispatch};

use super::grid::{CELLS, Grid, LEAST_PERIOD};
use super::search::{first_nonzero, last_nonzero};
use crate::Dims;
use crate::decode::sized;
use crate::tiling::Tile;

/// The places of the mismatches, in the coordinates of the frame. Empty if there are none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    /// The first and the last coordinate of a mismatch, along each dimension.
    pub region: Dims<(usize, usize)>,
    /// The mismatches in each cell, by rows of 32 cells, up to the last row that has any.
    map: Vec<usize>,
}

impl Places {
    /// The number, `row * 32 + column`, and the mismatches of each cell that has any.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        self.map.iter().copied().enumerate().filter(|&(_, count)| count > 0)
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        if self.map.len() < other.map.len() {
            std::mem::swap(self, &mut other);
        }
        for (dimension, (first, last)) in other.region.into_iter().enumerate() {
            self.widen(dimension, first, last);
        }
        self.map.iter_mut().zip(other.map).for_each(|(own, other)| *own += other);
    }

    /// Adds the mismatches of a tile.
    pub(super) fn add(
        &mut self,
        level: Level,
        grid: &Grid<'_>,
        tile: &Tile<'_>,
        failed: &[bool],
        scratch: &mut Vec<u8>,
    ) {
        if self.map.is_empty() {
            self.region = Dims::from_elem((usize::MAX, 0), grid.shape.len());
        }
        let is_one_run = tile.index(tile.len - 1) - tile.index(0) == tile.len - 1;
        let run_len = if is_one_run { tile.len } else { tile.lens[0] };
        let failed: &[u8] = bytemuck::cast_slice(failed);
        dispatch!(level, _ => for (number, run) in failed.chunks(run_len).enumerate() {
            let mut done = 0;
            while let Some(skipped) = first_nonzero(&run[done..]) {
                done += skipped;
                let index = tile.index(number * run_len + done);
                done += self.add_band(grid, index, &run[done..], scratch);
            }
        });
    }

    /// Adds the band that begins with a mismatch at `index`, and returns its length.
    #[inline(always)]
    fn add_band(
        &mut self,
        grid: &Grid<'_>,
        index: usize,
        failed: &[u8],
        scratch: &mut Vec<u8>,
    ) -> usize {
        let (line, column) = (index / grid.width, index % grid.width);
        let row = grid.row_of(line);
        let lines = grid.lines_left(line).min(grid.cell_rows - row % grid.cell_rows);
        let period = LEAST_PERIOD.next_multiple_of(grid.width);
        // A byte counts the mismatches of a column.
        let len = failed
            .len()
            .min(lines * grid.width - column)
            .min(period.saturating_mul(u8::MAX.into()));
        let last = last_nonzero(&failed[..len]).unwrap_or(0);
        self.enclose_lines(grid, line, (column + last) / grid.width);

        let counts = add_up(&failed[..=last], period, scratch);
        let (first_line, other_lines) = counts.split_at(counts.len().min(grid.width - column));
        self.add_line(grid, row / grid.cell_rows, column, first_line);
        for counts in other_lines.chunks(grid.width) {
            self.add_line(grid, row / grid.cell_rows, 0, counts);
        }
        len
    }

    /// Adds the mismatches of the array's columns from `column` on to a row of cells.
    #[inline(always)]
    fn add_line(&mut self, grid: &Grid<'_>, cell_row: usize, column: usize, counts: &[u8]) {
        let (Some(first), Some(last)) = (first_nonzero(counts), last_nonzero(counts)) else {
            return;
        };
        let column = grid.first_column + column + first;
        if let Some(dimension) = grid.shape.len().checked_sub(1) {
            self.widen(dimension, column, column + (last - first));
        }
        self.map.resize(self.map.len().max((cell_row + 1) * CELLS), 0);
        let cells = &mut self.map[cell_row * CELLS + column / grid.cell_columns..];
        let (mut counts, mut room) =
            (&counts[first..=last], grid.cell_columns - column % grid.cell_columns);
        for cell in cells {
            let (within, rest) = counts.split_at(counts.len().min(room));
            *cell += within.iter().map(|&count| u32::from(count)).sum::<u32>() as usize;
            (counts, room) = (rest, grid.cell_columns);
            if counts.is_empty() {
                break;
            }
        }
    }

    /// Widens the region round a line and the `more` after it, which differ in one coordinate.
    fn enclose_lines(&mut self, grid: &Grid<'_>, mut line: usize, mut more: usize) {
        for dimension in grid.row_dimensions() {
            let coordinate = grid.frame.origin[dimension] + line % grid.shape[dimension];
            self.widen(dimension, coordinate, coordinate + more);
            (line, more) = (line / grid.shape[dimension], 0);
        }
    }

    fn widen(&mut self, dimension: usize, first: usize, last: usize) {
        let bounds = &mut self.region[dimension];
        *bounds = (bounds.0.min(first), bounds.1.max(last));
    }
}

/// The sums of the flags that lie `period` apart.
#[inline(always)]
fn add_up<'a>(flags: &'a [u8], period: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    if flags.len() <= period {
        return flags;
    }
    let sums = sized(scratch, period);
    sums.fill(0);
    for flags in flags.chunks(period) {
        for (sum, &flag) in sums.iter_mut().zip(flags) {
            *sum = sum.wrapping_add(flag);
        }
    }
    sums
}
