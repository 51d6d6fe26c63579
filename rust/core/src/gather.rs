//! Presents one side of a tile as contiguous bytes: in place if it can, else in a scratch buffer.

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16, u16x8, u32x4, u64x2};

use crate::decode::sized;
use crate::tiling::Tile;
use crate::{Dims, Layout, View};

pub(crate) fn contiguous<'a>(
    level: Level,
    view: View<'a>,
    tile: &Tile<'_>,
    side: usize,
    scratch: &'a mut Vec<u8>,
) -> &'a [u8] {
    let size = view.layout.dtype().size();
    let start = view.origin() + tile.offsets[side];
    let mut axes = Dims::new();
    let mut pitch = 1;
    for (len, stride) in tile.axes(side) {
        axes.push(Step { len, stride, pitch });
        pitch *= len;
    }
    let dense = axes.iter().all(|axis| axis.stride == (axis.pitch * size) as isize);
    if dense && !view.layout.is_swapped() {
        return &view.bytes[start as usize..][..tile.len * size];
    }

    // The innermost axis of the copy and that of the source make the plane that is copied at once.
    axes.resize(axes.len().max(2), Step { len: 1, stride: 0, pitch: 1 });
    axes[1..].sort_by_key(|axis| (axis.stride == 0, axis.stride.unsigned_abs()));
    let copy = sized(scratch, tile.len * size);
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
    #[inline(always)]
    fn at(&self, row: usize, column: usize, len: usize) -> &[u8] {
        let offset =
            self.start + row as isize * self.rows.stride + column as isize * self.columns.stride;
        &self.source[offset as usize..][..len]
    }

    #[inline(always)]
    fn copy_to<S: Simd, const SIZE: usize>(&self, simd: S, copy: &mut [[u8; SIZE]]) {
        let (rows, columns) = (self.rows, self.columns);
        if columns.stride == SIZE as isize && columns.len >= 8 {
            for row in 0..rows.len {
                let line = &mut copy[row * rows.pitch..][..columns.len];
                line.as_flattened_mut().copy_from_slice(self.at(row, 0, columns.len * SIZE));
            }
            return;
        }
        let (done_rows, done_columns) = match rows.stride == SIZE as isize {
            true => self.transpose_squares(simd, copy),
            false => (0, 0),
        };
        self.copy_elements(0..done_rows, done_columns..columns.len, copy);
        self.copy_elements(done_rows..rows.len, 0..columns.len, copy);
    }

    #[inline(always)]
    fn copy_elements<const SIZE: usize>(
        &self,
        rows: std::ops::Range<usize>,
        columns: std::ops::Range<usize>,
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

    /// Transposes whole squares of one vector a side, and returns the rows and columns they cover.
    #[inline(always)]
    fn transpose_squares<S: Simd, const SIZE: usize>(
        &self,
        simd: S,
        copy: &mut [[u8; SIZE]],
    ) -> (usize, usize) {
        match SIZE {
            1 => self.transpose::<S, u8x16<S>, 16, SIZE>(simd, copy),
            2 => self.transpose::<S, u16x8<S>, 8, SIZE>(simd, copy),
            4 => self.transpose::<S, u32x4<S>, 4, SIZE>(simd, copy),
            8 => self.transpose::<S, u64x2<S>, 2, SIZE>(simd, copy),
            _ => (0, 0),
        }
    }

    #[inline(always)]
    fn transpose<S: Simd, V: SimdBase<S>, const LANES: usize, const SIZE: usize>(
        &self,
        simd: S,
        copy: &mut [[u8; SIZE]],
    ) -> (usize, usize) {
        let (rows, columns) = (self.rows.len / LANES * LANES, self.columns.len / LANES * LANES);
        for column in (0..columns).step_by(LANES) {
            let mut lines: [&[u8]; LANES] = [&[]; LANES];
            for (lane, line) in lines.iter_mut().enumerate() {
                *line = self.at(0, column + lane, rows * SIZE);
            }
            for row in (0..rows).step_by(LANES) {
                let mut square = [V::from_bytes(V::ByteVector::splat(simd, 0)); LANES];
                for (vector, line) in square.iter_mut().zip(lines) {
                    let bytes = &line[row * SIZE..][..LANES * SIZE];
                    *vector = V::from_bytes(V::ByteVector::from_slice(simd, bytes));
                }
                // Each perfect shuffle moves one bit of the row number into the column number.
                for _ in 0..LANES.ilog2() {
                    let before = square;
                    for i in 0..LANES / 2 {
                        (square[2 * i], square[2 * i + 1]) =
                            before[i].interleave(before[i + LANES / 2]);
                    }
                }
                for (lane, vector) in square.into_iter().enumerate() {
                    let line = &mut copy[(row + lane) * self.rows.pitch + column..][..LANES];
                    vector.to_bytes().store_slice(line.as_flattened_mut());
                }
            }
        }
        (rows, columns)
    }
}
