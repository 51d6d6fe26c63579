"""The only functions that send a DTensor's values. Every rank of its mesh must call them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Placement

from tensorclose._arrays.shards import (
    full_tensor,
    is_in_rank_order,
    is_strided,
    local_tensor,
    replicated_dims,
    with_plain_partials,
)


@torch.no_grad()
def redistributed(tensor: DTensor, placements: Sequence[Placement]) -> torch.Tensor:
    """The DTensor with these placements, or the full tensor where torch cannot be relied on for them."""
    if list(tensor.placements) == list(placements):
        return tensor
    sent = with_plain_partials(tensor).to(_sent_as(tensor.dtype))
    assert isinstance(sent, DTensor)
    if any(map(is_strided, (*tensor.placements, *placements))) or not is_in_rank_order(tensor.device_mesh):
        return full_tensor(sent).to(tensor.dtype)
    return sent.redistribute(placements=placements).to(tensor.dtype)


def _sent_as(dtype: torch.dtype) -> torch.dtype:
    """A dtype that holds the same values, and that every back end sends."""
    if dtype in (torch.int16, torch.uint16, torch.uint32, torch.uint64):
        return torch.int64
    return torch.float32 if dtype.is_floating_point and dtype.itemsize == 1 else dtype


def first_replica(tensor: DTensor) -> torch.Tensor:
    """The local tensor of the first rank in the mesh that holds this rank's shard."""
    local, mesh = local_tensor(tensor), tensor.device_mesh
    copy = local.new_empty(local.shape).copy_(local)
    for dim in replicated_dims(tensor):
        coordinate = list(mesh.get_coordinate() or ())
        coordinate[dim] = 0
        # As bytes, since no back end sends every dtype.
        dist.broadcast(
            copy.view(-1).view(torch.uint8), int(mesh.mesh[tuple(coordinate)]), mesh.get_group(dim)
        )
    return copy
