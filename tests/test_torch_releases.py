"""The installed torch has every private name that is used, and one that is too old is refused in a line."""

import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
import torch
import torch.utils.checkpoint

from tensorclose._base import torch_release
from tensorclose._models.layers import patches, wrappers
from tests.processes import run_python

ROOT = Path(__file__).parents[1]
SOURCE = "\n".join(path.read_text("utf-8") for path in sorted((ROOT / "python").rglob("*.py")))


def names_in_source():
    """Private names that are written out, and classes that are looked up, which would be missed silently."""
    yield from re.findall(r"(?<![\w.\"`])torch\._\w[\w.]*", SOURCE)
    for home, names in re.findall(r'loaded_types\("(torch[\w.]*)"((?:, "\w+")+)\)', SOURCE):
        yield from (f"{home}.{name}" for name in re.findall(r"\w+", names))
    yield from (f"{each.home}.{each.class_name}" for each in wrappers._WRAPPERS)


OF_TENSORS = [
    *("_base", "_version", "_is_zerotensor", "_indices", "_values", "_nnz"),
    *("_nested_tensor_size", "_nested_tensor_strides", "_nested_tensor_storage_offsets"),
]
USED_BY_RUST = [
    *("_C._len_torch_dispatch_stack", "_C._len_torch_function_stack", "_C._get_function_stack_at"),
    "utils._device.DeviceContext",
]
NAMES = {
    *names_in_source(),
    *(f"torch.Tensor.{name}" for name in OF_TENSORS),
    *(f"torch.{name}" for name in USED_BY_RUST),
    "torch.testing._comparison.assert_close",
}


def test_the_search_finds_names():
    assert {"torch._neg_view", "torch._C.TensorBase", "torch.nn.DataParallel"} <= NAMES


@pytest.mark.parametrize("name", sorted(NAMES))
def test_torch_has_the_name(name):
    assert pkgutil.resolve_name(name) is not None


def test_torch_keeps_modules_and_checkpoints_where_they_are_sought():
    assert {"_modules", "_parameters", "_buffers"} <= vars(torch.nn.Module()).keys()
    assert any(name.startswith(patches._CHECKPOINT_GENERATOR) for name in vars(torch.utils.checkpoint))


def test_the_extra_asks_for_the_oldest_supported_torch():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    assert extras["torch"] == ["torch>={}.{}".format(*torch_release.OLDEST)]


@pytest.mark.parametrize(
    ("version", "is_too_old"),
    [
        *[(version, True) for version in ("1.13.1", "2.5.1+cu124", "2.5.0a0+872d972e41.nv24.08")],
        *[(version, False) for version in ("2.6.0a0+git1", "2.6.0", "2.10.0.dev20251001", "3.0", "fb")],
    ],
)
def test_versions(version, is_too_old, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    assert torch_release.is_too_old() is is_too_old


def test_a_torch_that_is_too_old_is_refused_and_numpy_still_works(tmp_path):
    run_python(
        f"""
        import numpy as np, pytest, torch
        torch.__version__ = "2.5.1"
        import tensorclose as tc

        tensor, array, model, file = torch.ones(3), np.ones(3), torch.nn.ReLU(), {str(tmp_path / "a")!r}
        for call in [
            lambda: tc.assert_close(tensor, tensor),
            lambda: tc.assert_close({{"a": [tensor]}}, {{"a": [tensor + 1]}}),
            lambda: tc.assert_equal(tensor, tensor),
            lambda: tc.assert_topk(torch.tensor([0]), tensor),
            lambda: tc.compare(tensor, tensor),
            lambda: tc.compare_modules(model, model, tensor),
            lambda: tc.compare_functions(torch.relu, torch.relu, tensor),
            lambda: tc.record(model, tensor),
            lambda: tc.save(tensor, file),
        ]:
            with pytest.raises(ImportError, match="^tensorclose needs torch 2.6 or later, but .* 2.5.1."):
                call()

        tc.assert_close(array, array.copy())
        assert tc.compare(array, array + 1).items[0].stats.mismatches == 3
        tc.save({{"a": array}}, file)
        tc.assert_close(tc.load(file), {{"a": array}})
        """
    )
