"""Gives each submodule the numbers that its twin drew from torch's generators, whatever came before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch

from tensorclose._models.layers.calls import Call
from tensorclose._models.layers.running import Visit
from tensorclose._models.state import RandomStates, are_same_states, random_states, set_random_states


class _Span(NamedTuple):
    before: RandomStates
    after: RandomStates


class Draws:
    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._devices = set(devices)
        self._spans: dict[Call, _Span] = {}
        self._latest = random_states(self._devices)

    def noting(self, visit: Visit) -> Iterator[None]:
        """The watcher for the twin's run."""
        before = self._now()
        yield
        self._spans[visit.call] = _Span(before, self._now())

    def repeating(self, visit: Visit) -> Iterator[None]:
        """The watcher for the other runs. A call that draws on neither side may come at another time."""
        span = self._spans.get(visit.call)
        has_twin_drawn = span is not None and span.before is not span.after
        if span and has_twin_drawn:
            set_random_states(span.before)
        before = self._now()
        yield
        if span and (has_twin_drawn or self._now() is not before):
            set_random_states(span.after)

    def _now(self) -> RandomStates:
        """The current states: the same object, as long as nothing is drawn."""
        if not are_same_states(states := random_states(self._devices), self._latest):
            self._latest = states
        return self._latest
