//! What the stored bits say about two floats of one dtype.

use bytemuck::{Pod, pod_read_unaligned};

use super::columns::BLOCK;
use crate::Dtype;
use crate::decode::Block;

/// How many representable values apart each pair is; for complex numbers, the further part.
/// The two zeros are one value.
#[inline(always)]
pub(super) fn distances([actual, expected]: [Block<'_>; 2], steps: &mut [u64]) {
    let bytes = [actual.bytes, expected.bytes];
    match actual.dtype {
        Dtype::Mini(format) => between::<u8, 1>(bytes, format.sign_bit.into(), steps),
        Dtype::F16 | Dtype::BF16 => between::<u16, 1>(bytes, 1 << 15, steps),
        Dtype::F32 => between::<u32, 1>(bytes, 1 << 31, steps),
        Dtype::F64 => between::<u64, 1>(bytes, 1 << 63, steps),
        Dtype::C32 | Dtype::BC32 => between::<u16, 2>(bytes, 1 << 15, steps),
        Dtype::C64 => between::<u32, 2>(bytes, 1 << 31, steps),
        Dtype::C128 => between::<u64, 2>(bytes, 1 << 63, steps),
        _ => steps.fill(0),
    }
}

#[inline(always)]
fn between<Bits: Pod + Into<u64>, const PARTS: usize>(
    bytes: [&[u8]; 2],
    sign_bit: u64,
    steps: &mut [u64],
) {
    let ordinal = |bits: Bits| {
        let magnitude = (bits.into() & (sign_bit - 1)) as i64;
        if bits.into() >= sign_bit { -magnitude } else { magnitude }
    };
    let size = size_of::<[Bits; PARTS]>();
    for (steps, (a, e)) in
        steps.iter_mut().zip(bytes[0].chunks_exact(size).zip(bytes[1].chunks_exact(size)))
    {
        let (a, e): ([Bits; PARTS], [Bits; PARTS]) = (pod_read_unaligned(a), pod_read_unaligned(e));
        *steps = 0;
        for part in 0..PARTS {
            *steps = ordinal(a[part]).abs_diff(ordinal(e[part])).max(*steps);
        }
    }
}

/// The greatest of `distances` for real floats, in lanes no wider than they are.
#[inline(always)]
pub(super) fn greatest_distance([actual, expected]: [Block<'_>; 2]) -> u64 {
    macro_rules! greatest {
        ($unsigned:ty, $signed:ty, $sign_bit:expr) => {{
            let sign_bit: $unsigned = $sign_bit;
            let ordinal = |bytes: &[u8]| {
                let bits: $unsigned = pod_read_unaligned(bytes);
                let magnitude = (bits & (sign_bit - 1)) as $signed;
                if bits >= sign_bit { -magnitude } else { magnitude }
            };
            let size = size_of::<$unsigned>();
            let mut greatest: $unsigned = 0;
            for (a, e) in actual.bytes.chunks_exact(size).zip(expected.bytes.chunks_exact(size)) {
                greatest = greatest.max(ordinal(a).abs_diff(ordinal(e)));
            }
            u64::from(greatest)
        }};
    }
    match actual.dtype {
        Dtype::F16 | Dtype::BF16 => greatest!(u16, i16, 1 << 15),
        Dtype::F32 => greatest!(u32, i32, 1 << 31),
        Dtype::F64 => greatest!(u64, i64, 1 << 63),
        _ => {
            let mut steps = [0; BLOCK];
            distances([actual, expected], &mut steps);
            steps.into_iter().fold(0, u64::max)
        }
    }
}

/// Whether each pair has the same bits.
#[inline(always)]
pub(super) fn same_bits([actual, expected]: [Block<'_>; 2], same: &mut [bool]) {
    #[inline(always)]
    fn compare<const SIZE: usize>(actual: &[u8], expected: &[u8], same: &mut [bool]) {
        let pairs = actual.as_chunks::<SIZE>().0.iter().zip(expected.as_chunks::<SIZE>().0);
        for (same, (a, e)) in same.iter_mut().zip(pairs) {
            *same = a == e;
        }
    }
    match actual.dtype.size() {
        1 => compare::<1>(actual.bytes, expected.bytes, same),
        2 => compare::<2>(actual.bytes, expected.bytes, same),
        4 => compare::<4>(actual.bytes, expected.bytes, same),
        8 => compare::<8>(actual.bytes, expected.bytes, same),
        _ => compare::<16>(actual.bytes, expected.bytes, same),
    }
}
