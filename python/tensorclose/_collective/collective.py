"""The order of work for an assertion and for a report, where all ranks must reach the same outcome."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tensorclose._base.errors import ErrorMeta, Message, notes_are_wanted
from tensorclose._base.vocabulary import Status
from tensorclose._collective.call import Call
from tensorclose._collective.exchange import RankFault
from tensorclose._collective.folding import Outcome
from tensorclose._engine.assertion import notes_about
from tensorclose._engine.faults import remark_about
from tensorclose._engine.judge import Wanted
from tensorclose._reports.finding import Finding
from tensorclose._walk.walk import Node

__tracebackhide__ = True


def first_failure_of_all_ranks(
    actual: object, expected: object, keywords: dict[str, Any], group: Any, msg: Message
) -> tuple[ErrorMeta | None, Message]:
    """The failure for every rank to raise, and the caller's `msg` if that applies to it."""
    call = Call(group)
    outcomes = call.judge(Node(actual, expected, ()), keywords, Wanted.VERDICT)
    failed = {name: outcome for name, outcome in outcomes.items() if not outcome.finding.is_close}
    if not failed:
        return None, None
    has_notes = notes_are_wanted(msg)
    if fault := _first_fault(failed.values()):
        return _failure_in(fault, fault.remarks if has_notes else ()), None
    # Explaining takes every rank, even one that wants no notes itself.
    notes = _notes(call, outcomes, failed) if any(call.exchange.gather(has_notes).values()) else []
    return _failure_in(next(iter(failed.values())).finding, notes), msg


def _first_fault(failed: Iterable[Outcome]) -> Finding | None:
    """The first structural failure or in an input. As on one rank, it comes before any mismatch."""
    faults = [each.finding for each in failed if each.is_structural or not each.finding.is_mismatch]
    # It also comes before a disagreement among the ranks, of which it is the likely reason.
    return min(faults, key=lambda finding: finding.status is Status.RANKS, default=None)


def _notes(call: Call, outcomes: dict[str, Outcome], failed: dict[str, Outcome]) -> list[str]:
    are_tensors = all(outcome.is_array for outcome in outcomes.values())

    def about(failures: dict[str, Outcome]) -> list[str]:
        def explain(_: Finding, name: str) -> Finding:
            return call.explained(name, failures[name])

        findings = [(outcome.finding, name) for name, outcome in failures.items()]
        return list(notes_about(findings, len(outcomes), are_tensors, explain))

    try:
        return call.exchange.together(lambda: about(call.measured(failed)))
    except RankFault as fault:
        # These findings have no metrics, so nothing is sought for them and no rank is asked.
        return [*about(failed), remark_about(fault)]


def findings_of_all_ranks(
    actual: object, expected: object, keywords: dict[str, Any], group: Any
) -> list[Finding]:
    """The explained finding of each leaf, for a report."""
    call = Call(group)
    outcomes = call.judge(Node(actual, expected, ()), keywords, Wanted.ALL_METRICS)
    findings = [outcome.finding for outcome in outcomes.values()]
    for finding in findings:
        if finding.status is Status.INVALID:
            raise _failure_in(finding, finding.remarks).to_error()
    if not any(outcome.counted and not outcome.finding.is_close for outcome in outcomes.values()):
        return findings
    try:
        return call.exchange.together(lambda: [call.explained(*each) for each in outcomes.items()])
    except RankFault as fault:
        remark = remark_about(fault)
        return [each if each.is_close else each.with_remarks(remark) for each in findings]


def _failure_in(finding: Finding, notes: Sequence[str]) -> ErrorMeta:
    assert finding.failure is not None
    finding.failure.notes = list(notes)
    return finding.failure.as_plain_text()
