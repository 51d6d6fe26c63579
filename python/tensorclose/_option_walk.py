"""The walk as the public functions take it: with `ignore` and `strict`, and item by item for a report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorclose._contents import (
    MAX_DEPTH,
    TEXT,
    attributes_of,
    compared_fields,
    holds_arrays,
    is_dataclass_instance,
)
from tensorclose._errors import ErrorMeta, Path
from tensorclose._libraries import is_array
from tensorclose._options import Options
from tensorclose._pairs.base import Pair
from tensorclose._pairs.choice import choose_pair
from tensorclose._walk import Node, PairType, Step, Walk

__tracebackhide__ = True


class OptionWalk(Walk):
    # True for a walk that is one of several in a comparison.
    may_ignore_all = False

    def __init__(self, options: Options, pair_type: PairType = choose_pair) -> None:
        super().__init__((pair_type,), {"options": options})
        self.settings = options
        self.has_ignored = False

    def leaves(self, actual: object, expected: object, path: Path = ()) -> Iterator[Pair | ErrorMeta]:
        found = False
        for leaf in super().leaves(actual, expected, path):
            found = True
            yield leaf
        if self.has_ignored and not (found or self.may_ignore_all):
            yield ErrorMeta(ValueError, f"ignore={self.settings.ignore} leaves nothing to compare.")

    def open(self, node: Node) -> Iterator[Step] | None:
        if self.ignores(node.path):
            return iter(())
        if is_array(node.actual) and not isinstance(node.actual, Sequence | Mapping):
            return None
        return super().open(node) or (None if self.settings.strict else self.open_objects(node))

    def open_objects(self, node: Node) -> Iterator[Step] | None:
        if type(node.actual) is not type(node.expected):
            return None
        actual, expected = attributes_of(node.actual), attributes_of(node.expected)
        if actual is None or not (holds_arrays(actual) or holds_arrays(expected)):
            return None
        return self.open_mappings(node._replace(actual=actual, expected=expected))

    def by_equality(self, node: Node) -> Pair | None:
        # What is ignored may lie inside the field, and a plain object may hold arrays.
        if not self.settings.strict or (self.settings.ignore and super().open(node)):
            return None
        return None if self.ignores(node.path) else super().by_equality(node)

    def unmatched_keys(self, node: Node, missing: set[Any], extra: set[Any]) -> Iterator[Step]:
        missing = {key for key in missing if not self.ignores_all(node, node.expected, key)}
        extra = {key for key in extra if not self.ignores_all(node, node.actual, key)}
        return super().unmatched_keys(node, missing, extra)

    def unequal_lengths(self, node: Node) -> Iterator[Step]:
        shorter, longer = sorted((node.actual, node.expected), key=len)
        if not all(self.ignores_all(node, longer, index) for index in range(len(shorter), len(longer))):
            yield from super().unequal_lengths(node)

    def ignores(self, path: Path) -> bool:
        ignored = self.settings.ignores(path)
        self.has_ignored |= ignored
        return ignored

    def ignores_all(self, node: Node, container: Any, key: object) -> bool:
        """Whether an item that only one side has is ignored, itself or leaf by leaf."""
        if not self.settings.ignore:
            return False
        pending = [((*node.path, key), container[key])]
        while pending:
            path, value = pending.pop()
            if self.ignores(path):
                continue
            value = compared_fields(value) if is_dataclass_instance(value) else value
            is_container = isinstance(value, Mapping | Sequence) and not isinstance(value, TEXT)
            if not (is_container and value) or len(path) > MAX_DEPTH:
                return False
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            pending += [((*path, inner), item) for inner, item in items]
        return True


class Unmatched(ErrorMeta):
    """A key that only one side has."""

    def __init__(self, path: Path, status: str, value: object) -> None:
        side = "expected" if status == "missing" else "actual"
        super().__init__(AssertionError, f"Only {side} has this key.", id=path, status=status)
        self.value = value


class ReportWalk(OptionWalk):
    """Keeps expected's own order, and gives each unmatched key a failure of its own."""

    def open_mappings(self, node: Node) -> Iterator[Step]:
        actual, expected = node.actual, node.expected
        actual_keys, expected_keys = set(actual.keys()), set(expected.keys())
        for key in expected.keys():  # noqa: SIM118
            if key in actual_keys:
                yield node.child(key, actual[key], expected[key])
            elif not self.ignores_all(node, expected, key):
                yield Unmatched((*node.path, key), "missing", expected[key])
        for key in actual.keys():  # noqa: SIM118
            if key not in expected_keys and not self.ignores_all(node, actual, key):
                yield Unmatched((*node.path, key), "extra", actual[key])
