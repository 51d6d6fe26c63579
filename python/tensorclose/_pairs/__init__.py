"""The kinds of leaf, each with its own comparison."""

from tensorclose._pairs.scalars import BooleanPair, NonePair, NumberPair
from tensorclose._pairs.tensors import TensorLikePair

# A leaf goes to the first of these that takes it.
PAIR_TYPES = (NonePair, BooleanPair, NumberPair, TensorLikePair)
