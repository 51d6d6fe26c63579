//! The cells of a leaf's maps, which show the last dimension as columns and all others as rows.

use crate::Dims;

/// The map has at most so many cells a side.
pub(super) const CELLS: usize = 32;
/// Shorter lines are taken several at a time, to fill the vectors.
pub(super) const LEAST_PERIOD: usize = 64;

/// Where the measured arrays lie within a larger one, of which they may be a chunk or a shard.
#[derive(Clone, Debug)]
pub struct Frame {
    pub shape: Dims<usize>,
    pub origin: Dims<usize>,
}

impl Frame {
    /// Whether an array of this shape lies within the frame.
    pub(super) fn holds(&self, shape: &[usize]) -> bool {
        let fits = |((&len, &start), &whole): ((&usize, &usize), &usize)| {
            len <= whole && start <= whole - len
        };
        shape.len() == self.shape.len()
            && shape.len() == self.origin.len()
            && shape.iter().zip(&self.origin).zip(&self.shape).all(fits)
            && self.shape.iter().try_fold(1_usize, |numel, &len| numel.checked_mul(len)).is_some()
    }
}

/// How the elements of an array fall into the cells of its frame's map.
pub(super) struct Grid<'a> {
    pub frame: &'a Frame,
    pub shape: &'a [usize],
    /// The length of a line of the array.
    pub width: usize,
    /// The frame's column in which a line begins.
    pub first_column: usize,
    /// The rows and the columns of the frame in one cell.
    pub cell_rows: usize,
    pub cell_columns: usize,
}

impl<'a> Grid<'a> {
    pub fn new(frame: &'a Frame, shape: &'a [usize]) -> Self {
        let (columns, rows) = frame.shape.split_last().unwrap_or((&1, &[]));
        Self {
            frame,
            shape,
            width: shape.last().copied().unwrap_or(1),
            first_column: frame.origin.last().copied().unwrap_or(0),
            cell_rows: rows.iter().product::<usize>().div_ceil(CELLS),
            cell_columns: columns.div_ceil(CELLS),
        }
    }

    /// All dimensions but the last, innermost first.
    pub fn row_dimensions(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.shape.len().saturating_sub(1)).rev()
    }

    /// The frame's row for a line of the array.
    pub fn row_of(&self, mut line: usize) -> usize {
        if self.shape == &self.frame.shape[..] {
            return line;
        }
        let (mut row, mut rows_per_step) = (0, 1);
        for dimension in self.row_dimensions() {
            row += (self.frame.origin[dimension] + line % self.shape[dimension]) * rows_per_step;
            line /= self.shape[dimension];
            rows_per_step *= self.frame.shape[dimension];
        }
        row
    }

    /// How many lines from this one on differ only in the innermost of their coordinates.
    pub fn lines_left(&self, line: usize) -> usize {
        let inner = self.row_dimensions().next();
        inner.map_or(1, |inner| self.shape[inner] - line % self.shape[inner])
    }

    /// How many lines from this one on are successive rows of the frame.
    pub fn successive_rows(&self, line: usize) -> usize {
        let mut lines = 1;
        for dimension in self.row_dimensions() {
            lines *= self.shape[dimension];
            if self.shape[dimension] < self.frame.shape[dimension] {
                break;
            }
        }
        lines - line % lines
    }
}
