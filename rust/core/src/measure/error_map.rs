//! How large the errors are in each cell of the map.
//!
//! The histogram already has a 16-bit key for each error, and keys order as errors do. So the map
//! needs only maxima of those, 16 to a vector. A tile is cut into *patches*: equal parts of
//! successive lines, in one row of cells. The lines of a patch are first folded into one:
//!
//! ```text
//! lines of a patch   0 7 0 0 2 0
//!                    0 5 9 0 0 0
//! folded             0 7 9 0 2 0
//! cells of three     9     2
//! ```

use fearless_simd::{Level, dispatch};

use super::grid::{CELLS, Grid, LEAST_PERIOD};
use super::histogram::bin_of;
use crate::decode::sized;
use crate::tiling::Tile;

/// The key of a mismatch that is not finite. It is above that of any error.
pub(super) const NONFINITE_KEY: u16 = u16::MAX;

/// The greatest error of each cell, whether or not it is a mismatch.
#[derive(Clone, Debug, Default)]
pub struct ErrorMap {
    /// By rows of 32 cells.
    keys: Vec<u16>,
}

impl PartialEq for ErrorMap {
    fn eq(&self, other: &Self) -> bool {
        self.bins().eq(other.bins())
    }
}

impl ErrorMap {
    /// Stands for the bin of a cell that has a mismatch which is not finite.
    pub const NONFINITE: u16 = u16::MAX;

    /// The histogram's bin for the greatest error of each cell, up to the last that has an error.
    pub fn bins(&self) -> impl Iterator<Item = u16> {
        let len = self.keys.iter().rposition(|&key| key != 0).map_or(0, |last| last + 1);
        let bin = |&key| if key == NONFINITE_KEY { Self::NONFINITE } else { bin_of(key) as u16 };
        self.keys[..len].iter().map(bin)
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        if self.keys.len() < other.keys.len() {
            std::mem::swap(self, &mut other);
        }
        raise(&mut self.keys, &other.keys);
    }

    /// Adds the key of each element of a tile.
    pub(super) fn add(
        &mut self,
        level: Level,
        grid: &Grid<'_>,
        tile: &Tile<'_>,
        keys: &[u16],
        scratch: &mut Vec<u16>,
    ) {
        let (widest, sheet_len) = sheets(tile, grid.width);
        dispatch!(level, _ => for (number, sheet) in keys.chunks(sheet_len).enumerate() {
            let first = tile.index(number * sheet_len);
            let (mut line, mut column) = (first / grid.width, first % grid.width);
            let mut rest = sheet;
            while !rest.is_empty() {
                let span = widest.min(grid.width - column).min(rest.len());
                let row = grid.row_of(line);
                let lines = match span == widest {
                    true => (rest.len() / span)
                        .min(grid.successive_rows(line))
                        .min(grid.cell_rows - row % grid.cell_rows),
                    false => 1,
                };
                let patch;
                (patch, rest) = rest.split_at(lines * span);
                self.add_line(grid, row / grid.cell_rows, column, fold(patch, span, scratch));
                line += lines;
                if widest == grid.width {
                    column = 0;
                }
            }
        });
    }

    /// Adds the keys of the array's columns from `column` on to a row of cells.
    #[inline(always)]
    fn add_line(&mut self, grid: &Grid<'_>, cell_row: usize, column: usize, keys: &[u16]) {
        let column = grid.first_column + column;
        self.keys.resize(self.keys.len().max((cell_row + 1) * CELLS), 0);
        let cells = &mut self.keys[cell_row * CELLS + column / grid.cell_columns..];
        if grid.cell_columns == 1 {
            return raise(cells, keys);
        }
        let (mut keys, mut room) = (keys, grid.cell_columns - column % grid.cell_columns);
        for cell in cells {
            let (within, rest) = keys.split_at(keys.len().min(room));
            *cell = within.iter().fold(*cell, |greatest, &key| greatest.max(key));
            (keys, room) = (rest, grid.cell_columns);
            if keys.is_empty() {
                break;
            }
        }
    }
}

/// The most that a tile has of one line, and the length of its *sheets*: the stretches of it whose
/// lines are successive in the array.
fn sheets(tile: &Tile<'_>, width: usize) -> (usize, usize) {
    let reach = |len: usize| tile.index(len - 1) - tile.index(0);
    if reach(tile.len) == tile.len - 1 {
        return (width, tile.len);
    }
    let (span, mut lines) = (tile.lens[0], 1);
    for len in &tile.lens[1..] {
        if reach(span * lines * len) != (lines * len - 1) * width + span - 1 {
            break;
        }
        lines *= len;
    }
    (span, span * lines)
}

/// The greatest key of each column, for lines of length `span`.
#[inline(always)]
fn fold<'a>(lines: &'a [u16], span: usize, scratch: &'a mut Vec<u16>) -> &'a [u16] {
    if lines.len() == span {
        return lines;
    }
    let period = LEAST_PERIOD.next_multiple_of(span).min(lines.len());
    let greatest = sized(scratch, period);
    greatest.copy_from_slice(&lines[..period]);
    for keys in lines[period..].chunks(period) {
        raise(greatest, keys);
    }
    let (line, others) = greatest.split_at_mut(span);
    for keys in others.chunks(span) {
        raise(line, keys);
    }
    line
}

#[inline(always)]
fn raise(greatest: &mut [u16], keys: &[u16]) {
    for (greatest, &key) in greatest.iter_mut().zip(keys) {
        *greatest = key.max(*greatest);
    }
}
