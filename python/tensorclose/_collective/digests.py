"""Short hashes, by which ranks find out whether they were given the same. They guard against accidents."""

from __future__ import annotations

import hashlib
from functools import cache
from typing import Any

import torch

from tensorclose._arrays.copies import as_tensor_if_faithful
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of, has_values, is_nested
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import boxes
from tensorclose._base.libraries import is_dtensor
from tensorclose._engine.judge import Wanted
from tensorclose._options.globs import Globs
from tensorclose._options.names import Renaming
from tensorclose._options.options import Options
from tensorclose._options.table import OPTIONS
from tensorclose._options.tolerances import Tolerance, ToleranceTable, as_limit
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.scalars import NumberPair
from tensorclose._walk.walk import Leaf

_DIGEST_BYTES = 8
# The words that are hashed at a time. They still fit a CPU's cache, and are worth a launch on an accelerator.
_CHUNK_WORDS = 1 << 18
_WORD_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32}


def signature_of_call(options: Options, wanted: Wanted) -> bytes:
    """A digest of the options, whether or not they affect a leaf. Of arrays it has only the presence."""
    names = [option.name for option in OPTIONS if option.name not in ("mask", "baseline")]
    settings = [_comparable(getattr(options, name)) for name in names]
    return _digest([wanted, options.mask is None, options.baseline is None, *settings])


def _comparable(setting: Any) -> object:
    """An option's value in a form that prints alike wherever it means the same."""
    # Sorted, since a set has another order in each process. Where order matters, it shows in the criteria.
    if isinstance(setting, Globs):
        return sorted(set(setting.patterns)) or None
    if isinstance(setting, Renaming):
        return [pattern.pattern for pattern, _ in setting.rules] or None
    if isinstance(setting, str):
        return setting
    if isinstance(setting, ToleranceTable):
        entries = [(key, *map(float, limits)) for table in setting for key, limits in table.items()]
        return sorted(entries) or None
    try:
        return as_limit("", setting)
    except ErrorMeta:
        # It is unset, or else invalid, which a leaf reports.
        return None


def signature_of_leaf(leaf: Leaf, wanted: Wanted) -> bytes:
    """A digest of all that the ranks must agree on before they communicate about a leaf."""
    facts: list[object] = [wanted, type(leaf).__name__]
    if isinstance(leaf, NumberPair):
        facts.append(Tolerance.of(leaf.rtol, leaf.atol, leaf.equal_nan))
    if isinstance(leaf, ArrayPair):
        # `tolerance` has these two as doubles, so that 0 and 0.0 agree.
        facts += [leaf.criteria._replace(rtol=0, atol=0), *map(bool, leaf.checks)]
        for side in (leaf.actual, leaf.expected):
            facts += [dtype_of(side).name, is_nested(side) or tuple(side.shape), has_values(side)]
            facts += [side.placements, tuple(side.device_mesh.shape)] if is_dtensor(side) else []
    return _digest(facts)


def _digest(facts: list[object]) -> bytes:
    return hashlib.blake2b(repr(facts).encode(), digest_size=_DIGEST_BYTES).digest()


def fingerprint(array: Array) -> bytes:
    """A digest of a dense array's shape and bits. It is computed on the array's device, and is alike on all.

    Each chunk becomes the sum of its words times random 64-bit weights. A word has at most 32 bits, so two
    chunks that differ have the same sum with a chance of at most 2**-33.
    """
    words = _words_of(array)
    weights = torch.frombuffer(_random_bytes(), dtype=torch.int64)[: words.numel()].to(words.device)
    chunks = (words[box].reshape(-1).long() for box in boxes(words.shape, _CHUNK_WORDS))
    sums = [chunk.mul_(weights[: len(chunk)]).sum() for chunk in chunks]
    return _digest([tuple(array.shape), torch.stack(sums).tolist() if sums else []])


def _words_of(array: Array) -> torch.Tensor:
    """A view of the bits as integers, with a last dimension for the words of one element."""
    tensor = as_tensor_if_faithful(array)
    if isinstance(tensor, HostArray):
        # A dtype that torch lacks goes by its values, since a long double's padding may hold anything.
        tensor = torch.from_numpy(tensor.data.astype("complex128"))
    word = _WORD_OF_SIZE.get(tensor.element_size(), torch.int32)
    return tensor.detach().resolve_conj().resolve_neg().unsqueeze(-1).view(word)


@cache
def _random_bytes() -> bytearray:
    """The bytes of the weights, which are the same in every process."""
    return bytearray(hashlib.shake_128().digest(_CHUNK_WORDS * torch.int64.itemsize))
