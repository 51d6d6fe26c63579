"""Which outputs of a model a mask applies to.

A mask that broadcasts to every output applies to all. Otherwise it applies only to outputs with as many
dimensions as it has: `(B, T, 1)` also broadcasts to `(B, H, T, d)` where H equals B, and would hide a token.
Which of the two holds is known only at the end, so until then an output in doubt is judged both ways.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from tensorclose._arrays.kinds import Array
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_array
from tensorclose._base.paths import dotted
from tensorclose._engine.report import findings_of
from tensorclose._models.walk import LayerWalk
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import listed
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True

_UNMASKED = "The mask does not fit this output. If only its padding differs, ignore it."


class Fit(Enum):
    SAME_RANK = auto()
    HIGHER_RANK = auto()
    NONE = auto()


def fit_of(mask: Array, array: Any) -> Fit:
    if getattr(array, "is_nested", False) or len(array.shape) < len(mask.shape):
        return Fit.NONE
    if any(own not in (1, size) for own, size in zip(mask.shape[::-1], array.shape[::-1], strict=False)):
        return Fit.NONE
    return Fit.SAME_RANK if len(array.shape) == len(mask.shape) else Fit.HIGHER_RANK


class Verdicts(NamedTuple):
    """The findings for one output: if the mask turns out to fit all outputs, and if not."""

    if_all_fit: list[Finding]
    # The error is raised only if it is this that counts.
    otherwise: list[Finding] | ValueError


class MaskScope:
    def __init__(self, options: Options) -> None:
        self._mask = options.mask
        self._masked = LayerWalk(options)
        self._whole = self._masked if self._mask is None else LayerWalk(options.replaced(mask=None))
        # The name and shape of each leaf that has been judged.
        self._leaves: dict[Fit, list[tuple[str, tuple[int, ...]]]] = {fit: [] for fit in Fit}

    def verdicts(self, ends: Sequence[Step]) -> Verdicts:
        fits = list(map(self._note_fit, ends))

        def judged(*unmasked: Fit) -> list[Finding]:
            walks = (self._whole if fit in unmasked else self._masked for fit in fits)
            findings = findings_of(
                walk.pair(end) if isinstance(end, Node) else end
                for walk, end in zip(walks, ends, strict=True)
            )
            return [
                finding.with_remarks(_UNMASKED) if fit in unmasked and not finding.is_close else finding
                for finding, fit in zip(findings, fits, strict=True)
            ]

        if Fit.HIGHER_RANK not in fits or not self._all_fit:
            return Verdicts(*[judged(Fit.HIGHER_RANK, Fit.NONE)] * 2)
        masked = judged()
        try:
            return Verdicts(masked, judged(Fit.HIGHER_RANK))
        except ValueError as error:
            return Verdicts(masked, error.with_traceback(None))

    def _note_fit(self, end: Step) -> Fit | None:
        if self._mask is None or not isinstance(end, Node):
            return None
        if not (is_array(end.actual) and is_array(end.expected)):
            return None
        fit = fit_of(self._mask, end.expected)
        shape = () if getattr(end.expected, "is_nested", False) else tuple(end.expected.shape)
        self._leaves[fit].append((dotted(end.path), shape))
        return fit

    @property
    def _all_fit(self) -> bool:
        return not self._leaves[Fit.NONE]

    def mask_for(self, array: object) -> Array | None:
        """The mask, if by all that is known so far it applies to an array."""
        applying = (Fit.SAME_RANK, Fit.HIGHER_RANK) if self._all_fit else (Fit.SAME_RANK,)
        return self._mask if self._mask is not None and fit_of(self._mask, array) in applying else None

    def chosen(self, verdicts: Verdicts) -> list[Finding]:
        """The findings that count, by all that is known so far."""
        findings = verdicts.if_all_fit if self._all_fit else verdicts.otherwise
        if isinstance(findings, ValueError):
            raise findings
        return findings

    def assume_fits_of(self, other: MaskScope) -> None:
        """Go on from a comparison of the same models that has seen more of their outputs."""
        self._leaves = {fit: list(leaves) for fit, leaves in other._leaves.items()}

    def check_applied(self) -> None:
        if self._mask is not None and not self._all_fit and not self._leaves[Fit.SAME_RANK]:
            name, shape = self._leaves[Fit.NONE][0]
            problem = f"The mask of shape {tuple(self._mask.shape)} cannot be broadcast to {shape}"
            raise ErrorMeta(
                ValueError, f"{problem}, the shape of {name}, nor to any output with as many dimensions."
            )

    def remarks(self) -> Iterator[str]:
        if not self._all_fit:
            names = [name for fit in (Fit.NONE, Fit.HIGHER_RANK) for name, _ in self._leaves[fit]]
            yield f"Compared whole, since the mask does not fit: {listed(names)}"
