"""Whether the ranks that should hold the same values do."""

from __future__ import annotations

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

from tensorclose._arrays.shards import local_tensor
from tensorclose._base.indices import boxes

_CHUNK = {"cpu": 1 << 16}
_DEVICE_CHUNK = 1 << 23
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Odd numbers with bits all over.
_POSITION_FACTOR, _FACTORS = -0x61C8864680B583EB, (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)


def replicated_dims(tensor: DTensor) -> list[int]:
    """The dimensions of the mesh along which there are copies."""
    mesh_dims = enumerate(zip(tensor.placements, tensor.device_mesh.shape, strict=True))
    return [dim for dim, (placement, ranks) in mesh_dims if placement.is_replicate() and ranks > 1]


def fingerprint(tensor: torch.Tensor) -> bytes:
    """A hash of the bits that is computed where they lie. It guards against accidents, not adversaries."""
    tensor = tensor.resolve_conj().resolve_neg()
    parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    bits = parts.view(_BITS[parts.element_size()])
    total, start = torch.zeros((), dtype=torch.int64, device=tensor.device), 0
    for box in boxes(bits.shape, _CHUNK.get(tensor.device.type, _DEVICE_CHUNK)):
        words = bits[box].reshape(-1)
        mixed = (
            torch.arange(start, start + len(words), device=tensor.device).mul_(_POSITION_FACTOR).add_(words)
        )
        for factor in _FACTORS:
            mixed.bitwise_xor_((mixed >> 32) & 0xFFFFFFFF).mul_(factor)
        total += mixed.bitwise_xor_((mixed >> 32) & 0xFFFFFFFF).sum()
        start += len(words)
    return int(total).to_bytes(8, "little", signed=True)


def first_replica(tensor: DTensor) -> torch.Tensor:
    """The values of the first rank that holds this shard. Every rank of the mesh must call."""
    local = local_tensor(tensor)
    copy = local.new_empty(local.shape).copy_(local)
    for dim in replicated_dims(tensor):
        group = tensor.device_mesh.get_group(dim)
        coordinate = list(tensor.device_mesh.get_coordinate() or ())
        coordinate[dim] = 0
        # As bytes, since no back end sends every dtype.
        dist.broadcast(
            copy.view(-1).view(torch.uint8), int(tensor.device_mesh.mesh[tuple(coordinate)]), group
        )
    return copy
