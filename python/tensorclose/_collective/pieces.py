"""What one rank has to say about one leaf. Nothing here raises, since other ranks are waiting."""

from __future__ import annotations

import hashlib
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, Replicate

from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._arrays.shards import Shard, full_tensor, is_partial, local_tensor, sharded_dim
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Box
from tensorclose._base.libraries import is_array, is_dtensor
from tensorclose._base.paths import KeyPath
from tensorclose._causes.arrangement import shifted
from tensorclose._collective.replicas import fingerprint, first_replica, replicated_dims
from tensorclose._metrics.metrics import Metrics, merged_metrics
from tensorclose._metrics.summary import Summary
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import Pair
from tensorclose._pairs.choice import choose_pair
from tensorclose._pairs.dtensors import ambiguous, check_meshes
from tensorclose._pairs.mismatch import check_comparable


class Share(NamedTuple):
    """One rank's part in the comparison of two full tensors, in their indices."""

    # The ranks of the mesh. Ranks with other sub-meshes hold other tensors.
    mesh: tuple[int, ...]
    # For each side, the mesh coordinates that its replicas share, and a hash of its bits.
    replicas: tuple[tuple[tuple[int, ...], bytes] | None, ...] = ()
    # The same for what was compared. It is None outside the mesh, and until the sides lie alike.
    shard: tuple[int, ...] | None = None
    summary: Summary | None = None
    metrics: Metrics | None = None
    # The sides on which this rank is not close to the first replica.
    drifted: tuple[str, ...] = ()


def choose_collective_pair(actual: Any, expected: Any, *, id: KeyPath, options: Options) -> Pair:
    if actual is None or expected is None or not (is_dtensor(actual) or is_dtensor(expected)):
        return choose_pair(actual, expected, id=id, options=options)
    return SpreadPair(actual, expected, id=id, options=options)


