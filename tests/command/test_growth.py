"""Ten times the work takes about ten times as many steps."""

import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from tensorclose._checkpoints.formats import numpy_files
from tests.checkpoints.writers import torch_file


def saved(names, path="file"):
    save_file({name: np.full(2, number) for number, name in enumerate(names)}, path)
    return path


def listed_ties(names):
    save_file({"w": np.ones(2)}, "tied", metadata=dict.fromkeys(names, "w"))
    return ["tied", "tied"]


def ties_that_one_side_lacks(names):
    return [saved(["w"]), torch_file(dict.fromkeys(["w", *names], torch.zeros(2).long()), "tied")]


def ignored_names(names):
    return [saved(["w", *names]), "file", *(word for name in names for word in ("--ignore", name))]


def globs(names):
    flags = [(f"--ignore=*{name}.bias", "--tolerance", f"*{name}=0,1") for name in names]
    return [saved(names), "file", *(word for words in flags for word in words)]


def keys_that_all_differ(names):
    save_file({f"other.{name}": np.full(2, -1) for name in names}, "other")
    return [saved(names), "other"]


def steps_of(function, *arguments):
    """The result, and the number of lines of Python that ran."""
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        return function(*arguments), steps
    finally:
        sys.settrace(before)


@pytest.mark.parametrize(
    ("case", "count", "status"),
    [
        (listed_ties, 100, 0),
        (ties_that_one_side_lacks, 100, 0),
        (ignored_names, 100, 0),
        (globs, 100, 0),
        (keys_that_all_differ, 20, 1),
    ],
)
def test_steps_grow_as_the_names_do(case, count, status, command):
    def steps_for(count):
        # New names of one length each time, since `fnmatch` caches what it compiles.
        arguments = case([f"layers.{count + number:04}.weight" for number in range(count)])
        result, steps = steps_of(command, *arguments)
        assert result.status == status
        return steps

    # The first run imports modules.
    steps_for(1)
    assert steps_for(10 * count) < 12 * steps_for(count)


def test_an_array_of_records_is_loaded_once_for_all_its_fields(command, monkeypatch):
    records = np.zeros(3, [("name", "U2"), ("point", [(f"x{number}", "f4") for number in range(50)])])
    np.save("lone.npy", records)
    np.savez("stored.npz", records)
    np.savez_compressed("compressed.npz", records)
    loads = []

    def counted(load):
        return lambda *arguments: loads.append(load) or load(*arguments)

    for name in ("mapped", "_unpacked"):
        monkeypatch.setattr(numpy_files, name, counted(getattr(numpy_files, name)))
    for file in ("lone.npy", "stored.npz", "compressed.npz"):
        loads.clear()
        assert (command(file, file).out, len(loads)) == ("All 53 items are close.\n", 2)
