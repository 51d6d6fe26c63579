"""From the pieces of all ranks to the one outcome of a leaf. Every rank computes the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import SIDES, Status
from tensorclose._collective.exchange import named
from tensorclose._collective.merged import MergedPair
from tensorclose._collective.pieces import Piece, path_of
from tensorclose._collective.spread import Share, SpreadPair
from tensorclose._engine.judge import Wanted, judge
from tensorclose._metrics.wide import Wide
from tensorclose._reports.finding import Finding
from tensorclose._reports.hints import hint_holds, without_hint
from tensorclose._walk.walk import Leaf

# Both by rank.
Pieces = Mapping[int, Piece]
Shares = Mapping[int, Share]


class Outcome(NamedTuple):
    finding: Finding
    # Such a failure comes before any mismatch in values, and `msg` does not replace its text.
    is_structural: bool = False
    is_array: bool = False
    # For spread tensors: the ranks whose shares the metrics add up, and the sides whose replicas differ.
    counted: Sequence[int] = ()
    drifting: Sequence[str] = ()


def needs_transfers(pieces: Pieces, ranks: Sequence[int]) -> bool:
    """Whether values must be sent, and every rank is known to be ready for that."""
    shares = _shares(pieces)
    is_needed = any(share.needs_transfer for share in shares.values()) or bool(drifting_sides(pieces))
    return is_needed and len(shares) == len(ranks) and not _disagreement(pieces, ranks, ())


def drifting_sides(pieces: Pieces) -> list[str]:
    """The sides of which some replicas differ in their bits."""
    seen: dict[tuple[str, object, object], set[bytes]] = defaultdict(set)
    for share in _shares(pieces).values():
        for side, replica in share.replicas.items():
            seen[side, share.mesh, replica.shard].add(replica.fingerprint)
    return sorted({side for (side, _, _), fingerprints in seen.items() if len(fingerprints) > 1})


def fold(pieces: Pieces, ranks: Sequence[int], leaf: Leaf | None, wanted: Wanted) -> Outcome:
    """The outcome of a leaf. `leaf` is this rank's own, if it has one."""
    rank = min(pieces, key=lambda rank: _urgency(pieces[rank]))
    finding = pieces[rank].finding
    # Some keys travel as strings. Where every rank has the leaf, each can put its own keys back.
    if leaf is not None and len(pieces) == len(ranks):
        path = path_of(leaf)
        finding = finding._replace(path=path + finding.path[len(path) :])
    outcome = Outcome(finding, is_array=all(piece.is_array for piece in pieces.values()))
    disagreement = _disagreement(pieces, ranks, finding.path)
    # One rank's finding speaks for all, but its hint may not.
    if disagreement or not hint_holds(each.finding for each in pieces.values() if not each.finding.is_close):
        finding = without_hint(finding)
    if isinstance(leaf, SpreadPair) and len(_shares(pieces)) == len(ranks) and not disagreement:
        values, counted = _of_values(_shares(pieces), leaf, wanted)
        outcome = outcome._replace(finding=values, counted=counted, drifting=drifting_sides(pieces))
        # A leaf that fails by its dtype has metrics too.
        finding = finding._replace(metrics=values.metrics, shape=values.shape)
    # A rank's own failure comes before a disagreement, of which it is the likely reason.
    if not finding.is_close:
        alike = [other for other in pieces if _wording(pieces[other]) == _wording(pieces[rank])]
        if len(alike) < len(ranks):
            finding = finding.with_remarks(f"This happened on {named(alike)}.")
        outcome = outcome._replace(finding=finding, is_structural=pieces[rank].is_structural)
    elif disagreement:
        outcome = outcome._replace(finding=Finding.of(disagreement, finding.path), is_structural=True)
    return outcome


def _urgency(piece: Piece) -> tuple[bool, ...]:
    """A key by which failures sort first, and of those the gravest. That one speaks for all ranks."""
    finding = piece.finding
    is_invalid = finding.status is Status.INVALID
    return finding.is_close, not is_invalid, not piece.is_structural, finding.is_mismatch


def _wording(piece: Piece) -> tuple[Status, str]:
    return piece.finding.status, piece.finding.detail


