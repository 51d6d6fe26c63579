"""The causes of spread tensors. Every rank runs the same search, and each of its questions is an exchange."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

import torch.distributed as dist

from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Guess, Misfits, Operands
from tensorclose._base.cause import Cause
from tensorclose._base.indices import Box, Index, line
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.search import BY_VALUE, causes_of_values
from tensorclose._collective.exchange import Exchange
from tensorclose._collective.folding import Outcome
from tensorclose._collective.spread import Block, SpreadPair
from tensorclose._metrics.metrics import Metrics

T = TypeVar("T")


def causes_of_spread(pair: SpreadPair, outcome: Outcome, exchange: Exchange) -> tuple[Cause, ...]:
    """The causes that need no element from another place. Every rank must call, inside `together`."""
    assert outcome.finding.metrics is not None
    if pair.needs_transfer:
        # A fault can reach the others only in an exchange, so none may be pending when values are sent.
        exchange.gather(None)
    blocks = pair.blocks(outcome.drifting)
    # Each element is asked about once, in the replica that the metrics are from.
    own = blocks if dist.get_rank() in outcome.counted else []
    return causes_of_values(_SpreadEvidence(pair, outcome.finding.metrics, own, exchange), BY_VALUE)


class _SpreadEvidence(Evidence):
    """Evidence that adds up the answers for the blocks of all ranks."""

    can_be_copied = False

    def __init__(self, pair: SpreadPair, metrics: Metrics, blocks: list[Block], exchange: Exchange) -> None:
        # No back end, so that any question that is not answered below fails and does not gather.
        super().__init__(Operands(pair.actual, pair.expected), None, pair.measured_criteria, metrics)  # type: ignore[arg-type]
        self._blocks, self._exchange = blocks, exchange

    def _ask(self, question: Callable[[Evidence], T]) -> list[T]:
        return self._gathered([question(self._about(block.operands)) for block in self._blocks])

    def _about(self, operands: Operands) -> Evidence:
        return Evidence(operands, backend_for(operands), self.criteria, Metrics())

    def _gathered(self, answers: list[T]) -> list[T]:
        return [answer for of_rank in self._exchange.gather(answers).values() for answer in of_rank]

    def test(self, guesses: Sequence[Guess], swapped: bool = False) -> list[Misfits]:
        answers = self._ask(lambda block: block.test(guesses, swapped))
        return [reduce(Misfits.plus, of_guess) for of_guess in zip(*answers, strict=True)]

    def thinned(self) -> None:
        return None

    def counts_above(self, sizes: Sequence[float]) -> list[int]:
        return list(map(sum, zip(*self._ask(lambda block: block.counts_above(sizes)), strict=True)))

    def sample(self, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        runs = [
            (box[dim].start, self._about(part).sample((0,) * len(start), dim, part.shape[dim]))
            for part, box in self._inside(line(start, dim, count))
        ]
        return [pair for _, run in sorted(self._gathered(runs), key=lambda run: run[0]) for pair in run]

    def mismatches_in(self, box: Box) -> int:
        return sum(self._gathered([self._about(part).mismatches_in(()) for part, _ in self._inside(box)]))

    def _inside(self, box: Box) -> list[Block]:
        """The parts of this rank's blocks that lie in a box of the full tensors. It may have steps."""
        parts = []
        for operands, held in self._blocks:
            cuts = tuple(map(_overlap, box, held))
            if all((part := operands.inside(cuts)).shape):
                parts.append(Block(part, held))
        return parts


def _overlap(cut: slice, held: slice) -> slice:
    """The coordinates of `cut` that lie in `held`, counted from the start of `held`."""
    start, stop, step = cut.indices(held.stop)
    first = start - held.start
    return slice(first if first >= 0 else first % step, max(stop - held.start, 0), step)
