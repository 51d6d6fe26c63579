import pytest
import torch

from tensorclose import _assertions
from tensorclose._backends import native, torch_ops


@pytest.fixture(params=["kernel", "torch-ops"])
def backend(request, monkeypatch):
    """Runs a test as users meet it, and again with every array sent to torch's operators in tiny chunks."""
    if request.param == "torch-ops":
        monkeypatch.setattr(_assertions, "_is_plainly_close", lambda *arguments: False)
        monkeypatch.setattr(native, "readable", lambda array: None)
        monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", 2000)
    return request.param


@pytest.fixture
def default_dtype():
    yield torch.set_default_dtype
    torch.set_default_dtype(torch.float32)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
