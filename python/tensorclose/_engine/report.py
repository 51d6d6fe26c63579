"""The order of work for a report."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial

from tensorclose import _native
from tensorclose._base.vocabulary import Status
from tensorclose._engine.explanation import explained
from tensorclose._engine.fast_path import finding_of, leaves_of
from tensorclose._engine.judge import Wanted, failure_in, judge
from tensorclose._engine.swaps import Swaps
from tensorclose._engine.unmatched_keys import findings_of_keys
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding, LateFinding
from tensorclose._reports.report import RemarkedReport, Report
from tensorclose._walk.option_walk import ReportWalk, Unmatched
from tensorclose._walk.walk import Leaf

__tracebackhide__ = True

# Leaves that were read from a file are kept up to this size in all, in case a later one is swapped with them.
_MOST_KEPT_ELEMENTS = 1 << 20


def report_of(walked: _native.Walked, options: Options) -> Report:
    """The report for what the fast path has measured, and for what it has handed back."""
    walk = ReportWalk(options)
    collector = _Collector(Wanted.ALL_METRICS)
    for leaf in walked.leaves:
        if leaf.sides is None:
            collector.findings.append(partial(finding_of, leaf))
        else:
            collector.add(leaves_of(leaf, walk))
    collector.add(walk.paired(walk.postponed_ends()))
    walk.check_compared(len(collector.findings))
    findings = collector.finish()
    if walk.has_paired:
        named = [
            walk.actual_paths.applied_to(each) if isinstance(each, Finding) else each for each in findings
        ]
        return RemarkedReport(named, walk.remarks)
    return Report(findings)


def findings_of(leaves: Iterable[Leaf], wanted: Wanted = Wanted.ALL_METRICS) -> list[Finding]:
    """The explained finding of each leaf. The leaves are taken one at a time, and few are kept."""
    collector = _Collector(wanted, _MOST_KEPT_ELEMENTS)
    collector.add(leaves)
    return [finding for finding in collector.finish() if isinstance(finding, Finding)]


class _Collector:
    def __init__(self, wanted: Wanted, most_kept: float = math.inf) -> None:
        self._wanted = wanted
        self.findings: list[Finding | LateFinding] = []
        self._swaps = Swaps(most_kept)
        self._unmatched: dict[int, Unmatched] = {}

    def add(self, leaves: Iterable[Leaf]) -> None:
        for leaf in leaves:
            finding = judge(leaf, self._wanted)
            # A mismatch is a finding, but what keeps the comparison from being made is raised.
            if finding.status is Status.INVALID:
                raise failure_in(finding, leaf).as_plain_text().to_error()
            if isinstance(leaf, Unmatched):
                self._unmatched[len(self.findings)] = leaf
            self.findings.append(finding := explained(finding, leaf))
            for place, swapped in self._swaps.add(len(self.findings) - 1, finding, leaf):
                self.findings[place] = swapped

    def finish(self) -> list[Finding | LateFinding]:
        if self._unmatched:
            keys = findings_of_keys(list(self._unmatched.values()))
            for place, finding in zip(self._unmatched, keys, strict=True):
                self.findings[place] = finding
        return self.findings
