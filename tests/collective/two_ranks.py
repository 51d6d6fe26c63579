"""All that docs/distributed.md promises for two ranks."""

import enum
import math
import os
import shutil
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed import checkpoint
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

from tensorclose import assert_equal, compare, load
from tensorclose._causes import arithmetic
from tensorclose._causes.evidence import Evidence
from tests.collective.building import failure, mesh, on_all_ranks, spread
from tests.outcomes import TORCH_VERSION, agree, message, ours

FULL = torch.arange(1.0, 13).reshape(6, 2)
ROWS = Shard(0)


def with_fault(index, value=99.0):
    faulty = FULL.clone()
    faulty[index] = value
    return faulty


def parts(*values):
    return DTensor.from_local(torch.tensor([values[dist.get_rank()]]), mesh(2), [Partial()])


def like_torch(actual, expected, **options):
    """Older versions do not unwrap DTensors."""
    return (agree if TORCH_VERSION >= (2, 13) else ours)(actual, expected, **options)


def case_against_something_else():
    for other in (FULL, 1.0, None, [1]):
        assert like_torch(spread(FULL, ROWS), other, msg="mine")[0] is TypeError
    assert ".full_tensor()" in ours({"w": FULL}, {"w": spread(FULL, ROWS)})[1]
    assert agree([spread(FULL, ROWS)], [None])[0] is AssertionError
    assert on_all_ranks(spread(FULL, ROWS), FULL) is None
    assert on_all_ranks(with_fault((5, 1)), spread(FULL, ROWS))[1] == message(with_fault((5, 1)), FULL)
    assert on_all_ranks(spread(FULL, ROWS), 1.0)[0] == "TypeError"


def case_another_mesh():
    sides = spread(FULL, ROWS), spread(FULL, ROWS, on=DeviceMesh("cpu", [1, 0]))
    assert "meshes do not match" in like_torch(*sides)[1]
    for outcome in (failure([sides[0]], [sides[1]]), on_all_ranks(*sides)):
        assert outcome[0] == "AssertionError"
        assert "[0, 1] and [1, 0]" in outcome[2]


def case_other_placements():
    assert (
        "placements do not match" in like_torch(spread(FULL, ROWS), spread(FULL, Replicate()), msg="mine")[1]
    )
    assert agree([spread(FULL, ROWS)], [spread(FULL, Shard(1))]) is None
    faulty = with_fault((4, 0))
    assert message([spread(faulty, ROWS)], [spread(FULL, Shard(1))]) == message([faulty], [FULL])
    assert on_all_ranks(spread(faulty, ROWS), spread(FULL, Shard(1)))[1] == message(faulty, FULL)


def case_another_global_shape():
    sides = spread(FULL[:5], ROWS), spread(FULL, ROWS)
    assert "'shape'" in message(*sides)
    if dist.get_rank() == 1:
        like_torch(*sides)
    assert agree([sides[0]], [sides[1]]) is not None
    assert on_all_ranks(*sides)[1] == message(FULL[:5], FULL)


def case_one_wrong_element():
    sides = spread(with_fault((4, 1)), ROWS), spread(FULL, ROWS)
    like_torch(*sides)
    for outcome in (failure(*sides), failure({"w": sides[0]}, {"w": sides[1]})):
        if dist.get_rank() == 0:
            assert outcome is None
        else:
            assert "1 / 6" in outcome[1]
            assert "rank 1: its worst element has the global index (4, 1)" in outcome[2]
    assert compare(*sides).ok == (dist.get_rank() == 0)
    assert on_all_ranks(*sides)[1] == message(with_fault((4, 1)), FULL)
    assert on_all_ranks(*sides, msg="mine") == ["AssertionError", "mine", ""]
    with pytest.raises(AssertionError, match="not equal"):
        assert_equal(*sides, collective=True)