class SpreadPair(GlobalPair):
    """A DTensor against another, or against the full tensor."""

    def __init__(self, actual: Any, expected: Any, *, id: KeyPath, options: Options) -> None:
        if not all(
            torch.is_tensor(side) or (is_array(side) and not options.strict) for side in (actual, expected)
        ):
            raise ambiguous(id)
        self.spread = [side for side in (actual, expected) if is_dtensor(side)]
        check_meshes(self.spread[0], self.spread[-1], id)
        super().__init__(actual, expected, id=id, options=options)
        self.mesh = self.spread[0].device_mesh
        self.ranks = tuple(self.mesh.mesh.flatten().tolist())
        self.lie_alike = self.spread[0].placements == self.spread[-1].placements and not is_partial(
            self.spread[0]
        )
        check_comparable(self.actual, self.expected, self.rtol, self.atol)
        for side in self.spread:
            shard = Shard.of(side)
            if shard and shard.shape != local_tensor(side).shape:
                shapes = f"{tuple(local_tensor(side).shape)}, but its placements call for {shard.shape}"
                self._fail(ValueError, f"The local tensor of a DTensor has the shape {shapes}.")

    def first_share(self, measuring: bool) -> Share:
        """All that this rank can say without communicating."""
        coordinate = self.mesh.get_coordinate()
        if coordinate is None or not self._has_values():
            return Share(self.ranks)

        def replica(side: Array) -> tuple[tuple[int, ...], bytes] | None:
            if not is_dtensor(side) or not (dims := replicated_dims(side)):
                return None
            return tuple(at for dim, at in enumerate(coordinate) if dim not in dims), fingerprint(
                local_tensor(side)
            )

        share = Share(self.ranks, (replica(self.actual), replica(self.expected)))
        return self._compared(share, self.actual, self.expected, measuring) if self.lie_alike else share

    def second_share(self, share: Share, measuring: bool, drifting: list[bool]) -> Share:
        """What needs communication. The ranks have agreed that each of them does this."""
        if not share.replicas:
            return share
        sides = {"actual": self.actual, "expected": self.expected}
        references = {
            name: first_replica(sides[name]) for name, differ in zip(sides, drifting, strict=True) if differ
        }
        if not self.lie_alike:
            share = self._compared(
                share, *self._redistributed([sides[name] for name in references]), measuring
            )
        drifted = [
            name for name, first in references.items() if not self._is_near(local_tensor(sides[name]), first)
        ]
        return share._replace(drifted=tuple(drifted))

    def _is_near(self, replica: torch.Tensor, first: torch.Tensor) -> bool:
        """Replicas are held to the caller's own criteria, with no budget or mask to excuse them."""
        tolerance = self.criteria.tolerance._replace(equal_nan=True)
        criteria = self.criteria._replace(
            tolerance=tolerance, max_mismatches=None, max_mismatch_ratio=None, mask=None
        )
        if criteria.is_tolerance_alone:
            return summarize(replica, first, tolerance) is None
        return criteria.are_met(survey(replica, first, criteria))

    @torch.no_grad()
    def _redistributed(self, drifting: list[Any]) -> tuple[Array, Array]:
        most_sharded = max(
            self.spread, key=lambda side: sum(sharded_dim(each) is not None for each in side.placements)
        )
        target = [Replicate() if each.is_partial() else each for each in most_sharded.placements]
        # Replicas that differ must each be compared in full, not one slice of each.
        for dim in (dim for side in drifting for dim in replicated_dims(side)):
            target[dim] = Replicate()
        strided = any(hasattr(each, "split_factor") for side in self.spread for each in side.placements)

        def moved(side: Array) -> Array:
            if not is_dtensor(side) or list(side.placements) == target:
                return side
            wide: Any = side.to(_travels_as(side.dtype))
            # torch does not redistribute every strided shard, so this rank cuts its own from the whole.
            arrived: torch.Tensor = full_tensor(wide) if strided else wide.redistribute(placements=target)
            return arrived.to(side.dtype)

        actual, expected = moved(self.actual), moved(self.expected)
        if not (is_dtensor(actual) or is_dtensor(expected)):
            expected = DTensor.from_local(expected, self.mesh, [Replicate()] * self.mesh.ndim)  # type: ignore[arg-type]
        return actual, expected

    def _compared(self, share: Share, actual: Array, expected: Array, measuring: bool) -> Share:
        spread: Any = actual if is_dtensor(actual) else expected
        shard = Shard.of(spread)
        assert shard is not None
        placed = zip(spread.placements, self.mesh.get_coordinate() or (), strict=True)
        share = share._replace(shard=tuple(at for placement, at in placed if not placement.is_replicate()))

        def cut(side: Array, local: Box, whole: Box) -> Array:
            return local_tensor(side)[local] if is_dtensor(side) else side[whole]

        pieces = [(cut(actual, *boxes), cut(expected, *boxes), boxes[1]) for boxes in shard.boxes()]
        if self.is_surveyed(measuring):
            return share._replace(metrics=merged_metrics(self._figures(*piece) for piece in pieces))
        found = [(summarize(one, other, self.criteria.tolerance), box) for one, other, box in pieces]
        return share._replace(
            summary=merged(each.moved(partial(shifted, box)) for each, box in found if each)
        )

    def is_surveyed(self, measuring: bool) -> bool:
        """A scalar is, since its message needs the values, which only the metrics carry."""
        wanted = measuring or not self.criteria.is_tolerance_alone or not self.expected.shape
        return wanted and can_survey(self.actual, self.expected)

    def _figures(self, actual: Array, expected: Array, box: Box) -> Metrics:
        criteria = (
            self.criteria
            if self.criteria.mask is None
            else self.criteria._replace(mask=self.criteria.mask[box])
        )
        if dtype_of(actual) != dtype_of(expected):
            criteria = criteria._replace(max_ulps=None, bitwise=False)
        return survey(
            actual, expected, criteria, (tuple(self.expected.shape), tuple(cut.start for cut in box))
        )


def _travels_as(dtype: torch.dtype) -> torch.dtype:
    """Not every back end sends every dtype."""
    if dtype in (torch.int16, torch.uint16, torch.uint32, torch.uint64):
        return torch.int64
    return torch.float32 if dtype.is_floating_point and dtype.itemsize == 1 else dtype


def signature(leaf: Pair | ErrorMeta) -> bytes:
    """A digest of all that the ranks must agree on before they may communicate about a leaf."""
    facts: list[object] = [type(leaf).__name__]
    if isinstance(leaf, ArrayPair):
        criteria = leaf.criteria
        facts += [criteria[2:-1], criteria.mask is None, leaf._unchecked()]
        for side in (leaf.actual, leaf.expected):
            facts += [dtype_of(side), getattr(side, "is_nested", False) or tuple(side.shape)]
            facts += [getattr(side, "is_meta", False)]
            if is_dtensor(side):
                facts += [side.placements, tuple(side.device_mesh.shape)]
    return hashlib.blake2b(repr(facts).encode(), digest_size=8).digest()
