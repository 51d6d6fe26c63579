//! Cuts two arrays of one shape into *tiles*: boxes that both can read in long runs of memory.
//!
//! Two contiguous arrays are just cut into pieces. If one float32 matrix is stored by rows and the
//! other by columns, a tile is 128 × 128. Each side then reads runs of 512 bytes, where a walk
//! along rows would use only 4 bytes of each cache line of the second.

use crate::order::Order;
use crate::{Dims, Layout};

/// The bytes of a tile, for the wider side: two of them stay in the second-level cache.
const TILE_BYTES: usize = 1 << 16;
/// The elements that each side should read in a row before it jumps.
const RUN: usize = 128;
/// The least length of a contiguous row that becomes a tile by itself, and is read in place.
const ROW_READ_IN_PLACE: usize = 512;

/// The places of the three arrays in `Axis::strides` and `Tile::offsets`.
pub(crate) const ACTUAL: usize = 0;
pub(crate) const EXPECTED: usize = 1;
pub(crate) const MASK: usize = 2;

/// One or more dimensions that both sides step through evenly.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub len: usize,
    /// The strides of actual, expected and the mask, in bytes.
    pub strides: [isize; 3],
    /// The length of a whole tile along this axis.
    extent: usize,
}

/// The order in which the arrays are walked, and the size of their tiles.
pub(crate) struct Tiling {
    /// The axes, innermost first.
    axes: Dims<Axis>,
    order: Order,
    /// The number of elements that are walked.
    pub walked: usize,
    /// How often each stands in the arrays, along the dimensions that all of them broadcast.
    pub repeats: usize,
}

impl Tiling {
    /// A tiling in the order of memory, which merges or leaves out dimensions where it can.
    pub fn fastest(layouts: [&Layout; 2], mask: Option<&Layout>) -> Self {
        let mut tiling = Self { axes: Dims::new(), order: Order::default(), walked: 0, repeats: 1 };
        if layouts[ACTUAL].numel() == 0 {
            return tiling;
        }
        let mut dimensions = Dims::new();
        let mut step = 1;
        for (dimension, &len) in layouts[ACTUAL].shape().iter().enumerate().rev() {
            let stride = |layout: &Layout| layout.strides()[dimension];
            match [stride(layouts[ACTUAL]), stride(layouts[EXPECTED]), mask.map_or(0, stride)] {
                strides if len == 1 || strides == [0; 3] => tiling.repeats *= len,
                strides => dimensions.push((Axis { len, strides, extent: 1 }, step)),
            }
            step *= len;
        }
        tiling.walked = step / tiling.repeats;
        // Row-major order makes indices cheap to find, so it stays if it suits either side.
        if !dimensions.is_sorted_by_key(|(axis, _)| axis.pitch(ACTUAL)) {
            dimensions.sort_by_key(|(axis, _)| axis.pitch(EXPECTED));
        }
        for (axis, step) in dimensions {
            tiling.order.push(axis.len, step);
            match tiling.axes.last_mut() {
                Some(inner) if inner.continues_into(&axis) => inner.len *= axis.len,
                _ => tiling.axes.push(axis),
            }
        }
        tiling.choose_extents(layouts.map(|layout| layout.dtype().size()));
        tiling
    }

    /// A tiling with one axis for each dimension, in row-major order.
    pub fn row_major(layouts: [&Layout; 2], mask: Option<&Layout>) -> Self {
        let walked = layouts[ACTUAL].numel();
        let mut tiling = Self { axes: Dims::new(), order: Order::default(), walked, repeats: 1 };
        if walked == 0 {
            return tiling;
        }
        for (dimension, &len) in layouts[ACTUAL].shape().iter().enumerate().rev() {
            // The stride of a size-1 dimension can be anything, so it must not enter a sum.
            let stride = |layout: &Layout| if len == 1 { 0 } else { layout.strides()[dimension] };
            let [a, e] = layouts.map(stride);
            tiling.axes.push(Axis { len, strides: [a, e, mask.map_or(0, stride)], extent: 1 });
        }
        tiling.order.push(walked, 1);
        tiling.choose_extents(layouts.map(|layout| layout.dtype().size()));
        tiling
    }

