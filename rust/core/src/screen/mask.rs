//! Applies a mask by writing zeros over the elements that it drops, in a copy.
//!
//! A pair of zeros meets every criterion and adds nothing to a norm, so no screen needs to know
//! about masks.

use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use fearless_simd::{Level, dispatch};

use crate::Dtype;
use crate::decode::{Block, sized};

/// Whether bytes of zero mean the number zero. They do in every dtype but `float8_e8m0fnu`.
pub(super) fn can_blank(dtype: Dtype) -> bool {
    !matches!(dtype, Dtype::Mini(format) if format.value(0) != 0.0)
}

/// The number of elements that the mask of one block keeps.
pub(super) fn count_kept(level: Level, mask: &[u8]) -> usize {
    let count = dispatch!(level, _ => {
        mask.iter().fold(0_u16, |count, &kept| count.wrapping_add((kept != 0).into()))
    });
    count.into()
}

/// A copy of `block` that is zero wherever `mask` is.
pub(super) fn blanked<'a>(
    level: Level,
    block: Block<'_>,
    mask: &[u8],
    scratch: &'a mut Vec<u8>,
) -> Block<'a> {
    let copy = sized(scratch, block.bytes.len());
    dispatch!(level, _ => match block.dtype.size() {
        1 => blank::<u8>(block.bytes, mask, copy),
        2 => blank::<u16>(block.bytes, mask, copy),
        4 => blank::<u32>(block.bytes, mask, copy),
        8 => blank::<u64>(block.bytes, mask, copy),
        _ => blank::<u128>(block.bytes, mask, copy),
    });
    Block { dtype: block.dtype, bytes: copy }
}

#[inline(always)]
fn blank<T: Pod>(bytes: &[u8], mask: &[u8], copy: &mut [u8]) {
    let size = size_of::<T>();
    for ((slot, stored), &kept) in
        copy.chunks_exact_mut(size).zip(bytes.chunks_exact(size)).zip(mask)
    {
        let element: T = pod_read_unaligned(stored);
        let element = if kept != 0 { element } else { Zeroable::zeroed() };
        slot.copy_from_slice(bytemuck::bytes_of(&element));
    }
}
