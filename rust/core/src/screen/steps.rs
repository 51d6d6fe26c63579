//! The distance of two floats of one dtype, in representable values.

use bytemuck::{Pod, pod_read_unaligned};

use crate::Dtype;
use crate::decode::Block;

/// Marks the pairs that are more than `limit` steps apart, in either part if they are complex.
#[inline(always)]
pub(super) fn mark_distant([actual, expected]: [Block<'_>; 2], limit: u64, marks: &mut [bool]) {
    let bytes = [actual.bytes, expected.bytes];
    match actual.dtype {
        Dtype::Mini(format) => mark::<u8, 1>(bytes, format.sign_bit.into(), limit, marks),
        Dtype::F16 | Dtype::BF16 => mark::<u16, 1>(bytes, 1 << 15, limit, marks),
        Dtype::F32 => mark::<u32, 1>(bytes, 1 << 31, limit, marks),
        Dtype::F64 => mark::<u64, 1>(bytes, 1 << 63, limit, marks),
        Dtype::C32 | Dtype::BC32 => mark::<u16, 2>(bytes, 1 << 15, limit, marks),
        Dtype::C64 => mark::<u32, 2>(bytes, 1 << 31, limit, marks),
        Dtype::C128 => mark::<u64, 2>(bytes, 1 << 63, limit, marks),
        _ => marks.fill(false),
    }
}

#[inline(always)]
fn mark<Bits: Pod + Into<u64>, const PARTS: usize>(
    bytes: [&[u8]; 2],
    sign_bit: u64,
    limit: u64,
    marks: &mut [bool],
) {
    let ordinal = |bits: Bits| {
        let magnitude = (bits.into() & (sign_bit - 1)) as i64;
        if bits.into() >= sign_bit { -magnitude } else { magnitude }
    };
    let size = size_of::<[Bits; PARTS]>();
    for (mark, (a, e)) in
        marks.iter_mut().zip(bytes[0].chunks_exact(size).zip(bytes[1].chunks_exact(size)))
    {
        let (a, e): ([Bits; PARTS], [Bits; PARTS]) = (pod_read_unaligned(a), pod_read_unaligned(e));
        *mark = (0..PARTS).any(|part| ordinal(a[part]).abs_diff(ordinal(e[part])) > limit);
    }
}
