"""Two DTensors as torch compares them: each rank on its own."""

from __future__ import annotations

from typing import Any, Self

import torch.distributed as dist

from tensorclose._arrays.attributes import Attribute
from tensorclose._arrays.shards import Shard, full_tensor, is_partial, local_tensor
from tensorclose._backends.torch_ops import for_torch
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_dtensor
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import Status
from tensorclose._metrics.metrics import Metrics
from tensorclose._options.options import Options
from tensorclose._options.tolerances import Tolerance
from tensorclose._pairs.arrays import ArrayPair

_PARTIAL = (
    "These Partial DTensors were compared part by part, which says little about their sums. "
    "Pass collective=True on every rank to compare the logical values."
)


def ambiguous(path: KeyPath) -> ErrorMeta:
    """The failure for a DTensor against something else, in torch's words."""
    problem = (
        "Comparing a DTensor to a non-DTensor is ambiguous. Call .full_tensor() to compare the full "
        "logical tensor or .to_local() to compare the local shard."
    )
    return ErrorMeta(TypeError, problem, id=path)


def check_meshes(actual: Any, expected: Any, path: KeyPath) -> None:
    one, other = actual.device_mesh, expected.device_mesh
    if one != other:
        # Two meshes can print alike.
        note = f"The ranks in the meshes are {one.mesh.tolist()} and {other.mesh.tolist()}."
        problem = f"DTensor device meshes do not match: {one} != {other}"
        raise ErrorMeta(AssertionError, problem, id=path, notes=[note], status=Status.MESH)


class ShardPair(ArrayPair):
    """Two DTensors, with the criteria and the mask of the full tensors. The judge reads their shards."""

    _local_pair: ArrayPair | None = None

    @classmethod
    def of(cls, actual: object, expected: object, path: KeyPath, options: Options) -> Self:
        if not (is_dtensor(actual) and is_dtensor(expected)):
            raise ambiguous(path)
        if actual.placements != expected.placements and not path:
            problem = f"DTensor placements do not match: {actual.placements} != {expected.placements}"
            raise ErrorMeta(AssertionError, problem, status=Status.PLACEMENTS)
        check_meshes(actual, expected, path)
        return super().of(actual, expected, path, options)

    @property
    def _gathers(self) -> bool:
        """Whether the full tensors are compared. In a container, torch does that unless shards correspond."""
        return bool(self.id) and (
            self.actual.placements != self.expected.placements or is_partial(self.actual)
        )

    def local_pair(self) -> ArrayPair:
        # Kept, since explaining a failure must not communicate again.
        self._local_pair = self._local_pair or self._of_shards()
        return self._local_pair

    def _of_shards(self) -> ArrayPair:
        sides = local_tensor(self.actual), local_tensor(self.expected)
        # At the top level, torch's message about the local shapes comes first.
        if self.actual.shape != self.expected.shape and (self.id or sides[0].shape == sides[1].shape):
            raise Attribute("shape", Status.SHAPE, self.actual.shape, self.expected.shape).failure(self.id)
        mask, shard = self.mask, Shard.of(self.expected)
        if shard is None:
            mask = None
        elif self._gathers:
            sides = full_tensor(self.actual), full_tensor(self.expected)
        elif mask is not None:
            mask = shard.taken_from(for_torch(mask))
        criteria = self.criteria._replace(is_masked=mask is not None)
        return ArrayPair(*sides, id=self.id, criteria=criteria, checks=self.checks, mask=mask)

    def remarks(self, close: bool, metrics: Metrics | None) -> tuple[str, ...]:
        if close:
            return (_PARTIAL,) if self._parts_differ() else ()
        shard = Shard.of(self.expected)
        if self._gathers or shard is None:
            return ()
        remark = f"This is the shard of rank {dist.get_rank()}"
        if metrics and metrics.worst and shard.shape == local_tensor(self.expected).shape:
            remark += f": its worst element has the global index {shard.global_index(metrics.worst[0].index)}"
        return (f"{remark}.", _PARTIAL) if is_partial(self.actual) else (f"{remark}.",)

    def _parts_differ(self) -> bool:
        """Whether Partial tensors have parts that are close but not equal, so that their sums may be far."""
        if self._gathers or not is_partial(self.actual) or not self.has_values:
            return False
        shards = self.local_pair()
        return not shards.backend.is_close(shards.operands, Tolerance(0, 0, equal_nan=True))
