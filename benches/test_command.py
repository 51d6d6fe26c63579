"""The command on safetensors files in the page cache, as whole processes."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from benches.inputs import close_pair

TENSORS, SIDE = 64, 2048
WITH_TORCH = (
    "import sys, torch; from safetensors.torch import load_file; "
    "torch.testing.assert_close(*map(load_file, sys.argv[1:]))"
)
COMMANDS = {"tensorclose": [sys.executable, "-m", "tensorclose"], "torch": [sys.executable, "-c", WITH_TORCH]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("checkpoints") / name for name in ("actual", "expected")]
    pairs = [close_pair(SIDE, SIDE, seed=number) for number in range(TENSORS)]
    for side, path in enumerate(paths):
        save_file({f"layer{number}": pair[side] for number, pair in enumerate(pairs)}, path)
    del pairs
    os.sync()
    yield paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("contender", [*COMMANDS] * 3)
def test_time(contender, files, timed, with_bytecode):
    def run():
        return subprocess.run([*COMMANDS[contender], *files], env=with_bytecode, stdout=subprocess.DEVNULL)

    assert timed("command, two files of 1 GiB", contender, run).returncode == 0


@pytest.fixture(scope="module")
def small_tensors(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoints") / "small"
    save_file({f"layer{number}": torch.full((8,), 0.5 * number) for number in range(10_000)}, path)
    return path


@pytest.mark.parametrize("contender", COMMANDS)
def test_many_small_tensors(contender, small_tensors, timed, with_bytecode):
    def run():
        line = [*COMMANDS[contender], small_tensors, small_tensors]
        return subprocess.run(line, env=with_bytecode, stdout=subprocess.DEVNULL)

    assert timed("command, 10,000 small tensors", contender, run).returncode == 0


def peak_memory(command):
    """In MiB, besides the mapped pages: the most that is seen of anonymous memory and page tables."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, sum(map(int, re.findall(r"(?:RssAnon|VmPTE):\s+(\d+)", status))))
            time.sleep(0.002)
    assert process.returncode == 0
    return peak // 1024


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(files, tmp_path, remark):
    size, large = 4 * SIDE * SIDE, tmp_path / "large"
    header = json.dumps(
        {
            f"layer{n}": {"dtype": "F32", "shape": [SIDE, SIDE], "data_offsets": [n * size, (n + 1) * size]}
            for n in range(10 * TENSORS)
        }
    ).encode()
    # Holes, which need no room on the disk.
    large.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(large, 8 + len(header) + 10 * TENSORS * size)
    peaks = [peak_memory([*COMMANDS["tensorclose"], *paths]) for paths in (files, [large, large])]
    large.unlink()
    remark(f"The command's memory, mapped pages aside: {peaks[0]} MiB at 1 GiB, {peaks[1]} MiB at 10 GiB")
