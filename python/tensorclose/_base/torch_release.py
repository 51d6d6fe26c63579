"""Which releases of torch are supported. tensorclose never installs torch, so a user may have any."""

import re
import sys

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import torch_is_loaded

OLDEST = (2, 6)


def is_too_old() -> bool:
    """Whether the torch that has been imported is older than any that the tests have been run on."""
    release = re.match(r"(\d+)\.(\d+)", _version())
    return release is not None and tuple(map(int, release.groups())) < OLDEST


def supported_torch_is_loaded() -> bool:
    return torch_is_loaded() and not is_too_old()


def require_supported_torch() -> None:
    """Raise an `ErrorMeta` if torch is too old. It comes before the first use of a tensor or a model."""
    if is_too_old():
        oldest = ".".join(map(str, OLDEST))
        raise ErrorMeta(ImportError, f"tensorclose needs torch {oldest} or later, but this is {_version()}.")


def _version() -> str:
    return str(getattr(sys.modules.get("torch"), "__version__", ""))
