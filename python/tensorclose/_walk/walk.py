"""The walk as torch takes it: two nested values in, and a pair or a failure for each leaf out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tensorclose._arrays.storage import storage_failure_in
from tensorclose._base.classes import has_own_eq
from tensorclose._base.containers import DATACLASS, MAPPING, MAX_DEPTH, SEQUENCE, Container
from tensorclose._base.contents import holds_numbers
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs, unexpected
from tensorclose._base.libraries import loaded_types
from tensorclose._base.paths import KeyPath, subscripts
from tensorclose._base.text import shown
from tensorclose._base.vocabulary import Status
from tensorclose._pairs.base import ObjectPair, Pair
from tensorclose._pairs.choice import AnyPair

__tracebackhide__ = True

# How many keys of a path that is too deep its message shows.
_KEYS_SHOWN = 8


class Node(NamedTuple):
    """Two values at one path, which may be containers or a leaf."""

    actual: Any
    expected: Any
    path: KeyPath
    # Whether what holds no number is compared with `==` under `strict` too, as it is inside a dataclass.
    allows_equality: bool = False
    # Inside an attribute of a list or a mapping, only arrays are compared.
    is_attached: bool = False
    # Inside a leaf that was paired by its dotted name, keys match as they are.
    is_paired: bool = False
    # Inside the attributes of an object, no iterator is used up: the caller has not handed it in.
    in_attributes: bool = False
    # Inside another library's object, a path does not lead to a node's values in the caller's own.
    in_foreign: bool = False

    @property
    def identity(self) -> tuple[int, int]:
        return id(self.actual), id(self.expected)

    def child(self, key: object, actual: object, expected: object) -> Node:
        flags = self.allows_equality, self.is_attached, self.is_paired, self.in_attributes, self.in_foreign
        return Node(actual, expected, (*self.path, key), *flags)


# What a walk ends in: a pair to judge, or a structural failure.
Leaf = AnyPair | ErrorMeta
Step = Node | Leaf


class Walk:
    """Opens containers, depth first and without recursion, and finds the pair for each leaf."""

    def __init__(
        self,
        pair_types: Sequence[Callable[..., AnyPair]],
        keywords: Mapping[str, Any],
        sequences: Container = SEQUENCE,
        mappings: Container = MAPPING,
    ) -> None:
        """`keywords` are passed to each of `pair_types`."""
        self._pair_types, self._keywords = pair_types, keywords
        self._sequences, self._mappings = sequences, mappings

    def leaves(self, actual: object, expected: object, path: KeyPath = ()) -> Iterator[Leaf]:
        return self.paired(self.ends([Node(actual, expected, path)]))

    def paired(self, ends: Iterable[Step]) -> Iterator[Leaf]:
        for end in ends:
            yield self.pair(end) if isinstance(end, Node) else end

    def ends(self, roots: Iterable[Node]) -> Iterator[Step]:
        """The leaves, of which most are still nodes without a pair."""
        for root in roots:
            yield from self.ends_below(root)
        yield from self.postponed_ends()

    def postponed_ends(self) -> Iterator[Step]:
        """The leaves that wait until all roots have been walked."""
        return iter(())

    def ends_below(self, root: Node) -> Iterator[Step]:
        """The leaves of one root, without those that are postponed."""
        # The open containers, outermost first. Each node is kept, or other values could take its ids.
        opened: dict[tuple[int, int], tuple[Node, Iterator[Step]]] = {(0, 0): (root, iter([root]))}
        while opened:
            _, innermost = next(reversed(opened.values()))
            step = next(innermost, None)
            if step is None:
                opened.popitem()
            elif not isinstance(step, Node) or (children := self.open(step)) is None:
                yield step
            elif step.identity in opened:
                # An attribute may well point back to its container, which is being compared already.
                if not step.is_attached:
                    raise ValueError(f"The container at item {subscripts(step.path)} holds itself.")
            elif len(root.path) + len(opened) > MAX_DEPTH:
                start = subscripts(step.path[:_KEYS_SHOWN])
                raise ValueError(f"Containers are nested deeper than {MAX_DEPTH}, at item {start}...")
            else:
                opened[step.identity] = step, children

    def open(self, node: Node) -> Iterator[Step] | None:
        """What two containers hold, or None for a leaf."""
        actual, expected = node.actual, node.expected
        if self._sequences.recognises(actual) and self._sequences.recognises(expected):
            return self.open_sequences(node)
        if self._mappings.recognises(actual) and self._mappings.recognises(expected):
            return self.open_mappings(node)
        if DATACLASS.recognises(actual) and type(actual) is type(expected):
            return self.open_dataclasses(node)
        return None

    def open_sequences(self, node: Node) -> Iterator[Step]:
        actual, expected = node.actual, node.expected
        if len(actual) != len(expected):
            yield from self.unequal_lengths(node)
        for index in range(min(len(actual), len(expected))):
            yield node.child(index, actual[index], expected[index])

    def unequal_lengths(self, node: Node) -> Iterator[Step]:
        problem = f"The length of the sequences mismatch: {len(node.actual)} != {len(node.expected)}"
        yield ErrorMeta(AssertionError, problem, id=node.path, status=Status.LENGTH)

    def open_mappings(self, node: Node) -> Iterator[Step]:
        actual_keys, expected_keys = set(node.actual.keys()), set(node.expected.keys())
        yield from self.unmatched_keys(node, expected_keys - actual_keys, actual_keys - expected_keys)
        for key in _in_order(actual_keys):
            if key in expected_keys:
                yield node.child(key, node.actual[key], node.expected[key])

    def unmatched_keys(self, node: Node, missing: set[Any], extra: set[Any]) -> Iterator[Step]:
        if failure := (missing or extra) and storage_failure_in((missing, extra), node.path):
            yield failure
        elif missing or extra:
            yield key_failure(missing, extra, node.path)

    def open_dataclasses(self, node: Node) -> Iterator[Step]:
        if has_own_eq(type(node.actual)):
            if failure := storage_failure_in((node.actual, node.expected), node.path):
                yield failure
                return
            if _own_eq_decides(node.actual, node.expected):
                yield ObjectPair(node.actual, node.expected, id=node.path)
                # The `__eq__` of a built-in base, such as `str`, knows nothing of the fields.
                if hasattr(type(node.actual).__eq__, "__code__"):
                    return
        actual, expected = dict(DATACLASS.items(node.actual)), dict(DATACLASS.items(node.expected))
        fields = node._replace(actual=actual, expected=expected, allows_equality=True)
        yield from self.unmatched_keys(
            fields, expected.keys() - actual.keys(), actual.keys() - expected.keys()
        )
        for name in filter(actual.__contains__, expected):
            field = fields.child(name, actual[name], expected[name])
            yield self.by_equality(field) or field

    def pair(self, node: Node) -> Leaf:
        """The pair of the first type that takes a leaf."""
        actual, expected, path = node.actual, node.expected, node.path
        reason = ""
        for pair_type in self._pair_types:
            try:
                return pair_type(actual, expected, id=path, **self._keywords)
            except UnsupportedInputs as refusal:
                reason = str(refusal) or reason
            except ErrorMeta as failure:
                return failure.detached()
            except Exception as error:
                raise unexpected(actual, expected, path, error) from error
        return (node.allows_equality and self.by_equality(node)) or self.unsupported(node, reason)

    def unsupported(self, node: Node, reason: str = "") -> ErrorMeta:
        types = f"{type(node.actual)} and {type(node.expected)}"
        problem = f"No comparison pair was able to handle inputs of type {types}."
        return ErrorMeta(TypeError, reason or problem, id=node.path)

    def by_equality(self, node: Node) -> Pair | None:
        """The pair that compares a part of a dataclass with `==`, unless a tolerance could apply inside."""
        if holds_numbers(node.actual) or holds_numbers(node.expected):
            return None
        return ObjectPair(node.actual, node.expected, id=node.path)


def key_failure(missing: set[Any], extra: set[Any], path: KeyPath) -> ErrorMeta:
    problem = (
        "The keys of the mappings do not match:\n"
        f"Missing keys in the actual mapping: {shown(_in_order(missing))}\n"
        f"Additional keys in the actual mapping: {shown(_in_order(extra))}"
    )
    return ErrorMeta(AssertionError, problem, id=path, status=Status.KEYS)


def _own_eq_decides(actual: object, expected: object) -> bool:
    """Whether a class's own `__eq__` gives a plain verdict. One that compares tensors with `==` does not."""
    try:
        verdict = type(actual).__eq__(actual, expected)
    except Exception:
        return False
    return isinstance(verdict, (bool, *loaded_types("numpy", "bool_")))


def _in_order(keys: set[Any]) -> list[Any]:
    try:
        return sorted(keys)
    except (TypeError, ValueError, RuntimeError):
        return list(keys)


def gather_pairs(leaves: Iterable[Leaf]) -> list[AnyPair] | ErrorMeta:
    """All pairs, or the first structural failure: that comes before any value is compared."""
    pairs = []
    for leaf in leaves:
        if isinstance(leaf, ErrorMeta):
            return leaf
        pairs.append(leaf)
    return pairs
