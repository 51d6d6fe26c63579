"""Complex values whose imaginary parts have the other sign."""

from __future__ import annotations

from tensorclose._base.cause import Cause
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.pieces import all_pieces
from tensorclose._causes.remainder import leaves_only_noise


def conjugated(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if not (evidence.has_complex and evidence.shape and metrics.worst) or metrics.nonfinite_mismatches:
        return None
    worst = metrics.worst[0]
    if not abs(worst.actual - worst.expected.conjugate()) < worst.error:
        return None
    if leaves_only_noise(evidence, all_pieces(evidence), lambda piece: piece.expected.conj()):
        return Cause(CauseKind.CONJUGATED, "Actual is the complex conjugate of expected.")
    return None
