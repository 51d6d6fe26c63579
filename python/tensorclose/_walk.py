"""The one walk: two nested values in, a pair or a failure for each leaf out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tensorclose._arrays.storage import storage_fault_in
from tensorclose._contents import (
    MAX_DEPTH,
    TEXT,
    compared_fields,
    has_own_eq,
    holds_numbers,
    is_dataclass_instance,
    own_eq_decides,
)
from tensorclose._errors import ErrorMeta, Path, UnsupportedInputs, subscripts, unexpected
from tensorclose._pairs.base import ObjectPair, Pair

__tracebackhide__ = True


class Node(NamedTuple):
    actual: Any
    expected: Any
    path: Path
    # Inside a dataclass, what holds no number is compared with `==`.
    in_dataclass: bool = False

    def child(self, key: object, actual: object, expected: object) -> "Node":
        return Node(actual, expected, (*self.path, key), self.in_dataclass)


PairType = Callable[..., Pair]
Step = Node | Pair | ErrorMeta


class Walk:
    """Opens containers, depth first and without recursion, and finds the pair for each leaf."""

    def __init__(
        self,
        pair_types: Sequence[PairType],
        options: Mapping[str, Any],
        sequence_types: tuple[type, ...] = (Sequence,),
        mapping_types: tuple[type, ...] = (Mapping,),
    ) -> None:
        self.pair_types = pair_types
        self.options = options
        self.sequence_types = sequence_types
        self.mapping_types = mapping_types

    def leaves(self, actual: object, expected: object, path: Path = ()) -> Iterator[Pair | ErrorMeta]:
        # The open containers, outermost first. Each iterator keeps its own two alive, and so their ids.
        opened: dict[tuple[int, int], Iterator[Step]] = {(0, 0): iter([Node(actual, expected, path)])}
        while opened:
            step = next(next(reversed(opened.values())), None)
            if step is None:
                opened.popitem()
            elif not isinstance(step, Node):
                yield step
            elif (children := self.open(step)) is None:
                yield self.pair(step)
            elif (identity := (id(step.actual), id(step.expected))) in opened:
                raise ValueError(f"The container at item {subscripts(step.path)} holds itself.")
            elif len(opened) > MAX_DEPTH:
                start = subscripts(step.path[:8])
                raise ValueError(f"Containers are nested deeper than {MAX_DEPTH}, at item {start}...")
            else:
                opened[identity] = children

    def open(self, node: Node) -> Iterator[Step] | None:
        """What two containers hold, or None for a leaf."""
        actual, expected = node.actual, node.expected
        if isinstance(actual, TEXT) or isinstance(expected, TEXT):
            return None
        if isinstance(actual, self.sequence_types) and isinstance(expected, self.sequence_types):
            return self.open_sequences(node)
        if isinstance(actual, self.mapping_types) and isinstance(expected, self.mapping_types):
            return self.open_mappings(node)
        if is_dataclass_instance(actual) and type(actual) is type(expected):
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
        yield ErrorMeta(AssertionError, problem, id=node.path, status="length")

    def open_mappings(self, node: Node) -> Iterator[Step]:
        actual_keys, expected_keys = set(node.actual.keys()), set(node.expected.keys())
        yield from self.unmatched_keys(node, expected_keys - actual_keys, actual_keys - expected_keys)
        for key in _in_order(actual_keys):
            if key in expected_keys:
                yield node.child(key, node.actual[key], node.expected[key])

    def unmatched_keys(self, node: Node, missing: set[Any], extra: set[Any]) -> Iterator[Step]:
        if fault := (missing or extra) and storage_fault_in((missing, extra), node.path):
            yield fault
        elif missing or extra:
            problem = (
                "The keys of the mappings do not match:\n"
                f"Missing keys in the actual mapping: {_in_order(missing)}\n"
                f"Additional keys in the actual mapping: {_in_order(extra)}"
            )
            yield ErrorMeta(AssertionError, problem, id=node.path, status="keys")

    def open_dataclasses(self, node: Node) -> Iterator[Step]:
        if has_own_eq(node.actual):
            if fault := storage_fault_in((node.actual, node.expected), node.path):
                yield fault
                return
            if own_eq_decides(node.actual, node.expected):
                yield ObjectPair(node.actual, node.expected, id=node.path)
                return
        actual, expected = compared_fields(node.actual), compared_fields(node.expected)
        fields = Node(actual, expected, node.path, in_dataclass=True)
        yield from self.unmatched_keys(
            fields, expected.keys() - actual.keys(), actual.keys() - expected.keys()
        )
        for name in filter(actual.__contains__, expected):
            field = fields.child(name, actual[name], expected[name])
            yield self.by_equality(field) or field

    def pair(self, node: Node) -> Pair | ErrorMeta:
        actual, expected, path, in_dataclass = node
        reason = ""
        for pair_type in self.pair_types:
            try:
                return pair_type(actual, expected, id=path, **self.options)
            except UnsupportedInputs as refusal:
                reason = str(refusal) or reason
            except ErrorMeta as failure:
                return failure.detached()
            except Exception as error:
                raise unexpected(actual, expected, path, error) from error
        problem = f"No comparison pair was able to handle inputs of type {type(actual)} and {type(expected)}."
        return (in_dataclass and self.by_equality(node)) or ErrorMeta(TypeError, reason or problem, id=path)

    def by_equality(self, node: Node) -> Pair | None:
        if holds_numbers(node.actual) or holds_numbers(node.expected):
            return None
        return ObjectPair(node.actual, node.expected, id=node.path)


def _in_order(keys: set[Any]) -> list[Any]:
    try:
        return sorted(keys)
    except (TypeError, ValueError, RuntimeError):
        return list(keys)


def gather_pairs(leaves: Iterable[Pair | ErrorMeta]) -> list[Pair] | ErrorMeta:
    """All pairs, or the first fault in the structure: that comes before any value is compared."""
    pairs = []
    for leaf in leaves:
        if isinstance(leaf, ErrorMeta):
            return leaf
        pairs.append(leaf)
    return pairs


def failure_of(pair: Pair) -> ErrorMeta | None:
    try:
        pair.compare()
    except ErrorMeta as failure:
        return failure.detached()
    except Exception as error:
        raise unexpected(pair.actual, pair.expected, pair.id, error) from error
    return None


def originate_pairs(
    actual: Any,
    expected: Any,
    *,
    pair_types: Sequence[type[Pair]],
    sequence_types: tuple[type, ...] = (Sequence,),
    mapping_types: tuple[type, ...] = (Mapping,),
    id: Path = (),
    **options: Any,
) -> list[Pair]:
    """A pair for each leaf, of the first of `pair_types` that takes it. `options` go to the pairs.

    Raises:
        ErrorMeta: If the structures differ, or no kind of pair takes a leaf.
    """
    pairs = gather_pairs(
        Walk(pair_types, options, sequence_types, mapping_types).leaves(actual, expected, id)
    )
    if isinstance(pairs, list):
        return pairs
    try:
        raise pairs
    finally:
        # The traceback holds this frame, so the frame must not hold the exception.
        del pairs


def not_close_error_metas(
    actual: Any,
    expected: Any,
    *,
    pair_types: Sequence[type[Pair]] = (ObjectPair,),
    sequence_types: tuple[type, ...] = (Sequence,),
    mapping_types: tuple[type, ...] = (Mapping,),
    **options: Any,
) -> list[ErrorMeta]:
    """The failure of each leaf that is not close. A fault in the structure is raised instead."""
    path = options.pop("id", ())
    pairs = gather_pairs(
        Walk(pair_types, options, sequence_types, mapping_types).leaves(actual, expected, path)
    )
    if isinstance(pairs, ErrorMeta):
        raise pairs.to_error()
    return [failure for failure in map(failure_of, pairs) if failure is not None]
