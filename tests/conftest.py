import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.utils.backend_registration

from tensorclose import _native
from tensorclose._api import assertions, compare
from tensorclose._backends import kernel, torch_ops
from tensorclose._engine import plans
from tensorclose.shapes import _registry
from tests.placing import compare_on

# In the environment, so that it reaches the processes that tests start.
os.environ["TENSORCLOSE_RAISE_FAULTS"] = "1"

HAS_STANDIN = hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend")
if HAS_STANDIN:
    import tests.standin_device  # noqa: F401  Importing it registers the device.
else:
    collect_ignore = ["backends/device"]


@pytest.fixture
def without_fast_path(monkeypatch):
    """Puts in a fast path that hands back both values whole."""

    def whole(actual, expected):
        leaf = SimpleNamespace(path=(), sides=(actual, expected), is_suspect=False, measured=None)
        return SimpleNamespace(leaves=[leaf], cleared_arrays=0, cleared_others=0)

    monkeypatch.setattr(_native, "FastPath", lambda rules: SimpleNamespace(screen=whole, measure=whole))
    for module in (assertions, compare):
        monkeypatch.setattr(module, "plan_for", _native.OptionCache(plans._new_plan).get)


STANDIN = pytest.param(
    "standin",
    marks=pytest.mark.skipif(not HAS_STANDIN, reason="this torch takes no device written in Python"),
)
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=[STANDIN, CUDA])
def device(request):
    return torch.device(request.param, 0)


@pytest.fixture(params=["kernel", "torch-ops", STANDIN, CUDA])
def backend(request, monkeypatch):
    """Runs a test as users meet it, through torch's operators in tiny chunks, and on each device."""
    if request.param != "kernel":
        request.getfixturevalue("without_fast_path")
    if request.param == "torch-ops":
        monkeypatch.setattr(kernel, "readable", lambda array: None)
        monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", 2000)
    elif request.param != "kernel":
        compare_on(torch.device(request.param, 0), monkeypatch)
    return request.param


@pytest.fixture
def private_registry(monkeypatch):
    """Forgets the shape rules that a test registers."""
    monkeypatch.setattr(_registry, "_entries", dict(_registry._entries))
    monkeypatch.setattr(_registry, "_spellings", dict(_registry._spellings))


@pytest.fixture
def default_dtype():
    yield torch.set_default_dtype
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def mapped_files_cannot_be_replaced(monkeypatch):
    """Gives Linux this rule of Windows. The collector is off, since it could unmap a file by luck."""
    replace = os.replace

    def refusing(source, target):
        if str(Path(target).resolve()) in Path("/proc/self/maps").read_text():
            raise PermissionError(13, "The file is mapped")
        replace(source, target)

    if sys.platform == "linux":
        monkeypatch.setattr(os, "replace", refusing)
    gc.disable()
    yield
    gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
