//! Keeps the few worst elements.

use std::cmp::Reverse;

use fearless_simd::{Level, dispatch};

/// How many of the worst elements are kept.
const KEPT: usize = 5;
/// The elements that are passed over at once if none can be among the worst.
const GROUP: usize = 64;

/// Stands among the errors for a pair that has none and passes, or that the mask drops.
pub(super) const NO_ERROR: f64 = -1.0;
/// Stands among the errors for a mismatch that is not finite: the NaN that has the highest rank.
pub(super) const NONFINITE_MISMATCH: f64 = f64::from_bits((u64::MAX >> 1) - 1);
/// The bit of a rank that puts every mismatch above every pair that passes.
const FAILED: u64 = 1 << 63;

/// One of the worst elements. The higher the rank, the worse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Worst {
    pub rank: u64,
    pub index: usize,
}

impl Worst {
    /// Ranks below every element that counts.
    const NONE: Self = Self { rank: 0, index: 0 };

    #[inline(always)]
    fn beats(self, other: Self) -> bool {
        (self.rank, Reverse(self.index)) > (other.rank, Reverse(other.index))
    }
}

/// Orders pairs by whether they fail, and then by error. A pair with [`NO_ERROR`] has rank 0.
#[inline(always)]
pub(super) fn rank(error: f64, failed: bool) -> u64 {
    if error < 0.0 { 0 } else { (error.to_bits() + 1) | (u64::from(failed) * FAILED) }
}

/// Enters an element in `worst`, which is in order, if it belongs there.
pub(super) fn admit(worst: &mut Vec<Worst>, element: Worst) {
    let place = worst.iter().position(|&other| element.beats(other)).unwrap_or(worst.len());
    if place < KEPT {
        worst.reserve_exact(KEPT - worst.len());
        worst.truncate(KEPT - 1);
        worst.insert(place, element);
    }
}

/// The least rank with which an element at `first` or later enters `worst`. None if none can.
pub(super) fn least_rank(worst: &[Worst], first: usize) -> Option<u64> {
    let last = worst.get(KEPT - 1).unwrap_or(&Worst::NONE);
    last.rank.checked_add((first >= last.index).into())
}

/// The ranks and offsets of the worst elements of a block, from `least_rank` up.
pub(super) fn of_block(
    level: Level,
    errors: &[f64],
    failed: &[bool],
    least_rank: u64,
) -> impl Iterator<Item = (u64, usize)> + use<> {
    let found = dispatch!(level, _ => search(errors, failed, least_rank));
    found.into_iter().filter(|found| found.rank > 0).map(|found| (found.rank, found.index))
}

#[inline(always)]
fn search(errors: &[f64], failed: &[bool], mut least_rank: u64) -> [Worst; KEPT] {
    let mut found = [Worst::NONE; KEPT];
    // Only errors that keep rising bring every block here, and their worst come last.
    for (number, (errors, failed)) in
        errors.chunks(GROUP).zip(failed.chunks(GROUP)).enumerate().rev()
    {
        if !may_reach(errors, failed, least_rank) {
            continue;
        }
        for (offset, (&error, &failed)) in errors.iter().zip(failed).enumerate() {
            let element = Worst { rank: rank(error, failed), index: number * GROUP + offset };
            if element.rank >= least_rank && element.beats(found[KEPT - 1]) {
                let mut place = KEPT - 1;
                while place > 0 && element.beats(found[place - 1]) {
                    found[place] = found[place - 1];
                    place -= 1;
                }
                found[place] = element;
            }
        }
        least_rank = least_rank.max(found[KEPT - 1].rank);
    }
    found
}

/// False only if no element has this rank or a higher one. It is cheaper than the ranks are.
#[inline(always)]
fn may_reach(errors: &[f64], failed: &[bool], rank: u64) -> bool {
    let least_error = f64::from_bits((rank & !FAILED).saturating_sub(1));
    let mut all_below = true;
    if rank >= FAILED {
        for (&error, &failed) in errors.iter().zip(failed) {
            all_below &= !failed | (error < least_error);
        }
    } else {
        for (&error, &failed) in errors.iter().zip(failed) {
            all_below &= !failed & (error < least_error);
        }
    }
    !all_below
}
