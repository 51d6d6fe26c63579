"""The kinds of leaf, each with its own comparison."""

from collections.abc import Sequence

from tensorclose._libraries import is_array
from tensorclose._pairs.base import Pair
from tensorclose._pairs.scalars import BooleanPair, NonePair, NumberPair
from tensorclose._pairs.tensors import TensorLikePair


def pair_types_for(actual: object, expected: object) -> Sequence[type[Pair]]:
    """The kinds of pair to try on a leaf, in order. Two arrays are spared the three refusals."""
    if is_array(actual) and is_array(expected):
        return (TensorLikePair,)
    return (NonePair, BooleanPair, NumberPair, TensorLikePair)
