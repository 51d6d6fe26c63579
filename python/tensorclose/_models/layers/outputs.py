"""Compares each output of a running model with what was recorded for the other side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_array
from tensorclose._base.named import Named
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._base.vocabulary import SIDES, Status
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.masking import MaskScope, Verdicts
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.recordings import FIRST_CALL, Partners, Recording, holds_values
from tensorclose._models.walk import OUTPUT, LayerWalk, check_values_compared
from tensorclose._pairing.by_value import paired_by_value
from tensorclose._reports.actual_paths import ActualPaths
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import listed
from tensorclose._walk.option_walk import Unmatched
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True


@dataclass
class Output:
    """One output on its way to a verdict."""

    # They are kept until they are judged.
    leaves: list[Step]
    # Expected's name for it, under which the baseline has it too.
    name: str
    verdicts: Verdicts | None = None


class ComparedArrays(NamedTuple):
    """Two arrays that are compared."""

    path: KeyPath
    live: object
    recorded: object


class OutputComparison:
    def __init__(
        self, recording: Recording, options: LayerOptions, live_side: str, own_names: Mapping[str, str]
    ) -> None:
        """`live_side` is the side that runs, and `own_names` has its names where a label is another."""
        self._recording, self._options, self._own_names = recording, options, own_names
        self._is_actual_live = live_side == "actual"
        self._walk = LayerWalk(options)
        self.masking = MaskScope(options)
        self.outputs: list[Output] = []
        self._actual_paths = ActualPaths()
        # What has no namesake, each with the place that it would take among the outputs.
        self._unpaired: list[tuple[int, Named]] = []

    def add(self, call: Call, value: object, keeps_unpaired: bool = False) -> Output | None:
        """Find the partners of a call's output. With `keeps_unpaired`, the rest can be paired by value."""
        partners, unpaired = self._recording.take(call.name, value)
        if self._options.ignores_call(call):
            return None
        unpaired = [leaf for leaf in unpaired if not self._options.ignores_within(leaf.path)]
        ends = [end for each in partners for end in self._ends_of(each, each.live.path)]
        # A mapping may lack the model's own output, but not a part of it.
        if call == ROOT and (unmatched := self._unmatched_in_root(unpaired, bool(partners))):
            ends, unpaired = [*ends, *unmatched], []
        self._unpaired += [
            (len(self.outputs), leaf if keeps_unpaired else leaf._replace(value=None)) for leaf in unpaired
        ]
        if not ends:
            return None
        self.outputs.append(output := Output(ends, call.name))
        return output

    def _ends_of(self, partners: Partners, path: KeyPath) -> list[Step]:
        if self._options.ignores_within(path[:-1]):
            return []
        actual, expected = partners if self._is_actual_live else partners[::-1]
        own_path = self._own_path(actual.path)
        if dotted(own_path).replace(f"{FIRST_CALL}.", ".") != dotted(path):
            self._actual_paths.add(path, own_path)
        return list(self._walk.ends([Node(actual.value, expected.value, path)]))

    def _own_path(self, path: KeyPath) -> KeyPath:
        if not (self._is_actual_live and self._own_names):
            return path
        call = Call.named(path[0])
        return call._replace(label=self._own_names.get(call.label, call.label)).name, *path[1:]

    def _unmatched_in_root(self, unpaired: list[Named], has_partners: bool) -> list[Step]:
        untaken = self._recording.untaken
        names = [name for name in untaken if name.partition(".")[0] == OUTPUT]
        recorded = [Named(tuple(name.split(".", 1)), untaken.pop(name).value) for name in names]
        if not (has_partners or recorded):
            return []
        statuses = (Status.EXTRA, Status.MISSING) if self._is_actual_live else (Status.MISSING, Status.EXTRA)
        return [
            Unmatched(leaf.path, status, leaf.value)
            for leaves, status in zip((unpaired, recorded), statuses, strict=True)
            for leaf in leaves
            if holds_values(leaf.value) and not self._options.ignores_within(leaf.path)
        ]

    def arrays_in(self, output: Output) -> list[ComparedArrays]:
        """The arrays of an output that is not judged yet."""
        nodes = [end for end in output.leaves if isinstance(end, Node)]
        order = slice(None, None, 1 if self._is_actual_live else -1)
        return [
            ComparedArrays(node.path, *(node.actual, node.expected)[order])
            for node in nodes
            if is_array(node.actual) and is_array(node.expected)
        ]

    def settle(self, output: Output) -> list[Finding]:
        """Judge an output, and let go of its values."""
        if output.verdicts is None:
            output.verdicts, output.leaves = self.masking.verdicts(output.leaves), []
        return self.masking.chosen(output.verdicts)

    def pair_by_value(self) -> None:
        """Give the outputs that have no namesake the partners that hold about the same."""
        untaken, names = self._recording.untaken, self._untaken_names()
        matches = paired_by_value(
            [_first_array_in(leaf.value) for _, leaf in self._unpaired],
            [_first_array_in(untaken[name].value) for name in names],
        )
        # From the end, so that the places before it stay as they are.
        for one, other, _ in sorted(matches, reverse=True):
            place, live = self._unpaired.pop(one)
            recorded = untaken.pop(names[other])
            path = (dotted(recorded.path[:1]), *recorded.path[1:]) if self._is_actual_live else live.path
            self.outputs.insert(place, Output(self._ends_of(Partners(live, recorded), path), path[0]))
        self._unpaired = [(place, leaf._replace(value=None)) for place, leaf in self._unpaired]

    def _untaken_names(self) -> list[str]:
        return [
            name
            for name, leaf in self._recording.untaken.items()
            if not (self._options.ignores_call(Call.named(name)) or self._options.ignores_within(leaf.path))
        ]

    def first_failure(self) -> Finding | None:
        """The first among the outputs that are judged so far."""
        judged = (output.verdicts.if_all_fit for output in self.outputs if output.verdicts)
        return next((each for findings in judged for each in findings if not each.is_close), None)

    def findings(self) -> list[Finding]:
        for output in self.outputs:
            self.settle(output)
        self.masking.check_applied()
        settled = (each for output in self.outputs for each in self.settle(output))
        return [self._actual_paths.applied_to(self._walk.actual_paths.applied_to(each)) for each in settled]

    def check_compared(self, findings: list[Finding]) -> None:
        """Refuse to pass two sides of which no value was compared."""
        live, recorded = [leaf.name for _, leaf in self._unpaired], self._untaken_names()
        if not findings and (live or recorded):
            actual, expected = (listed(names) or "nothing" for names in self._by_side(live, recorded))
            problem = (
                f"No output has the same name on both sides. Actual has {actual}, and expected {expected}."
            )
            raise ErrorMeta(ValueError, f"{problem} With rename, you can say which belong together.")
        check_values_compared(findings, self._options)

    def _by_side(self, live: list[str], recorded: list[str]) -> tuple[list[str], list[str]]:
        return (live, recorded) if self._is_actual_live else (recorded, live)

    def remarks(self) -> Iterator[str]:
        yield from self._walk.remarks
        yield from self.masking.remarks()
        unpaired = self._by_side([leaf.name for _, leaf in self._unpaired], self._untaken_names())
        for side, names in zip(SIDES, unpaired, strict=True):
            if names := [*self._walk.one_sided[side], *names]:
                yield f"Not compared, since only {side} gave it: {listed(names)}"

    def clear(self) -> None:
        """Let go of all values. A traceback would keep them."""
        self._recording.untaken.clear()
        self._unpaired.clear()
        self.outputs.clear()


def _first_array_in(output: object) -> object:
    return next(filter(is_array, (leaf.value for leaf in Flattener(opens_objects=True).leaves(output))), None)
