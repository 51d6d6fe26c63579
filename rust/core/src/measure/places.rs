//! Where the mismatches lie.

use crate::Dims;
use crate::tiling::Tile;

/// The map has at most so many cells a side.
const CELLS: usize = 32;

/// Where the measured arrays lie within a larger one, of which they may be a chunk or a shard.
#[derive(Clone, Debug)]
pub struct Frame {
    pub shape: Dims<usize>,
    pub origin: Dims<usize>,
}

impl Frame {
    pub(super) fn holds(&self, shape: &[usize]) -> bool {
        let fits = |((&len, &start), &whole): ((&usize, &usize), &usize)| {
            len <= whole && start <= whole - len
        };
        shape.len() == self.shape.len()
            && shape.len() == self.origin.len()
            && shape.iter().zip(&self.origin).zip(&self.shape).all(fits)
            && self.shape.iter().try_fold(1_usize, |numel, &len| numel.checked_mul(len)).is_some()
    }

    /// The rows and columns in a cell of the map, on which all dimensions but the last are rows.
    fn cell(&self) -> (usize, usize) {
        let (columns, leading) = self.shape.split_last().unwrap_or((&1, &[]));
        (leading.iter().product::<usize>().div_ceil(CELLS), columns.div_ceil(CELLS))
    }
}

/// In the coordinates of the frame. Both are empty until there is a mismatch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    /// The first and the last coordinate of a mismatch, along each dimension.
    pub region: Dims<(usize, usize)>,
    /// The mismatches in each cell, by rows of 32 cells.
    map: Vec<usize>,
}

impl Places {
    /// The number, `row * 32 + column`, and the mismatches of each cell that has any.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        self.map.iter().copied().enumerate().filter(|&(_, count)| count > 0)
    }

    pub(super) fn merge(&mut self, other: Self) {
        if self.map.is_empty() {
            *self = other;
            return;
        }
        for (bounds, (first, last)) in self.region.iter_mut().zip(other.region) {
            widen(bounds, first, last);
        }
        self.map.iter_mut().zip(other.map).for_each(|(own, other)| *own += other);
    }

    /// Adds the failures among a run of elements, which begins at `start` in a row-major tile.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        frame: &Frame,
        tile: &Tile<'_>,
        mut start: usize,
        mut failed: &[bool],
    ) {
        if self.map.is_empty() {
            self.map = vec![0; CELLS * CELLS];
            self.region = Dims::from_elem((usize::MAX, 0), frame.shape.len());
        }
        let (cell_rows, cell_columns) = frame.cell();
        let width = tile.lens.first().copied().unwrap_or(1);
        while !failed.is_empty() {
            let line;
            (line, failed) = failed.split_at(failed.len().min(width - start % width));
            if let Some(first) = line.iter().position(|&failed| failed) {
                let last = line.iter().rposition(|&failed| failed).unwrap_or(first);
                let (row, mut column) = self.enclose(frame, tile, start + first, last - first);
                let mut rest = &line[first..=last];
                while !rest.is_empty() {
                    let within;
                    (within, rest) =
                        rest.split_at(rest.len().min(cell_columns - column % cell_columns));
                    let count: u32 = within.iter().map(|&failed| u32::from(failed)).sum();
                    self.map[row / cell_rows * CELLS + column / cell_columns] += count as usize;
                    column += within.len();
                }
            }
            start += line.len();
        }
    }

    /// Widens the region round an element and the `more` after it, and returns its row and column.
    fn enclose(
        &mut self,
        frame: &Frame,
        tile: &Tile<'_>,
        mut element: usize,
        more: usize,
    ) -> (usize, usize) {
        let (mut row, mut column, mut rows_per_step) = (0, 0, 1);
        for (axis, dimension) in (0..frame.shape.len()).rev().enumerate() {
            let coordinate =
                frame.origin[dimension] + tile.starts[axis] + element % tile.lens[axis];
            element /= tile.lens[axis];
            if axis == 0 {
                column = coordinate;
                widen(&mut self.region[dimension], coordinate, coordinate + more);
            } else {
                row += coordinate * rows_per_step;
                rows_per_step *= frame.shape[dimension];
                widen(&mut self.region[dimension], coordinate, coordinate);
            }
        }
        (row, column)
    }
}

fn widen(bounds: &mut (usize, usize), first: usize, last: usize) {
    *bounds = (bounds.0.min(first), bounds.1.max(last));
}
