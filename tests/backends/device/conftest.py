import pytest

from tensorclose._backends.device import traits
from tests import standin_device


def forget_trials():
    traits.has_sound_screens.cache_clear()
    traits._is_seen_to_round_atol.cache_clear()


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
        forget_trials()

    yield change
    forget_trials()
