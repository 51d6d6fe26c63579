"""Python's half of the fast path: the answers that Rust asks for, and the leaves that it hands back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import NamedTuple, cast

from tensorclose import _native
from tensorclose._backends.kernel import metrics_of
from tensorclose._base.containers import is_plain_tuple, plain_fields
from tensorclose._base.dtypes import GREATEST_EXACT_INTEGER, dtype_named
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import Status
from tensorclose._options.criteria import Criteria
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import SuspectPair
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import OptionWalk
from tensorclose._walk.walk import Leaf, Node

__tracebackhide__ = True


class Rules:
    """What the fast path must know about the options of a call, and about the classes that it meets."""

    is_plain_tuple = staticmethod(is_plain_tuple)
    plain_fields = staticmethod(plain_fields)

    def __init__(self, options: Options) -> None:
        self._options = options
        self.allow_subclasses, self.strict = bool(options.allow_subclasses), bool(options.strict)
        self.check_stride = bool(options.check_stride)
        self.has_ignore, self.ignores = bool(options.ignore), options.ignores
        self.has_tolerance_globs, self.tolerance_glob = bool(options.tolerance_globs), options.tolerance_glob

    def criteria(self, path: KeyPath, actual_dtype: str, expected_dtype: str) -> Criteria | None:
        """The criteria of a leaf with these dtypes, or None to leave it to the full comparison."""
        if self._options.has_whole_tests:
            return None
        try:
            criteria = self._options.criteria(path, (dtype_named(actual_dtype), dtype_named(expected_dtype)))
        except ErrorMeta:
            return None
        fails_by_dtype = actual_dtype != expected_dtype and self._options.checks(criteria).dtype
        is_plain = _acts_as_double(criteria.rtol) and _acts_as_double(criteria.atol)
        return criteria if is_plain and not (fails_by_dtype or criteria.is_masked) else None


def _acts_as_double(limit: object) -> bool:
    """Whether Python's arithmetic with a tolerance is that of doubles, as Rust's is for two numbers."""
    return type(limit) is float or (type(limit) is int and limit <= GREATEST_EXACT_INTEGER)


class Plan(NamedTuple):
    """Parsed options, with the two ways in which the fast path can walk two values under them."""

    options: Options
    screen: Callable[[object, object], _native.Walked | None]
    measure: Callable[[object, object], _native.Walked]

    @classmethod
    def of(cls, options: Options) -> Plan:
        if options.pairs_leaves:
            return cls(options, _handed_back, _handed_back)
        fast_path = _native.FastPath(Rules(options))
        return cls(options, fast_path.screen, fast_path.measure)


def _handed_back(actual: object, expected: object) -> _native.Walked:
    """Both values as one leftover. The fast path cannot take a leaf before its partner is known."""
    leaf = SimpleNamespace(path=(), sides=(actual, expected), is_suspect=False, measured=None)
    return cast("_native.Walked", SimpleNamespace(leaves=[leaf], cleared_arrays=0, cleared_others=0))


def leaves_of(leftover: _native.Leaf, walk: OptionWalk) -> Iterable[Leaf]:
    """The leaves in what the fast path has handed back. Two arrays keep what it has found out about them.

    After the last leftover, the caller must take the leaves that the walk has postponed.
    """
    sides = leftover.sides
    assert sides is not None
    if not leftover.is_suspect:
        return walk.paired(walk.ends_below(Node(*sides, leftover.path)))
    pair = SuspectPair(*sides, leftover.path, walk.options)
    if measured := leftover.measured:
        pair.set_metrics(metrics_of(measured))
    return (pair,)


def finding_of(cleared: _native.Leaf) -> Finding:
    if (measured := cleared.measured) is None:
        return Finding(cleared.path, Status.CLOSE)
    return Finding(cleared.path, Status.CLOSE, metrics=metrics_of(measured), shape=measured.shape)