def case_partial():
    same_sum, other_sum = (parts(1.0, 3.0), parts(2.0, 2.0)), (parts(1e7 + 1, -1e7), parts(1e7, -1e7))
    assert like_torch(*same_sum) is not None
    assert "collective=True" in failure(*same_sum)[2]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert ours(*other_sum) is None
    assert any("collective=True" in str(each.message) for each in caught) == (dist.get_rank() == 0)
    assert ours([same_sum[0]], [same_sum[1]]) is on_all_ranks(*same_sum) is None
    assert ours([other_sum[0]], [other_sum[1]]) is not None
    assert on_all_ranks(*other_sum)[1] == message(torch.ones(1), torch.zeros(1))


def case_a_local_failure_leaves_nobody_waiting_for_a_later_gather():
    actual = [spread(with_fault((0, 0)), ROWS), parts(1.0, 3.0)]
    assert (ours(actual, [spread(FULL, ROWS), parts(2.0, 2.0)]) is None) == (dist.get_rank() == 1)


def case_drifted_replicas():
    drifted = spread(FULL + dist.get_rank(), Replicate())
    assert like_torch(drifted, drifted) is None
    assert on_all_ranks(drifted, drifted)[1] == "The replicas of actual have drifted: rank 1 against rank 0."
    # The drift lies in the rows that the other rank compares.
    hidden = spread(with_fault((0, 0)) if dist.get_rank() else FULL, Replicate())
    assert "replicas of expected" in on_all_ranks(spread(FULL, ROWS), hidden)[1]
    slightly = spread(FULL * (1 + 2e-7 * dist.get_rank()), Replicate())
    assert on_all_ranks(slightly, slightly) is None
    assert "drifted" in on_all_ranks(slightly, slightly, rtol=0, atol=0)[1]
    signs = spread(FULL * (-1) ** dist.get_rank(), Replicate()).bfloat16()
    assert "drifted" in on_all_ranks(signs, signs)[1]
    nan = spread(with_fault((0, 0), math.nan), Replicate())
    assert on_all_ranks(nan, nan, equal_nan=True) is None


def case_replicas_within_the_tolerance_must_each_pass():
    twice_off = torch.full((4,), 9e-6)
    twice_off[:2] *= 1 + dist.get_rank()
    assert "2 / 4" in on_all_ranks(spread(twice_off, Replicate()), spread(torch.zeros(4), ROWS))[1]

    values = torch.ones(100) + 0.009 * dist.get_rank()
    values[: 2 - dist.get_rank()] = [1.011, 1.015][dist.get_rank()]
    criteria = {"rtol": 0, "atol": 0.01, "max_mismatches": 2, "max_rel_l2": 0.009}
    assert "L2 error: 0.00907" in on_all_ranks(spread(values, Replicate()), torch.ones(100), **criteria)[1]


