"""Runs a function forward and backward, on its own copy of the arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
import torch.utils.deterministic
from torch.autograd.graph import GradientEdge, get_gradient_edge

from tensorclose._arrays.kinds import Array
from tensorclose._base.paths import KeyPath
from tensorclose._models.copies import have_the_same_bits, snapshot
from tensorclose._models.inputs import Conversion, Inputs, copied_inputs
from tensorclose._models.state import state_kept
from tensorclose._models.upstream import (
    Tensors,
    arrays_by_path,
    differentiable_among,
    drawn_for,
    is_float,
    sent_back,
)
from tensorclose._models.walk import ARGUMENT, OUTPUT
from tensorclose._options.masks import fitted_mask
from tensorclose._options.options import Options
from tensorclose._reports.finding import GRADIENT

__tracebackhide__ = True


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
        self._wants_gradients = wants_gradients and bool(differentiable_among(self.originals))
        self._upstream: Tensors = {}
        self._written_by_reference: list[KeyPath] = []
        self._has_run = False

    @torch.inference_mode(False)
    def run(self, function: Callable[..., Any], convert: Conversion | None = None) -> Run:
        """The results of one call. The arguments go through `convert`, if there is one."""
        args, kwargs = inputs = copied_inputs(self._inputs, convert or (lambda tensor: tensor))
        is_reference, self._has_run = not self._has_run, True
        differentiable = differentiable_among(_arrays_of(inputs))
        zeros = {
            path: torch.zeros_like(each) for path, each in differentiable.items() if self._wants_gradients
        }
        with state_kept(function, inputs) as has_drawn, torch.set_grad_enabled(self._wants_gradients):
            # Taken now, since an operator that works in place moves a tensor on in the graph.
            edges = {path: get_gradient_edge(differentiable[path]) for path in zeros}
            output = function(*args, **kwargs)
            # A backward pass may use the output's memory for its own ends.
            results: dict[str, Any] = {OUTPUT: snapshot(output)}
            outputs = {path: each for path, each in arrays_by_path(output) if is_float(each)}
            if is_reference and self._wants_gradients:
                self._upstream = drawn_for(outputs, self._options, self._mask_for)
            try:
                gradients = self._backward(differentiable_among(outputs), edges)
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

    def _mask_for(self, path: KeyPath, output: torch.Tensor) -> Array | None:
        mask = self._options.mask
        return None if mask is None else fitted_mask(mask, output, output, path)

    def _backward(
        self, outputs: Tensors, edges: Mapping[KeyPath, GradientEdge]
    ) -> dict[KeyPath, torch.Tensor | None]:
        """The gradient at each edge; nothing if no output has one."""
        found = sent_back(self._upstream, outputs, [*edges.values()])
        return dict(zip(edges, found, strict=True)) if found else {}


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


def _arrays_of(inputs: Inputs) -> dict[KeyPath, object]:
    """The arrays among the arguments. A path starts with an argument's position or name."""
    args, kwargs = inputs
    return dict(arrays_by_path(dict([*enumerate(args), *kwargs.items()])))


def _nested(by_path: Mapping[KeyPath, object]) -> dict[Any, Any]:
    """Dicts in dicts, in which each value stands at its path."""
    root: dict[Any, Any] = {}
    for (*keys, last), value in by_path.items():
        inner = root
        for key in keys:
            inner = inner.setdefault(key, {})
        inner[last] = value
    return root
