"""A pair whose values are spread over ranks, and this rank's share in comparing it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from torch.distributed.tensor import DTensor, Placement, Replicate

from tensorclose._arrays.attributes import Checks
from tensorclose._arrays.densifying import densified
from tensorclose._arrays.kinds import Array, Part, hidden_in
from tensorclose._arrays.shards import (
    Shard,
    check_reducible,
    is_partial,
    local_tensor,
    ranks_of,
    replicated_dims,
    sharded_dim,
)
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Frame, Operands
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Box, in_whole
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_array, is_dtensor, is_tensor
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import SIDES
from tensorclose._collective.digests import fingerprint
from tensorclose._collective.transfers import first_replica, redistributed
from tensorclose._engine.judge import Wanted, judge
from tensorclose._metrics.metrics import Metrics, merged_metrics
from tensorclose._metrics.summary import Summary, merged_summary
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.choice import AnyPair, choose_pair
from tensorclose._pairs.dtensors import ambiguous, check_meshes
from tensorclose._pairs.mismatch import check_comparable, describe, operands_of
from tensorclose._pairs.whole import needs_plain_arrays

# Names a shard: a rank's coordinates along those dimensions of the mesh that hold no replicas.
ShardId = tuple[int, ...]


class Replica(NamedTuple):
    """A rank's copy of a shard that other ranks hold too."""

    shard: ShardId
    fingerprint: bytes


class Share(NamedTuple):
    """One rank's part in the comparison of two full tensors, in their indices."""

    # The ranks of the mesh. Ranks with other sub-meshes hold other tensors.
    mesh: tuple[int, ...]
    # The fingerprint of a side that is no DTensor.
    plain: bytes | None = None
    # By side, for the sides that are replicated.
    replicas: Mapping[str, Replica] = {}
    # Whether the sides must be redistributed before they can be compared.
    needs_transfer: bool = False
    # The shard that was compared, and what was found in it.
    shard: ShardId = ()
    metrics: Metrics | None = None
    summary: Summary | None = None
    # The message about two 0-d tensors, which needs their values.
    scalar_message: str = ""
    # The sides on which this rank is not close to the first replica.
    drifted: tuple[str, ...] = ()


class Block(NamedTuple):
    """Operands on this rank, and the box that they fill in the full tensors."""

    operands: Operands
    box: Box


def choose_collective_pair(actual: Any, expected: Any, *, id: KeyPath, options: Options) -> AnyPair:
    if actual is None or expected is None or not (is_dtensor(actual) or is_dtensor(expected)):
        return choose_pair(actual, expected, id=id, options=options)
    if options.has_whole_tests:
        raise needs_plain_arrays(id)
    pair = SpreadPair.of(actual, expected, id, options)
    # A masked array that hides something differs from any tensor, and no value is read to see that.
    is_masked_array = hidden_in(pair.actual) or hidden_in(pair.expected)
    return ArrayPair.of(actual, expected, id, options) if is_masked_array else pair


