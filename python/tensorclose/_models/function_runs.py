"""Runs a function forward and backward, on its own copy of the arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeGuard

import torch
import torch.utils.deterministic
from torch.autograd.graph import GradientEdge, get_gradient_edge

from tensorclose._backends.torch_ops import for_torch
from tensorclose._base.contents import ArraySearch, is_numeric_array, keyed_items
from tensorclose._base.paths import KeyPath
from tensorclose._models.copies import have_the_same_bits, snapshot
from tensorclose._models.inputs import Conversion, Inputs, copied_inputs
from tensorclose._models.state import state_kept
from tensorclose._models.walk import ARGUMENT, GRADIENT, OUTPUT
from tensorclose._options.masks import fitted_mask
from tensorclose._options.options import Options

__tracebackhide__ = True

# No seed that a test would choose, or the upstream gradient would equal the test's own random input.
_UPSTREAM_SEED = 0x7C10_5E3D
Tensors = dict[KeyPath, torch.Tensor]


class Run(NamedTuple):
    # By `OUTPUT`, `GRADIENT` and `ARGUMENT`. The last has the arrays that the reference writes to or adds.
    results: dict[str, Any]
    # The other arrays among the arguments that this run has changed or added; None for one that it removed.
    mutated: dict[KeyPath, object]
    # The arguments that it gave no gradient. In `results` they have zeros.
    without_gradient: list[KeyPath]
    is_differentiable: bool
    has_drawn_random_numbers: bool


class Runner:
    """Gives each run the same arguments, random state and upstream gradients. The reference runs first."""

    def __init__(self, inputs: Inputs, wants_gradients: bool, options: Options) -> None:
        self._inputs, self._options = inputs, options
        self.originals = _arrays_of(inputs)
        self._wants_gradients = wants_gradients and bool(_differentiable(self.originals))
        self._upstream: Tensors = {}
        self._written_by_reference: list[KeyPath] = []
        self._has_run = False

    @torch.inference_mode(False)
    def run(self, function: Callable[..., Any], convert: Conversion | None = None) -> Run:
        """The results of one call. The arguments go through `convert`, if there is one."""
        args, kwargs = inputs = copied_inputs(self._inputs, convert or (lambda tensor: tensor))
        is_reference, self._has_run = not self._has_run, True
        differentiable = _differentiable(_arrays_of(inputs))
        zeros = {
            path: torch.zeros_like(each) for path, each in differentiable.items() if self._wants_gradients
        }
        with state_kept(function, inputs) as has_drawn, torch.set_grad_enabled(self._wants_gradients):
            # Taken now, since an operator that works in place moves a tensor on in the graph.
            edges = {path: get_gradient_edge(differentiable[path]) for path in zeros}
            output = function(*args, **kwargs)
            # A backward pass may use the output's memory for its own ends.
            results: dict[str, Any] = {OUTPUT: snapshot(output)}
            outputs = {path: each for path, each in _arrays_by_path(output) if is_float(each)}
            if is_reference and self._wants_gradients:
                self._upstream = self._drawn_for(outputs)
            try:
                gradients = self._backward(_differentiable(outputs), edges)
            except RuntimeError as error:
                # autograd refuses a tensor that has changed since it was saved. That change is the finding.
                is_refusal = "modified by an inplace operation" in str(error) and not is_reference
                if not (is_refusal and self._mutated(_arrays_of(inputs))):
                    raise
                gradients = dict(zeros)
            has_drawn_random_numbers = has_drawn()

        arrays = _arrays_of(inputs)
        if is_reference:
            self._written_by_reference = list(self._mutated(arrays))
        given = {path: each for path, each in gradients.items() if each is not None}
        results[GRADIENT] = _nested(zeros | given)
        results[ARGUMENT] = _nested(
            {path: arrays[path] for path in self._written_by_reference if path in arrays}
        )
        mutated = {} if convert else self._mutated(arrays)
        return Run(results, mutated, [*zeros.keys() - given], bool(gradients), has_drawn_random_numbers)

    def _mutated(self, arrays: Mapping[KeyPath, object]) -> dict[KeyPath, object]:
        """The arrays that differ from the caller's, but for those that the reference changes too."""
        written = set(self._written_by_reference)
        return {
            path: arrays.get(path)
            for path in {**self.originals, **arrays}
            if path not in written and not have_the_same_bits(arrays.get(path), self.originals.get(path))
        }

    def _drawn_for(self, outputs: Tensors) -> Tensors:
        """A random gradient for each output. Ones would hide a backward pass that ignores it."""
        generator, mask, drawn = torch.Generator().manual_seed(_UPSTREAM_SEED), self._options.mask, {}
        for path, output in outputs.items():
            if self._options.ignores_within((OUTPUT, *path)):
                continue
            dtype = torch.complex64 if output.is_complex() else torch.float32
            values = torch.randn(output.shape, generator=generator, dtype=dtype, device="cpu")
            if (
                mask is not None
                and (fitted := fitted_mask(mask, output, output, (OUTPUT, *path))) is not None
            ):
                values *= for_torch(fitted).cpu()
            drawn[path] = values.to(output.dtype)
        return drawn

    def _backward(
        self, outputs: Tensors, edges: Mapping[KeyPath, GradientEdge]
    ) -> dict[KeyPath, torch.Tensor | None]:
        """The gradient at each edge; nothing if no output has one."""
        # An output of another shape fails anyway.
        paths = [
            path
            for path, each in self._upstream.items()
            if path in outputs and outputs[path].shape == each.shape
        ]
        if not paths:
            return {}
        # Copied, since some kernels write into the upstream gradient.
        upstream = [self._upstream[path].to(outputs[path], copy=True) for path in paths]
        found = torch.autograd.grad(
            [outputs[path] for path in paths], [*edges.values()], upstream, allow_unused=True
        )
        # A later run may reuse a gradient's memory.
        return {
            path: None if each is None else each.to_dense().clone()
            for path, each in zip(edges, found, strict=True)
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


def is_float(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _differentiable(arrays: Mapping[KeyPath, object]) -> Tensors:
    return {path: each for path, each in arrays.items() if is_float(each) and each.requires_grad}


def _arrays_of(inputs: Inputs) -> dict[KeyPath, object]:
    """The arrays among the arguments. A path starts with an argument's position or name."""
    args, kwargs = inputs
    return dict(_arrays_by_path(dict([*enumerate(args), *kwargs.items()])))


def _arrays_by_path(value: object) -> Iterator[tuple[KeyPath, object]]:
    arrays = ArraySearch(is_numeric_array)
    # Each container is kept, or another could take its id.
    opened: dict[int, object] = {}
    pending: list[tuple[KeyPath, object]] = [((), value)]
    while pending:
        path, value = pending.pop()
        if is_numeric_array(value):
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
