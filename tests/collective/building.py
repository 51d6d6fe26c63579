"""DTensors whose every shard is cut by hand, and what an assertion says of them."""

import functools

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor

from tensorclose import assert_close


@functools.cache
def mesh(*shape):
    return init_device_mesh("cpu", shape)


def spread(full, *placements, on=None):
    """Communicates nothing, so ranks may pass different values. A Partial's parts are unequal."""
    on = on or mesh(dist.get_world_size())
    local = full
    for placement, ranks, own in zip(placements, on.shape, on.get_coordinate(), strict=True):
        if placement.is_partial():
            local = local + (ranks - 1) if own == 0 else -torch.ones_like(local)
        elif not placement.is_replicate():
            pieces = _chunks(local, getattr(placement, "split_factor", 1), placement.dim)
            local = torch.cat([_chunks(piece, ranks, placement.dim)[own] for piece in pieces], placement.dim)
    return DTensor.from_local(local.contiguous(), on, placements, shape=full.shape, stride=full.stride())


def _chunks(tensor, count, dim):
    chunks = list(tensor.chunk(count, dim))
    return chunks + [tensor.narrow(dim, 0, 0)] * (count - len(chunks))


def failure(actual, expected, **options):
    """The type's name, the message and the notes; None if it passes."""
    try:
        assert_close(actual, expected, **options)
    except Exception as error:
        return [type(error).__name__, str(error), "\n".join(getattr(error, "__notes__", []))]
    return None


def on_all_ranks(actual, expected, collective=True, **options):
    """The collective outcome, once it is shown to be the same everywhere."""
    own = failure(actual, expected, collective=collective, **options)
    group = None if collective is True else collective
    outcomes = [None] * dist.get_world_size(group)
    dist.all_gather_object(outcomes, own, group)
    assert all(outcome == own for outcome in outcomes), outcomes
    return own
