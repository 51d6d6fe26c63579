"""The walk over a module's output."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._errors import ErrorMeta, Path
from tensorclose._libraries import is_tensor
from tensorclose._option_walk import ReportWalk
from tensorclose._options import Options
from tensorclose._pairs.base import Pair
from tensorclose._paths import dotted
from tensorclose._walk import Node, Step

__tracebackhide__ = True

# The name of the models' own output. It has brackets, since a submodule may well be called "output".
OUTPUT = "(output)"


class LayerOptions(Options):
    def matches(self, path: Path, glob: str) -> bool:
        # A glob such as "*output*" is meant for submodules.
        hidden = path[0] == OUTPUT and not glob.startswith(OUTPUT)
        return super().matches(("", *path[1:]) if hidden else path, glob)


class LayerWalk(ReportWalk):
    may_ignore_all = True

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

    def pair(self, node: Node) -> Pair | ErrorMeta:
        if not self.settings.checks["check_dtype"]:
            node = node._replace(actual=_dequantized(node.actual), expected=_dequantized(node.expected))
        return super().pair(node)


def _dequantized(value: object) -> object:
    return value.dequantize() if is_tensor(value) and value.is_quantized else value
