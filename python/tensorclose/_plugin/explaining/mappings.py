"""Tells whether an array's memory is a file's, without reading that memory."""

from __future__ import annotations

from collections.abc import Iterable
from io import FileIO
from typing import Any

from tensorclose._base.libraries import is_ordinary_tensor
from tensorclose._plugin.explaining.operands import is_jax_array


def may_map_a_file(arrays: Iterable[Any]) -> bool:
    """Only Linux lists a process's mappings. Elsewhere, all memory that an array has borrowed may be one."""
    try:
        addresses = [address for array in arrays for address in _borrowed_addresses(array)]
        return bool(addresses) and any(each in span for span in _spans_of_files() for each in addresses)
    except (OSError, RuntimeError):
        # The second is for a tensor that has no storage to ask, such as a sparse one.
        return True


def _borrowed_addresses(array: Any) -> list[int]:
    """Where an array starts, unless its library is known to have allocated it."""
    if is_jax_array(array):
        shards = array.addressable_shards
        return [shard.data.unsafe_buffer_pointer() for shard in shards if shard.device.platform == "cpu"]
    if is_ordinary_tensor(array):
        storage = array.untyped_storage()
        return [storage.data_ptr()] if array.is_cpu and not storage.resizable() else []
    owner = array.base if type(array.base) is type(array) else array
    return [] if owner.flags.owndata else [array.ctypes.data]


def _spans_of_files() -> list[range]:
    with FileIO("/proc/self/maps") as listing:
        rows = [line.split() for line in listing.readall().splitlines()]
    # The columns are the span, the permissions, the offset, the device and the inode.
    return [range(*(int(end, 16) for end in row[0].split(b"-"))) for row in rows if row[4] != b"0"]
