"""What the functions in this folder need of the walk that has met the objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath
from tensorclose._base.text import shown
from tensorclose._base.unpacking import Unpacker
from tensorclose._options.options import Options
from tensorclose._pairs.base import ObjectPair
from tensorclose._walk.walk import Leaf, Node, Step

__tracebackhide__ = True


class OuterWalk(Protocol):
    options: Options
    unpacker: Unpacker

    def ends_below(self, root: Node) -> Iterator[Step]: ...
    def paired(self, ends: Iterable[Step]) -> Iterator[Leaf]: ...
    def ignores(self, path: KeyPath) -> bool: ...
    def open_mappings(self, node: Node) -> Iterator[Step]: ...
    def open_sequences(self, node: Node) -> Iterator[Step]: ...
    def pair(self, node: Node) -> Leaf: ...
    def unsupported(self, node: Node) -> ErrorMeta: ...


def open_in_order(walk: OuterWalk, node: Node, path: KeyPath) -> Iterator[Step]:
    """The items of two dicts whose shared keys must have one order. A failure of that has `path`."""
    ours, theirs = (
        [key for key in one if key in other and not walk.ignores((*node.path, key))]
        for one, other in ((node.actual, node.expected), (node.expected, node.actual))
    )
    if ours != theirs and not walk.ignores(path):
        one, other = next(keys for keys in zip(ours, theirs, strict=True) if keys[0] != keys[1])
        problem = f"The order differs: actual has {shown(one, repr)} where expected has {shown(other, repr)}."
        yield ErrorMeta(AssertionError, problem, id=path)
    yield from walk.open_mappings(node)


def is_lenient(walk: OuterWalk, node: Node) -> bool:
    """Whether objects may be found equal here, where torch would refuse them."""
    return node.allows_equality or node.is_attached or not walk.options.strict


def passing(node: Node) -> Leaf:
    """The leaf for two values that have been found to be the same."""
    return ObjectPair(None, None, id=node.path)