def case_ranks_that_are_given_different_references_or_masks():
    reference = FULL.to("meta" if dist.get_rank() else "cpu")
    for placement in (ROWS, Partial()):
        assert "disagrees" in on_all_ranks(spread(FULL, placement), reference, check_device=False)[1]
    others_rows = (torch.arange(6) // 3 != dist.get_rank())[:, None]
    assert on_all_ranks(spread(FULL + 1, ROWS), FULL, mask=others_rows)[0] == "ValueError"


def case_a_plain_reference_must_be_the_same_in_the_rows_that_a_rank_does_not_read():
    reference = FULL if dist.get_rank() else with_fault((5, 1))
    problem = "Rank 0 disagrees with rank 1 about the values of the plain tensor."
    for placement in (ROWS, Partial()):
        assert on_all_ranks(spread(FULL, placement), reference)[:2] == ["AssertionError", problem]
    assert on_all_ranks(reference.numpy(), spread(FULL, ROWS), strict=False)[1] == problem
    assert [item.status for item in compare(spread(FULL, ROWS), reference, collective=True).items] == [
        "ranks"
    ]
    same_values = FULL.numpy() if dist.get_rank() else FULL.T.contiguous().T
    assert on_all_ranks(spread(FULL, ROWS), same_values, strict=False) is None


def case_masks_that_differ_never_pass():
    # Rank 1 hides its own wrong row.
    mask = FULL.le(10 if dist.get_rank() else 12)
    refusal = ["ValueError", "Rank 0 disagrees with rank 1 about the mask.", ""]
    assert on_all_ranks(spread(with_fault(5), ROWS), spread(FULL, ROWS), mask=mask) == refusal
    assert on_all_ranks(FULL, FULL, mask=mask) == refusal
    assert "disagrees" in on_all_ranks(1.0, 1.0, mask=mask if dist.get_rank() else None)[1]
    same = (FULL <= 10).numpy() if dist.get_rank() else FULL <= 10
    assert on_all_ranks(spread(with_fault(5), ROWS), FULL, mask=same) is None


def case_options_that_differ_never_pass():
    differences = [
        {"rtol": 0, "atol": 1},
        {"equal_nan": True},
        {"check_dtype": False},
        {"strict": False},
        {"bitwise": True},
        {"max_ulps": 1},
        {"max_rel_l2": 0.1},
        {"max_mismatches": 1},
        {"max_mismatch_ratio": 0.1},
        {"ignore": "nothing"},
        {"tolerances": {"nothing": (0, 1)}},
    ]
    for options in differences:
        for value in (spread(FULL, Partial()), 1.0, {}):
            assert "disagrees" in on_all_ranks(value, value, **(options if dist.get_rank() else {}))[1]
    globs = ["a*", "*b"][:: -1 if dist.get_rank() else 1]
    tolerances = {glob: (0, len(glob.rstrip("*"))) for glob in globs}
    assert "disagrees" in on_all_ranks({"ab": 1.0}, {"ab": 1.0}, tolerances=tolerances)[1]
    assert on_all_ranks(1.0, 1.0, ignore=globs, rtol=[0, 0.0][dist.get_rank()], atol=0) is None
    assert "leaves nothing" in on_all_ranks({"a": 1}, {"a": 1}, ignore="*")[1]

    sides = spread(FULL * 2, Partial()), FULL
    if dist.get_rank():
        assert not compare(*sides, strict=True, collective=True)
    else:
        assert "disagrees" in failure(*sides, collective=True)[1]


def case_a_failure_on_one_rank_alone():
    for rank in range(2):
        off = float(dist.get_rank() == rank)
        for actual, expected in [(off, 0.0), (FULL + off, FULL), (FULL[int(off) :], FULL)]:
            assert on_all_ranks(actual, expected)[2].endswith(f"This happened on rank {rank}.")
            assert not compare(actual, expected, collective=True)


def case_a_failure_is_explained_as_the_full_tensors_are():
    torch.manual_seed(0)
    expected = torch.randn(9, 16)
    rows, exact = torch.arange(9)[:, None], {"rtol": 0, "atol": 0}
    faults = {
        # Not whole rows: several tiles are sought only in arrays that one process has.
        "NaN or infinity in actual at 16": expected.masked_fill(
            (rows % 7 == 1) & (expected.argsort() < 8), math.nan
        ),
        "Actual is 0 at every mismatch.": expected * (rows < 8),
        "lie in [4:6, :]": expected + 9 * (rows // 2 == 2),
        "Equal after rounding to bfloat16.": expected.bfloat16().float(),
        "plus 3": expected + 3,
        "scaled by 0.5": expected / 2,
        "Equal after rounding to float16.": expected.half(),
        "rounding noise of float32": (expected + 3) - 3,
    }
    for number, (cause, actual) in enumerate(faults.items()):
        placements = [(ROWS, ROWS), (Shard(1), Shard(1)), (ROWS, Shard(1)), (Replicate(), Replicate())]
        sides = list(map(spread, (actual, expected), placements[number % 4]))
        outcome = on_all_ranks(*sides, **exact)
        assert outcome == failure(actual, expected, **exact)
        assert cause in outcome[2], outcome
        assert str(compare(*sides, **exact, collective=True)) == str(compare(actual, expected, **exact))

    whole = {"step": 1, "plain": expected * 2, **faults}
    wanted = {"step": 2} | dict.fromkeys(["plain", *faults], expected)
    sharded = whole | {name: spread(actual, ROWS) for name, actual in faults.items()}
    assert on_all_ranks(sharded, wanted) == failure(whole, wanted)
    renamed = {"a": expected}, {"b": expected}
    assert on_all_ranks(*renamed) == failure(*renamed)
    assert compare(*renamed, collective=True).items == compare(*renamed).items


def case_a_cause_must_hold_on_every_rank():
    expected = torch.arange(1.0, 2001)
    actual = expected * 2
    actual[1200] += 5
    assert compare(spread(actual, ROWS), expected, collective=True).items[0].causes == ()


def case_ranks_that_want_no_notes():
    sides = spread(FULL * 2, Partial()), spread(FULL, ROWS)
    explained = failure(FULL * 2, FULL)
    with mock.patch.dict(os.environ, TENSORCLOSE_NOTES=str(dist.get_rank())):
        assert failure(*sides, collective=True) == (explained if dist.get_rank() else [*explained[:2], ""])
    outcome = failure(*sides, collective=True, msg="mine" if dist.get_rank() else None)
    assert outcome == (["AssertionError", "mine", ""] if dist.get_rank() else explained)


def case_a_fault_in_explaining_on_one_rank():
    sides = [[spread(FULL * 2, Partial())] * 2, [spread(FULL, ROWS)] * 2]
    remark = "tensorclose could not explain this failure: RankFault('MemoryError() on rank 1')"
    # Between two exchanges, and while answering in one.
    for owner, name in [(arithmetic, "_holds"), (Evidence, "sample")]:
        stand_in = mock.Mock(side_effect=MemoryError) if dist.get_rank() else getattr(owner, name)
        with (
            mock.patch.object(owner, name, stand_in),
            mock.patch.dict(os.environ, TENSORCLOSE_RAISE_FAULTS=""),
        ):
            _, text, notes = on_all_ranks(*sides)
            report = compare(*sides, collective=True)
        assert text == message([FULL * 2], [FULL])
        assert notes.endswith(remark)
        assert remark in report.to_dict()["items"][0]["detail"]


def case_a_reversed_mesh():
    backwards, faulty = DeviceMesh("cpu", [1, 0]), with_fault((4, 1))
    sharded = distribute_tensor(FULL, backwards, [ROWS])
    assert torch.equal(sharded.full_tensor(), FULL)
    assert on_all_ranks(sharded, FULL) is None
    for placement in (ROWS, Shard(1), Replicate()):
        other = distribute_tensor(faulty, backwards, [placement])
        assert on_all_ranks(other, sharded) == failure(faulty, FULL)
    local = failure(distribute_tensor(faulty, backwards, [ROWS]), sharded)
    assert "global index (4, 1)" in local[2] if dist.get_rank() else local is None


def case_a_sparse_or_masked_plain_side():
    faulty = with_fault((4, 1), 0)
    for sparse in (faulty.to_sparse(), faulty.to_sparse(1)):
        assert on_all_ranks(spread(faulty, ROWS), sparse, check_layout=False) is None
        assert on_all_ranks(sparse, spread(FULL, ROWS), check_layout=False)[1] == message(faulty, FULL)
        assert on_all_ranks(sparse, spread(FULL, ROWS))[1] == message(sparse, FULL)
    masked = np.ma.masked_greater(FULL.numpy(), 11)
    assert on_all_ranks(spread(FULL, ROWS), masked, strict=False)[1] == message(FULL, masked, strict=False)


def case_the_output_of_a_sharded_embedding_is_left_as_it_was():
    tokens = torch.tensor([0, 5, 2])
    output = torch.nn.functional.embedding(spread(tokens, Replicate()), spread(FULL, ROWS))
    before = output.to_local().clone()
    assert on_all_ranks(output, output) is ours([output], [output]) is None
    assert on_all_ranks(output, FULL[tokens] * 2) == failure(FULL[tokens], FULL[tokens] * 2)
    assert torch.equal(output.to_local(), before)
    assert torch.equal(output.full_tensor(), FULL[tokens])
    assert "redistributed before" in on_all_ranks(output, FULL[tokens])[1]


def case_keys_stay_as_they_are():
    keys = [(1, "a"), 0.5, None, torch.float32, enum.Enum("Local", "one").one]
    actual = dict.fromkeys(keys, spread(with_fault((4, 1)), ROWS))
    report = compare(actual, dict.fromkeys([*keys, (2,)], FULL), collective=True)
    assert [item.path for item in report.items] == [(key,) for key in [*keys, (2,)]]
    value = {(1, 0.5): 1} if dist.get_rank() else {}
    assert on_all_ranks(value, value)[1].endswith("for item [(1, 0.5)]")
    assert compare(value, value, collective=True).items[0].path == ((1, 0.5),)


def case_dtypes_that_gloo_does_not_send():
    for dtype in (torch.int16, torch.uint16, torch.float8_e4m3fn):
        faulty, full = with_fault((4, 1)).to(dtype), FULL.to(dtype)
        assert on_all_ranks(spread(faulty, ROWS), spread(full, Shard(1)))[1] == message(faulty, full)


def case_a_rank_outside_the_mesh():
    second = DeviceMesh("cpu", [1])
    sides = [distribute_tensor(full, second, [ROWS]) for full in (with_fault((2, 0)), FULL)]
    assert (like_torch(*sides) is None) == (ours(sides[:1], sides[1:]) is None) == (dist.get_rank() == 0)
    assert on_all_ranks(*sides)[1] == message(with_fault((2, 0)), FULL)


def case_called_on_one_rank_only():
    if dist.get_rank() == 1:
        assert ours({"w": spread(FULL, ROWS)}, {"w": spread(FULL, ROWS)}) is None


def case_an_error_on_one_rank_reaches_all():
    here, sharded, partial = dist.get_rank() == 1, spread(FULL, ROWS), spread(FULL, Partial())
    whole = {"a": sharded, "p": partial}
    outcome = on_all_ranks({"p": partial} if here else whole, whole)
    assert "Missing keys in the actual mapping: ['a']" in outcome[1]
    assert outcome[2] == "This happened on rank 1."
    assert "absent on rank 1" in on_all_ranks(*[{"a": sharded} if here else whole] * 2)[1]
    assert "'shape'" in on_all_ranks(spread(FULL[:4], Partial()) if here else partial, partial)[1]
    assert "disagrees" in on_all_ranks(*[spread(FULL[:4], Partial()) if here else partial] * 2)[1]
    assert "disagrees" in on_all_ranks(partial, partial, rtol=0, atol=float(here))[1]
    assert on_all_ranks(whole, whole, max_ulps=-1 if here else 1)[0] == "ValueError"
    assert "rank 1" in on_all_ranks([partial, 1.0 + here], [partial, 1.0])[2]

    freed, loop = spread(FULL.clone(), ROWS), []
    if here:
        freed.to_local().untyped_storage().resize_(0)
        loop.append(loop)
    assert on_all_ranks([freed, partial], [sharded, partial])[0] == "ValueError"
    assert "holds itself" in on_all_ranks(loop, loop)[1]


def case_a_group_that_does_not_cover_the_mesh():
    groups = [dist.new_group([rank]) for rank in range(2)]
    sharded = spread(FULL, ROWS)
    assert on_all_ranks(sharded, sharded, collective=groups[dist.get_rank()])[0] == "ValueError"
    assert "not in the group" in failure(sharded, sharded, collective=groups[1 - dist.get_rank()])[1]
    assert failure(sharded, sharded, collective="yes")[0] == "TypeError"


def case_a_state_dict_costs_one_exchange():
    def traffic(count, rows):
        state = {f"w{n}": spread(torch.ones(rows, 8), [ROWS, Replicate()][n % 2]) for n in range(count)}
        with torch.profiler.profile(record_shapes=True) as profile:
            assert failure(state, state, collective=True) is None
        return [
            (event.name, event.input_shapes) for event in profile.events() if event.name.startswith("gloo:")
        ]

    assert traffic(40, 10) == traffic(40, 1000)
    assert 0 < len(traffic(40, 10)) == len(traffic(2, 10)) <= 2


def case_fsdp2():
    from torch.distributed.fsdp import fully_shard

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Linear(5, 1))
    reference = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    fully_shard(model, mesh=mesh(2))
    assert ours(model.state_dict(), dict(model.named_parameters())) is None
    assert on_all_ranks(model.state_dict(), reference) is None
    reference["0.weight"][4, 3] += 1
    assert "index (4, 3)" in on_all_ranks(model.state_dict(), reference)[1]


def case_options_count_over_all_ranks():
    sides = spread(with_fault((slice(2, 4), 0)), ROWS), spread(FULL, ROWS)
    assert on_all_ranks(*sides, max_mismatches=2) is None
    assert "2 / 12" in on_all_ranks(*sides, max_mismatches=1)[1]
    kept = torch.arange(6)[:, None] != 2
    assert "1 / 10" in on_all_ranks(*sides, mask=kept)[1]
    assert (ours(*sides, mask=kept) is None) == (dist.get_rank() == 0)


def case_a_report_of_all_ranks():
    whole = {"w": with_fault((slice(None), 1), math.nan), "step": 1, "half": FULL.half(), "new": 1}
    wanted = {"w": FULL, "step": 1, "half": FULL, "gone": 1}
    sides = [
        {k: spread(v, ROWS) if torch.is_tensor(v) else v for k, v in side.items()} for side in (whole, wanted)
    ]
    report, reference = compare(*sides, collective=True), compare(whole, wanted)
    assert [(item.path, item.status, item.stats) for item in report.items[1:]] == [
        (item.path, item.status, item.stats) for item in reference.items[1:]
    ]
    assert str(report.items[0]) == str(reference.items[0])


def case_checkpoints_that_ranks_have_saved():
    folders = [tempfile.mkdtemp() if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(folders)
    root = Path(folders[0])
    # Of the last, one rank has nothing.
    whole = {"rows": FULL, "columns": FULL, "copies": FULL, "short": FULL[:1]}
    placements = {"rows": ROWS, "columns": Shard(1), "copies": Replicate(), "short": ROWS}
    state = {name: distribute_tensor(whole[name], mesh(2), [each]) for name, each in placements.items()}
    checkpoint.save(state, checkpoint_id=root / "usual")
    if TORCH_VERSION >= (2, 11):
        checkpoint.save(state, checkpoint_id=root / "apart", use_collectives=False)
        safetensors = checkpoint.filesystem.SerializationFormat.SAFETENSORS
        for name, writer in {
            "safetensors": partial(checkpoint.FileSystemWriter, serialization_format=safetensors),
            "hub": partial(checkpoint.HuggingFaceStorageWriter, save_distributed=True),
        }.items():
            checkpoint.save(state, storage_writer=writer(str(root / name)))
    dist.barrier()
    for name in ("usual", "apart", "safetensors", "hub") if TORCH_VERSION >= (2, 11) else ("usual",):
        assert_equal(whole, load(root / name))
        assert not compare(whole | {"rows": with_fault((5, 1))}, load(root / name))
    assert_equal(state, load(root / "usual"), collective=True)

    torch.save(state, root / f"{dist.get_rank()}.pt")
    dist.barrier()
    first, second = (load(root / f"{rank}.pt") for rank in range(2))
    assert_equal(first["copies"], FULL)
    assert_equal(second["rows"], FULL[3:])
    assert "one rank's shard" in str(compare(first, first))
    assert not compare(first["rows.(shard)"], second["rows.(shard)"])
    dist.barrier()
    if dist.get_rank() == 0:
        shutil.rmtree(root)
