//! Strided arrays whose every element is known to lie inside their buffer.

use std::ops::Range;

use crate::{Dims, Dtype, Error};

/// The dtype, shape and strides of an array: where its elements lie, relative to the first.
#[derive(Clone, Debug)]
pub struct Layout {
    dtype: Dtype,
    shape: Dims<usize>,
    strides: Dims<isize>,
    swapped: bool,
    numel: usize,
    span: Range<isize>,
}

impl Layout {
    /// A layout whose strides count bytes. They may be negative, zero or unaligned.
    pub fn new(dtype: Dtype, shape: Dims<usize>, strides: Dims<isize>) -> Result<Self, Error> {
        if shape.len() != strides.len() {
            return Err(Error::Rank { shape: shape.len(), strides: strides.len() });
        }
        let (numel, span) = match shape.contains(&0) {
            true => (0, 0..0),
            false => numel_and_span(dtype, &shape, &strides).ok_or(Error::TooLarge)?,
        };
        Ok(Self { dtype, shape, strides, swapped: false, numel, span })
    }

    /// A dense array in row-major order.
    pub fn contiguous(dtype: Dtype, shape: Dims<usize>) -> Result<Self, Error> {
        let mut strides = Dims::from_elem(0, shape.len());
        let mut stride = dtype.size() as isize;
        for (slot, &len) in strides.iter_mut().zip(&shape).rev() {
            *slot = stride;
            // `new` refuses what saturates, unless the array is empty.
            stride = stride.saturating_mul(len.try_into().unwrap_or(isize::MAX));
        }
        Self::new(dtype, shape, strides)
    }

    /// This layout, with numbers stored in the opposite of this machine's byte order or not.
    pub fn swapped(self, swapped: bool) -> Self {
        Self { swapped, ..self }
    }

    /// The same bytes, read as another type of the same size.
    pub fn reinterpreted(self, dtype: Dtype) -> Result<Self, Error> {
        match dtype.size() == self.dtype.size() {
            true => Ok(Self { dtype, ..self }),
            false => Err(Error::Conversion(self.dtype, dtype)),
        }
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub fn is_swapped(&self) -> bool {
        self.swapped
    }

    /// Whether the elements lie side by side in row-major order, and in this machine's byte order.
    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        let mut pitch = self.dtype.size();
        !self.swapped
            && self.shape.iter().zip(&self.strides).rev().all(|(&len, &stride)| {
                let is_dense = len == 1 || usize::try_from(stride) == Ok(pitch);
                pitch = pitch.saturating_mul(len);
                is_dense
            })
    }

    pub fn numel(&self) -> usize {
        self.numel
    }

    /// The coordinates of the element at a row-major index.
    pub fn unravel(&self, mut index: usize) -> Option<Dims<usize>> {
        if index >= self.numel {
            return None;
        }
        let mut coordinates = self.shape.clone();
        for coordinate in coordinates.iter_mut().rev() {
            (index, *coordinate) = (index / *coordinate, index % *coordinate);
        }
        Some(coordinates)
    }

    /// The bytes from the first element to the one at a row-major index, which must exist.
    pub(crate) fn offset_of(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for (&len, &stride) in self.shape.iter().zip(&self.strides).rev() {
            offset += (index % len) as isize * stride;
            index /= len;
        }
        offset
    }

    /// The bytes that the array reaches, relative to its first element. The length fits an `isize`.
    pub fn span(&self) -> Range<isize> {
        self.span.clone()
    }
}

/// The number of elements and the span of an array that is not empty, or None if one overflows.
fn numel_and_span(
    dtype: Dtype,
    shape: &[usize],
    strides: &[isize],
) -> Option<(usize, Range<isize>)> {
    let mut numel = 1_isize;
    let mut span = 0..dtype.size() as isize;
    for (&len, &stride) in shape.iter().zip(strides) {
        let len = isize::try_from(len).ok()?;
        numel = numel.checked_mul(len)?;
        let reach = stride.checked_mul(len - 1)?;
        let end = if reach < 0 { &mut span.start } else { &mut span.end };
        *end = end.checked_add(reach)?;
    }
    span.end.checked_sub(span.start)?;
    Some((numel as usize, span))
}

/// A layout with the bytes that it describes.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) layout: &'a Layout,
    /// Exactly the span of the layout.
    pub(crate) bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// A view of `bytes`, which start at the lowest address that the layout reaches.
    pub fn new(layout: &'a Layout, bytes: &'a [u8]) -> Result<Self, Error> {
        let bytes = bytes.get(..layout.span.len()).ok_or(Error::OutOfBounds(bytes.len()))?;
        Ok(Self { layout, bytes })
    }

    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The bytes of the element at a row-major index.
    pub(crate) fn element(&self, index: usize) -> Option<&'a [u8]> {
        let offset = (index < self.layout.numel).then(|| self.layout.offset_of(index))?;
        Some(&self.bytes[(self.origin() + offset) as usize..][..self.layout.dtype.size()])
    }

    /// Where the first element lies in `bytes`.
    pub(crate) fn origin(&self) -> isize {
        -self.layout.span.start
    }
}
