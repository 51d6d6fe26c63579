"""Measures every element of two dense arrays of one shape, on the back end that can read them."""

from __future__ import annotations

import math
import operator

from tensorclose._arrays import Array, is_opaque
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.views import reshaped, unrepeated_box
from tensorclose._backends import native
from tensorclose._backends.chunks import Box, boxes
from tensorclose._backends.staging import for_torch, has_long_double, staged, staged_elements
from tensorclose._criteria import Criteria
from tensorclose._figures import Figures, merged_figures, repeated
from tensorclose._summary import Index

# Beyond this, dimensions that all arrays broadcast are not walked, at the price of the map.
_WALKED_IN_FULL = 1 << 22


def can_survey(actual: Array, expected: Array) -> bool:
    """Figures are doubles, which neither hold a long double nor say anything about packed bytes."""
    return not (has_long_double(actual, expected) or is_opaque(actual) or is_opaque(expected))


def survey(
    actual: Array, expected: Array, criteria: Criteria, frame: tuple[Index, Index] | None = None
) -> Figures:
    """The mask has the arrays' shape. `frame` is the shape of a whole, and their origin in it."""
    shape, mask = tuple(actual.shape), criteria.mask
    if not shape:
        return _of_scalars(actual, expected, criteria)
    if frame is None and math.prod(shape) > _WALKED_IN_FULL:
        box = unrepeated_box(actual, expected, *([] if mask is None else [mask]))
        if any(cut.stop and size > 1 for cut, size in zip(box, shape, strict=True)):
            once = survey(actual[box], expected[box], _masked(criteria, box))
            return repeated(once, shape, tuple(actual[box].shape))

    whole, origin = frame or (shape, (0,) * len(shape))
    limit = staged_elements(actual, expected)
    if limit is None:
        return _survey(actual, expected, criteria, whole, origin)

    def of_box(box: Box) -> Figures:
        one, other = actual[box], expected[box]
        start = tuple(map(operator.add, origin, (cut.start for cut in box)))
        return _survey(staged(one), staged(other), _without_hidden(_masked(criteria, box), one), whole, start)

    return merged_figures(map(of_box, boxes(shape, limit)))


def _survey(actual: Array, expected: Array, criteria: Criteria, whole: Index, origin: Index) -> Figures:
    mask = None if criteria.mask is None else native.readable(criteria.mask)
    if (
        (one := native.readable(actual))
        and (other := native.readable(expected))
        and (mask or criteria.mask is None)
    ):
        return native.survey(one, other, mask, criteria, whole, origin)
    from tensorclose._backends import torch_survey

    kept = None if criteria.mask is None else for_torch(criteria.mask)
    return torch_survey.survey(for_torch(actual), for_torch(expected), kept, criteria, whole, origin)


def _of_scalars(actual: Array, expected: Array, criteria: Criteria) -> Figures:
    mask = None if criteria.mask is None else reshaped(criteria.mask, (1,))
    figures = survey(reshaped(actual, (1,)), reshaped(expected, (1,)), criteria._replace(mask=mask))
    return figures._replace(
        max_abs=figures.max_abs and (figures.max_abs[0], ()),
        max_rel=figures.max_rel and (figures.max_rel[0], ()),
        worst=[(rank, (), one, other) for rank, _, one, other in figures.worst],
        region=(),
    )


def _masked(criteria: Criteria, box: Box) -> Criteria:
    return criteria if criteria.mask is None else criteria._replace(mask=criteria.mask[box])


def _without_hidden(criteria: Criteria, array: Array) -> Criteria:
    """What a masked array hides must not add to a norm or dilute a ratio."""
    if not isinstance(array, HostArray) or array.mask is None:
        return criteria
    kept, mask = ~array.mask, criteria.mask
    if mask is not None:
        kept &= mask.data if isinstance(mask, HostArray) else mask.numpy(force=True)
    return criteria._replace(mask=HostArray(kept, "bool"))