class SpreadPair(ArrayPair):
    """A DTensor against another, or against the full tensor."""

    @classmethod
    def of(cls, actual: object, expected: object, path: KeyPath, options: Options) -> Self:
        sides = actual, expected
        if not all(
            is_tensor(side) or isinstance(side, LazyTensor) or (is_array(side) and not options.strict)
            for side in sides
        ):
            raise ambiguous(path)
        if is_dtensor(actual) and is_dtensor(expected):
            check_meshes(actual, expected, path)
        pair = super().of(actual, expected, path, options)
        check_comparable(pair.actual, pair.expected, pair.criteria.rtol, pair.criteria.atol)
        for side in pair._dtensors:
            check_reducible(side, path)
            if (shard := Shard.of(side)) and shard.shape != (held := tuple(local_tensor(side).shape)):
                shapes = f"{held}, but its placements call for {shard.shape}"
                raise ErrorMeta(ValueError, f"The local tensor of a DTensor has the shape {shapes}.", id=path)
        return pair

    @cached_property
    def _dtensors(self) -> list[DTensor]:
        return [side for side in (self.actual, self.expected) if is_dtensor(side)]

    @property
    def _sides(self) -> dict[str, Any]:
        return dict(zip(SIDES, (self.actual, self.expected), strict=True))

    @property
    def needs_transfer(self) -> bool:
        first, last = self._dtensors[0], self._dtensors[-1]
        return first.placements != last.placements or is_partial(first)

    @property
    def _holds_values(self) -> bool:
        return self.has_values and self._dtensors[0].device_mesh.get_coordinate() is not None

    @cached_property
    def _identity(self) -> Share:
        """The share before anything is compared: the mesh, and the fingerprints."""
        share = Share(ranks_of(self._dtensors[0].device_mesh))
        for name, side in self._sides.items() if self.has_values else ():
            if not is_dtensor(side):
                share = share._replace(plain=fingerprint(self._dense(side)))
            elif self._holds_values and replicated_dims(side):
                replica = Replica(self._shard_id(side.placements), fingerprint(local_tensor(side)))
                share = share._replace(replicas={**share.replicas, name: replica})
        return share

    def local_share(self, wanted: Wanted) -> Share:
        """All that this rank can say without communicating."""
        if not self._holds_values:
            return self._identity
        return self._identity._replace(needs_transfer=True) if self.needs_transfer else self._compared(wanted)

    def share_after_transfers(self, wanted: Wanted, drifting: Sequence[str]) -> Share:
        """The complete share. `drifting` has the sides whose replicas differ. Every rank must call."""
        if not self._holds_values:
            return self._identity
        sides = self._sides
        # All transfers come before any comparing, so that a fault in that leaves no rank waiting.
        firsts = {name: first_replica(sides[name]) for name in drifting}
        share = self._compared(wanted, drifting)
        drifted = [name for name in drifting if not self._is_near(local_tensor(sides[name]), firsts[name])]
        return share._replace(drifted=tuple(drifted))

    def _is_near(self, replica: Array, first: Array) -> bool:
        """Whether a replica meets the call's criteria, with no budget or mask to excuse it."""
        tolerance = self.criteria.tolerance._replace(equal_nan=True)
        criteria = self.criteria.for_every_element()._replace(tolerance=tolerance)
        pair = ArrayPair(replica, first, id=self.id, criteria=criteria, checks=Checks())
        return judge(pair, Wanted.VERDICT).is_close

    def _compared(self, wanted: Wanted, drifting: Sequence[str] = ()) -> Share:
        criteria, shape = self.measured_criteria, tuple(self.expected.shape)
        share = self._identity._replace(shard=self._shard_id(self._common_placements(drifting)))
        blocks = self.blocks(drifting)
        if self.can_measure and not (wanted is Wanted.VERDICT and self.criteria.is_tolerance_alone):
            measured = (
                backend_for(operands).measure(
                    operands, criteria, Frame(shape, in_whole(box, (0,) * len(box)))
                )
                for operands, box in blocks
            )
            return share._replace(metrics=merged_metrics(measured))
        for held, box in blocks:
            part = Part(held.actual, held.expected)
            operands = operands_of(part, criteria)
            if found := backend_for(operands).summarize(operands, criteria.tolerance):
                summary = merged_summary([share.summary, found.moved(partial(in_whole, box))])
                message = "" if shape else describe(found, part, criteria)
                share = share._replace(summary=summary, scalar_message=message)
        return share

    def blocks(self, drifting: Sequence[str]) -> list[Block]:
        """What this rank compares. Where the pair `needs_transfer`, every rank must call.

        Nothing is kept, since a whole model's redistributed tensors may not fit in memory.
        """
        placements = self._common_placements(drifting)
        if (shard := Shard.of(self._dtensors[0], placements)) is None:
            return []
        # DTensors first, for the same reason that transfers come before comparing.
        moved = [
            redistributed(side, placements) if is_dtensor(side) else side for side in self._sides.values()
        ]
        actual, expected = map(self._dense, moved)

        def cut(side: Array, local: Box, whole: Box) -> Array:
            return local_tensor(side)[local] if is_dtensor(side) else side[whole]

        blocks = []
        for local, whole in shard.boxes():
            mask = None if self.mask is None else self.mask[whole]
            blocks.append(
                Block(Operands(cut(actual, local, whole), cut(expected, local, whole), mask), whole)
            )
        return blocks

    def _dense(self, side: Array) -> Array:
        return densified(side, self.id, self.criteria.bitwise)

    def _common_placements(self, drifting: Sequence[str]) -> list[Placement]:
        """The placements in which the sides are compared: those of the one that is sharded more."""
        most_sharded = max(
            self._dtensors, key=lambda side: sum(sharded_dim(each) is not None for each in side.placements)
        )
        # Replicas that differ must each be compared in full, not one slice of each.
        whole = {dim for name in drifting for dim in replicated_dims(self._sides[name])}
        placements = enumerate(most_sharded.placements)
        return [Replicate() if each.is_partial() or dim in whole else each for dim, each in placements]

    def _shard_id(self, placements: Sequence[Placement]) -> ShardId:
        placed = zip(placements, self._dtensors[0].device_mesh.get_coordinate() or (), strict=True)
        return tuple(at for placement, at in placed if not placement.is_replicate())
