"""Replaces a function as soon as its module is imported.

Importing the module ourselves would cost a NumPy suite the seconds that torch takes, and would come before
a conftest could set the environment variables that these libraries read.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Function = Callable[..., None]


class Patch(MetaPathFinder):
    """`homes` are the modules that offer the function. The first imports the others."""

    def __init__(self, homes: Sequence[str], name: str, wrap: Callable[[Function], Function]) -> None:
        self._homes, self._name, self._wrap = homes, name, wrap
        self._originals: list[tuple[ModuleType, object]] = []

    def apply(self) -> None:
        if sys.modules.get(self._homes[0]):
            self._replace()
        else:
            sys.meta_path.insert(0, self)

    def undo(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self._originals:
            module, original = self._originals.pop()
            setattr(module, self._name, original)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != self._homes[0]:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) and spec.loader:
                spec.loader = _Afterwards(spec.loader, self._replace)
                return spec
        return None

    def _replace(self) -> None:
        # A suite may have put a stand-in for the library into `sys.modules`.
        original: Any = getattr(sys.modules[self._homes[0]], self._name, None)
        if original is None:
            return
        replacement = self._wrap(original)
        # Where pickle looks for it.
        replacement.__module__ = self._homes[0]
        for module in map(sys.modules.get, self._homes):
            if module and getattr(module, self._name, None) is original:
                self._originals.append((module, original))
                setattr(module, self._name, replacement)


class _Afterwards(Loader):
    """Runs the module by its own loader, and then a callback."""

    def __init__(self, loader: Loader, callback: Callable[[], None]) -> None:
        self._loader, self._callback = loader, callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._callback()
