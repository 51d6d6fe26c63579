//! Searches that vectorize, which those of `Iterator` do not: they stop after any element.

/// The elements that are tested at once.
const GROUP: usize = 64;

/// The first offset at which two columns meet `test`.
#[inline(always)]
pub(super) fn first_pair<A: Copy, B: Copy>(
    one: &[A],
    other: &[B],
    test: impl Fn(A, B) -> bool,
) -> Option<usize> {
    for (number, (one, other)) in one.chunks(GROUP).zip(other.chunks(GROUP)).enumerate() {
        let mut any = false;
        for (&a, &b) in one.iter().zip(other) {
            any |= test(a, b);
        }
        if any {
            return one
                .iter()
                .zip(other)
                .position(|(&a, &b)| test(a, b))
                .map(|i| number * GROUP + i);
        }
    }
    None
}

/// The offset of the first byte that is not zero.
#[inline(always)]
pub(super) fn first_nonzero(bytes: &[u8]) -> Option<usize> {
    let groups = bytes.as_chunks::<GROUP>().0;
    let skipped = GROUP * groups.iter().take_while(|&group| *group == [0; GROUP]).count();
    bytes[skipped..].iter().position(|&byte| byte != 0).map(|i| skipped + i)
}

/// The offset of the last byte that is not zero.
#[inline(always)]
pub(super) fn last_nonzero(bytes: &[u8]) -> Option<usize> {
    let groups = bytes.as_rchunks::<GROUP>().1;
    let skipped = GROUP * groups.iter().rev().take_while(|&group| *group == [0; GROUP]).count();
    bytes[..bytes.len() - skipped].iter().rposition(|&byte| byte != 0)
}
