"""Output that cannot be written is trouble, and trouble never goes to stdout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checkpoints.writers import safetensors, weights

FULL, CLOSED = "No space left on device", "the stream is closed"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ones.npy ones.npy >/dev/full", f"the report: {FULL}"),
        ("ones.npy twos.npy >&-", f"the report: {CLOSED}"),
        ("ones.npy twos.npy --json >/dev/full", f"the report: {FULL}"),
        ("ones.npy ones.npy --json >&-", f"the report: {CLOSED}"),
        ("ones.npy ones.npy 1</dev/null", "the report: Bad file descriptor"),
        ("--help >/dev/full", f"the help: {FULL}"),
        ("--help >&-", f"the help: {CLOSED}"),
        ("--version >/dev/full", f"the version: {FULL}"),
        ("--version >&-", f"the version: {CLOSED}"),
    ],
)
def test_stdout_takes_nothing(line, cause, shell):
    assert shell(f"tensorclose {line}") == (2, "", f"tensorclose: cannot print {cause}\n")


@pytest.mark.parametrize("stderr", ["2>/dev/full", "2>&-"])
@pytest.mark.parametrize("line", ["ones.npy absent", "--unknown", "ones.npy ones.npy >/dev/full", "-h >&-"])
def test_stderr_takes_nothing(line, stderr, shell):
    assert shell(f"tensorclose {line} {stderr}") == (2, "", "")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_stdout_takes_only_a_part(unbuffered, shell):
    line = f"export PYTHONUNBUFFERED={unbuffered}; ulimit -f 1; tensorclose ones.npy twos.npy --json >log"
    assert shell(line) == (2, "", "tensorclose: cannot print the report: File too large\n")


def test_a_stream_that_is_not_needed_changes_no_verdict(shell):
    assert shell("tensorclose ones.npy twos.npy -q >&- 2>&-").status == 1
    assert shell("tensorclose ones.npy ones.npy 2>/dev/full") == (0, "The item is close.\n", "")


@pytest.mark.parametrize(("line", "status"), [("good good", 0), ("good other --json", 1), ("--help", 0)])
def test_a_reader_that_has_gone_changes_no_verdict(line, status, good, pipe_without_reader):
    safetensors(weights(1), "other")
    command = [sys.executable, "-m", "tensorclose", *line.split()]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(
        command, stdout=pipe_without_reader, stderr=subprocess.PIPE, env=buffered, timeout=120
    )
    assert (done.returncode, done.stderr) == (status, b"")


def test_a_librarys_warning_is_not_shown(shell):
    """NumPy warns about a header that Python 2 wrote."""
    Path("old.npy").write_bytes(Path("ones.npy").read_bytes().replace(b"(40, 40)", b"(40L,40)"))
    assert shell("tensorclose old.npy ones.npy -q") == (0, "", "")
