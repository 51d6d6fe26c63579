"""Which elements of a DTensor this rank holds."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Box, Index
from tensorclose._base.paths import KeyPath

# torch computes a mesh's ranks anew at each request, which takes longer than comparing a small shard.
_ranks: weakref.WeakKeyDictionary[DeviceMesh, tuple[int, ...]] = weakref.WeakKeyDictionary()


class Shard(NamedTuple):
    """For each dimension, the runs of global coordinates that the local tensor holds, in its order."""

    runs: tuple[list[range], ...]

    @classmethod
    def of(cls, tensor: DTensor, placements: Sequence[Placement] | None = None) -> Shard | None:
        """This rank's part of `full_tensor()`, by its placements or by others. None outside the mesh."""
        mesh = tensor.device_mesh
        coordinate = mesh.get_coordinate()
        if coordinate is None:
            return None
        if not is_in_rank_order(mesh):
            # torch scatters and gathers in the order of each dimension's process group, not of the mesh.
            coordinate = tuple(map(mesh.get_local_rank, range(mesh.ndim)))
        placements = placements or tensor.placements
        runs = [[range(size)] for size in tensor.shape]
        for placement, ranks, own in zip(placements, mesh.shape, coordinate, strict=True):
            if (dim := sharded_dim(placement)) is not None:
                # A strided shard takes its chunk of each of several pieces.
                count = getattr(placement, "split_factor", 1)
                pieces = [_chunk(runs[dim], count, number) for number in range(count)]
                runs[dim] = [run for piece in pieces for run in _chunk(piece, ranks, own)]
        return cls(tuple(runs))

    @property
    def shape(self) -> Index:
        return tuple(sum(map(len, runs)) for runs in self.runs)

    def boxes(self) -> Iterator[tuple[Box, Box]]:
        """Each piece that is contiguous in the full tensor: where it lies locally, and where in the whole."""
        per_dim = []
        for runs in self.runs:
            starts = itertools.accumulate(map(len, runs), initial=0)
            per_dim.append(
                [
                    (slice(at, at + len(run)), slice(run.start, run.stop))
                    for at, run in zip(starts, runs, strict=False)
                ]
            )
        for cuts in itertools.product(*per_dim):
            yield tuple(local for local, _ in cuts), tuple(whole for _, whole in cuts)

    def global_index(self, index: Index) -> Index:
        """An index of the local tensor, as an index of the full one."""
        return tuple(_slice(runs, at, at + 1)[0].start for runs, at in zip(self.runs, index, strict=True))

    def taken_from(self, full: torch.Tensor) -> torch.Tensor:
        """This shard's elements of a tensor that has the full shape."""
        for dim, runs in enumerate(self.runs):
            pieces = [full.narrow(dim, run.start, len(run)) for run in runs or [range(0)]]
            full = pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim)
        return full


def ranks_of(mesh: DeviceMesh) -> tuple[int, ...]:
    if mesh not in _ranks:
        _ranks[mesh] = tuple(mesh.mesh.flatten().tolist())
    return _ranks[mesh]


def is_in_rank_order(mesh: DeviceMesh) -> bool:
    return list(ranks := ranks_of(mesh)) == sorted(ranks)


def replicated_dims(tensor: DTensor) -> list[int]:
    """The dimensions of the mesh along which there are copies."""
    mesh_dims = enumerate(zip(tensor.placements, tensor.device_mesh.shape, strict=True))
    return [dim for dim, (placement, ranks) in mesh_dims if placement.is_replicate() and ranks > 1]


def is_strided(placement: Placement) -> bool:
    return hasattr(placement, "split_factor")


def sharded_dim(placement: Placement) -> int | None:
    # A strided shard is not a `Shard` in every version.
    return getattr(placement, "dim", None)


def is_partial(tensor: DTensor) -> bool:
    return any(placement.is_partial() for placement in tensor.placements)


def check_reducible(tensor: DTensor, path: KeyPath = ()) -> None:
    """Refuse the output of a row-sharded embedding if torch has dropped the mask that its sum needs."""
    is_spent = any(mask.data is None for mask in _masks_of_partials(tensor))
    if is_spent and tensor.device_mesh.get_coordinate() is not None:
        problem = "This output of a sharded embedding was redistributed before, which torch can do only once."
        raise ErrorMeta(ValueError, f"{problem} Compare the result of that.", id=path)


def with_plain_partials(tensor: DTensor) -> DTensor:
    """A DTensor of the same value that can be redistributed without changing the caller's.

    The output of a row-sharded embedding has a mask for the rows that other ranks hold. When torch adds
    up the parts, it zeroes those rows in place and drops the mask.
    """
    if not (masks := _masks_of_partials(tensor)):
        return tensor
    check_reducible(tensor)
    local = local_tensor(tensor).clone()
    for mask in masks:
        mask.apply_mask(local)
    placements = [
        Partial(each.reduce_op) if isinstance(each, Partial) and hasattr(each, "mask_buffer") else each
        for each in tensor.placements
    ]
    return DTensor.from_local(
        local, tensor.device_mesh, placements, shape=tensor.shape, stride=tensor.stride()
    )


def _masks_of_partials(tensor: DTensor) -> list[Any]:
    return [placement.mask_buffer for placement in tensor.placements if hasattr(placement, "mask_buffer")]


def local_tensor(tensor: DTensor) -> torch.Tensor:
    with torch.no_grad():
        return _arrived(tensor.to_local())


def full_tensor(tensor: DTensor) -> torch.Tensor:
    with torch.no_grad():
        return _arrived(with_plain_partials(tensor).full_tensor())


def _arrived(tensor: Any) -> torch.Tensor:
    """The tensor, detached, once the collective that computes it has finished."""
    arrived: torch.Tensor = tensor.wait() if type(tensor).__name__ == "AsyncCollectiveTensor" else tensor
    return arrived.detach()


def _chunk(runs: Sequence[range], count: int, number: int) -> list[range]:
    """One of `count` chunks. As in `torch.chunk`, each has the ceiling size until nothing is left."""
    size = -(-sum(map(len, runs)) // count)
    return _slice(runs, number * size, (number + 1) * size)


def _slice(runs: Sequence[range], start: int, stop: int) -> list[range]:
    """The coordinates from `start` to `stop`, if the runs were laid end to end."""
    kept = []
    for run in runs:
        kept.append(run[max(start, 0) : max(stop, 0)])
        start, stop = start - len(run), stop - len(run)
    return [run for run in kept if run]
