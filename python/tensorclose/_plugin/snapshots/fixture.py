"""What `tensor_snapshot` gives a test."""

from __future__ import annotations

from collections import Counter
from typing import Any

import pytest

from tensorclose._plugin.snapshots.names import path_for, stem_for
from tensorclose._plugin.snapshots.snapshot import Snapshot, fail
from tensorclose._plugin.snapshots.update import Update

__tracebackhide__ = True


class TensorSnapshot:
    """The snapshots of one run of one test. A rerun gets another, and so counts its calls anew."""

    def __init__(self, item: pytest.Item, update: Update | None) -> None:
        self._item, self._update = item, update
        self._calls: Counter[str | None] = Counter()

    def __repr__(self) -> str:
        return "<tensor_snapshot>"

    def __call__(self, value: Any, name: str | None = None, **options: Any) -> None:
        """Compare a value with its file, as `assert_close` does with these options.

        In an update the file is written at once, so the test is free to change the value afterwards.
        """
        if not isinstance(name, str | None):
            raise TypeError(f"The name of a snapshot must be a string, but got {type(name)}.")
        # First, so that a failure which the test catches gives no later call another file.
        self._calls[name] += 1
        item, update = self._item, self._update
        path = path_for(stem_for(item), name, self._calls[name])
        if update:
            update.note_use(path)
        snapshot = Snapshot(path, item.config, options)
        if not update or (_is_expected_to_fail(item) and path.exists()):
            snapshot.check(value)
        elif name is None and update.was_cut_short(item):
            fail("The test or a subtest was cut short, so the file for this call is unknown. Give it a name.")
        elif update.has_namesake(item):
            fail(f"Two tests have the id {item.name!r}, and would share their snapshots. Give each its own.")
        elif not snapshot.matches(value):
            snapshot.write(value)
            update.note_write(item, path)


def _is_expected_to_fail(item: pytest.Item) -> bool:
    """Whether the test is marked to fail. Its value is then known to be wrong, and its file right."""
    holders = getattr(item, "obj", None), getattr(item, "cls", None)
    if any(getattr(holder, "__unittest_expecting_failure__", False) for holder in holders):
        return True
    marks = () if item.config.getoption("runxfail", False) else item.iter_markers("xfail")
    return any(any(mark.args or [mark.kwargs.get("condition", True)]) for mark in marks)
