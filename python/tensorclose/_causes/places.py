"""What the mismatches have in common: where they lie, and what stands there."""

from __future__ import annotations

import math

from tensorclose._backends.summarize import summarize
from tensorclose._causes.evidence import Cause, Evidence
from tensorclose._figures import Figures
from tensorclose._summary import Index

# A pattern counts only if random mismatches would form it less often than this.
_BY_CHANCE = 1e-4
_BLOCKS = [2**power for power in range(3, 11)]
_SIDES = ("actual", "expected")


def nonfinite(figures: Figures) -> Cause | None:
    if not figures.nonfinite_mismatches:
        return None
    _, first, *_ = figures.worst[0]
    counts = [f"{side} at {count:,}" for side, count in zip(_SIDES, figures.nonfinite, strict=True) if count]
    where = f", first at {list(first)}" if first else ""
    return Cause("nonfinite", f"NaN or infinity in {' and in '.join(counts)} of the mismatches{where}.")


def zeros(figures: Figures) -> Cause | None:
    if figures.mismatches < 3:
        return None
    for side, count, squares in zip(_SIDES, figures.zeros, figures.sums[1:3], strict=True):
        if count == figures.mismatches:
            extent = "0 at every mismatch" if squares[0] else "all zeros"
            return Cause("zeros", f"{side.capitalize()} is {extent}.")
    return None


def region(figures: Figures, shape: Index) -> Cause | None:
    # Where a mask keeps only a part, the mismatches lie there for no deeper reason.
    if figures.mismatches < 2 or figures.numel != math.prod(shape):
        return None
    bounds = list(zip(figures.region, shape, strict=True))
    narrow = [
        dim
        for dim, ((first, last), size) in enumerate(bounds)
        if _is_unlikely((last - first + 1) / size, figures)
    ]
    if not narrow:
        return None
    cuts = [_cut(*span) if dim in narrow else ":" for dim, span in enumerate(figures.region)]
    names = [name for dim in narrow if (name := _name(*figures.region[dim], dim, shape))]
    return _confined(figures, cuts, " and ".join(names))


def regular_stride(evidence: Evidence) -> Cause | None:
    figures = evidence.figures
    if figures.mismatches < 4 or not evidence.criteria.are_torchs:
        return None
    for dim, (first, last) in enumerate(figures.region):
        # The worst few suggest a multiple of the step.
        multiple = math.gcd(last - first, *(index[dim] - first for _, index, *_ in figures.worst))
        for step in [step for step in range(min(multiple, 4096), 1, -1) if multiple % step == 0][:8]:
            if (last - first) // step < 3 or not _is_unlikely(1 / step, figures):
                continue
            box = (*(slice(None),) * dim, slice(first, None, step))
            inside = summarize(evidence.actual[box], evidence.expected[box], evidence.criteria.tolerance)
            if inside and inside.mismatches == figures.mismatches:
                cuts = [":"] * len(figures.region)
                cuts[dim] = f"{first}:{last + 1}:{step}"
                return _confined(figures, cuts, f"at a regular stride of {step} on dim {dim}")
    return None


def _is_unlikely(share: float, figures: Figures) -> bool:
    """Whether all mismatches would hardly fall by chance into so small a share of a dimension."""
    return share <= 0.5 and figures.mismatches * share ** (figures.mismatches - 1) < _BY_CHANCE


def _cut(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}:{last + 1}"


def _name(first: int, last: int, dim: int, shape: Index) -> str | None:
    size = shape[dim]
    if first == last:
        line = {len(shape) - 1: "column", len(shape) - 2: "row"}.get(dim, f"index of dim {dim}")
        return f"{'the last' if last == size - 1 else 'the first' if first == 0 else 'one'} {line}"
    blocks = [block for block in _BLOCKS if last == size - 1 and first == size - size % block]
    if not blocks:
        return None
    sizes = str(blocks[0]) if len(blocks) == 1 else f"any size from {blocks[0]} to {blocks[-1]}"
    return f"the last partial block of {sizes} on dim {dim}"


def _confined(figures: Figures, cuts: list[str], name: str) -> Cause:
    return Cause(
        "region", f"All {figures.mismatches:,} mismatches lie in [{', '.join(cuts)}]{name and ', '}{name}."
    )
