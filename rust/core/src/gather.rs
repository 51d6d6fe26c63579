//! Presents one side of a tile as contiguous bytes: in place if it can, else in a scratch buffer.
//!
//! The copy is made plane by plane. A plane spans the innermost axis of the copy and the one along
//! which the source is densest, so that both are read and written in runs.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16, u16x8, u32x4, u64x2};

use crate::decode::sized;
use crate::prefetch::{CACHE_LINE, prefetch};
use crate::tiling::Tile;
use crate::{Dims, Layout, View};

/// The bytes of the vectors that transpose. Every SIMD level can shuffle freely within this width.
const VECTOR: usize = 16;
/// Rows of fewer elements are not worth copying as rows.
const SHORTEST_ROW: usize = 8;
/// How far ahead rows are prefetched. The CPU cannot foresee the jump from one row to the next.
const ROWS_AHEAD: usize = 4;

/// The elements of a tile in one array, in the order of the tile and in this machine's byte order.
pub(crate) fn contiguous<'a>(
    level: Level,
    view: View<'a>,
    tile: &Tile<'_>,
    side: usize,
    scratch: &'a mut Vec<u8>,
) -> &'a [u8] {
    of_box(level, view, tile.offsets[side], tile.axes(side), scratch)
}

/// The same for `len` elements along the last dimension, from the one at a row-major index.
/// In a contiguous array they may go on into the next rows.
pub(crate) fn along_row<'a>(
    level: Level,
    view: View<'a>,
    first: usize,
    len: usize,
    scratch: &'a mut Vec<u8>,
) -> &'a [u8] {
    let size = view.layout.dtype().size();
    if view.layout.is_contiguous() {
        return &view.bytes[first * size..][..len * size];
    }
    let stride = view.layout.strides().last().filter(|_| len > 1);
    let axes = stride.into_iter().map(|&stride| (len, stride));
    of_box(level, view, view.layout.offset_of(first), axes, scratch)
}

/// The elements of a box that starts at `offset`, given the length and stride of each of its axes.
#[inline]
fn of_box<'a>(
    level: Level,
    view: View<'a>,
    offset: isize,
    lens_and_strides: impl Iterator<Item = (usize, isize)>,
    scratch: &'a mut Vec<u8>,
) -> &'a [u8] {
    let size = view.layout.dtype().size();
    let start = view.origin() + offset;
    let mut axes = Dims::new();
    let mut pitch = 1;
    for (len, stride) in lens_and_strides {
        axes.push(Step { len, stride, pitch });
        pitch *= len;
    }
    let dense = axes.iter().all(|axis| axis.stride == (axis.pitch * size) as isize);
    if dense && !view.layout.is_swapped() {
        return &view.bytes[start as usize..][..pitch * size];
    }

    // The first two axes make the plane.
    axes.resize(axes.len().max(2), Step { len: 1, stride: 0, pitch: 1 });
    axes[1..].sort_by_key(|axis| (axis.stride == 0, axis.stride.unsigned_abs()));
    let copy = sized(scratch, pitch * size);
    match size {
        1 => copy_box::<1>(level, view.bytes, start, &axes, copy.as_chunks_mut().0),
        2 => copy_box::<2>(level, view.bytes, start, &axes, copy.as_chunks_mut().0),
        4 => copy_box::<4>(level, view.bytes, start, &axes, copy.as_chunks_mut().0),
        8 => copy_box::<8>(level, view.bytes, start, &axes, copy.as_chunks_mut().0),
        _ => copy_box::<16>(level, view.bytes, start, &axes, copy.as_chunks_mut().0),
    }
    restore_byte_order(view.layout, copy);
    copy
}

/// Brings elements that were copied from an array of this layout into this machine's byte order.
pub(crate) fn restore_byte_order(layout: &Layout, bytes: &mut [u8]) {
    match layout.dtype().part().size() {
        _ if !layout.is_swapped() => {}
        2 => bytes.as_chunks_mut::<2>().0.iter_mut().for_each(|number| number.reverse()),
        4 => bytes.as_chunks_mut::<4>().0.iter_mut().for_each(|number| number.reverse()),
        8 => bytes.as_chunks_mut::<8>().0.iter_mut().for_each(|number| number.reverse()),
        _ => {}
    }
}

/// An axis of a copy.
#[derive(Clone, Copy)]
struct Step {
    len: usize,
    /// In the source, in bytes.
    stride: isize,
    /// In the copy, in elements.
    pitch: usize,
}

