"""What each of two ranks times: a sharded state dict, compared in place and after gathering."""

import time

import torch
import torch.distributed as dist
from torch.distributed.tensor import Shard

from benches.inputs import close_pair
from tensorclose import assert_close
from tests.collective.building import spread

TENSORS = 24


def state_dicts(rows):
    pairs = [[spread(side, Shard(0)) for side in close_pair(rows, 1024, seed=n)] for n in range(TENSORS)]
    return [{f"layer{n}": pair[side] for n, pair in enumerate(pairs)} for side in (0, 1)]


def collectively(actual, expected):
    assert_close(actual, expected, collective=True)


def by_gathering(actual, expected):
    for name in expected:
        torch.testing.assert_close(actual[name].full_tensor(), expected[name].full_tensor())


def seconds(contender, sides):
    dist.barrier()
    start = time.perf_counter()
    contender(*sides)
    dist.barrier()
    return time.perf_counter() - start


def case_times():
    sides = state_dicts(1000)
    turns = [[seconds(contender, sides) for contender in (collectively, by_gathering)] for _ in range(5)]
    return dict(zip(("tensorclose", "torch"), map(min, zip(*turns, strict=True)), strict=True))


def case_bytes_sent():
    def sent(sides):
        with torch.profiler.profile(record_shapes=True) as profile:
            collectively(*sides)
        events = [event for event in profile.events() if event.name.startswith("gloo:")]
        # A length as one int64, and then the record as bytes.
        assert len(events) == 2
        return 8 + events[1].input_shapes[0][0]

    return {rows: sent(state_dicts(rows)) for rows in (100, 1000)}
