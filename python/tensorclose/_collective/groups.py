"""The `collective` option. This module loads even where torch has no distributed support."""

import sys
from typing import Any


def process_group(collective: object) -> Any:
    dist: Any = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        raise ValueError("collective needs a process group: call torch.distributed.init_process_group first.")
    if collective is True:
        return dist.group.WORLD
    if isinstance(collective, dist.ProcessGroup):
        return collective
    if collective == dist.GroupMember.NON_GROUP_MEMBER:
        raise ValueError(f"Rank {dist.get_rank()} is not in the group that it passed as collective.")
    raise TypeError(f"collective must be a bool or a process group, but got {type(collective)}.")
