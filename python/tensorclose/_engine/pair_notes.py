"""The notes on a failure of `TensorLikePair`, which compares itself and so does not come from the judge."""

from __future__ import annotations

import copy
from typing import Any

from tensorclose._arrays.attributes import Checks
from tensorclose._arrays.kinds import Part
from tensorclose._base.errors import ErrorMeta, notes_are_wanted
from tensorclose._base.libraries import is_dtensor
from tensorclose._engine.explanation import with_causes, with_hint
from tensorclose._engine.faults import remark_about
from tensorclose._engine.judge import Wanted, judge
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.mismatch import operands_of
from tensorclose._reports.hints import hint_holds, without_hint
from tensorclose._reports.notes import notes

_NO_CHECKS = Checks(layout=False, stride=False, device=False, dtype=False)


def notes_on(owner: Any, part: Part, failed: Criteria | Checks) -> list[str]:
    """The notes about the two arrays in a pair's message, which a subclass may have changed on their way."""
    # Reading a DTensor could communicate, which the ranks that have passed would not expect.
    if not notes_are_wanted() or is_dtensor(part.actual) or is_dtensor(part.expected):
        return []
    try:
        pair = _as_array_pair(owner, part, failed)
        finding = with_hint(judge(pair, Wanted.METRICS_OF_FAILURES), pair)
        if hint_holds([finding]) and not _passes_with_equal_nan(owner):
            finding = without_hint(finding)
        # A part with a name holds stored values or indices, in which a cause would mislead.
        if part.identifier is None:
            finding = with_causes(finding, pair)
        return list(notes([finding], [finding], 1, "tensor"))
    except ErrorMeta:
        # No fault, but a refusal to read these inputs.
        return []
    except Exception as fault:
        return [remark_about(fault)]


def _as_array_pair(owner: Any, part: Part, failed: Criteria | Checks) -> ArrayPair:
    if isinstance(failed, Checks):
        criteria = Criteria.of(Tolerance.of(owner.rtol, owner.atol, owner.equal_nan))
        return ArrayPair(part.actual, part.expected, id=owner.id, criteria=criteria, checks=failed)
    operands = operands_of(part, failed)
    return ArrayPair(operands.actual, operands.expected, id=owner.id, criteria=failed, checks=_NO_CHECKS)


def _passes_with_equal_nan(owner: Any) -> bool:
    """Whether the whole pair would pass. It may have more parts, or a subclass's own checks."""
    if owner.equal_nan:
        return False
    again = copy.copy(owner)
    again.equal_nan = True
    try:
        again.compare()
    except Exception:
        return False
    return True
