"""The walk as the public functions take it: with `ignore` and `strict`, and into attributes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorclose._base.classes import attributes_of, has_own_eq
from tensorclose._base.containers import (
    LABELLED,
    MAX_DEPTH,
    MODULE,
    OBJECT,
    are_bytes,
    foreign_kind,
    have_attributes,
)
from tensorclose._base.contents import ArraySearch, attached_to, is_numeric_data, keyed_items
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_array
from tensorclose._base.named import Named, NamedValues
from tensorclose._base.paths import KeyPath, dotted, without_arrays
from tensorclose._base.unpacking import Unpacker
from tensorclose._base.vocabulary import Status
from tensorclose._objects.array_likes import label_failure_of_containers
from tensorclose._options.options import Options
from tensorclose._pairing.partners import Pairing, Partners
from tensorclose._pairs.base import Pair
from tensorclose._pairs.choice import AnyPair, choose_pair
from tensorclose._reports.actual_paths import ActualPaths
from tensorclose._walk.walk import Node, Step, Walk, key_failure

__tracebackhide__ = True


class OptionWalk(Walk):
    def __init__(self, options: Options, pair_type: Callable[..., AnyPair] = choose_pair) -> None:
        super().__init__((pair_type,), {"options": options})
        self.options = options
        self._has_ignored = False
        # What a reader must know about how leaves were paired.
        self.remarks: list[str] = []
        self.has_paired = False
        self.actual_paths = ActualPaths()
        self._forget()

    def _forget(self) -> None:
        """What was met must neither stay alive, nor be taken for unchanged in a later walk."""
        self._arrays, self._attached_arrays = ArraySearch(), ArraySearch(is_numeric_data)
        self._foreign = ArraySearch(foreign_kind)
        self.unpacker = Unpacker(self.options.compares_modules_by_state)
        # The containers whose attributes are still to be compared.
        self._postponed: deque[Node] = deque()
        # The containers that no attribute need lead to again. Each is kept, or another could take its id.
        self._visited: dict[tuple[int, int], Node] = {}

    def check_compared(self, count: int) -> None:
        """Refuse a comparison that has found no leaf, because `ignore` has left none."""
        if self.options.ignore and self._has_ignored and not count:
            raise ValueError(f"ignore={self.options.ignore.patterns} leaves nothing to compare.")

    def postponed_ends(self) -> Iterator[Step]:
        """The arrays in attributes. They come last, since attributes often link items to each other."""
        while self._postponed:
            for step in self._open_attached(self._postponed.popleft()):
                yield from self.ends_below(step) if isinstance(step, Node) else (step,)
        self._forget()

    def open(self, node: Node) -> Iterator[Step] | None:
        steps = self._open(node)
        # Such a leaf gets its pair at once, since whoever takes a node may look up its path in other values.
        return iter([self.pair(node)]) if steps is None and node.in_foreign else steps

    def _open(self, node: Node) -> Iterator[Step] | None:
        actual, expected = node.actual, node.expected
        if self.ignores(node.path) or (node.is_attached and not self._has_arrays_to_compare(node)):
            return iter(())
        if self._is_opened_by_name(node):
            return self._open_by_name(node)
        if self._is_foreign(node):
            from tensorclose._walk.foreign.opening import open_foreign

            return open_foreign(self, node)
        if is_array(actual) and not isinstance(actual, Sequence | Mapping):
            return None
        if failure := label_failure_of_containers(actual, expected, node.path):
            return iter([failure])
        has_attributes = have_attributes(actual, expected)
        if has_attributes:
            self._postponed.append(node)
        if has_attributes or node.is_attached:
            self._visited[node.identity] = node
        # Under `strict`, bytes of unequal lengths get torch's message for two sequences.
        if are_bytes(actual, expected) and (len(actual) == len(expected) or not self.options.strict):
            return iter(()) if node.is_attached else None
        if (items := super().open(node)) is None:
            return self._open_objects(node) if node.is_attached or not self.options.strict else None
        return items

    def _is_foreign(self, node: Node) -> bool:
        """Whether a side is another library's object. None differs from that as it does from anything."""
        kinds = foreign_kind(node.actual), foreign_kind(node.expected)
        if not any(kinds) or node.actual is None or node.expected is None:
            return False
        return self.options.compares_modules_by_state or MODULE not in kinds

    def _is_opened_by_name(self, node: Node) -> bool:
        if node.is_paired:
            return False
        sides = node.actual, node.expected
        if self.options.pairs_leaves:
            unpacked = (self.unpacker.unpacked(side, may_use_up=not node.in_attributes) for side in sides)
            if any(map(Flattener(not self.options.strict).items_of, unpacked)):
                return True
        return isinstance(node.actual, NamedValues) or isinstance(node.expected, NamedValues)

    def _open_by_name(self, node: Node) -> Iterator[Step]:
        """All leaves of two values at once, each with its partner, however either value is nested."""
        pairing = Pairing(node.actual, node.expected, self.options, node.path, self.unpacker)
        for path, *leaves in pairing.partners:
            # One that is used up or endless has given no names, so that none of the others' are missing.
            if not all(leaves) and (leaf := leaves[0] or leaves[1]) and self.unpacker.has_read(leaf.value):
                return iter([Node(leaf.value, [], (*node.path, *path), is_paired=True)])
        self._has_ignored |= pairing.has_ignored
        self.remarks += pairing.remarks
        self.has_paired = True
        for path, actual, _ in pairing.partners:
            if actual and (own := without_arrays(actual.path)) != without_arrays(path):
                self.actual_paths.add((*node.path, *path), (*node.path, *own))
        return self.steps_of(node, pairing.partners)

    def steps_of(self, node: Node, partners: list[Partners]) -> Iterator[Step]:
        missing = {dotted(path) for path, actual, _ in partners if not actual}
        extra = {dotted(path) for path, _, expected in partners if not expected}
        if missing or extra:
            yield key_failure(missing, extra, node.path)
        for path, actual, expected in partners:
            if actual and expected:
                yield _paired(node, path, actual, expected)

    def _has_arrays_to_compare(self, node: Node) -> bool:
        actual, expected = node.actual, node.expected
        # An object that both sides share, such as the model that made them, is not searched.
        if node.identity in self._visited or (actual is expected and not is_array(actual)):
            return False
        return self._attached_arrays.finds_in(actual) or self._attached_arrays.finds_in(expected)

    def _needs_opening(self, node: Node) -> bool:
        """Whether two objects hold arrays, or other libraries' objects and no `__eq__` passes them."""
        sides = node.actual, node.expected
        if any(map(self._arrays.finds_in, sides)):
            return True
        if not any(map(self._foreign.finds_in, sides)):
            return False
        from tensorclose._objects.equality import are_plainly_equal

        return not (has_own_eq(type(node.actual)) and are_plainly_equal(*sides))

    def _open_objects(self, node: Node) -> Iterator[Step] | None:
        if type(node.actual) is not type(node.expected) or not OBJECT.recognises(node.actual):
            return None
        if not self._needs_opening(node):
            return None
        actual, expected = attributes_of(node.actual), attributes_of(node.expected)
        return self.open_mappings(node._replace(actual=actual, expected=expected, in_attributes=True))

    def _open_attached(self, node: Node) -> Iterator[Step]:
        """The attributes of two sequences or mappings, in which a subclass may keep arrays."""
        # An attribute that mirrors an item on one side only must be compared too.
        names = attached_to(node.actual).keys() | attached_to(node.expected).keys()
        actual, expected = (
            {name: value for name, value in attributes_of(side).items() if name in names}
            for side in (node.actual, node.expected)
        )
        # What one side has as an attribute, the other may have as an item or compute when it is asked.
        if type(node.actual) is not type(node.expected):
            shared = [name for name in expected if name in actual]
            actual, expected = ({name: side[name] for name in shared} for side in (actual, expected))
        attributes = node._replace(actual=actual, expected=expected, is_attached=True, in_attributes=True)
        yield from self.open_mappings(attributes)

    def by_equality(self, node: Node) -> Pair | None:
        options = self.options
        # The field must be opened where it may hold arrays, or something that is ignored.
        if not options.strict or node.is_attached or (options.ignore and super().open(node)):
            return None
        return None if self.ignores(node.path) else super().by_equality(node)

    def unmatched_keys(self, node: Node, missing: set[Any], extra: set[Any]) -> Iterator[Step]:
        missing = {key for key in missing if not self.skips(node, node.expected, key)}
        extra = {key for key in extra if not self.skips(node, node.actual, key)}
        return super().unmatched_keys(node, missing, extra)

    def unequal_lengths(self, node: Node) -> Iterator[Step]:
        shorter, longer = sorted((node.actual, node.expected), key=len)
        if not all(self.skips(node, longer, index) for index in range(len(shorter), len(longer))):
            yield from super().unequal_lengths(node)

    def ignores(self, path: KeyPath) -> bool:
        ignored = self.options.ignores(path)
        self._has_ignored |= ignored
        return ignored

    def skips(self, node: Node, container: Any, key: object) -> bool:
        """Whether an item that only one side has is no failure: it is ignored, itself or leaf by leaf."""
        if node.is_attached and not self._attached_arrays.finds_in(container[key]):
            return True
        if not self.options.ignore:
            return False
        pending = [((*node.path, key), container[key])]
        while pending:
            path, value = pending.pop()
            if self.ignores(path):
                continue
            items = self._items_of(value) if len(path) <= MAX_DEPTH else []
            if not items:
                return False
            pending += [((*path, inner), item) for inner, item in items]
        return True

    def _items_of(self, value: object) -> list[tuple[Any, Any]]:
        """What the walk would find in a value, if the other side had it too."""
        if LABELLED.recognises(value):
            from tensorclose._objects.labelled import parts_of

            return [(key, None) for key in parts_of(value).keys]
        value = self.unpacker.unpacked(value, may_use_up=False)
        return keyed_items(value, self._arrays, opens_objects=not self.options.strict)


def _paired(parent: Node, path: KeyPath, actual: Named, expected: Named) -> Node:
    # As in a dataclass, a string is compared under `strict` too: what a file holds must equal what was saved.
    return Node(actual.value, expected.value, (*parent.path, *path), allows_equality=True, is_paired=True)


class Unmatched(ErrorMeta):
    """A key that only one side has."""

    def __init__(self, path: KeyPath, status: Status, value: object) -> None:
        side = "expected" if status is Status.MISSING else "actual"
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
            elif not self.skips(node, expected, key):
                yield Unmatched((*node.path, key), Status.MISSING, expected[key])
        for key in actual.keys():  # noqa: SIM118
            if key not in expected_keys and not self.skips(node, actual, key):
                yield Unmatched((*node.path, key), Status.EXTRA, actual[key])

    def steps_of(self, node: Node, partners: list[Partners]) -> Iterator[Step]:
        for path, actual, expected in partners:
            if actual and expected:
                yield _paired(node, path, actual, expected)
            elif actual:
                yield Unmatched((*node.path, *path), Status.EXTRA, actual.value)
            elif expected:
                yield Unmatched((*node.path, *path), Status.MISSING, expected.value)
