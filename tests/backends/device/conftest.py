import pytest

from tensorclose._backends.device.traits import traits_of
from tests import standin_device


@pytest.fixture
def change_operators(monkeypatch):
    """Makes the stand-in another device. It takes a function of an operator's name, which may give another
    function to run in its place: from the CPU's operator and the arguments to the result."""
    compute = standin_device._compute

    def change(replacement_for):
        def changed(op, *args, **kwargs):
            replacement = replacement_for(op.overloadpacket.__name__.rstrip("_"))
            run = lambda *args, **kwargs: compute(op, *args, **kwargs)  # noqa: E731
            return replacement(run, *args, **kwargs) if replacement else run(*args, **kwargs)

        monkeypatch.setattr(standin_device, "_compute", changed)
        traits_of.cache_clear()

    yield change
    traits_of.cache_clear()
