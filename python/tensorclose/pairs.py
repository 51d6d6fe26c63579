"""The extension protocol: the classes and functions that `assert_close` is made of.

They are called as those of `torch.testing._comparison` are.
"""

from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._engine.protocol import not_close_error_metas, originate_pairs
from tensorclose._engine.tensor_pair import TensorLikePair
from tensorclose._options.tolerances import default_tolerances, get_tolerances
from tensorclose._pairs.base import ObjectPair, Pair
from tensorclose._pairs.messages import make_scalar_mismatch_msg
from tensorclose._pairs.mismatch import make_tensor_mismatch_msg
from tensorclose._pairs.scalars import BooleanPair, NonePair, NumberPair

__all__ = [
    "BooleanPair",
    "ErrorMeta",
    "NonePair",
    "NumberPair",
    "ObjectPair",
    "Pair",
    "TensorLikePair",
    "UnsupportedInputs",
    "default_tolerances",
    "get_tolerances",
    "make_scalar_mismatch_msg",
    "make_tensor_mismatch_msg",
    "not_close_error_metas",
    "originate_pairs",
]
