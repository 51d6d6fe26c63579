"""Runs the command in this process, in an empty folder. The tests of checkpoints use these too."""

import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from tensorclose._command.main import main
from tests.checkpoints.writers import safetensors, weights


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def good(in_a_scratch_folder):
    return safetensors(weights(), "good")


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def trouble(command):
    """Requires status 2 with one line on stderr, and returns that line."""

    def run(*arguments):
        status, out, err = command(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err.removeprefix("tensorclose: ").rstrip()

    return run


@pytest.fixture
def shell(in_a_scratch_folder):
    """Runs a line of sh in which `tensorclose` is the command, beside ones.npy and twos.npy."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's devices and limits")
    np.save("ones.npy", np.ones((40, 40)))
    np.save("twos.npy", np.full((40, 40), 2.0))

    def run(line, **streams):
        script = f'tensorclose() {{ "$0" -B -m tensorclose "$@"; }}; unset PYTHONUNBUFFERED; {line}'
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        done = subprocess.run(["sh", "-c", script, sys.executable], text=True, timeout=120, **streams)
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def pipe_without_reader():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)
