"""A 2 by 2 mesh."""

import math
import os
import random
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from tensorclose import compare
from tests.collective.building import failure, mesh, on_all_ranks, spread
from tests.outcomes import theirs


def random_placements(rng, shape):
    dim = rng.randrange(len(shape)) if shape else None
    if shape and shape[dim] % 4 == 0 and rng.random() < 0.5:
        return _StridedShard(dim, split_factor=2), Shard(dim)
    return [rng.choice([Replicate(), Partial(), *map(Shard, range(len(shape)))]) for _ in range(2)]


def case_random_tensors_get_the_outcome_of_the_full_ones():
    verdicts = []
    for seed in range(150):
        rng = random.Random(seed)
        torch.manual_seed(seed)
        shape = [rng.choice([1, 2, 3, 4, 5, 8]) for _ in range(rng.choice([0, 1, 2, 2, 3]))]
        # Small whole numbers add up exactly, and tie often.
        expected = torch.randint(1, 4, shape).to(rng.choice([torch.float32, torch.bfloat16, torch.int64]))
        actual = torch.where(torch.rand(shape) < rng.choice([0, 0.1, 0.9]), expected.flip(-1) + 1, expected)
        if actual.is_floating_point() and rng.random() < 0.2:
            actual.view(-1)[-1] = math.nan
        placements = random_placements(rng, shape)
        others = rng.choice([placements, placements, random_placements(rng, shape), None])
        sides = (
            spread(actual, *placements, on=mesh(2, 2)),
            spread(expected, *others, on=mesh(2, 2)) if others else expected,
        )

        # Notes take many exchanges, and the report below has their causes.
        with mock.patch.dict(os.environ, TENSORCLOSE_NOTES="0" if seed % 10 else "1"):
            wanted, outcome = theirs(actual, expected), on_all_ranks(*sides)
        assert (outcome and outcome[1]) == (wanted and wanted[1]), (seed, placements, others, outcome, wanted)
        verdicts.append(wanted is None)

        reports = compare(*sides, collective=True), compare(actual, expected)
        [item], [reference] = (report.items for report in reports)
        if not item.ok:
            assert len({report._findings[0].metrics.error_map for report in reports}) == 1, seed
        for name in (
            "numel",
            "mismatches",
            "max_abs_index",
            "max_rel",
            "region",
            "histogram",
            "mismatch_map",
        ):
            assert getattr(item.stats, name) == getattr(reference.stats, name), (seed, name)
        if not {cause.kind for cause in reference.causes} & {"transposed", "shifted"}:
            assert item.causes == reference.causes, seed
        assert str(item.stats.worst) == str(reference.stats.worst)
        assert item.stats.rel_l2 == pytest.approx(reference.stats.rel_l2)
    assert 30 < sum(verdicts) < 120


def case_the_shards_cut_by_hand_are_torchs():
    full = torch.arange(40.0).reshape(8, 5)
    for placements in [
        (_StridedShard(0, split_factor=2), Shard(0)),
        (Shard(1), Shard(1)),
        (Partial(), Shard(0)),
    ]:
        assert torch.equal(spread(full, *placements, on=mesh(2, 2)).full_tensor(), full)


def case_causes_are_confirmed_on_every_piece_of_a_strided_shard():
    expected = torch.arange(1.0, 129).reshape(2, 64)
    every_fourth = expected + 500 * (torch.arange(64) % 4 == 1)
    for actual, cause in [(expected * 3, "scaled by 3"), (every_fourth, "stride of 4")]:
        sharded = spread(actual, _StridedShard(1, split_factor=2), Shard(1), on=mesh(2, 2))
        outcome = on_all_ranks(sharded, expected)
        assert outcome == failure(actual, expected)
        assert cause in outcome[2]


def case_drift_along_one_dimension_of_the_mesh():
    drifted = spread(torch.ones(4) + (dist.get_rank() == 3), Replicate(), Shard(0), on=mesh(2, 2))
    assert on_all_ranks(drifted, drifted)[1].endswith("rank 3 against rank 1.")


def case_each_sub_mesh_holds_its_own_tensor():
    columns = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))["tp"]
    expected = torch.full((4,), float(dist.get_rank() // 2))
    sharded = spread(expected, Shard(0), on=columns)
    assert on_all_ranks(sharded, expected) is None

    faulty = spread(expected + (dist.get_rank() == 3), Shard(0), on=columns)
    outcome = on_all_ranks(faulty, sharded)
    assert "2 / 4" in outcome[1]
    assert outcome[2].splitlines() == [
        "Worst: [2] is 2, expected 1. Relative L2 error 0.71.",
        "This happened on the mesh of ranks 2, 3.",
    ]
    doubled = spread(expected * 2, Shard(0), on=columns)
    assert on_all_ranks(doubled, sharded)[2].startswith("Actual is expected scaled by 2.")
    assert (on_all_ranks(faulty, sharded, collective=columns.get_group()) is None) == (dist.get_rank() < 2)
