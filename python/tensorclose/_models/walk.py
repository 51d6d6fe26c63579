"""The walk over a module's output."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._base.libraries import is_tensor
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._options.globs import Globs
from tensorclose._options.options import Options
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Leaf, Node, Step

__tracebackhide__ = True

# The name of the models' own output. It has brackets, since a submodule may well be called "output".
OUTPUT = "(output)"


class LayerOptions(Options):
    def matching(self, globs: Globs, path: KeyPath) -> list[str]:
        if path[0] != OUTPUT:
            return super().matching(globs, path)
        # A glob such as "*output*" is meant for submodules, so only one that spells out the name sees it.
        by_name = {glob for glob in super().matching(globs, path) if glob.startswith(OUTPUT)}
        others = {glob for glob in super().matching(globs, ("", *path[1:])) if not glob.startswith(OUTPUT)}
        return sorted(by_name | others, key=globs.patterns.index)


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
