"""Under `rename` or `match`, gives the outputs of a kernel the names that its reference has for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorclose._base.flattener import Flattener
from tensorclose._base.named import leaves_by_name
from tensorclose._base.paths import UNNAMED, KeyPath, dotted
from tensorclose._models.walk import OUTPUT
from tensorclose._options.options import Options
from tensorclose._pairing.partners import Pairing
from tensorclose._reports.actual_paths import ActualPaths

__tracebackhide__ = True

Function = Callable[..., Any]


class RenamedOutputs:
    """Makes both functions return a flat dict or one leaf, so that partners get the same gradient."""

    def __init__(self, options: Options) -> None:
        self._options = options.replaced(ignore=None)
        # The reference's name for each of the kernel's paths. The first run decides for all.
        self._names: dict[KeyPath, str] | None = None
        self.remarks: list[str] = []
        self.actual_paths = ActualPaths()

    def of_reference(self, function: Function) -> Function:
        def flat(*args: Any, **kwargs: Any) -> object:
            return self._flat(function(*args, **kwargs), {})

        return flat

    def of_kernel(self, function: Function, reference: object) -> Function:
        """`reference` is the flat output of the reference."""

        def renamed(*args: Any, **kwargs: Any) -> object:
            output = function(*args, **kwargs)
            if self._names is None:
                pairing = Pairing(output, reference, self._options)
                self._names = {
                    leaf.path: dotted(path) if path else UNNAMED for path, leaf, _ in pairing.partners if leaf
                }
                self.remarks = pairing.remarks
                for own, name in self._names.items():
                    if own not in ((), (name,)):
                        self.actual_paths.add((OUTPUT, name), (OUTPUT, *own))
            return self._flat(output, self._names)

        return renamed

    def _flat(self, output: object, names: dict[KeyPath, str]) -> object:
        leaves = Flattener(not self._options.strict).leaves(output)
        renamed = (leaf._replace(path=(names.get(leaf.path, leaf.name),)) for leaf in leaves)
        flat = {name: leaf.value for name, leaf in leaves_by_name("the output", renamed).items()}
        return flat[UNNAMED] if flat.keys() == {UNNAMED} else flat
