"""Work on a device that may lack the memory, a dtype or an operator for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torch

from tensorclose._backends import torch_ops

T = TypeVar("T")

# What a device raises for a dtype that it lacks, such as float64, and for an operator. No other error is
# caught: that of a wait while a CUDA graph is captured, for one, must reach the caller.
UNSUPPORTED = (TypeError, NotImplementedError)
# In smaller chunks than fit in this, a copy to the host is quicker.
_LEAST_MEMORY = 1 << 18


def on_device_or_host(on_device: Callable[[int], T], on_host: Callable[[], T]) -> T:
    """The result of `on_device`, which is given the bytes that it may take, and fewer if those are not free.

    If the device cannot do the work at all, `on_host` does it.
    """
    memory = torch_ops.MEMORY_LIMIT
    while True:
        # Nothing is retried inside a handler, where the traceback would keep the temporaries alive.
        try:
            return on_device(memory)
        except UNSUPPORTED:
            break
        except torch.cuda.OutOfMemoryError:
            if (memory := memory // 4) < _LEAST_MEMORY:
                break
    return on_host()
