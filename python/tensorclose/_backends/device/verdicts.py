"""Clears leaves where they are: all by the screens with one wait, and what is left by the exact rule."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Sequence
from functools import reduce

import torch
from torch import Tensor

from tensorclose._arrays.copies import promoted_dtype
from tensorclose._backends.device.batches import Batch, batches_of
from tensorclose._backends.device.norm import Squares, has_norm_screen
from tensorclose._backends.device.screen import cleared, has_screen
from tensorclose._backends.device.traits import has_sound_screens
from tensorclose._backends.interface import Operands
from tensorclose._backends.torch_criteria import BYTES_PER_PAIR, Elements
from tensorclose._backends.torch_ops import TorchOps, kept_in, tensors_of
from tensorclose._base.indices import boxes
from tensorclose._metrics.metrics import Metrics
from tensorclose._options.criteria import Criteria

# An upper bound on a screen's temporaries for one pair, in values of the promoted dtype or of float32.
_SCREEN_TEMPORARIES = 5


@torch.no_grad()
def cleared_on_device(leaves: Sequence[tuple[Operands, Criteria]], memory: int) -> list[bool]:
    """The answers of `Backend.screen`, from temporaries that fit in so many bytes."""
    batches = list(batches_of(leaves, memory // BYTES_PER_PAIR))
    screened = [_screened(batch, memory) for batch in batches]
    answers = iter(_as_bools([each for each in screened if each is not None]))
    verdicts = [True] * len(leaves)
    for batch, is_screened in zip(batches, screened, strict=True):
        if is_screened is None or not next(answers):
            for place, verdict in zip(batch.places, _by_the_exact_rule(batch, memory), strict=True):
                verdicts[place] = verdict
    return verdicts


@torch.no_grad()
def is_screened_as_close(operands: Operands, criteria: Criteria, memory: int) -> bool:
    """Whether the screens alone clear a leaf that has elements."""
    return bool(_screened(Batch([0], [operands], criteria), memory))


def _as_bools(scalars: list[Tensor]) -> list[bool]:
    return torch.stack(scalars).tolist() if len(scalars) > 1 else list(map(bool, scalars))


def _screened(batch: Batch, memory: int) -> Tensor | None:
    """Whether the screens clear a batch, as a scalar on the device; None if they cannot judge it."""
    criteria, sides = batch.criteria, tensors_of(batch.leaves[0])
    if criteria.need_one_dtype or criteria.is_masked or not _may_screen(*sides):
        return None
    if criteria.enforces_tolerance and not has_screen(*sides, criteria.tolerance):
        return None
    if criteria.max_rel_l2 is not None and not has_norm_screen(*sides, criteria.max_rel_l2):
        return None
    actual, expected = batch.joined()
    width = max(promoted_dtype(actual, expected).itemsize, torch.float32.itemsize)

    def chunks() -> Iterator[tuple[Tensor, Tensor]]:
        for box in boxes(actual.shape, max(1, memory // (_SCREEN_TEMPORARIES * width))):
            yield actual[box], expected[box]

    verdicts = []
    if criteria.enforces_tolerance:
        verdicts.append(
            reduce(operator.and_, (cleared(*each, criteria.tolerance).all() for each in chunks()))
        )
    if criteria.max_rel_l2 is not None:
        squares = reduce(Squares.plus, (Squares.of(*each) for each in chunks()))
        verdicts.append(squares.clear(criteria.max_rel_l2))
    return reduce(operator.and_, verdicts) if verdicts else None


def _may_screen(actual: Tensor, expected: Tensor) -> bool:
    # Asked first, so that turning the screens off spares the device their trial too.
    if os.environ.get("TENSORCLOSE_DEVICE_SCREEN") == "0":
        return False
    return has_sound_screens(actual.device, promoted_dtype(actual, expected))


def _by_the_exact_rule(batch: Batch, memory: int) -> list[bool]:
    """The answer for each leaf of a batch."""
    criteria = batch.criteria
    if len(batch.leaves) > 1:
        passed = Elements(*batch.joined()).passed(criteria)
        if passed.all():
            return [True] * len(batch.leaves)
        return [bool(of_leaf.all()) for of_leaf in passed.cpu().split_with_sizes(batch.sizes)]
    if criteria.is_tolerance_alone:
        return [TorchOps(memory).is_close(batch.leaves[0], criteria.tolerance)]
    return [is_cleared_by_counts(batch.leaves[0], criteria, memory)]


@torch.no_grad()
def is_cleared_by_counts(operands: Operands, criteria: Criteria, memory: int) -> bool:
    """Whether the mismatches are within the budget, if there is one, and the finite pairs within the norm."""
    actual, expected = tensors_of(operands)
    max_rel_l2 = criteria.max_rel_l2
    if max_rel_l2 is not None and not (
        has_norm_screen(actual, expected, max_rel_l2) and _may_screen(actual, expected)
    ):
        return False
    counts, squares = actual.new_zeros(3, dtype=torch.int64), None
    for box in boxes(actual.shape, max(1, memory // BYTES_PER_PAIR)):
        pairs, kept = Elements(actual[box], expected[box]), kept_in(operands, box).reshape(-1)
        failed = kept & ~pairs.passed(criteria)
        counts += torch.stack([each.count_nonzero() for each in (kept, failed, failed & ~pairs.finite)])
        if max_rel_l2 is not None:
            of_box = Squares.of(*(side.where(kept & pairs.finite, 0) for side in pairs.floats))
            squares = of_box if squares is None else squares.plus(of_box)
    if squares is not None and max_rel_l2 is not None and not squares.clear(max_rel_l2):
        return False
    numel, mismatches, nonfinite_mismatches = counts.tolist()
    # How far off an outlier is takes the metrics.
    return not (mismatches and criteria.limits_outliers) and criteria.allow_mismatches(
        Metrics(numel, mismatches, nonfinite_mismatches)
    )
