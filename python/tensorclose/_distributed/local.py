"""Two DTensors as torch compares them: each rank on its own."""

from __future__ import annotations

import warnings
from typing import Any

import torch.distributed as dist

from tensorclose._arrays.attributes import describe_attribute
from tensorclose._backends.staging import for_torch
from tensorclose._backends.summarize import summarize
from tensorclose._distributed.shards import Shard, full_tensor, is_partial, local_tensor
from tensorclose._errors import ErrorMeta, Path
from tensorclose._figures import Figures
from tensorclose._libraries import is_dtensor
from tensorclose._options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._tolerances import Tolerance

_PARTIAL = (
    "These Partial DTensors were compared part by part, which says little about their sums. "
    "Pass collective=True on every rank to compare the logical values."
)


def ambiguous(path: Path) -> ErrorMeta:
    problem = (
        "Comparing a DTensor to a non-DTensor is ambiguous. Call .full_tensor() to compare the full "
        "logical tensor or .to_local() to compare the local shard."
    )
    return ErrorMeta(TypeError, problem, id=path)


def check_meshes(actual: Any, expected: Any, path: Path) -> None:
    one, other = actual.device_mesh, expected.device_mesh
    if one != other:
        # Two meshes can print alike.
        note = f"The ranks in the meshes are {one.mesh.tolist()} and {other.mesh.tolist()}."
        problem = f"DTensor device meshes do not match: {one} != {other}"
        raise ErrorMeta(AssertionError, problem, id=path, notes=[note], status="mesh")


class GlobalPair(ArrayPair):
    """Has the attributes, criteria and mask of the full tensors."""

    def _process_inputs(
        self, actual: Any, expected: Any, *, id: Path, allow_subclasses: bool
    ) -> tuple[Any, Any]:
        return self._to_tensors(actual, expected, id)


class ShardPair(GlobalPair):
    def __init__(self, actual: Any, expected: Any, *, id: Path, options: Options) -> None:
        if not (is_dtensor(actual) and is_dtensor(expected)):
            raise ambiguous(id)
        alike = actual.placements == expected.placements
        if not (alike or id):
            problem = f"DTensor placements do not match: {actual.placements} != {expected.placements}"
            raise ErrorMeta(AssertionError, problem, status="placements")
        check_meshes(actual, expected, id)
        super().__init__(actual, expected, id=id, options=options)
        # Inside a container torch compares logical values, and these have no other common ground.
        self._gathers = bool(id) and (not alike or is_partial(actual))
        self._shard = Shard.of(expected)
        self._failed: ArrayPair | None = None

    def compare(self) -> None:
        pair = self.standing_in()
        try:
            pair.compare()
        except ErrorMeta:
            # Explaining must not communicate again.
            self._failed = pair
            raise
        if self._parts_differ():
            warnings.warn(_PARTIAL, stacklevel=2)

    def standing_in(self) -> ArrayPair:
        if self._failed:
            return self._failed
        sides = local_tensor(self.actual), local_tensor(self.expected)
        # At the top level, torch's message about the local shapes comes first.
        if self.actual.shape != self.expected.shape and (self.id or sides[0].shape == sides[1].shape):
            problem = describe_attribute("shape", self.actual.shape, self.expected.shape)
            raise ErrorMeta(AssertionError, problem, id=self.id, status="shape")
        mask = self.criteria.mask
        if self._shard is None:
            mask = None
        elif self._gathers:
            sides = full_tensor(self.actual), full_tensor(self.expected)
        elif mask is not None:
            mask = self._shard.taken_from(for_torch(mask))
        return ArrayPair(*sides, id=self.id, options=self.options, criteria=self.criteria._replace(mask=mask))

    def remarks(self, close: bool, figures: Figures | None) -> tuple[str, ...]:
        if close:
            return (_PARTIAL,) if self._parts_differ() else ()
        if self._gathers or self._shard is None:
            return ()
        remark = f"This is the shard of rank {dist.get_rank()}"
        if figures and figures.worst and self._shard.shape == local_tensor(self.expected).shape:
            remark += (
                f": its worst element has the global index {self._shard.global_index(figures.worst[0][1])}"
            )
        return (f"{remark}.", _PARTIAL) if is_partial(self.actual) else (f"{remark}.",)

    def _parts_differ(self) -> bool:
        if self._gathers or not is_partial(self.actual) or not self._has_values():
            return False
        actual, expected = local_tensor(self.actual), local_tensor(self.expected)
        return summarize(actual, expected, Tolerance(0, 0, equal_nan=True)) is not None
