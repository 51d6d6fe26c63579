"""What a run has seen, as plain data that a pytest-xdist worker can send, and as the closing summary."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from tensorclose._base.text import printable
from tensorclose._plugin.sites import calling_frame
from tensorclose._plugin.snapshots.names import shown_path
from tensorclose._reports.wording import counted

# A passing comparison that needs more of its tolerance than this has nearly failed.
TIGHT_PERCENT = 80


class Topic(Enum):
    DISAGREEMENT = "where tensorclose and the original disagree"
    TIGHT = f"where a passing comparison used over {TIGHT_PERCENT}% of its tolerance"
    LOOSE = "where all zeros would pass too"
    SAME = "where a tensor is compared with itself"


class Count(NamedTuple):
    calls: int = 0
    seconds: float = 0


class Site(NamedTuple):
    topic: str
    file: str
    line: int


class Remarks(NamedTuple):
    """All that was noted at one site: how many calls, and the weight and text of the worst."""

    calls: int
    weight: float
    text: str


class Ledger:
    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, RLock()
        self._counts: dict[str, Count] = {}
        self._sites: dict[Site, Remarks] = {}

    def count(self, what: str, seconds: float = 0, calls: int = 1) -> None:
        with self._lock:
            before = self._counts.get(what, Count())
            self._counts[what] = Count(before.calls + calls, before.seconds + seconds)

    def remark(self, topic: Topic, weight: float, text: str) -> None:
        """Notes something about the call that is being made."""
        test = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[2].rpartition(" ")[0]
        frame = calling_frame(test)
        file = shown_path(Path(frame.f_code.co_filename), self._root)
        if test:
            text += f" ({printable(test)})"
        self._enter(Site(topic.name, file, frame.f_lineno), Remarks(1, weight, text))

    def _enter(self, site: Site, new: Remarks) -> None:
        with self._lock:
            before = self._sites.get(site, new._replace(calls=0))
            worst = max(before, new, key=lambda each: (each.weight, each.text))
            self._sites[site] = worst._replace(calls=before.calls + new.calls)

    def export(self) -> tuple[Any, Any]:
        """pytest-xdist sends only Python's own types."""
        counts = {what: tuple(count) for what, count in self._counts.items()}
        return counts, {tuple(site): tuple(remarks) for site, remarks in self._sites.items()}

    def absorb(self, counts: Any, sites: Any) -> None:
        for what, (calls, seconds) in counts.items():
            self.count(what, seconds, calls)
        for site, remarks in sites.items():
            self._enter(Site(*site), Remarks(*remarks))

    def summary(self, topics: list[Topic]) -> Iterator[str]:
        ours, verified, left, unaudited = (
            self._counts.get(what, Count())
            for what in ("calls", "verified", "left to the originals", "not audited")
        )
        rest = f", {left.calls:,} of them left to the originals" if left.calls else ""
        yield f"tensorclose: {counted(ours.calls, 'call')} in {ours.seconds:.3f} s{rest}"
        if Topic.DISAGREEMENT in topics:
            calls = counted(verified.calls, "call")
            yield f"{calls} verified against the originals, which took {verified.seconds:.3f} s"
        if unaudited.calls:
            yield f"{counted(unaudited.calls, 'call')} could not be audited"
        for topic in topics:
            sites = sorted(site for site in self._sites if site.topic == topic.name)
            yield f"{counted(len(sites), 'call site')} {topic.value}{':' * bool(sites)}"
            for site in sites:
                remarks = self._sites[site]
                yield f"  {site.file}:{site.line}: {counted(remarks.calls, 'call')}, {remarks.text}"
