"""One verdict for all ranks.

1. Each rank walks the whole structure and compares its own shards. It catches every error.
2. The ranks exchange what they found, once for the whole call.
3. Only if that shows that they agree on a leaf do they communicate about it: to bring Partial or differing
   placements together, or to look into replicas whose hashes differ. Then they exchange once more.
4. Every rank folds the same records in the same way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from tensorclose._base.errors import ErrorMeta, Message
from tensorclose._base.paths import subscripts, without_arrays
from tensorclose._collective.folding import Outcome, Piece, Problem, drifting_sides, fold, may_communicate
from tensorclose._collective.pieces import SpreadPair, choose_collective_pair, signature
from tensorclose._options.options import Options
from tensorclose._pairs.base import Pair
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import headline, names
from tensorclose._walk.option_walk import OptionWalk, ReportWalk

__tracebackhide__ = True


def first_failure_of_all_ranks(
    actual: object, expected: object, keywords: dict[str, Any], group: Any, msg: Message
) -> tuple[ErrorMeta | None, Message]:
    outcomes = _judge(actual, expected, keywords, group, measuring=False)
    failed = [(outcome.problem, outcome.finding) for outcome in outcomes if outcome.problem]
    if not failed:
        return None, None
    # As on one rank, a fault in the structure comes before any mismatch in values. It also comes
    # before a disagreement among the ranks, of which it is the likely reason.
    problem, _ = min(failed, key=lambda entry: (not entry[0].structural, entry[0].status == "ranks"))
    notes = list(problem.notes)
    if len(outcomes) > 1 and not problem.structural:
        findings = [finding for _, finding in failed]
        notes.insert(0, f"{headline(findings, len(outcomes), 'item')}: {names(findings)}")
    failure = ErrorMeta(problem.type, problem.text, notes=() if isinstance(msg, str) else notes)
    return failure, None if problem.structural else msg


def findings_of_all_ranks(
    actual: object, expected: object, keywords: dict[str, Any], group: Any
) -> list[Finding]:
    outcomes = _judge(actual, expected, keywords, group, measuring=True)
    for outcome in outcomes:
        if outcome.problem and outcome.problem.is_fatal:
            raise ErrorMeta(
                outcome.problem.type, outcome.problem.text, notes=outcome.problem.notes
            ).to_error()
    return [outcome.finding for outcome in outcomes]


def _judge(
    actual: object, expected: object, keywords: dict[str, Any], group: Any, measuring: bool
) -> list[Outcome]:
    leaves: dict[str, Pair | ErrorMeta] = {}
    try:
        walk = (ReportWalk if measuring else OptionWalk)(Options(**keywords), choose_collective_pair)
        for leaf in walk.leaves(actual, expected):
            path = leaf.id if isinstance(leaf, ErrorMeta) else leaf._location
            key = subscripts(without_arrays(path))
            # Keys that are tensors can print alike.
            leaves[f"{key} {len(leaves)}" if key in leaves else key] = leaf
        own = {key: _first_piece(leaf, measuring) for key, leaf in leaves.items()}
    except Exception as error:
        own = {"call": Piece((), b"", Problem.of(error, structural=True, invalid=True))}

    pieces = _exchange(own, group)
    ranks = dist.get_process_group_ranks(group)
    if pending := [key for key, by_rank in pieces.items() if may_communicate(by_rank, ranks)]:
        second = {
            key: _second_piece(leaves[key], own[key], measuring, drifting_sides(pieces[key]))
            for key in pending
        }
        pieces |= _exchange(second, group)
    return [fold(by_rank, ranks, leaves.get(key)) for key, by_rank in pieces.items()]


def _exchange(own: dict[str, Piece], group: Any) -> dict[str, dict[int, Piece]]:
    """For each leaf, in the order of the first rank that has it, the piece of each rank."""
    records: list[Any] = [None] * dist.get_world_size(group)
    # This puts its buffers on the device that the group's back end needs.
    dist.all_gather_object(records, (dist.get_rank(), own), group)
    pieces: dict[str, dict[int, Piece]] = {}
    for rank, record in records:
        for key, piece in record.items():
            pieces.setdefault(key, {})[rank] = piece
    return pieces


def _first_piece(leaf: Pair | ErrorMeta, measuring: bool) -> Piece:
    path = leaf.id if isinstance(leaf, ErrorMeta) else leaf._location
    piece = Piece(
        tuple(key if type(key) in (str, int) else str(key) for key in without_arrays(path)), signature(leaf)
    )
    if isinstance(leaf, ErrorMeta):
        return piece._replace(problem=Problem.of(leaf, structural=True))
    return _guarded(piece, lambda: _inspected(leaf, piece, measuring))


def _inspected(pair: Pair, piece: Piece, measuring: bool) -> Piece:
    if not isinstance(pair, SpreadPair):
        if measuring:
            return piece._replace(finding=examine(pair)._replace(path=piece.path))
        failure = failure_of(pair)
        return piece._replace(problem=None if failure is None else Problem.of(failure))
    if difference := pair.difference():
        attribute, text = difference
        failure = ErrorMeta(AssertionError, text, id=pair.id, status=attribute.removesuffix("()"))
        piece = piece._replace(problem=Problem.of(failure))
        # A wrong dtype still gets its metrics.
        if not (measuring and attribute == "dtype" and pair.lie_alike):
            return piece
    return piece._replace(share=pair.first_share(measuring), lie_alike=pair.lie_alike)


def _second_piece(pair: Any, piece: Piece, measuring: bool, drifting: list[bool]) -> Piece:
    return _guarded(piece, lambda: piece._replace(share=pair.second_share(piece.share, measuring, drifting)))


def _guarded(piece: Piece, work: Callable[[], Piece]) -> Piece:
    try:
        return work()
    except Exception as error:
        return piece._replace(problem=Problem.of(error, structural=True, invalid=True))
