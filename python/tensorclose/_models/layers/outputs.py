"""Compares each output of a running model with what was recorded for the other side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tensorclose._base.contents import holds_arrays
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_array
from tensorclose._base.named import Named
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._base.vocabulary import SIDES, Status
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.masking import MaskedJudge, Verdicts
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.recordings import FIRST_CALL, Partners, Recording
from tensorclose._models.walk import OUTPUT, LayerWalk, check_values_compared
from tensorclose._pairing.by_value import paired_by_value
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import listed
from tensorclose._walk.option_walk import Unmatched
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True


@dataclass
class Output:
    """One output on its way to a verdict."""

    # Its leaves, until they are judged.
    ends: list[Step]
    # Expected's name for it, under which the baseline has it too.
    name: str
    verdicts: Verdicts | None = None


class Twins(NamedTuple):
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
        self.judge = MaskedJudge(options)
        self.outputs: list[Output] = []
        self._actual_paths: dict[KeyPath, KeyPath] = {}
        # What has no namesake, each with the place that it would take among the outputs.
        self._lonely: list[tuple[int, Named]] = []

    def add(self, call: Call, value: object, keeps_lonely: bool = False) -> Output | None:
        """Find the partners of a call's output. With `keeps_lonely`, what has none can be paired by value."""
        partners, lonely = self._recording.take(call.name, value)
        if self._options.ignores_call(call):
            return None
        lonely = [leaf for leaf in lonely if not self._options.ignores_within(leaf.path)]
        ends = [end for each in partners for end in self._ends_of(each, each.live.path)]
        # A mapping may lack the model's own output, but not a part of it.
        if call == ROOT and (unmatched := self._unmatched_in_root(lonely, bool(partners))):
            ends, lonely = [*ends, *unmatched], []
        self._lonely += [
            (len(self.outputs), leaf if keeps_lonely else leaf._replace(value=None)) for leaf in lonely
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
            self._actual_paths[path] = own_path
        return list(self._walk.ends([Node(actual.value, expected.value, path)]))

    def _own_path(self, path: KeyPath) -> KeyPath:
        if not (self._is_actual_live and self._own_names):
            return path
        call = Call.named(path[0])
        return call._replace(label=self._own_names.get(call.label, call.label)).name, *path[1:]

    def _unmatched_in_root(self, lonely: list[Named], has_partners: bool) -> list[Step]:
        left = self._recording.left
        names = [name for name in left if name.partition(".")[0] == OUTPUT]
        recorded = [Named(tuple(name.split(".", 1)), left.pop(name).value) for name in names]
        if not (has_partners or recorded):
            return []
        statuses = (Status.EXTRA, Status.MISSING) if self._is_actual_live else (Status.MISSING, Status.EXTRA)
        return [
            Unmatched(leaf.path, status, leaf.value)
            for leaves, status in zip((lonely, recorded), statuses, strict=True)
            for leaf in leaves
            if holds_arrays(leaf.value) and not self._options.ignores_within(leaf.path)
        ]

    def twins_in(self, output: Output) -> list[Twins]:
        """The arrays of an output that is not judged yet."""
        nodes = [end for end in output.ends if isinstance(end, Node)]
        order = slice(None, None, 1 if self._is_actual_live else -1)
        return [
            Twins(node.path, *(node.actual, node.expected)[order])
            for node in nodes
            if is_array(node.actual) and is_array(node.expected)
        ]

    def settle(self, output: Output) -> list[Finding]:
        """Judge an output, and let go of its values."""
        if output.verdicts is None:
            output.verdicts, output.ends = self.judge.verdicts(output.ends), []
        return self.judge.chosen(output.verdicts)

    def pair_by_value(self) -> None:
        """Give the outputs that have no namesake the partners that hold about the same."""
        left, names = self._recording.left, self._left_in_recording()
        matches = paired_by_value(
            [_first_array_in(leaf.value) for _, leaf in self._lonely],
            [_first_array_in(left[name].value) for name in names],
        )
        # From the end, so that the places before it stay as they are.
        for one, other, _ in sorted(matches, reverse=True):
            place, live = self._lonely.pop(one)
            recorded = left.pop(names[other])
            path = (dotted(recorded.path[:1]), *recorded.path[1:]) if self._is_actual_live else live.path
            self.outputs.insert(place, Output(self._ends_of(Partners(live, recorded), path), path[0]))
        self._lonely = [(place, leaf._replace(value=None)) for place, leaf in self._lonely]

    def _left_in_recording(self) -> list[str]:
        return [
            name
            for name, leaf in self._recording.left.items()
            if not (self._options.ignores_call(Call.named(name)) or self._options.ignores_within(leaf.path))
        ]

    def first_failure(self) -> Finding | None:
        """The first among the outputs that are judged so far."""
        judged = (output.verdicts.if_all_fit for output in self.outputs if output.verdicts)
        return next((each for findings in judged for each in findings if not each.is_close), None)

    def findings(self) -> list[Finding]:
        for output in self.outputs:
            self.settle(output)
        self.judge.check_applied()
        return [self._with_actual_path(each) for output in self.outputs for each in self.settle(output)]

    def check_compared(self, findings: list[Finding]) -> None:
        """Refuse to pass two sides of which no value was compared."""
        live, recorded = [leaf.name for _, leaf in self._lonely], self._left_in_recording()
        if not findings and (live or recorded):
            actual, expected = (listed(names) or "nothing" for names in self._by_side(live, recorded))
            problem = (
                f"No output has the same name on both sides. Actual has {actual}, and expected {expected}."
            )
            raise ErrorMeta(ValueError, f"{problem} With rename, you can say which belong together.")
        check_values_compared(findings, self._options)

    def _by_side(self, live: list[str], recorded: list[str]) -> tuple[list[str], list[str]]:
        return (live, recorded) if self._is_actual_live else (recorded, live)

    def _with_actual_path(self, finding: Finding) -> Finding:
        finding = self._walk.with_actual_path(finding)
        for length in range(len(finding.path), 0, -1) if self._actual_paths else ():
            if (own := self._actual_paths.get(finding.path[:length])) is not None:
                return finding._replace(actual_path=(*own, *(finding.actual_path or finding.path)[length:]))
        return finding

    def remarks(self) -> Iterator[str]:
        yield from self._walk.remarks
        yield from self.judge.remarks()
        lonely = self._by_side([leaf.name for _, leaf in self._lonely], self._left_in_recording())
        for side, names in zip(SIDES, lonely, strict=True):
            if names := [*self._walk.one_sided[side], *names]:
                yield f"Not compared, since only {side} gave it: {listed(names)}"

    def clear(self) -> None:
        """Let go of all values. A traceback would keep them."""
        self._recording.left.clear()
        self._lonely.clear()
        self.outputs.clear()


def _first_array_in(output: object) -> object:
    return next(filter(is_array, (leaf.value for leaf in Flattener(opens_objects=True).leaves(output))), None)
