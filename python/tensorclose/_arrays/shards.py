"""Which elements of a DTensor this rank holds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, Placement

from tensorclose._base.indices import Box, Index


class Shard(NamedTuple):
    """For each dimension, the runs of global coordinates that the local tensor holds, in its order."""

    runs: tuple[list[range], ...]

    @classmethod
    def of(cls, tensor: DTensor) -> Shard | None:
        """None outside the mesh."""
        mesh = tensor.device_mesh
        coordinate = mesh.get_coordinate()
        if coordinate is None:
            return None
        runs = [[range(size)] for size in tensor.shape]
        for placement, ranks, own in zip(tensor.placements, mesh.shape, coordinate, strict=True):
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
        return tuple(_slice(runs, at, at + 1)[0].start for runs, at in zip(self.runs, index, strict=True))

    def taken_from(self, full: torch.Tensor) -> torch.Tensor:
        for dim, runs in enumerate(self.runs):
            pieces = [full.narrow(dim, run.start, len(run)) for run in runs or [range(0)]]
            full = pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim)
        return full


def sharded_dim(placement: Placement) -> int | None:
    # A strided shard is not a `Shard` in every version.
    return getattr(placement, "dim", None)


def is_partial(tensor: DTensor) -> bool:
    return any(placement.is_partial() for placement in tensor.placements)


def local_tensor(tensor: DTensor) -> torch.Tensor:
    with torch.no_grad():
        return _arrived(tensor.to_local())


def full_tensor(tensor: DTensor) -> torch.Tensor:
    with torch.no_grad():
        return _arrived(tensor.full_tensor())


def _arrived(tensor: Any) -> torch.Tensor:
    """The result of a collective may still be on its way."""
    arrived: torch.Tensor = tensor.wait() if type(tensor).__name__ == "AsyncCollectiveTensor" else tensor
    return arrived.detach()


def _chunk(runs: Sequence[range], count: int, number: int) -> list[range]:
    """As `torch.chunk` cuts: every chunk has the ceiling size, until nothing is left."""
    size = -(-sum(map(len, runs)) // count)
    return _slice(runs, number * size, (number + 1) * size)


def _slice(runs: Sequence[range], start: int, stop: int) -> list[range]:
    kept = []
    for run in runs:
        kept.append(run[max(start, 0) : max(stop, 0)])
        start, stop = start - len(run), stop - len(run)
    return [run for run in kept if run]
