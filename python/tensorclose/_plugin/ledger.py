"""What a run has seen, as plain data that a pytest-xdist worker can send, and as the closing summary."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from threading import RLock
from typing import Any

from tensorclose._base.text import printable
from tensorclose._plugin.sites import calling_frame
from tensorclose._reports.wording import counted

# A passing comparison that needs more of its tolerance than this has nearly failed.
TIGHT_PERCENT = 80


class Topic(Enum):
    DISAGREEMENT = "where tensorclose and the original disagree"
    TIGHT = f"where a passing comparison used over {TIGHT_PERCENT}% of its tolerance"
    LOOSE = "where all zeros would pass too"
    SAME = "where a tensor is compared with itself"


class Ledger:
    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, RLock()
        # How many calls, and their seconds.
        self._counts: dict[str, tuple[int, float]] = {}
        # By topic, file and line: how many calls, and the weight and text of the worst.
        self._sites: dict[tuple[str, str, int], tuple[int, float, str]] = {}

    def count(self, what: str, seconds: float = 0, calls: int = 1) -> None:
        with self._lock:
            before = self._counts.get(what, (0, 0))
            self._counts[what] = before[0] + calls, before[1] + seconds

    def remark(self, topic: Topic, weight: float, text: str) -> None:
        """Notes something about the call that is being made."""
        test = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[2].rpartition(" ")[0]
        frame = calling_frame(test)
        file = Path(frame.f_code.co_filename)
        shown = file.relative_to(self._root) if file.is_relative_to(self._root) else file
        if test:
            text += f" ({printable(test)})"
        self._enter((topic.name, str(shown), frame.f_lineno), 1, weight, text)

    def _enter(self, site: tuple[str, str, int], calls: int, weight: float, text: str) -> None:
        with self._lock:
            before = self._sites.get(site, (0, weight, text))
            self._sites[site] = before[0] + calls, *max(before[1:], (weight, text))

    def export(self) -> tuple[Any, Any]:
        return self._counts, self._sites

    def absorb(self, counts: Any, sites: Any) -> None:
        for what, (calls, seconds) in counts.items():
            self.count(what, seconds, calls)
        for site, entry in sites.items():
            self._enter(site, *entry)

    def summary(self, topics: list[Topic]) -> Iterator[str]:
        (calls, seconds), (verified, theirs), (left, _), (unaudited, _) = (
            self._counts.get(what, (0, 0))
            for what in ("calls", "verified", "left to the originals", "not audited")
        )
        rest = f", {left:,} of them left to the originals" if left else ""
        yield f"tensorclose: {counted(calls, 'call')} in {seconds:.3f} s{rest}"
        if Topic.DISAGREEMENT in topics:
            yield f"{counted(verified, 'call')} verified against the originals, which took {theirs:.3f} s"
        if unaudited:
            yield f"{counted(unaudited, 'call')} could not be audited"
        for topic in topics:
            sites = sorted(site for site in self._sites if site[0] == topic.name)
            yield f"{counted(len(sites), 'call site')} {topic.value}{':' * bool(sites)}"
            for site in sites:
                times, _, text = self._sites[site]
                yield f"  {printable(site[1], longest=1000)}:{site[2]}: {counted(times, 'call')}, {text}"
