"""What the mismatches have in common: where they lie, and what stands there."""

from __future__ import annotations

import math

from tensorclose._base.cause import Cause
from tensorclose._base.indices import Index
from tensorclose._base.vocabulary import SIDES, CauseKind
from tensorclose._causes.evidence import Evidence
from tensorclose._metrics.metrics import Metrics

# A pattern counts only if random mismatches would form it less often than this.
_BY_CHANCE = 1e-4
# The block sizes that kernels use.
_BLOCKS = [2**power for power in range(3, 11)]
_LEAST_ZEROS = 3
# A box counts as wrong if this share of it is. Some wrong values are close by chance.
FILLED = 0.75
# With so many elements inside such a box, and so many close ones outside, it is not there by chance.
_LEAST_TO_FILL = 16
# A stride needs so many steps. So many of the possible ones are tried, up to this length.
_LEAST_STEPS, _STRIDES_TRIED, _LONGEST_STRIDE = 3, 8, 4096
# Of the lines on a stride, so many are looked at, and this share must have mismatches.
_LINES_TRIED, _LEAST_HIT = 16, 0.85


def in_metrics(evidence: Evidence) -> tuple[Cause, ...]:
    """All that the mismatches have in common, as far as the metrics alone show it."""
    return tuple(filter(None, (explain(evidence) for explain in (nonfinite, zeros, region))))


def nonfinite(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if not metrics.nonfinite_mismatches:
        return None
    first = metrics.worst[0].index
    counts = [f"{side} at {count:,}" for side, count in zip(SIDES, metrics.nonfinite, strict=True) if count]
    where = f", first at {list(first)}" if first else ""
    return Cause(
        CauseKind.NONFINITE, f"NaN or infinity in {' and in '.join(counts)} of the mismatches{where}."
    )


def zeros(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if metrics.mismatches < _LEAST_ZEROS:
        return None
    norms = metrics.sums.squared_actual, metrics.sums.squared_expected
    for side, count, squares in zip(SIDES, metrics.zeros, norms, strict=True):
        if count == metrics.mismatches:
            extent = "0 at every mismatch" if squares.value else "all zeros"
            return Cause(CauseKind.ZEROS, f"{side.capitalize()} is {extent}.")
    return None


def region(evidence: Evidence) -> Cause | None:
    metrics, shape = evidence.metrics, evidence.shape
    # Where a mask keeps only a part, the mismatches lie there for no deeper reason.
    if metrics.mismatches < 2 or metrics.numel != math.prod(shape):
        return None
    bounds = list(zip(metrics.region, shape, strict=True))
    narrow = [
        dim
        for dim, ((first, last), size) in enumerate(bounds)
        if _is_unlikely((last - first + 1) / size, metrics)
    ]
    if not narrow:
        return None
    # Beside a narrow dimension, a wide bound is worth giving too, unless it is there by chance.
    cuts = [
        _cut(first, last) if _is_beyond_chance((last - first + 1) / size, metrics) else ":"
        for (first, last), size in bounds
    ]
    names = [name for dim in narrow if (name := _name(*metrics.region[dim], dim, shape))]
    return _confined(metrics, cuts, " and ".join(names))


def filled_box(evidence: Evidence) -> Cause | None:
    """A box that is full of mismatches, which stands out even if it is most of the array."""
    metrics, shape = evidence.metrics, evidence.shape
    box = math.prod(last - first + 1 for first, last in metrics.region)
    if metrics.mismatches < max(FILLED * box, _LEAST_TO_FILL) or metrics.numel - box < _LEAST_TO_FILL:
        return None
    if metrics.numel != math.prod(shape):
        return None
    spans = zip(metrics.region, shape, strict=True)
    return _confined(metrics, [":" if span == (0, size - 1) else _cut(*span) for span, size in spans], "")


def regular_stride(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    criteria = evidence.criteria
    # Mismatches are counted again below, by the tolerance alone.
    if (
        metrics.mismatches <= _LEAST_STEPS
        or criteria.is_masked
        or criteria.need_one_dtype
        or not criteria.enforces_tolerance
    ):
        return None
    # A stride leaves out nearly every other line at least.
    if metrics.mismatches > FILLED * metrics.numel:
        return None
    for dim, (first, last) in enumerate(metrics.region):
        # The distances between the worst elements are multiples of any stride.
        multiple = math.gcd(last - first, *(each.index[dim] - first for each in metrics.worst))
        steps = [step for step in range(min(multiple, _LONGEST_STRIDE), 1, -1) if multiple % step == 0]
        for step in steps[:_STRIDES_TRIED]:
            if (last - first) // step < _LEAST_STEPS or not _is_unlikely(1 / step, metrics):
                continue
            if _is_stride(evidence, dim, range(first, last + 1, step)):
                cuts = [":"] * len(metrics.region)
                cuts[dim] = f"{first}:{last + 1}:{step}"
                return _confined(metrics, cuts, f"at a regular stride of {step} on dim {dim}")
    return None


def _is_stride(evidence: Evidence, dim: int, lines: range) -> bool:
    """Whether all mismatches lie on some lines, and on nearly each. A few lines often share a divisor."""

    def mismatches_on(cut: slice) -> int:
        return evidence.mismatches_in((*(slice(None),) * dim, cut))

    if mismatches_on(slice(lines.start, None, lines.step)) != evidence.metrics.mismatches:
        return False
    tried = lines[:: math.ceil(len(lines) / _LINES_TRIED)]
    return sum(mismatches_on(slice(line, line + 1)) > 0 for line in tried) >= _LEAST_HIT * len(tried)


def _is_unlikely(share: float, metrics: Metrics) -> bool:
    """Whether all mismatches would hardly fall by chance into so small a share of a dimension."""
    return share <= 0.5 and _is_beyond_chance(share, metrics)


def _is_beyond_chance(share: float, metrics: Metrics) -> bool:
    return metrics.mismatches * share ** (metrics.mismatches - 1) < _BY_CHANCE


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


def _confined(metrics: Metrics, cuts: list[str], name: str) -> Cause:
    return Cause(
        CauseKind.REGION,
        f"All {metrics.mismatches:,} mismatches lie in [{', '.join(cuts)}]{name and ', '}{name}.",
    )
