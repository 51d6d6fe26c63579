"""Screens the leaves that lie on one device together, so that the call waits for it once."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Hashable, Sequence

from tensorclose._arrays.kinds import device_of, is_plain
from tensorclose._base.errors import ErrorMeta
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.choice import AnyPair

__tracebackhide__ = True


def screen_together(pairs: Sequence[AnyPair]) -> None:
    """Give those pairs their screen's answer that can share one. The judge screens any other by itself."""
    groups: dict[Hashable, list[ArrayPair]] = defaultdict(list)
    for pair in pairs if len(pairs) > 1 else ():
        if type(pair) is ArrayPair and _is_ready(pair) and (key := pair.backend.screen_group):
            groups[key].append(pair)
    for group in groups.values():
        # The judge meets the same error of an input or of the device again, and can say at which leaf.
        with contextlib.suppress(ErrorMeta, RuntimeError):
            answers = group[0].backend.screen([(pair.operands, pair.criteria) for pair in group])
            for pair, is_cleared in zip(group, answers, strict=True):
                pair.set_screened(is_cleared)


def _is_ready(pair: ArrayPair) -> bool:
    """Whether a pair is two plain arrays on a device, with nothing left to check but their values."""
    return (
        device_of(pair.actual) != "cpu"
        and is_plain(pair.actual)
        and is_plain(pair.expected)
        and pair.can_measure
        and pair.attribute_failure() is None
    )
