"""Has the CPU tensors of a test compared on a device, without changing the test."""

import torch

from tensorclose import _native
from tensorclose._base.libraries import is_tensor
from tensorclose._pairs import whole
from tensorclose._pairs.arrays import ArrayPair
from tests import outcomes


def compare_on(device, monkeypatch):
    """Moves each pair of dense, plain tensors to the device, with its baseline, and does so for torch too."""

    def is_movable(value):
        return is_tensor(value) and _native.Array.from_tensor(value) and value.numel()

    def moved(tensor):
        """A copy with the same strides, gaps and repeats."""
        memory = tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).to(device)
        elements = memory[: len(memory) - len(memory) % tensor.element_size()].view(tensor.dtype)
        copy = elements.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return torch.nn.Parameter(copy, tensor.requires_grad) if type(tensor) is torch.nn.Parameter else copy

    def placed(*sides):
        return map(moved, sides) if all(map(is_movable, sides)) else sides

    def init(pair, actual, expected, **fields):
        plain_init(pair, *placed(actual, expected), **fields)

    def baseline_for(baselines, expected, path):
        baseline = plain_baseline_for(baselines, expected, path)
        is_wanted_there = is_tensor(expected) and expected.device == device
        return moved(baseline) if is_wanted_there and is_movable(baseline) else baseline

    plain_init, plain_baseline_for = ArrayPair.__init__, whole.baseline_for
    monkeypatch.setattr(ArrayPair, "__init__", init)
    monkeypatch.setattr(whole, "baseline_for", baseline_for)
    monkeypatch.setattr(outcomes, "placed", placed)
