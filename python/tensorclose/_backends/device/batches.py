"""Joins small leaves, since for those a launch takes longer than the work that it starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tensorclose._backends.interface import Operands
from tensorclose._backends.torch_ops import tensors_of
from tensorclose._options.criteria import Criteria

# Joining reads and writes each element once more. Up to here that is far quicker than a leaf's own launches.
_LARGEST_JOINED = 1 << 18


class Batch(NamedTuple):
    """Leaves with the same dtypes and criteria, which are judged as one. Most have a single leaf."""

    # Where each stands among the leaves of the call.
    places: list[int]
    leaves: list[Operands]
    criteria: Criteria

    def joined(self) -> tuple[Tensor, Tensor]:
        """Actual and expected. They are copies unless the batch has one leaf, so nothing keeps them."""
        if len(self.leaves) == 1:
            return tensors_of(self.leaves[0])
        actual, expected = (
            torch.cat([tensor.reshape(-1) for tensor in side])
            for side in zip(*map(tensors_of, self.leaves), strict=True)
        )
        return actual, expected

    @property
    def sizes(self) -> list[int]:
        return [leaf.size for leaf in self.leaves]


def batches_of(leaves: Sequence[tuple[Operands, Criteria]], limit: int) -> Iterator[Batch]:
    """Batches with all leaves that have elements. One of several leaves has at most `limit` elements."""
    alike: dict[object, list[int]] = defaultdict(list)
    for place, (operands, criteria) in enumerate(leaves):
        if operands.size:
            is_joined = criteria.are_elementwise and operands.size <= _LARGEST_JOINED
            key = operands.actual.dtype, operands.expected.dtype, criteria.as_computed()
            alike[key if is_joined else place].append(place)
    for places in alike.values():
        criteria = leaves[places[0]][1]
        batch, room = Batch([], [], criteria), limit
        for place in places:
            operands = leaves[place][0]
            if batch.places and operands.size > room:
                yield batch
                batch, room = Batch([], [], criteria), limit
            batch.places.append(place)
            batch.leaves.append(operands)
            room -= operands.size
        yield batch
