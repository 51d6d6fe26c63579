"""Short hashes, by which ranks find out whether they were given the same. They guard against accidents."""

from __future__ import annotations

import hashlib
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
from tensorclose._options.options import Options
from tensorclose._options.table import OPTIONS
from tensorclose._options.tolerances import Tolerance, ToleranceTable, as_limit
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.scalars import NumberPair
from tensorclose._walk.walk import Leaf

_DIGEST_BYTES = 8
# The elements that are hashed at a time: what stays in a CPU's cache, and what keeps an accelerator busy.
_HOST_CHUNK, _DEVICE_CHUNK = 1 << 16, 1 << 23
_INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# The multipliers of SplitMix64, as signed integers.
_POSITION_FACTOR, _MIXING_FACTORS = -0x61C8864680B583EB, (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)


def signature_of_call(options: Options, wanted: Wanted) -> bytes:
    """A digest of the options, whether or not they affect a leaf. Of the mask it has only the presence."""
    settings = [_comparable(getattr(options, option.name)) for option in OPTIONS if option.name != "mask"]
    return _digest([wanted, options.mask is None, *settings])


def _comparable(setting: Any) -> object:
    """An option's value in a form that prints alike wherever it means the same."""
    # Sorted, since a set has another order in each process. Where order matters, it shows in the criteria.
    if isinstance(setting, Globs):
        return sorted(set(setting.patterns)) or None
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
    """A digest of a dense array's shape and bits, computed on its device: a sum of scrambled elements."""
    bits = _bits_of(array)
    total, start = torch.zeros((), dtype=torch.int64, device=bits.device), 0
    for box in boxes(bits.shape, _HOST_CHUNK if bits.is_cpu else _DEVICE_CHUNK):
        words = bits[box].reshape(-1)
        mixed = torch.arange(start, start + len(words), device=bits.device).mul_(_POSITION_FACTOR).add_(words)
        for factor in _MIXING_FACTORS:
            _fold_halves(mixed).mul_(factor)
        total += _fold_halves(mixed).sum()
        start += len(words)
    return _digest([tuple(array.shape), int(total)])


def _bits_of(array: Array) -> torch.Tensor:
    tensor = as_tensor_if_faithful(array)
    if isinstance(tensor, HostArray):
        # A dtype that torch lacks goes by its values, since a long double's padding may hold anything.
        tensor = torch.from_numpy(tensor.data.astype("complex128"))
    tensor = tensor.detach().resolve_conj().resolve_neg()
    parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return parts.view(_INTEGER_OF_SIZE[parts.element_size()])


def _fold_halves(words: torch.Tensor) -> torch.Tensor:
    """XOR the upper half of each word into its lower half, in place."""
    return words.bitwise_xor_((words >> 32).bitwise_and_(0xFFFFFFFF))
