"""Runs a function forward and backward, on its own copy of the arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
import torch.utils.deterministic

from tensorclose._backends.torch_ops import for_torch
from tensorclose._base.contents import ArraySearch, keyed_items
from tensorclose._base.paths import KeyPath
from tensorclose._models.copies import have_the_same_bits, snapshot
from tensorclose._models.inputs import Conversion, Inputs, copied_inputs
from tensorclose._models.state import state_kept
from tensorclose._models.walk import OUTPUT
from tensorclose._options.options import Options

__tracebackhide__ = True

GRADIENT, INPUT = "(gradient)", "(input)"
Tensors = dict[KeyPath, torch.Tensor]


class Run(NamedTuple):
    # By `OUTPUT`, `GRADIENT` and `INPUT`. The last has the inputs that the reference writes to.
    results: dict[str, Any]
    # The other inputs that this run has changed, by the path of their argument.
    mutated: Tensors
    # The arguments that it gave no gradient. In `results` they have zeros.
    without_gradient: list[KeyPath]


class Runner:
    """Gives each run the same arguments, random state and upstream gradients. The reference runs first."""

    def __init__(self, inputs: Inputs, wants_gradients: bool, options: Options) -> None:
        self._inputs, self._options = inputs, options
        self.originals = _tensors_of(inputs)
        self._wants_gradients = wants_gradients and any(
            each.requires_grad for each in self.originals.values()
        )
        self._upstream: Tensors = {}
        self._written_by_reference: list[KeyPath] | None = None

    @property
    def compares_gradients(self) -> bool:
        return bool(self._upstream)

    def run(self, function: Callable[..., Any], convert: Conversion | None = None) -> Run:
        """The results of one call. If the arguments go through `convert`, no mutation is sought."""
        args, kwargs = inputs = copied_inputs(self._inputs, convert or (lambda tensor: tensor))
        own = _tensors_of(inputs)
        leaves = {path: tensor for path, tensor in own.items() if tensor.requires_grad}
        is_reference = self._written_by_reference is None
        with state_kept(function, inputs), torch.set_grad_enabled(self._wants_gradients):
            output = function(*args, **kwargs)
            # A backward pass may use the output's memory for its own ends.
            results: dict[str, Any] = {OUTPUT: snapshot(output)}
            outputs = {path: each for path, each in _tensors_by_path(output) if each.requires_grad}
            if is_reference and self._wants_gradients:
                self._upstream = self._drawn_for(outputs)
            gradients = self._backward(outputs, leaves) if self._upstream else {}

        changed = [
            path
            for path in ([] if convert else own)
            if not have_the_same_bits(own[path], self.originals[path])
        ]
        if self._written_by_reference is None:
            self._written_by_reference = changed
        written = self._written_by_reference
        zeros = {path: torch.zeros_like(leaves[path]) for path, each in gradients.items() if each is None}
        results[GRADIENT] = _nested(gradients | zeros)
        results[INPUT] = _nested({path: own[path].detach() for path in written})
        return Run(results, {path: own[path].detach() for path in changed if path not in written}, [*zeros])

    def _drawn_for(self, outputs: Tensors) -> Tensors:
        """A random gradient for each output. Ones would hide a backward pass that ignores it."""
        generator, mask, drawn = torch.Generator().manual_seed(0), self._options.mask, {}
        for path, output in outputs.items():
            if any(self._options.ignores((OUTPUT, *path[:length])) for length in range(len(path) + 1)):
                continue
            dtype = torch.complex64 if output.is_complex() else torch.float32
            values = torch.randn(output.shape, generator=generator, dtype=dtype, device="cpu")
            drawn[path] = (values if mask is None else values * for_torch(mask).cpu()).to(output.dtype)
        return drawn

    def _backward(self, outputs: Tensors, leaves: Tensors) -> dict[KeyPath, torch.Tensor | None]:
        # An output of another shape fails anyway.
        paths = [
            path
            for path, each in self._upstream.items()
            if path in outputs and outputs[path].shape == each.shape
        ]
        if not paths:
            return dict.fromkeys(leaves)
        # Copied, since some kernels write into the upstream gradient.
        upstream = [self._upstream[path].to(outputs[path], copy=True) for path in paths]
        found = torch.autograd.grad(
            [outputs[path] for path in paths], [*leaves.values()], upstream, allow_unused=True
        )
        # A later run may reuse a gradient's memory.
        return {
            path: None if each is None else each.to_dense().clone()
            for path, each in zip(leaves, found, strict=True)
        }


@contextmanager
def filling_empty_memory() -> Iterator[None]:
    """A context in which `torch.empty` gives NaN, or the greatest integer.

    Otherwise it often gives a freed block that still holds the right answer.
    """
    settings: Any = torch.utils.deterministic
    with ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*[dD]eterministic")
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        undo.callback(setattr, settings, "fill_uninitialized_memory", settings.fill_uninitialized_memory)
        torch.set_deterministic_debug_mode("warn")
        settings.fill_uninitialized_memory = True
        yield


def _tensors_of(inputs: Inputs) -> Tensors:
    """The tensors among the arguments. A path starts with an argument's position or name."""
    args, kwargs = inputs
    return dict(_tensors_by_path(dict([*enumerate(args), *kwargs.items()])))


def _tensors_by_path(value: object) -> Iterator[tuple[KeyPath, torch.Tensor]]:
    arrays = ArraySearch()
    # Each container is kept, or another could take its id.
    opened: dict[int, object] = {}
    pending: list[tuple[KeyPath, object]] = [((), value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, torch.Tensor):
            yield path, value
        elif id(value) not in opened and arrays.finds_in(value):
            opened[id(value)] = value
            items = keyed_items(value, arrays, opens_objects=True)
            pending += [((*path, key), item) for key, item in reversed(items)]


def _nested(by_path: Mapping[KeyPath, object]) -> dict[Any, Any]:
    """Dicts in dicts, in which each value stands at its path."""
    root: dict[Any, Any] = {}
    for (*keys, last), value in by_path.items():
        inner = root
        for key in keys:
            inner = inner.setdefault(key, {})
        inner[last] = value
    return root