    /// Sizes the tiles: first so that each array reads runs of `RUN` elements, then up to
    /// `TILE_BYTES`.
    fn choose_extents(&mut self, sizes: [usize; 2]) {
        let capacity = TILE_BYTES / sizes[ACTUAL].max(sizes[EXPECTED]);
        if let [inner, outer @ ..] = &mut self.axes[..] {
            let dense = inner.strides[..MASK] == sizes.map(|size| size as isize);
            let dense = dense && matches!(inner.strides[MASK], 0 | 1);
            if outer.is_empty() || (dense && inner.len >= ROW_READ_IN_PLACE) {
                inner.extent = inner.len.min(capacity);
                return;
            }
        }
        for side in [ACTUAL, EXPECTED, MASK] {
            // The mask gets a run only as long as there is room for.
            let mut wanted =
                if side == MASK { RUN.min(capacity / self.tile_capacity()) } else { RUN };
            let mut by_pitch: Dims<&mut Axis> = self.axes.iter_mut().collect();
            by_pitch.sort_by_key(|axis| axis.pitch(side));
            for axis in by_pitch {
                axis.extent = axis.extent.max(wanted.min(axis.len));
                wanted = wanted.div_ceil(axis.extent);
            }
        }
        let mut room = capacity / self.tile_capacity();
        for axis in &mut self.axes {
            let grown = (axis.extent * room.max(1)).min(axis.len);
            room = room * axis.extent / grown;
            axis.extent = grown;
        }
    }

    /// The number of elements in a whole tile.
    pub fn tile_capacity(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }

    pub fn tile_count(&self) -> usize {
        let count: usize = self.axes.iter().map(|axis| axis.len.div_ceil(axis.extent)).product();
        count.min(self.walked)
    }

    /// The tile of this number. Numbers run fastest along the innermost axis.
    pub fn tile(&self, mut number: usize) -> Tile<'_> {
        let mut tile = Tile {
            tiling: self,
            lens: Dims::new(),
            starts: Dims::new(),
            offsets: [0; 3],
            position: 0,
            len: 1,
        };
        let mut step = 1;
        for axis in &self.axes {
            let count = axis.len.div_ceil(axis.extent);
            let start = number % count * axis.extent;
            number /= count;
            let len = axis.extent.min(axis.len - start);
            tile.starts.push(start);
            tile.lens.push(len);
            tile.len *= len;
            tile.position += start * step;
            step *= axis.len;
            for side in [ACTUAL, EXPECTED, MASK] {
                tile.offsets[side] += start as isize * axis.strides[side];
            }
        }
        tile
    }
}

impl Axis {
    /// The distance between an array's elements along this axis. One that broadcasts takes that of
    /// another array, since any order suits it.
    fn pitch(&self, side: usize) -> usize {
        let (own, other) = (self.strides[side], if side == ACTUAL { EXPECTED } else { ACTUAL });
        if own == 0 { self.strides[other] } else { own }.unsigned_abs()
    }

    /// Whether `outer` goes on where this axis ends, in all arrays, so that the two can merge.
    fn continues_into(&self, outer: &Self) -> bool {
        self.strides.map(|stride| stride.checked_mul(self.len as isize)) == outer.strides.map(Some)
    }
}

/// A box of elements, numbered from 0 with the innermost axis fastest.
pub(crate) struct Tile<'a> {
    tiling: &'a Tiling,
    /// The first coordinate along each axis, innermost first.
    pub starts: Dims<usize>,
    /// The length along each axis.
    pub lens: Dims<usize>,
    /// The bytes from each array's first element to that of the tile.
    pub offsets: [isize; 3],
    /// Where the tile starts in the order of the walk.
    position: usize,
    pub len: usize,
}

impl Tile<'_> {
    /// The length and stride of each axis that the tile extends along, innermost first.
    pub fn axes(&self, side: usize) -> impl Iterator<Item = (usize, isize)> {
        let strides = self.tiling.axes.iter().map(move |axis| axis.strides[side]);
        self.lens.iter().copied().zip(strides).filter(|&(len, _)| len > 1)
    }

    /// The row-major index of an element.
    pub fn index(&self, element: usize) -> usize {
        self.tiling.order.index(self.position_of(element))
    }

    /// A lower bound on the row-major indices of the elements `first..=last`.
    pub fn lower_bound(&self, first: usize, last: usize) -> usize {
        self.tiling.order.lower_bound(self.position_of(first), self.position_of(last))
    }

    /// The lowest row-major index among elements that come in ascending order.
    pub fn lowest_index(&self, elements: impl Iterator<Item = usize>) -> Option<usize> {
        let mut indices = elements.map(|element| self.index(element));
        if self.tiling.order.is_ascending() { indices.next() } else { indices.min() }
    }

    /// The position of an element in the order of the walk.
    fn position_of(&self, mut element: usize) -> usize {
        let (mut position, mut step) = (self.position, 1);
        for (&len, axis) in self.lens.iter().zip(&self.tiling.axes) {
            position += element % len * step;
            element /= len;
            step *= axis.len;
        }
        position
    }
}
