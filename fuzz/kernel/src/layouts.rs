//! Shapes, strides and offsets.

use std::ops::Range;

use arbitrary::Arbitrary;
use tensorclose_core::{Dims, Dtype, Layout, View};

use crate::arrays::Array;

/// Enough for several tiles of bytes, and for several tasks of the widest dtype.
const MAX_ELEMENTS: usize = 1 << 17;
const MAX_BYTES: usize = 1 << 22;
/// NumPy's limit.
const MAX_RANK: usize = 64;

#[derive(Arbitrary, Debug)]
pub enum Length {
    Short(#[arbitrary(with = |input: &mut arbitrary::Unstructured| input.int_in_range(0..=9))] u8),
    Medium(u8),
    Long(u16),
    Any(usize),
}

impl Length {
    pub fn get(&self) -> usize {
        match *self {
            Self::Short(len) | Self::Medium(len) => len.into(),
            Self::Long(len) => len.into(),
            Self::Any(len) => len,
        }
    }
}

#[derive(Arbitrary, Debug)]
enum Stride {
    Dense,
    Reversed,
    Broadcast,
    /// So many bytes more than a dense one.
    Padded(u8),
    Elements(i8),
    Bytes(i16),
    Any(isize),
}

/// How an array lies in its buffer.
#[derive(Arbitrary, Debug)]
pub struct Placement {
    /// From the innermost dimension outwards: which of the remaining ones it is, counted from the
    /// last, and its stride. Those that are left over are dense.
    dimensions: Vec<(u8, Stride)>,
    offset: u8,
    is_swapped: bool,
}

impl Placement {
    /// An array of zeros, unless it is too large. The layout is checked either way.
    pub fn array(&self, dtype: Dtype, shape: &[usize]) -> Option<Array> {
        if shape.len() > MAX_RANK {
            return None;
        }
        let strides = self.strides(dtype.size() as isize, shape);
        let wanted = numel_and_span(dtype, shape, &strides);
        let layout = Layout::new(dtype, shape.into(), strides).ok();
        assert_eq!(layout.as_ref().map(|layout| (layout.numel(), layout.span())), wanted);

        let layout = layout?.swapped(self.is_swapped);
        let bytes = layout.span().len();
        if layout.numel() > MAX_ELEMENTS || bytes > MAX_BYTES {
            return None;
        }
        assert!(bytes == 0 || View::new(&layout, &vec![0; bytes - 1]).is_err());
        Some(Array::new(layout, self.offset.into()))
    }

    fn strides(&self, size: isize, shape: &[usize]) -> Dims<isize> {
        let mut remaining: Vec<_> = (0..shape.len()).rev().collect();
        let (mut strides, mut dense) = (Dims::from_elem(0, shape.len()), size);
        for depth in 0..shape.len() {
            let (choice, stride) = self.dimensions.get(depth).unwrap_or(&(0, Stride::Dense));
            let dimension = remaining.remove(usize::from(*choice) % remaining.len());
            strides[dimension] = match *stride {
                Stride::Dense => dense,
                Stride::Reversed => -dense,
                Stride::Broadcast => 0,
                Stride::Padded(bytes) => dense.saturating_add(bytes.into()),
                Stride::Elements(count) => size * isize::from(count),
                Stride::Bytes(bytes) => bytes.into(),
                Stride::Any(bytes) => bytes,
            };
            if let len @ 2.. = shape[dimension].try_into().unwrap_or(isize::MAX) {
                dense = dense.max(strides[dimension].saturating_abs().saturating_mul(len));
            }
        }
        strides
    }
}

/// What a layout must have, from arithmetic in 128 bits. None where it must be refused.
fn numel_and_span(
    dtype: Dtype,
    shape: &[usize],
    strides: &[isize],
) -> Option<(usize, Range<isize>)> {
    if shape.contains(&0) {
        return Some((0, 0..0));
    }
    let numel = shape.iter().fold(1_i128, |numel, &len| numel.saturating_mul(len as i128));
    let numel = isize::try_from(numel).ok()?;
    let reaches = shape.iter().zip(strides).map(|(&len, &step)| (len as i128 - 1) * step as i128);
    let start: i128 = reaches.clone().map(|reach| reach.min(0)).sum();
    let end = reaches.map(|reach| reach.max(0)).sum::<i128>() + dtype.size() as i128;
    isize::try_from(end - start).is_ok().then_some((numel as usize, start as isize..end as isize))
}
