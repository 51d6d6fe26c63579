"""Runs the cases beside this file on real process groups."""

import functools
import os
import subprocess
import sys

import pytest
import torch.distributed as dist

from tensorclose import assert_close
from tests.collective.launch import LOOPBACK, ROOT, case_names, launch
from tests.processes import run_python

if not dist.is_available():
    pytest.skip("this torch has no distributed support", allow_module_level=True)

from tests.collective import four_ranks, two_ranks

CASES = [
    (module, size, name) for module, size in [(two_ranks, 2), (four_ranks, 4)] for name in case_names(module)
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return functools.cache(lambda module, size: launch(module, size, tmp_path_factory.mktemp("ranks")))


@pytest.mark.parametrize(("module", "size", "name"), CASES, ids=[name for *_, name in CASES])
def test_case(module, size, name, results):
    errors = [
        f"rank {rank}: {own[name]['error']}" for rank, own in enumerate(results(module, size)) if own[name]
    ]
    assert not errors, "\n".join(errors)


def test_the_example_runs_under_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "examples/sharded_checkpoint.py"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": LOOPBACK}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    assert "at index (200, 7)" in result.stdout


def test_collective_needs_a_process_group():
    with pytest.raises(ValueError, match="init_process_group"):
        assert_close(1, 1, collective=True)


def test_plain_tensors_need_no_distributed_support():
    code = """
        import sys, torch
        torch.distributed.is_available = lambda: False
        sys.modules["torch.distributed.tensor"] = None
        from tensorclose import assert_close, compare

        ones, zeros = torch.ones(9), torch.zeros(9)
        assert not compare({"w": ones, "a": ones}, {"w": zeros, "b": ones})
        for options in ({}, {"collective": True}):
            try:
                assert_close(ones, zeros, **options)
            except (AssertionError, ValueError) as error:
                print(str(error).splitlines()[0], "explain" in str(getattr(error, "__notes__", "")))
    """
    assert run_python(code).splitlines() == [
        "Tensor-likes are not close! False",
        "collective needs a process group: call torch.distributed.init_process_group first. False",
    ]
