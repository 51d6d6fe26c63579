"""Work on a device that may lack the memory, a dtype or an operator for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from tensorclose._arrays.transfer import is_out_of_memory
from tensorclose._backends import torch_ops

T = TypeVar("T")

# In smaller chunks than fit in this, a copy to the host is quicker.
_LEAST_MEMORY = 1 << 18
# Any other `TypeError` is a fault of ours, which a detour to the host would hide.
_ABOUT_A_DTYPE = re.compile("support|dtype|float64|double", re.IGNORECASE)


def on_device_or_host(on_device: Callable[[int], T], on_host: Callable[[], T]) -> T:
    """The result of `on_device`, which is given the bytes that it may take, and fewer if those are not free.

    If the device cannot do the work at all, `on_host` does it.
    """
    memory = torch_ops.MEMORY_LIMIT
    while True:
        # Nothing is retried inside a handler, where the traceback would keep the temporaries alive.
        try:
            return on_device(memory)
        except Exception as error:
            # Any other error must reach the caller: that of a wait while a CUDA graph is captured, for one.
            if not (is_unsupported(error) or is_out_of_memory(error)):
                raise
            if is_unsupported(error) or (memory := memory // 4) < _LEAST_MEMORY:
                break
    return on_host()


def is_unsupported(error: Exception) -> bool:
    """Whether an error says that a device lacks an operator, or a dtype such as float64."""
    return isinstance(error, NotImplementedError) or (
        isinstance(error, TypeError) and bool(_ABOUT_A_DTYPE.search(str(error)))
    )