def _disagreement(pieces: Pieces, ranks: Sequence[int], path: KeyPath) -> ErrorMeta | None:
    """The failure of ranks that were not asked for the same comparison."""

    def failure(problem: str) -> ErrorMeta:
        return ErrorMeta(AssertionError, problem, id=path, status=Status.RANKS)

    if absent := [rank for rank in ranks if rank not in pieces]:
        return failure(f"The ranks compare different items: this one is absent on {named(absent)}.")
    signatures = {rank: piece.signature for rank, piece in pieces.items()}
    if problem := dispute(signatures, "the type, shape, dtype, placements, options or meta device"):
        return failure(problem)
    shares = _shares(pieces)
    for mesh in _meshes(shares):
        if outside := [rank for rank in mesh if rank not in pieces]:
            problem = f"The mesh includes {named(outside)}, but the collective group does not."
            return ErrorMeta(ValueError, problem, id=path)
        if others := [rank for rank in mesh if rank not in shares or shares[rank].mesh != mesh]:
            return failure(f"The mesh {list(mesh)} is not that of {named(others)}.")
        plain = {rank: share.plain for rank, share in shares.items() if share.mesh == mesh}
        if problem := dispute(plain, "the values of the plain tensor"):
            return failure(problem)
    return None


def dispute(digests: Mapping[int, bytes | None], subject: str) -> str | None:
    """The sentence about the ranks whose digest is not that of the first; None if there are none."""
    first = min(digests, default=0)
    others = [rank for rank, digest in digests.items() if digest != digests[first]]
    return f"Rank {first} disagrees with {named(others)} about {subject}." if others else None


def _of_values(shares: Shares, pair: SpreadPair, wanted: Wanted) -> tuple[Finding, list[int]]:
    """The finding for the values, and the ranks that it has counted. The tensor of each mesh must pass."""
    if problem := _drift(shares):
        failure = ErrorMeta(AssertionError, problem, id=path_of(pair), status=Status.REPLICAS)
        return Finding.of(failure, failure.id), []
    meshes, passed = _meshes(shares), []
    for mesh in meshes:
        # The replica with the most mismatches need not be the one with the greatest error.
        for badness in (_count, _norm):
            counted = _worst_replicas({rank: shares[rank] for rank in mesh}, badness)
            finding = judge(MergedPair(pair, (shares[rank] for rank in counted)), wanted)
            if not finding.is_close:
                remark = f"This happened on the mesh of {named(mesh)}."
                return finding.with_remarks(remark) if len(meshes) > 1 else finding, counted
            passed.append((finding, counted))
            if len(counted) == len(mesh):
                break
    return passed[0]


def _drift(shares: Shares) -> str | None:
    """The sentence about replicas that are not close to the first of their shard."""
    for side in SIDES:
        if drifted := [rank for rank, share in shares.items() if side in share.drifted]:
            firsts = sorted({_first_holder(shares, rank, side) for rank in drifted})
            return f"The replicas of {side} have drifted: {named(drifted)} against {named(firsts)}."
    return None


def _first_holder(shares: Shares, rank: int, side: str) -> int:
    shard = shares[rank].replicas[side].shard
    return next(other for other in shares[rank].mesh if shares[other].replicas[side].shard == shard)


def _worst_replicas(shares: Shares, badness: Callable[[Share], Any]) -> list[int]:
    """For each shard in order, the rank that has its worst replica."""
    worst: dict[tuple[int, ...], int] = {}
    for rank in sorted(shares, key=lambda rank: badness(shares[rank]), reverse=True):
        worst.setdefault(shares[rank].shard, rank)
    return [worst[shard] for shard in sorted(worst)]


def _count(share: Share) -> tuple[int, int, float]:
    if share.metrics:
        return share.metrics.nonfinite_mismatches, share.metrics.mismatches, _norm(share)
    return 0, share.summary.mismatches if share.summary else 0, 0


def _norm(share: Share) -> float:
    return share.metrics.sums.squared_error.root().over(Wide(1.0)) if share.metrics else 0


def _shares(pieces: Pieces) -> Shares:
    return {rank: piece.share for rank, piece in pieces.items() if piece.share}


def _meshes(shares: Shares) -> list[tuple[int, ...]]:
    return list(dict.fromkeys(share.mesh for share in shares.values()))
