"""The paths of what a model or a function gives, and the walk over a module's output."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_tensor
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._options.baselines import Leniency
from tensorclose._options.globs import Globs
from tensorclose._options.options import Options
from tensorclose._reports.finding import GRADIENT, Finding
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Leaf, Node, Step

__tracebackhide__ = True

# What the path of a result starts with. They have brackets, since a submodule may well be called "output".
OUTPUT, ARGUMENT = "(output)", "(argument)"
_GROUPS = OUTPUT, GRADIENT, ARGUMENT
# Marks an argument in the path of a model's gradient.
INPUT = "(input)"
# These options describe the outputs, and mean nothing for a gradient or an argument.
FOR_OUTPUTS_ONLY = ("mask", "max_kl", "min_top1")


class ResultOptions(Options):
    # A module among the results is a cache, and all its attributes count.
    compares_modules_by_state = False

    def matching(self, globs: Globs, path: KeyPath) -> list[str]:
        if not path or (group := path[0]) not in _GROUPS:
            return super().matching(globs, path)
        # A glob such as "*output*" is for the caller's names, so only one that spells out a group sees it.
        by_name = {glob for glob in super().matching(globs, path) if glob.startswith(group)}
        others = {glob for glob in super().matching(globs, ("", *path[1:])) if not glob.startswith(group)}
        return sorted(by_name | others, key=globs.patterns.index)


class GradientOptions(ResultOptions):
    leniency = Leniency(may_cancel=True)


def check_values_compared(findings: Sequence[Finding], options: Options) -> None:
    """Refuse to pass two runs in which no value was compared."""
    if all(finding.is_close and not finding.metrics for finding in findings):
        cause = f"ignore={options.ignore.patterns} leaves" if options.ignore else "The outputs hold"
        raise ErrorMeta(ValueError, f"{cause} no values to compare.")


class LayerWalk(ReportWalk):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.one_sided: dict[str, list[str]] = {"actual": [], "expected": []}

    def open(self, node: Node) -> Iterator[Step] | None:
        # Such as the weights that only one implementation of attention returns.
        optional = node.path[0] != OUTPUT and len(node.path) > 1
        if optional and (node.actual is None) != (node.expected is None) and not self.ignores(node.path):
            self.one_sided["expected" if node.actual is None else "actual"].append(dotted(node.path))
            return iter(())
        return super().open(node)

    def pair(self, node: Node) -> Leaf:
        if not self.options.check_dtype:
            node = node._replace(actual=_dequantized(node.actual), expected=_dequantized(node.expected))
        return super().pair(node)


def _dequantized(value: object) -> object:
    return value.dequantize() if is_tensor(value) and value.is_quantized else value
