"""From the pieces of all ranks to the one outcome of a leaf. Every rank computes the same."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath
from tensorclose._collective.pieces import Share, SpreadPair
from tensorclose._metrics.metrics import merged_metrics
from tensorclose._pairs.messages import make_scalar_mismatch_msg
from tensorclose._pairs.mismatch import describe
from tensorclose._reports.finding import Finding


class Problem(NamedTuple):
    """An error in a form that travels."""

    type: type[Exception]
    text: str
    detail: str
    status: str
    # It comes before mismatches in values, and `msg` does not replace it.
    structural: bool
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, error: Exception, structural: bool = False, invalid: bool = False) -> Problem:
        if isinstance(error, ErrorMeta):
            status = (
                "invalid" if invalid else error.status or ("type" if error.type is TypeError else "values")
            )
            structural = structural or error.type is not AssertionError
            return cls(error.type, str(error), error.msg, status, structural, tuple(error.notes))
        # Another rank may be unable to rebuild any other type.
        kind = type(error) if type(error) in (ValueError, TypeError) else RuntimeError
        text = (
            str(error) if kind is type(error) else f"An unexpected exception, {type(error).__name__}: {error}"
        )
        return cls(kind, text, text, "invalid", structural=True)

    @property
    def is_fatal(self) -> bool:
        """Whether it kept the comparison from being made."""
        return self.status == "invalid" or self.type not in (AssertionError, TypeError)


class Piece(NamedTuple):
    """What one rank found about one leaf."""

    path: KeyPath
    signature: bytes
    problem: Problem | None = None
    # For a leaf that is not spread, in a report.
    finding: Finding | None = None
    share: Share | None = None
    lie_alike: bool = True


class Outcome(NamedTuple):
    finding: Finding
    problem: Problem | None = None


def may_communicate(pieces: dict[int, Piece], ranks: Sequence[int]) -> bool:
    """Whether a leaf needs communication, and every rank is known to be ready for it."""
    if any(piece.problem or not piece.share for piece in pieces.values()) or _disagreement(pieces, ranks):
        return False
    return any(drifting_sides(pieces)) or not next(iter(pieces.values())).lie_alike


def drifting_sides(pieces: dict[int, Piece]) -> list[bool]:
    """For each side, whether some replicas differ in their bits."""
    hashes: dict[tuple[int, object, object], set[bytes]] = defaultdict(set)
    for share in _shares(pieces).values():
        for side, replica in enumerate(share.replicas):
            if replica:
                hashes[side, share.mesh, replica[0]].add(replica[1])
    return [any(key[0] == side and len(seen) > 1 for key, seen in hashes.items()) for side in (0, 1)]


def fold(pieces: dict[int, Piece], ranks: Sequence[int], leaf: object) -> Outcome:
    path = next(iter(pieces.values())).path
    problems = {rank: piece.problem for rank, piece in pieces.items() if piece.problem}
    if problems:
        problem = min(problems.values(), key=lambda each: (not each.is_fatal, not each.structural))
        failing = [rank for rank, each in problems.items() if each.text == problem.text]
        if len(failing) < len(ranks):
            problem = problem._replace(notes=(*problem.notes, f"This happened on {_named(failing)}."))
        finding = Finding(path, problem.status, problem.detail, remarks=problem.notes)
        if (
            isinstance(leaf, SpreadPair)
            and len(_shares(pieces)) == len(ranks)
            and not _disagreement(pieces, ranks)
        ):
            finding = _of_shares(pieces, leaf, path).finding._replace(
                status=finding.status, detail=finding.detail
            )
        return Outcome(finding, problem)
    if disagreement := _disagreement(pieces, ranks):
        return _failed(path, leaf, *disagreement)
    if isinstance(leaf, SpreadPair):
        return _of_shares(pieces, leaf, path)
    findings = {rank: piece.finding or Finding(path, "close") for rank, piece in pieces.items()}
    failing = [rank for rank, finding in findings.items() if finding.status != "close"]
    finding = findings[min(failing or findings)]
    if failing and len(failing) < len(ranks):
        finding = finding._replace(remarks=(*finding.remarks, f"This happened on {_named(failing)}."))
    return Outcome(finding)


def _disagreement(pieces: dict[int, Piece], ranks: Sequence[int]) -> tuple[type[Exception], str, str] | None:
    if absent := [rank for rank in ranks if rank not in pieces]:
        return (
            AssertionError,
            "ranks",
            f"The ranks compare different items: this one is absent on {_named(absent)}.",
        )
    first = ranks[0]
    if others := [rank for rank in ranks if pieces[rank].signature != pieces[first].signature]:
        about = "the type, shape, dtype, placements, options or meta device"
        return AssertionError, "ranks", f"Rank {first} disagrees with {_named(others)} about {about}."
    shares = _shares(pieces)
    for mesh in dict.fromkeys(share.mesh for share in shares.values()):
        if outside := [rank for rank in mesh if rank not in pieces]:
            return (
                ValueError,
                "invalid",
                f"The mesh includes {_named(outside)}, but the collective group does not.",
            )
        if others := [rank for rank in mesh if rank not in shares or shares[rank].mesh != mesh]:
            return AssertionError, "ranks", f"The mesh {list(mesh)} is not that of {_named(others)}."
    return None


def _of_shares(pieces: dict[int, Piece], pair: SpreadPair, path: KeyPath) -> Outcome:
    shares = _shares(pieces)
    for side in ("actual", "expected"):
        if drifted := [rank for rank, share in shares.items() if side in share.drifted]:
            firsts = sorted({_first_replica(rank, side, shares) for rank in drifted})
            text = f"The replicas of {side} have drifted: {_named(drifted)} against {_named(firsts)}."
            return _failed(path, pair, AssertionError, "replicas", text)
    meshes = list(dict.fromkeys(share.mesh for share in shares.values()))
    outcomes = [_of_mesh([shares[rank] for rank in mesh], pair, path) for mesh in meshes]
    mesh, outcome = min(zip(meshes, outcomes, strict=True), key=lambda entry: entry[1].problem is None)
    if outcome.problem and len(meshes) > 1:
        notes = (f"This happened on the mesh of {_named(mesh)}.",)
        return Outcome(outcome.finding._replace(remarks=notes), outcome.problem._replace(notes=notes))
    return outcome


def _of_mesh(shares: list[Share], pair: SpreadPair, path: KeyPath) -> Outcome:
    counted = _worst_replicas(shares, _count)
    by_count = _of_shards(counted, pair, path)
    if by_count.problem or len(counted) == len(shares):
        return by_count
    # The replica with the most mismatches need not be the one with the greatest error.
    by_norm = _of_shards(_worst_replicas(shares, _norm), pair, path)
    return by_norm if by_norm.problem else by_count


def _worst_replicas(shares: list[Share], badness: Callable[[Share], Any]) -> list[Share]:
    by_shard: dict[object, Share] = {}
    for share in sorted(shares, key=badness, reverse=True):
        by_shard.setdefault(share.shard, share)
    return [by_shard[shard] for shard in sorted(by_shard, key=str)]


def _count(share: Share) -> tuple[int, int, float]:
    if share.metrics:
        return share.metrics.nonfinite_mismatches, share.metrics.mismatches, _norm(share)
    return 0, share.summary.mismatches if share.summary else 0, 0


def _norm(share: Share) -> float:
    return quotient(root(share.metrics.sums[0]), (1.0, 0)) if share.metrics else 0


def _of_shards(shares: list[Share], pair: SpreadPair, path: KeyPath) -> Outcome:
    if summary := merged(share.summary for share in shares):
        text = describe(summary, pair.actual, pair.expected, pair.rtol, pair.atol, None)
        return _failed(path, pair, AssertionError, "values", text)
    if all(share.metrics is None for share in shares):
        return Outcome(Finding(path, "close"))
    metrics = merged_metrics(share.metrics for share in shares if share.metrics)
    shape = tuple(pair.expected.shape)
    if math.prod(shape) and not metrics.numel and pair.criteria.mask is not None:
        return _failed(path, pair, ValueError, "invalid", "The ranks' masks leave nothing to compare.")
    if pair.criteria.are_met(metrics):
        return Outcome(Finding(path, "close", metrics=metrics, shape=shape))
    text = pair.criteria.describe(metrics)
    if pair.criteria.is_tolerance_alone and not shape:
        text = make_scalar_mismatch_msg(*metrics.worst[0][2:], rtol=pair.rtol, atol=pair.atol)
    finding = Finding(path, "values", "", metrics, shape, causes_in_figures(metrics, shape))
    return _failed(path, pair, AssertionError, "values", text)._replace(finding=finding)


def _first_replica(rank: int, side: str, shares: dict[int, Share]) -> int:
    def held(holder: int) -> object:
        replica = shares[holder].replicas[side == "expected"]
        return replica and replica[0]

    return next(other for other in shares[rank].mesh if held(other) == held(rank))


def _failed(path: KeyPath, leaf: object, kind: type[Exception], status: str, text: str) -> Outcome:
    # Where the ranks agree on the leaf, its own path has the keys as they are.
    where = leaf.id if isinstance(leaf, SpreadPair) and status in ("values", "replicas") else path
    failure = ErrorMeta(kind, text, id=where, status=status)
    return Outcome(Finding(path, status, text), Problem.of(failure, structural=status == "ranks"))


def _shares(pieces: dict[int, Piece]) -> dict[int, Share]:
    return {rank: piece.share for rank, piece in pieces.items() if piece.share}


def _named(ranks: Iterable[int]) -> str:
    numbers = list(ranks)
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
