"""The exchange of small records among the ranks of a group."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch.distributed as dist

from tensorclose._base.text import shown

T = TypeVar("T")


class RankFault(Exception):
    """An exception on some rank, raised on every rank at the same exchange."""


class Exchange:
    def __init__(self, group: Any) -> None:
        self._group = group
        self.ranks: list[int] = dist.get_process_group_ranks(group)

    def gather(self, record: T) -> dict[int, T]:
        """The record of each rank. Every rank must call."""
        received: list[Any] = [None] * len(self.ranks)
        dist.all_gather_object(received, (dist.get_rank(), record), self._group)
        for _, each in received:
            if isinstance(each, RankFault):
                raise each
        return dict(received)

    def together(self, work: Callable[[], T]) -> T:
        """The result of work that may call `gather`. If it raises on any rank, all raise a `RankFault`.

        A rank that fails sends its fault in place of its next record. The others meet that in the exchange
        at which they wait, or else in the closing one, so nobody is left waiting.
        """
        fault = None
        try:
            result = work()
        except RankFault:
            raise
        except Exception as error:
            fault = RankFault(f"{shown(error, repr)} on rank {dist.get_rank()}")
        self.gather(fault)
        return result


def named(ranks: Iterable[int]) -> str:
    """Ranks as a message names them: "rank 1", or "ranks 2, 3"."""
    numbers = list(ranks)
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
