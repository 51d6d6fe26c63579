"""What the public functions say of two objects, in one word."""

import dataclasses
from types import SimpleNamespace

from tensorclose import assert_close, compare

SAME, DIFFERENT, REFUSED = "same", "different", "refused"


@dataclasses.dataclass
class Result:
    value: object


def asserted(actual, expected, **options):
    try:
        assert_close(actual, expected, **options)
    except AssertionError:
        return DIFFERENT
    except TypeError:
        return REFUSED
    return SAME


def reported(actual, expected, **options):
    statuses = {item.status for item in compare(actual, expected, **options).failures}
    return SAME if not statuses else REFUSED if statuses == {"type"} else DIFFERENT


def verdict(actual, expected, **options):
    """The word that an assertion and a report agree on: alone, in containers, and paired by name."""
    found = {
        judge(wrap(actual), wrap(expected), **options)
        for wrap in (lambda value: value, lambda value: {"a": [value]}, Result)
        for judge in (asserted, reported)
    }
    found.add(asserted({"old": actual}, {"new": expected}, rename={"^old": "new"}, **options))
    found.add(reported(SimpleNamespace(value=actual), SimpleNamespace(value=expected), **options))
    assert len(found) == 1, found
    return found.pop()


def failures(actual, expected, **options):
    return [(item.path, item.status) for item in compare(actual, expected, **options).failures]
