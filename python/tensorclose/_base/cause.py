"""The public record of an explanation, which `_causes` finds and `_reports` shows."""

from dataclasses import dataclass

from tensorclose._base.vocabulary import CauseKind


@dataclass(frozen=True, slots=True)
class Cause:
    """An explanation that has been confirmed on the whole tensor.

    Attributes:
        kind: "transposed", "reshaped", "scaled", "offset", "shifted", "region", "zeros", "rounded",
            "noise", "nonfinite", "renamed", "permuted", "clamped", "wrapped", "truncated", "conjugated",
            "padded", "swapped" or "precision".
        text: A sentence for people.
    """

    kind: CauseKind
    text: str
