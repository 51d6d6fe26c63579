"""An assertion's whole comparison, for whatever the shortcut did not find close."""

from collections.abc import Iterable, Iterator
from typing import Any

from tensorclose._distributed.groups import process_group
from tensorclose._errors import ErrorMeta, Message, notes_are_wanted
from tensorclose._option_walk import OptionWalk, ReportWalk, Unmatched
from tensorclose._options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import Pair
from tensorclose._reports.assembly import renames
from tensorclose._reports.findings import examine, of_failure
from tensorclose._reports.notes import about_others, notes
from tensorclose._walk import failure_of, gather_pairs

__tracebackhide__ = True


def first_failure(
    actual: object, expected: object, keywords: dict[str, Any], msg: Message
) -> tuple[ErrorMeta | None, Message]:
    """The failure to raise, and the caller's `msg` if that applies to it."""
    if collective := keywords.pop("collective", None):
        group = process_group(collective)
        from tensorclose._distributed.collective import first_failure_of_all_ranks

        return first_failure_of_all_ranks(actual, expected, keywords, group, msg)
    try:
        options = Options(**keywords)
    except ErrorMeta as invalid:
        return invalid.detached(), None
    explain = notes_are_wanted() and not isinstance(msg, str)

    pairs = gather_pairs(OptionWalk(options).leaves(actual, expected))
    if isinstance(pairs, ErrorMeta):
        if explain and pairs.status == "keys":
            pairs.notes += _guarded(_about_keys(actual, expected, options))
        return (pairs if explain else ErrorMeta(pairs.type, pairs.msg, id=pairs.id)), None
    # All are compared even after a failure: some DTensors communicate, and other ranks would wait.
    failures = [(pair, failure) for pair in pairs if (failure := failure_of(pair))]
    if not failures:
        return None, None
    first = failures[0][1]
    if first.type is not AssertionError:
        return first, None
    if explain:
        first.notes += _guarded(_about_pairs(pairs, failures))
    return first, msg


def _about_pairs(pairs: list[Pair], failures: list[tuple[Pair, ErrorMeta]]) -> Iterator[str]:
    findings = [
        examine(pair) if isinstance(pair, ArrayPair) else of_failure(failure, pair._location)
        for pair, failure in failures
        if failure.type is AssertionError
    ]
    noun = "tensor" if all(isinstance(pair, ArrayPair) for pair in pairs) else "item"
    yield from notes(findings, len(pairs), noun)


def _about_keys(actual: object, expected: object, options: Options) -> Iterator[str]:
    unmatched = [leaf for leaf in ReportWalk(options).leaves(actual, expected) if isinstance(leaf, Unmatched)]
    found = [(key, cause) for key, cause in renames(unmatched) if key.status == "missing"]
    yield from about_others([of_failure(key, key.id)._replace(causes=(cause,)) for key, cause in found])


def _guarded(explanation: Iterable[str]) -> list[str]:
    """A fault while explaining must not hide the assertion."""
    try:
        return list(explanation)
    except Exception as error:
        return [f"tensorclose could not explain this failure: {error!r}"]
