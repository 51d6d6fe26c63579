"""The exchanges that give every leaf of a collective call its outcome.

1. Each rank walks the whole structure and compares its own shards. It catches every error.
2. The ranks exchange what they found, once for the whole call.
3. Only for a leaf on which that shows them to agree do they send values: to bring Partial or differing
   placements together, or to look into replicas whose fingerprints differ. Then they exchange once more.
4. Every rank folds the same pieces in the same way.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import subscripts
from tensorclose._base.vocabulary import Status
from tensorclose._collective.digests import fingerprint, signature_of_call
from tensorclose._collective.evidence import causes_of_spread
from tensorclose._collective.exchange import Exchange
from tensorclose._collective.folding import Outcome, dispute, drifting_sides, fold, needs_transfers
from tensorclose._collective.pieces import (
    Piece,
    path_of,
    piece_after_transfers,
    piece_of,
    piece_of_error,
    portable,
)
from tensorclose._collective.spread import SpreadPair, choose_collective_pair
from tensorclose._engine.assertion import about_keys
from tensorclose._engine.judge import Wanted
from tensorclose._engine.unmatched_keys import findings_of_keys
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import OptionWalk, ReportWalk, Unmatched
from tensorclose._walk.walk import Leaf, Node

__tracebackhide__ = True

# Ranks know a leaf by its path as text. This name is for the piece about the call as a whole.
_CALL = "call"


class _Record(NamedTuple):
    """All that a rank sends in one exchange."""

    pieces: dict[str, Piece]
    mask: bytes | None = None


class Call:
    """One rank's side of a collective call. Every rank must call the same methods."""

    def __init__(self, group: Any) -> None:
        self.exchange = Exchange(group)
        self._leaves: dict[str, Leaf] = {}

    def judge(self, root: Node, keywords: Mapping[str, Any], wanted: Wanted) -> dict[str, Outcome]:
        """The outcome of each leaf by its name, in the order of the first rank that has it."""
        try:
            record = self._inspect(root, Options(**keywords), wanted)
        except Exception as error:
            record = _Record({_CALL: piece_of_error(error)})
        outcomes = self._outcomes(record, wanted)
        of_call = outcomes.pop(_CALL)
        # That the ranks disagree needs no item of its own where a leaf has said so.
        said = {Status.CLOSE, *(outcome.finding.status for outcome in outcomes.values())}
        return outcomes if of_call.finding.status in said else outcomes | {_CALL: of_call}

    def measured(self, failed: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """The same failures, with metrics for those of arrays. That takes the shards that passed, too."""
        wanted, outcomes = Wanted.ALL_METRICS, dict(failed)
        own = {name: piece_of(self._leaves[name], wanted) for name in failed if failed[name].is_array}
        for name, outcome in self._outcomes(_Record(own), wanted).items():
            finding, verdict = outcome.finding, failed[name].finding
            if finding.status is Status.INVALID:
                raise RuntimeError(finding.detail)
            if finding.status is verdict.status:
                outcomes[name] = outcome._replace(finding=finding._replace(remarks=verdict.remarks))
        return outcomes

    def explained(self, name: str, outcome: Outcome) -> Finding:
        """The finding with its causes. One about plain arrays has come with them already."""
        finding = outcome.finding
        if finding.is_close or not (outcome.counted and finding.metrics):
            return finding
        pair = cast(SpreadPair, self._leaves[name])
        return finding._replace(causes=causes_of_spread(pair, outcome, self.exchange))

    def _inspect(self, root: Node, options: Options, wanted: Wanted) -> _Record:
        walk = (OptionWalk if wanted is Wanted.VERDICT else ReportWalk)(options, choose_collective_pair)
        leaves = self._leaves
        for leaf in walk.leaves(root.actual, root.expected):
            name = subscripts(path_of(leaf))
            # Keys that are tensors can print alike.
            leaves[f"{name} {len(leaves)}" if name in leaves else name] = leaf
        walk.check_compared(len(leaves))

        if fault := next((leaf for leaf in leaves.values() if isinstance(leaf, ErrorMeta)), None):
            fault.notes += about_keys(fault, [root], options)
        pieces = {name: piece_of(leaf, wanted) for name, leaf in leaves.items()}
        if keys := {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Unmatched)}:
            for name, finding in zip(keys, findings_of_keys(list(keys.values())), strict=True):
                pieces[name] = pieces[name]._replace(finding=portable(finding))
        pieces = {
            name: each._replace(finding=walk.actual_paths.applied_to(each.finding))
            for name, each in pieces.items()
        }
        pieces[_CALL] = Piece(Finding((), Status.CLOSE), signature_of_call(options, wanted))
        return _Record(pieces, None if options.mask is None else fingerprint(options.mask))

    def _outcomes(self, own: _Record, wanted: Wanted) -> dict[str, Outcome]:
        pieces, ranks = self._exchanged(own), self.exchange.ranks
        completed = {
            name: piece_after_transfers(
                own.pieces[name], cast(SpreadPair, self._leaves[name]), wanted, drifting_sides(by_rank)
            )
            for name, by_rank in pieces.items()
            if needs_transfers(by_rank, ranks)
        }
        if completed:
            pieces |= self._exchanged(_Record(completed))
        return {
            name: fold(by_rank, ranks, self._leaves.get(name), wanted) for name, by_rank in pieces.items()
        }

    def _exchanged(self, own: _Record) -> dict[str, dict[int, Piece]]:
        """For each leaf, the piece of each rank that has it."""
        records = self.exchange.gather(own)
        if problem := dispute({rank: each.mask for rank, each in records.items() if each.mask}, "the mask"):
            raise ValueError(problem)
        pieces: dict[str, dict[int, Piece]] = {}
        for rank, record in records.items():
            for name, piece in record.pieces.items():
                pieces.setdefault(name, {})[rank] = piece
        return pieces