/// Copies the box of elements that `axes` span from the byte `start`.
fn copy_box<const SIZE: usize>(
    level: Level,
    source: &[u8],
    start: isize,
    axes: &[Step],
    copy: &mut [[u8; SIZE]],
) {
    match *axes {
        [columns, rows] => {
            dispatch!(level, simd => Plane { source, start, columns, rows }.copy_to(simd, copy));
        }
        [ref inner @ .., outer] => {
            for i in 0..outer.len {
                let start = start + i as isize * outer.stride;
                copy_box(level, source, start, inner, &mut copy[i * outer.pitch..]);
            }
        }
        [] => {}
    }
}

/// Two axes of the source. In the copy, the columns of a row are adjacent.
struct Plane<'a> {
    source: &'a [u8],
    start: isize,
    columns: Step,
    rows: Step,
}

impl Plane<'_> {
    /// Where an element lies in the source. Beyond the plane, it is good only for a prefetch.
    #[inline(always)]
    fn offset(&self, row: usize, column: usize) -> usize {
        let along = |count: usize, step: Step| count.wrapping_mul(step.stride as usize);
        along(row, self.rows)
            .wrapping_add(along(column, self.columns))
            .wrapping_add_signed(self.start)
    }

    /// `len` bytes from an element on.
    #[inline(always)]
    fn at(&self, row: usize, column: usize, len: usize) -> &[u8] {
        &self.source[self.offset(row, column)..][..len]
    }

    /// Copies the plane in the fastest way that its strides allow.
    #[inline(always)]
    fn copy_to<S: Simd, const SIZE: usize>(&self, simd: S, copy: &mut [[u8; SIZE]]) {
        let whole = Area { rows: 0..self.rows.len, columns: 0..self.columns.len };
        let is_dense = |step: Step| step.stride == SIZE as isize;
        let is_long = self.columns.len >= SHORTEST_ROW;
        match SIZE {
            _ if is_long && is_dense(self.columns) => self.copy_rows(simd.level(), copy),
            _ if is_long && self.columns.stride == 0 => self.fill_rows(copy),
            1 if is_dense(self.rows) => self.transpose::<S, u8x16<S>, 16, SIZE>(simd, whole, copy),
            2 if is_dense(self.rows) => self.transpose::<S, u16x8<S>, 8, SIZE>(simd, whole, copy),
            4 if is_dense(self.rows) => self.transpose::<S, u32x4<S>, 4, SIZE>(simd, whole, copy),
            8 if is_dense(self.rows) => self.transpose::<S, u64x2<S>, 2, SIZE>(simd, whole, copy),
            _ => self.copy_elements(whole, copy),
        }
    }

    /// Copies a plane whose rows are contiguous in the source too.
    #[inline(always)]
    fn copy_rows<const SIZE: usize>(&self, level: Level, copy: &mut [[u8; SIZE]]) {
        let ahead = (self.rows.stride as usize).wrapping_mul(ROWS_AHEAD);
        for row in 0..self.rows.len {
            let slots = copy[row * self.rows.pitch..][..self.columns.len].as_flattened_mut();
            let (lines, rest) = self.at(row, 0, slots.len()).as_chunks::<CACHE_LINE>();
            let (line_slots, rest_slots) = slots.as_chunks_mut::<CACHE_LINE>();
            for (slot, line) in line_slots.iter_mut().zip(lines) {
                prefetch(level, line, ahead);
                *slot = *line;
            }
            if !rest.is_empty() {
                rest_slots.copy_from_slice(rest);
            }
        }
    }

    /// Copies a plane that broadcasts one element along each row.
    #[inline(always)]
    fn fill_rows<const SIZE: usize>(&self, copy: &mut [[u8; SIZE]]) {
        for row in 0..self.rows.len {
            let element = bytemuck::pod_read_unaligned(self.at(row, 0, SIZE));
            copy[row * self.rows.pitch..][..self.columns.len].fill(element);
        }
    }

    /// Copies an area one element at a time.
    #[inline(always)]
    fn copy_elements<const SIZE: usize>(
        &self,
        Area { rows, columns }: Area,
        copy: &mut [[u8; SIZE]],
    ) {
        let mut put = |row: usize, column: usize| {
            copy[row * self.rows.pitch + column].copy_from_slice(self.at(row, column, SIZE));
        };
        // The longer loop goes inside.
        if columns.len() >= rows.len() {
            rows.for_each(|row| columns.clone().for_each(|column| put(row, column)));
        } else {
            columns.for_each(|column| rows.clone().for_each(|row| put(row, column)));
        }
    }

    /// Copies a plane whose columns are contiguous in the source, in vectors `V` of `LANES`
    /// elements.
    ///
    /// Most of it goes in squares of a cache line a side. Each line is then read once and written
    /// once, which matters since strides that are powers of two leave room for few in the cache.
    #[inline(always)]
    fn transpose<S: Simd, V: SimdBase<S>, const LANES: usize, const SIZE: usize>(
        &self,
        simd: S,
        area: Area,
        copy: &mut [[u8; SIZE]],
    ) {
        for edge in
            self.transpose_squares::<S, V, LANES, SIZE, { CACHE_LINE / VECTOR }>(simd, area, copy)
        {
            for edge in self.transpose_squares::<S, V, LANES, SIZE, 1>(simd, edge, copy) {
                self.copy_elements(edge, copy);
            }
        }
    }

    /// Copies as much of an area as squares of `WIDTH` vectors a side cover, and returns the rest.
    #[inline(always)]
    fn transpose_squares<
        S: Simd,
        V: SimdBase<S>,
        const LANES: usize,
        const SIZE: usize,
        const WIDTH: usize,
    >(
        &self,
        simd: S,
        area: Area,
        copy: &mut [[u8; SIZE]],
    ) -> [Area; 2] {
        let side = WIDTH * LANES;
        let (Area { rows, columns }, rest) = area.split(side);
        let squares = rows.len() / side;
        if squares == 0 {
            return rest;
        }
        for column in columns.step_by(side) {
            // Each column of this strip, cut into one line for each square.
            let mut strip: [[&[[[u8; VECTOR]; WIDTH]]; LANES]; WIDTH] = [[&[]; LANES]; WIDTH];
            for (number, lines) in strip.as_flattened_mut().iter_mut().enumerate() {
                let bytes = self.at(rows.start, column + number, rows.len() * SIZE);
                *lines = &bytes.as_chunks().0.as_chunks().0[..squares];
            }
            // The next strip is prefetched in the order of memory, while this one is copied.
            let (mut next_row, mut next_column) = (rows.start, column + side);
            let mut prefetch_next_line = || {
                prefetch(simd.level(), &self.source[..1], self.offset(next_row, next_column));
                next_row += side;
                if next_row == rows.end {
                    (next_row, next_column) = (rows.start, next_column + 1);
                }
            };
            for number in 0..squares {
                let mut square = [[[[0; VECTOR]; WIDTH]; LANES]; WIDTH];
                for (x, columns) in strip.iter().enumerate() {
                    if WIDTH * VECTOR == CACHE_LINE {
                        for _ in 0..LANES {
                            prefetch_next_line();
                        }
                    }
                    for (y, lines) in square.iter_mut().enumerate() {
                        let mut vectors = [V::from_bytes(V::ByteVector::splat(simd, 0)); LANES];
                        for (vector, column) in vectors.iter_mut().zip(columns) {
                            *vector =
                                V::from_bytes(V::ByteVector::from_slice(simd, &column[number][y]));
                        }
                        for (line, vector) in lines.iter_mut().zip(transposed(vectors)) {
                            vector.to_bytes().store_slice(&mut line[x]);
                        }
                    }
                }
                for (row, line) in (rows.start + number * side..).zip(square.as_flattened()) {
                    let slots = &mut copy[row * self.rows.pitch + column..][..side];
                    slots.as_flattened_mut().copy_from_slice(line.as_flattened());
                }
            }
        }
        rest
    }
}

/// Swaps the rows and the columns of a square whose rows are vectors.
#[inline(always)]
fn transposed<S: Simd, V: SimdBase<S>, const LANES: usize>(mut square: [V; LANES]) -> [V; LANES] {
    // Each perfect shuffle moves one bit of the row number into the column number.
    for _ in 0..LANES.ilog2() {
        let before = square;
        for i in 0..LANES / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + LANES / 2]);
        }
    }
    square
}

/// A rectangle in a plane.
struct Area {
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Area {
    /// The corner that whole squares cover, and the two edges that are left.
    #[inline(always)]
    fn split(self, side: usize) -> (Self, [Self; 2]) {
        let Self { rows, columns } = self;
        let (row, column) = (rows.end - rows.len() % side, columns.end - columns.len() % side);
        let covered = Self { rows: rows.start..row, columns: columns.start..column };
        let right = Self { rows: rows.start..row, columns: column..columns.end };
        (covered, [right, Self { rows: row..rows.end, columns }])
    }
}
