"""What release 0.1.0 promised, through the public API alone.

A later release may add names, keyword arguments, attributes and JSON keys. All else here must stay as it is.
"""

import dataclasses
import importlib
import inspect
import json
import subprocess
import sys
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import entry_points
from operator import attrgetter

import numpy as np
import pytest
import torch
from torch import nn, tensor

import tensorclose
import tensorclose.numpy
from tensorclose import assert_close, assert_equal, compare, compare_modules, pairs, shapes

NAN, INF = float("nan"), float("inf")
ROW = torch.arange(1.0, 5)
GRID = (torch.arange(1.0, 65) ** 2).reshape(8, 8)


def block(text):
    """A line that begins with `...` continues the one before."""
    return textwrap.dedent(text).strip("\n ").replace("\n...", "")


def changed(values, index, value):
    values = values.clone()
    values[index] = value
    return values


@pytest.fixture(autouse=True)
def notes_are_on(monkeypatch):
    monkeypatch.delenv("TENSORCLOSE_NOTES", raising=False)


# Names and signatures

CHECKS = """allow_subclasses=True, rtol=None, atol=None, equal_nan=False, check_device=True, check_dtype=True,
    check_layout=True, check_stride=False"""
CONTAINERS = "sequence_types=(Sequence,), mapping_types=(Mapping,)"
SIGNATURES = {
    "tensorclose": f"""
        Cause(kind, text)
        Item(path, status, stats, causes)
        Report
        Stats(numel, mismatches, nonfinite_mismatches, max_abs, max_abs_index, max_rel, max_rel_index,
            max_ulps, rel_l2, cosine, snr_db, passing_atol, region, worst, histogram, mismatch_map)
        __version__
        assert_allclose(actual, expected, rtol=None, atol=None, equal_nan=True, msg='')
        assert_close(actual, expected, *, {CHECKS}, msg=None)
        assert_equal(actual, expected)
        compare(actual, expected, *, {CHECKS}, msg=None)
        compare_modules(actual, expected, args, kwargs=None)
    """,
    "tensorclose.numpy": """
        assert_allclose(actual, desired, rtol=1e-7, atol=0, equal_nan=True, err_msg='', verbose=True, *,
            strict=False)
    """,
    "tensorclose.pairs": f"""
        BooleanPair(actual, expected, *, id=(), **others)
        ErrorMeta(type, msg, *, id=(), notes=(), status='')
        NonePair(actual, expected, **others)
        NumberPair(actual, expected, *, id=(), rtol=None, atol=None, equal_nan=False, check_dtype=False,
            **others)
        ObjectPair(actual, expected, *, id=(), **others)
        Pair(actual, expected, *, id=(), **others)
        TensorLikePair(actual, expected, *, id=(), {CHECKS}, **others)
        UnsupportedInputs
        default_tolerances(*inputs, dtype_precisions=None)
        get_tolerances(*inputs, rtol, atol, id=())
        make_scalar_mismatch_msg(actual, expected, *, rtol, atol, identifier=None)
        make_tensor_mismatch_msg(actual, expected, matches, *, rtol, atol, identifier=None)
        not_close_error_metas(actual, expected, *, pair_types=(ObjectPair,), {CONTAINERS}, **others)
        originate_pairs(actual, expected, *, pair_types, {CONTAINERS}, id=(), **others)
    """,
    "tensorclose.shapes": """
        NumToTensor(a)
        ShapeError
        _batch_norm_with_update(input, weight=None, bias=None, running_mean=None, running_var=None,
            momentum=0.1, eps=1e-05)
        _convolution(input, weight, bias=None, stride=1, padding=0, dilation=1, transposed=False,
            output_padding=0, groups=1, benchmark=False, deterministic=False, cudnn_enabled=True,
            allow_tf32=True)
        _native_batch_norm_legit(input, weight=None, bias=None, running_mean=None, running_var=None,
            training=True, momentum=0.1, eps=1e-05)
        _no_grad_embedding_renorm_(weight, input=(0,), max_norm=1.0, norm_type=2.0)
        _shape_as_tensor(input)
        adaptive_avg_pool2d(input, output_size)
        add_(input, other, alpha=1)
        addmm(input, mat1, mat2, *, beta=1, alpha=1)
        arange(start=None, end=None, step=1, *, dtype=None, layout=None, device=None, pin_memory=None)
        argmax(input, dim=None, keepdim=False)
        batch_norm(input, weight=None, bias=None, running_mean=None, running_var=None, training=True,
            momentum=0.1, eps=1e-05, cudnn_enabled=True)
        bmm(input, mat2)
        bounds(name, /, *args, **kwargs)
        broadcast(*shapes)
        cat(tensors, dim=0)
        contiguous(input, *, memory_format=None)
        conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
        conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
        conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
        conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1,
            dilation=1)
        convolution(input, weight, bias=None, stride=1, padding=0, dilation=1, transposed=False,
            output_padding=0, groups=1)
        convolution_backward(grad_output, input, weight, bias_sizes=None, stride=1, padding=0, dilation=1,
            transposed=False, output_padding=0, groups=1, output_mask=(True, True, True))
        cross_entropy_loss(input, target, weight=None, reduction=1, ignore_index=-100, label_smoothing=0.0)
        dequantize(input)
        dot(input, tensor)
        dropout(input, p=0.5, train=True)
        embedding(weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False)
        embedding_renorm_(input, indices=(0,), max_norm=1.0, norm_type=2.0)
        expand(input, size, *, implicit=False)
        expand_as(input, other)
        flatten(input, start_dim=0, end_dim=-1)
        index_select(input, dim, index)
        infer(name, /, *args, **kwargs)
        layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05, cudnn_enable=True)
        lerp(input, end, weight)
        linear(input, weight, bias=None)
        matmul(input, other)
        max(input, dim=None, keepdim=False)
        max_pool2d(input, kernel_size, stride=(), padding=0, dilation=1, ceil_mode=False)
        max_pool2d_with_indices(input, kernel_size, stride=(), padding=0, dilation=1, ceil_mode=False)
        mean(input, dim=None, keepdim=False, *, dtype=None)
        mm(input, mat2)
        movedim(input, source, destination)
        mv(input, vec)
        native_batch_norm(input, weight=None, bias=None, running_mean=None, running_var=None, training=True,
            momentum=0.1, eps=1e-05)
        native_layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)
        nll_loss_forward(input, target, weight=None, reduction=1, ignore_index=-100)
        operators()
        permute(input, dims)
        quantize_per_tensor(input, scale=1.0, zero_point=0, dtype=None)
        quantized_add(qa, qb, scale=1.0, zero_point=0)
        register(name, rule=None, *, bounded=False, replace=False)
        rsub(input, other, alpha=1)
        select(input, dim, index=0)
        slice(input, dim=0, start=None, end=None, step=1)
        softmax(input, dim=-1, dtype=None)
        squeeze(input, dim=None)
        stack(tensors, dim=0)
        sum(input, dim=None, keepdim=False, *, dtype=None)
        t(input)
        to(input, dtype=None, non_blocking=False, copy=False, memory_format=None)
        topk(input, k, dim=-1, largest=True, sorted=True)
        transpose(input, dim0, dim1)
        unsqueeze(input, dim)
        upsample_nearest2d(input, output_size=None, scale_factors=None)
        view(input, size)
        where(condition, input, other)
        zeros(size, *, dtype=None, layout=None, device=None, pin_memory=None)
    """,
}
OPERATORS = """
    _batch_norm_with_update _convolution _native_batch_norm_legit _native_batch_norm_legit.no_stats
    _no_grad_embedding_renorm_ _shape_as_tensor adaptive_avg_pool2d add_.Tensor addmm arange arange.start
    arange.start_step argmax batch_norm bmm cat contiguous conv1d conv2d conv3d conv_transpose2d.input
    convolution convolution_backward cross_entropy_loss dequantize.self dot dropout embedding
    embedding_renorm_ expand expand_as flatten.using_ints index_select layer_norm lerp.Tensor linear matmul
    max.dim max_pool2d max_pool2d_with_indices mean mean.dim mm movedim.intlist mv native_batch_norm
    native_layer_norm nll_loss_forward nonzero permute quantize_per_tensor quantize_per_tensor.tensor_qparams
    rsub.Tensor select.int slice.Tensor softmax.int squeeze squeeze.dim squeeze.dims stack sum sum.dim_IntList
    t to.dtype topk transpose.int unsqueeze upsample_nearest2d.vec view where.ScalarSelf zeros
    prim::NumToTensor.Scalar prim::NumToTensor.bool quantized::add
"""
# What a subclass may call or override, as it may in torch.
HOOKS = {
    "Pair": """
        compare(self)
        extra_repr(self)
        _check_inputs_isinstance(*inputs, cls)
        _fail(self, type, msg, *, id=())
        _inputs_not_supported()
    """,
    "BooleanPair": """
        _process_inputs(self, actual, expected, *, id)
        _supported_types
        _to_bool(self, bool_like, *, id)
    """,
    "NumberPair": """
        _process_inputs(self, actual, expected, *, id)
        _supported_types
        _to_number(self, number_like, *, id)
    """,
    "TensorLikePair": """
        _check_supported(self, tensor, *, id)
        _compare_attributes(self, actual, expected)
        _compare_quantized_values(self, actual, expected, *, rtol, atol, equal_nan)
        _compare_regular_values_close(self, actual, expected, *, rtol, atol, equal_nan, identifier=None)
        _compare_regular_values_equal(self, actual, expected, *, equal_nan=False, identifier=None)
        _compare_sparse_compressed_values(self, actual, expected, *, rtol, atol, equal_nan)
        _compare_sparse_coo_values(self, actual, expected, *, rtol, atol, equal_nan)
        _compare_values(self, actual, expected)
        _equalize_attributes(self, actual, expected)
        _process_inputs(self, actual, expected, *, id, allow_subclasses)
        _to_tensor(self, tensor_like)
    """,
    "ErrorMeta": """
        detached(self)
        to_error(self, msg=None)
    """,
}


def entries(table):
    """Yields each name, with its parameters if it has any. An entry goes on until its bracket closes."""
    entry = ""
    for line in table.strip().splitlines():
        entry += line.strip()
        if entry.count("(") == entry.count(")"):
            name, _, parameters = entry.partition("(")
            yield name, parameters.removesuffix(")") if parameters else None
            entry = ""


def outline(function):
    """The name of `*args` or `**kwargs` is nothing that a caller can use."""
    return [
        (
            each.kind,
            None if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) else name,
            repr(each.default),
        )
        for name, each in inspect.signature(function).parameters.items()
    ]


def check_signature(function, parameters):
    scope = {"Sequence": Sequence, "Mapping": Mapping, "ObjectPair": pairs.ObjectPair}
    released, now = outline(eval(f"lambda {parameters}: None", scope)), outline(function)
    assert [each for each in now if each in released] == released, function
    positional = [each for each in released if each[0] <= inspect.Parameter.VAR_POSITIONAL]
    assert now[: len(positional)] == positional, function
    required = [
        name for _, name, default in set(now) - set(released) if default == repr(inspect.Parameter.empty)
    ]
    assert not any(required), function


@pytest.mark.parametrize("path", SIGNATURES)
def test_names_and_signatures(path):
    module = importlib.import_module(path)
    for name, parameters in entries(SIGNATURES[path]):
        assert name in module.__all__
        assert name in dir(module)
        value = getattr(module, name)
        if parameters is not None:
            check_signature(value, parameters)


@pytest.mark.parametrize("owner", HOOKS)
def test_methods_of_pairs(owner):
    for name, parameters in entries(HOOKS[owner]):
        method = getattr(getattr(pairs, owner), name)
        if parameters is not None:
            check_signature(method, parameters)


def test_attributes_of_pairs():
    checks = "check_device check_dtype check_layout check_stride"
    for kind, value, names, values in [
        (pairs.NonePair, None, "actual expected id", (None, None, ("w",))),
        (pairs.ObjectPair, "a", "actual expected id", ("a", "a", ("w",))),
        (pairs.BooleanPair, np.True_, "actual expected", (True, True)),
        (
            pairs.NumberPair,
            1.0,
            "actual id rtol atol equal_nan check_dtype",
            (1, ("w",), 1e-7, 1e-7, False, False),
        ),
        (pairs.TensorLikePair, ROW, "actual id rtol atol equal_nan", (ROW, ("w",), 1.3e-6, 1e-5, False)),
        (pairs.TensorLikePair, ROW, checks, (True, True, True, False)),
    ]:
        [pair] = pairs.originate_pairs({"w": value}, {"w": value}, pair_types=[kind])
        assert isinstance(pair, pairs.Pair)
        assert attrgetter(*names.split())(pair) == values
        assert pair.compare() is None
    assert repr(pairs.ObjectPair(1, 2)) == "ObjectPair(\n    id=(),\n    actual=1,\n    expected=2,\n)"


def test_a_pair_of_ones_own():
    class Promoted(pairs.TensorLikePair):
        def _compare_values(self, actual, expected):
            self._fail(ValueError, f"{actual.dtype}, {expected.dtype}")

    sides = [np.ones(2, np.float32)], [np.ones(2)]
    [failure] = pairs.not_close_error_metas(
        *sides, pair_types=(pairs.NumberPair, Promoted), check_dtype=False
    )
    assert isinstance(failure, pairs.ErrorMeta)
    assert (failure.type, failure.msg, failure.id) == (ValueError, "torch.float64, torch.float64", (0,))
    assert (failure.notes, failure.status) == ([], "")
    assert str(failure.to_error()) == "torch.float64, torch.float64\n\nThe failure occurred for item [0]"
    with pytest.raises(pairs.UnsupportedInputs):
        Promoted(ROW, "a")


@pytest.mark.parametrize(
    ("dtypes", "tolerances"),
    [
        ("bfloat16", (1.6e-2, 1e-5)),
        ("float16 complex32", (1e-3, 1e-5)),
        ("float32 complex64 qint8 quint8 qint32", (1.3e-6, 1e-5)),
        ("float64 complex128", (1e-7, 1e-7)),
        ("int64 uint8 bool float8_e5m2", (0, 0)),
    ],
)
def test_default_tolerances(dtypes, tolerances):
    for dtype in map(partial(getattr, torch), dtypes.split()):
        assert (
            pairs.default_tolerances(dtype) == pairs.get_tolerances(dtype, rtol=None, atol=None) == tolerances
        )


def test_shapes():
    released = {name if "::" in name else f"aten::{name}" for name in OPERATORS.split()}
    assert released <= set(shapes.operators())
    assert shapes.infer("aten::topk", (8, 1000), 5) == shapes.topk((8, 1000), 5) == ((8, 5), (8, 5))
    assert shapes.bounds("nonzero", (2, 3)) == ((0, 2), (6, 2))
    assert issubclass(shapes.ShapeError, ValueError)


# Options


@pytest.mark.parametrize(
    ("actual", "expected", "options"),
    [
        (ROW + 1, ROW, {"rtol": 1, "atol": 0}),
        (ROW + 1, ROW, {"rtol": 0, "atol": 1}),
        (ROW * NAN, ROW * NAN, {"equal_nan": True}),
        (ROW.to("meta"), ROW, {"check_device": False}),
        (ROW.double(), ROW, {"check_dtype": False}),
        (ROW.to_sparse(), ROW, {"check_layout": False}),
        (ROW.numpy(), ROW, {"strict": False}),
        (ROW + 2**-15, ROW, {"max_ulps": 256}),
        (ROW * 1.25, ROW, {"max_rel_l2": 0.3}),
        (ROW * NAN, ROW * NAN, {"bitwise": True}),
        (changed(ROW, 0, 9), ROW, {"max_mismatches": 1}),
        (changed(ROW, 0, 9), ROW, {"max_mismatch_ratio": 0.25}),
        (changed(ROW, 0, 9), ROW, {"mask": ROW > 1}),
        ({"w": ROW + 1}, {"w": ROW}, {"tolerances": {"w*": (0, 1), torch.float32: (0, 0)}}),
        (ROW + 1, ROW, {"tolerances": {torch.float32: (0, 1)}}),
        ({"w": ROW, "b": [1]}, {"w": ROW}, {"ignore": "b.*", "collective": False}),
    ],
)
def test_an_option_turns_a_failure_into_a_pass(actual, expected, options):
    assert not compare(actual, expected, strict=True)
    assert compare(actual, expected, **options)
    assert assert_close(actual, expected, **options) is None


def test_the_deprecated_assertion_is_looser_and_warns():
    with pytest.warns(FutureWarning, match=r"`tensorclose.assert_allclose\(\)` is deprecated"):
        tensorclose.assert_allclose(ROW * 1.00005, ROW.tolist())


def test_notes_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("TENSORCLOSE_NOTES", "0")
    with pytest.raises(AssertionError) as caught:
        assert_close(ROW * 2, ROW)
    assert not hasattr(caught.value, "__notes__")


# Messages and notes


def raised(call):
    """The exception as Python prints it, with `+` before each note."""
    try:
        call()
    except Exception as error:
        notes = [f"+ {note}" for note in getattr(error, "__notes__", [])]
        return "\n".join([f"{type(error).__name__}: {error}", *notes])
    return "passed"


@dataclasses.dataclass(eq=False)
class Output:
    logits: object


def with_attribute(instance):
    instance.loss = 1.0
    return instance


MESSAGES = {
    "values": (lambda: assert_close(changed(GRID, 7, 0), GRID), """
        AssertionError: Tensor-likes are not close!

        Mismatched elements: 8 / 64 (12.5%)
        Greatest absolute difference: 4096.0 at index (7, 7) (up to 1e-05 allowed)
        Greatest relative difference: 1.0 at index (7, 0) (up to 1.3e-06 allowed)
        + Actual is 0 at every mismatch.
        + All 8 mismatches lie in [7, :], the last row.
        + Worst: [7, 7] is 0, expected 4096. Relative L2 error 0.7.
    """),
    "integers": (lambda: assert_equal(np.array([1, 2, 7]), np.array([1, 2, 3])), """
        AssertionError: Tensor-likes are not equal!

        Mismatched elements: 1 / 3 (33.3%)
        Greatest absolute difference: 4 at index (2,)
        Greatest relative difference: 1.3333333730697632 at index (2,)
        + Worst: [2] is 7, expected 3. Relative L2 error 1.1.
    """),
    "several leaves": (lambda: assert_close([ROW + 1, GRID.T, 1], [ROW, GRID, 1]), """
        AssertionError: Tensor-likes are not close!

        Mismatched elements: 4 / 4 (100.0%)
        Greatest absolute difference: 1.0 at index (0,) (up to 1e-05 allowed)
        Greatest relative difference: 1.0 at index (0,) (up to 1.3e-06 allowed)

        The failure occurred for item [0]
        + 2 of 3 items differ: 0, 1
        + Actual is expected plus 1.
        + Worst: [0] is 2, expected 1. Relative L2 error 0.37.
        + 1: Actual is expected transposed.
    """),
    "numbers": (lambda: assert_close(1.5, 1.0), """
        AssertionError: Scalars are not close!

        Expected 1.0 but got 1.5.
        Absolute difference: 0.5 (up to 1e-07 allowed)
        Relative difference: 0.5 (up to 1e-07 allowed)
    """),
    "bools": (lambda: assert_close(True, False), "AssertionError: Booleans mismatch: True is not False"),
    "none": (lambda: assert_close(None, 1), "AssertionError: None mismatch: None is not 1"),
    "strings": (lambda: assert_close(["a"], ["b"], strict=False), """
        AssertionError: a != b

        The failure occurred for item [0]
    """),
    "dataclass": (lambda: assert_close(Output(tensor(2)), Output(tensor(1))), """
        AssertionError: Scalars are not equal!

        Expected 1 but got 2.
        Absolute difference: 1
        Relative difference: 1.0

        The failure occurred for item ['logits']
    """),
    "shape": (lambda: assert_close(ROW[None], ROW), """
        AssertionError: The values for attribute 'shape' do not match: torch.Size([1, 4]) != torch.Size([4]).
        + Actual is expected but for dimensions of size 1.
    """),
    "dtype": (lambda: assert_close(ROW.double(), ROW), """
        AssertionError: The values for attribute 'dtype' do not match: torch.float64 != torch.float32.
    """),
    "device": (lambda: assert_close(ROW.to("meta"), ROW), """
        AssertionError: The values for attribute 'device' do not match: meta != cpu.
    """),
    "layout": (lambda: assert_close(ROW.to_sparse(), ROW), """
        AssertionError: The values for attribute 'layout' do not match: torch.sparse_coo != torch.strided.
    """),
    "stride": (lambda: assert_close(GRID.T.contiguous().T, GRID, check_stride=True), """
        AssertionError: The values for attribute 'stride()' do not match: (1, 8) != (8, 1).
    """),
    "length": (lambda: assert_close([1], [1, 2]), """
        AssertionError: The length of the sequences mismatch: 1 != 2
    """),
    "keys": (lambda: assert_close({"v": ROW}, {"w": ROW}), """
        AssertionError: The keys of the mappings do not match:
        Missing keys in the actual mapping: ['w']
        Additional keys in the actual mapping: ['v']
        + w: Renamed: actual has these values under v.
    """),
    "sparse": (lambda: assert_close(changed(ROW, 0, 0).to_sparse(), ROW.to_sparse()), """
        AssertionError: The number of specified values in sparse COO tensors does not match: 3 != 4
    """),
    "masked": (lambda: assert_close(np.ma.masked_less([1, 2], 2), np.ma.masked_less([1, 2], 0)), """
        AssertionError: Masks are not equal!

        Mismatched elements: 1 / 2 (50.0%)
        Greatest absolute difference: 1 at index (0,)
        Greatest relative difference: inf at index (0,)
    """),
    "float8": (lambda: assert_close(*torch.stack([ROW, -ROW]).to(torch.float8_e5m2)), """
        AssertionError: Tensor-likes are not 'equal'!

        Mismatched elements: 4 / 4 (100.0%)
        The first mismatched element is at index (0,).
        + Actual is expected scaled by -1.
        + Worst: [3] is 4, expected -4. Relative L2 error 2.
    """),
    "max_ulps": (lambda: assert_close(changed(ROW, 0, 1 + 2**-21), ROW, max_ulps=2), """
        AssertionError: Tensor-likes are not close!

        Mismatched elements: 1 / 4 (25.0%)
        Greatest absolute difference: 4.76837158203125e-07 at index (0,)
        Greatest relative difference: 4.76837158203125e-07 at index (0,)
        Greatest distance in ULPs: 4 (up to 2 allowed)
        + The differences are rounding noise of float32.
        + Worst: [0] is 1.00000048, expected 1. Relative L2 error 8.7e-8.
    """),
    "max_rel_l2": (lambda: assert_close(tensor([3.0, 6.5]), tensor([3.0, 4]), max_rel_l2=0.25), """
        AssertionError: Tensor-likes are not close!

        Greatest absolute difference: 2.5 at index (1,)
        Greatest relative difference: 0.625 at index (1,)
        Relative L2 error: 0.5 (up to 0.25 allowed)
        + Worst: [1] is 6.5, expected 4. Relative L2 error 0.5.
    """),
    "bitwise": (lambda: assert_close(tensor([-0.0]), tensor([0.0]), bitwise=True), """
        AssertionError: Tensor-likes are not bitwise equal!

        Mismatched elements: 1 / 1 (100.0%)
        + Worst: [0] is -0, expected 0. Relative L2 error 0.
    """),
    "budget": (lambda: assert_close(changed(ROW, 0, NAN), ROW, max_mismatches=1, max_mismatch_ratio=0.5), """
        AssertionError: Tensor-likes are not close!

        Mismatched elements: 1 / 4 (25.0%) (up to 1 and 50% allowed)
        Mismatched NaN or infinities: 1 (none allowed)
        + NaN or infinity in actual at 1 of the mismatches, first at [0].
        + Worst: [0] is nan, expected 1. Relative L2 error 0 over the finite pairs.
    """),
    "msg": (lambda: assert_close(ROW * 2, ROW, msg="Mine."), "AssertionError: Mine."),
    "callable msg": (lambda: assert_close(ROW * 2, ROW, msg=lambda text: text[:12]), """
        AssertionError: Tensor-likes
        + Actual is expected scaled by 2.
        + Worst: [3] is 8, expected 4. Relative L2 error 1.
    """),
    "types": (lambda: assert_close(ROW, ROW.numpy()), """
        TypeError: No comparison pair was able to handle inputs of type <class 'torch.Tensor'> and <class
        ... 'numpy.ndarray'>.
    """),
    "subclass": (lambda: assert_close(nn.Parameter(ROW), ROW, allow_subclasses=False), """
        TypeError: No comparison pair was able to handle inputs of type <class
        ... 'torch.nn.parameter.Parameter'> and <class 'torch.Tensor'>.
    """),
    "one tolerance": (lambda: assert_close(ROW, ROW, rtol=1), """
        ValueError: Both 'rtol' and 'atol' must be either specified or omitted, but got no atol.
    """),
    "negative tolerance": (lambda: compare(ROW, ROW, atol=-1), """
        ValueError: atol must be neither negative nor NaN, but got -1.
    """),
    "tolerance for equality": (lambda: assert_equal(ROW, ROW, rtol=0), """
        TypeError: assert_equal() takes no tolerance: use assert_close().
    """),
    "unknown option": (lambda: assert_close(ROW, ROW, tol=1), """
        TypeError: Got an unexpected keyword argument 'tol'.
    """),
    "empty mask": (lambda: compare(ROW, ROW, mask=ROW < 0), """
        ValueError: The mask leaves nothing to compare.
    """),
    "all ignored": (lambda: compare({"w": ROW}, {"w": ROW}, ignore="*"), """
        ValueError: ignore=('*',) leaves nothing to compare.
    """),
    "no process group": (lambda: compare(ROW, ROW, collective=True), """
        ValueError: collective needs a process group: call torch.distributed.init_process_group first.
    """),
    "shapes": (lambda: shapes.mm((2, 3), (4, 5)), """
        ShapeError: mm(input=(2, 3), mat2=(4, 5)): the inner sizes differ: 3 in dim 1 of (2, 3), 4 in dim 0
        ... of (4, 5)
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", MESSAGES)
def test_message(name):
    call, text = MESSAGES[name]
    assert raised(call) == block(text)


def test_numpys_message_gains_notes():
    sides = np.arange(4.0) / 8, np.arange(4.0)
    numpys = raised(lambda: np.testing.assert_allclose(*sides))
    assert raised(lambda: tensorclose.numpy.assert_allclose(*sides)).splitlines() == [
        *numpys.splitlines(),
        "+ Actual is expected scaled by 0.125 (1 / 8).",
        "+ Worst: [3] is 0.375, expected 3. Relative L2 error 0.88.",
    ]


# Reports

# Actual, expected, and the item's status, its kind of cause and that cause's text.
CAUSES = [
    (GRID.T, GRID, "values", "transposed", "Actual is expected transposed."),
    (GRID.flatten(), GRID, "shape", "reshaped", "Actual is expected reshaped to (64,)."),
    (GRID.roll(1, 1), GRID, "values", "shifted",
        "Actual is expected shifted by 1 along dim 1: it has expected[i - 1] at i."),
    (GRID / 8, GRID, "values", "scaled", "Actual is expected scaled by 0.125 (1 / 8)."),
    (GRID - 0.5, GRID, "values", "offset", "Actual is expected minus 0.5."),
    ((GRID / 7.3).half().float(), GRID / 7.3, "values", "rounded", "Equal after rounding to float16."),
    (GRID + GRID * tensor([1, -1] * 4) * 3 * 2**-21, GRID, "values", "noise",
        "The differences are rounding noise of float32: rtol=1.3e-06, atol=0.00062 passes."),
    (changed(GRID, (..., 2), 7), GRID, "values", "region", "All 8 mismatches lie in [:, 2], one column."),
    (ROW * 0, ROW, "values", "zeros", "Actual is all zeros."),
    (changed(ROW, 2, NAN), ROW, "values", "nonfinite",
        "NaN or infinity in actual at 1 of the mismatches, first at [2]."),
    ({"v": ROW}, {"w": ROW}, "missing", "renamed", "Renamed: actual has these values under v."),
]  # fmt: skip


@pytest.mark.parametrize(
    ("actual", "expected", "status", "kind", "text"), CAUSES, ids=[row[3] for row in CAUSES]
)
def test_cause(actual, expected, status, kind, text):
    item = compare(actual, expected).failures[0]
    [cause] = item.causes
    assert (item.status, cause.kind, cause.text) == (status, kind, text)
    assert isinstance(cause, tensorclose.Cause)
    assert isinstance(cause.kind, str)
    assert (f"{cause.kind}", json.dumps(cause.kind), str([cause.kind])) == (kind, f'"{kind}"', f"['{kind}']")
    assert cause.kind in {kind}
    notes = raised(lambda: assert_close(actual, expected)).splitlines()
    assert any(note.startswith("+ ") and text in note for note in notes)


# The statuses of DTensors need several processes, and are left to their own tests.
STATUSES = {
    "close": (ROW, ROW),
    "values": (changed(ROW, 1, 7), ROW),
    "shape": (ROW[:3], ROW),
    "dtype": (ROW.double(), ROW),
    "device": (ROW.to("meta"), ROW),
    "layout": (ROW.to_sparse(), ROW),
    "stride": (GRID.T.contiguous().T, GRID),
    "length": ([1], [1, 2]),
    "missing": ({}, {"w": ROW}),
    "extra": ({"w": GRID}, {}),
    "keys": (with_attribute(Output(1)), Output(1)),
    "type": (ROW, "a"),
}


@pytest.mark.parametrize("status", STATUSES)
def test_status(status):
    report = compare(*STATUSES[status], check_stride=True)
    item = (report.failures or report.items)[0]
    assert item.status in {status}
    assert isinstance(item.status, str)
    assert (f"{item.status}", repr(item.status)) == (status, repr(status))
    assert item.ok is report.ok is bool(report) is (status == "close")
    assert status in [each["status"] for each in report.to_dict()["items"] if type(each["status"]) is str]


def all_statuses():
    sides = ({status: pair[side] for status, pair in STATUSES.items()} for side in (0, 1))
    return compare(*sides, check_stride=True)


def models():
    layers = nn.Identity(), nn.ReLU(), nn.Flatten(0)
    return nn.Sequential(layers[0], nn.ReLU6(), layers[2]), nn.Sequential(*layers)


REPORTS = {
    "close": (lambda: compare([ROW, ROW], [ROW, ROW]), """
        All 2 items are close. The greatest relative L2 error is 0.
    """),
    "one tensor": (lambda: compare(GRID.T, GRID), """
        1 of 1 item differs.

        item     differs in  mismatches  max abs  rel L2
        (input)  values         56 / 64    3.2e3    0.82
            Actual is expected transposed.
            Worst: [0, 7] is 3249, expected 64. Relative L2 error 0.82.
    """),
    "folded": (lambda: compare([(GRID / 7.3).bfloat16().float()] * 5, [GRID / 7.3] * 5), """
        5 of 5 items differ.

        item       differs in  mismatches  max abs  rel L2
        5 tensors  values       320 / 320      1.4  1.7e-3
            Equal after rounding to bfloat16.
            0, 1, 2 and 2 more
    """),
    "statuses": (all_statuses, """
        11 of 14 items differ.

        item       differs in  mismatches  max abs  rel L2
        shape      shape
            The values for attribute 'shape' do not match: torch.Size([3]) != torch.Size([4]).
        device     device
            The values for attribute 'device' do not match: meta != cpu.
        layout     layout
            The values for attribute 'layout' do not match: torch.sparse_coo != torch.strided.
        length     length
            The length of the sequences mismatch: 1 != 2
        missing.w  missing
            Only expected has this key.
        extra.w    extra
            Only actual has this key.
        keys       keys
            The keys of the mappings do not match: Missing keys in the actual mapping: [] Additional keys in
        ... the actual mapping: ['loss']
        type       type
            No comparison pair was able to handle inputs of type <class 'torch.Tensor'> and <class 'str'>.
        values     values           1 / 4        5    0.91
            Worst: [1] is 7, expected 2. Relative L2 error 0.91.
        dtype      dtype            0 / 4        0       0
            The values for attribute 'dtype' do not match: torch.float64 != torch.float32.
        stride     stride          0 / 64        0       0
            The values for attribute 'stride()' do not match: (1, 8) != (8, 1).
    """),
    "modules": (lambda: compare_modules(*models(), GRID), """
        The models part at 1: 3 of 4 outputs differ.

        output    status  mismatches  max abs  rel L2  (log scale)
        0         close       0 / 64        0       0
        1         values     62 / 64    4.1e3       1  ################
            Worst: [7, 7] is 6, expected 4096. Relative L2 error 1.
        2         values     62 / 64    4.1e3       1  ################
        (output)  values     62 / 64    4.1e3       1  ################
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", REPORTS)
def test_report_text(name):
    call, text = REPORTS[name]
    report = call()
    assert isinstance(report, tensorclose.Report)
    assert str(report) == repr(report) == block(text)
    assert "<" in report._repr_html_()


STATS = {
    "numel": 4,
    "mismatches": 2,
    "nonfinite_mismatches": 1,
    "max_abs": 3.0,
    "max_abs_index": (1, 0),
    "max_rel": 1.0,
    "max_rel_index": (1, 0),
    "max_ulps": 2**23,
    "rel_l2": pytest.approx(3 / 14**0.5),
    "cosine": pytest.approx(23 / (41 * 14) ** 0.5),
    "snr_db": pytest.approx(1.918855),
    "passing_atol": None,
    "region": (slice(1, 2), slice(0, 2)),
    "worst": (((1, 1), INF, 4.0), ((1, 0), 6.0, 3.0), ((0, 0), 1.0, 1.0), ((0, 1), 2.0, 2.0)),
    "histogram": ((0.0, 0.0, 2), (2.0, 4.0, 1)),
    "mismatch_map": ((0, 0), (1, 1)),
}
STATS_AS_JSON = STATS | {
    "max_abs_index": [1, 0],
    "max_rel_index": [1, 0],
    "region": [[1, 2], [0, 2]],
    "worst": [[[1, 1], "inf", 4.0], [[1, 0], 6.0, 3.0], [[0, 0], 1.0, 1.0], [[0, 1], 2.0, 2.0]],
    "histogram": [[0.0, 0.0, 2], [2.0, 4.0, 1]],
    "mismatch_map": [[0, 0], [1, 1]],
}
ACTUAL, EXPECTED = np.float32([[1, 2], [6, INF]]), np.float32([[1, 2], [3, 4]])
NONFINITE = {
    "kind": "nonfinite",
    "text": "NaN or infinity in actual at 1 of the mismatches, first at [1, 1].",
}
ITEM_AS_JSON = {"ok": False, "status": "values", "detail": "", "stats": STATS_AS_JSON, "causes": [NONFINITE]}


def released_part(value, released):
    """Leaves out the keys that were added later."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {key: released_part(value[key], released[key]) for key in released if key in value}
    if isinstance(value, list) and isinstance(released, list) and len(value) == len(released):
        return list(map(released_part, value, released))
    return value


def test_attributes_of_a_report():
    report = compare({"n": 1, "w": [ACTUAL]}, {"w": [EXPECTED], "n": 1})
    item, number = report.items
    assert (report.items, report.failures) == ((item, number), (item,))
    assert (type(item), type(item.stats)) == (tensorclose.Item, tensorclose.Stats)
    assert (item.path, item.causes) == (("w", 0), (tensorclose.Cause(**NONFINITE),))
    assert {name: getattr(item.stats, name) for name in STATS} == STATS
    assert compare(ROW + 0.5, ROW, rtol=0).items[0].stats.passing_atol == 0.5
    assert dataclasses.asdict(item)["stats"]["numel"] == 4
    for value, name in [(item, "status"), (item.stats, "numel"), (item.causes[0], "kind")]:
        with pytest.raises(AttributeError):
            setattr(value, name, None)


def test_report_as_json():
    missing = {"ok": False, "status": "missing", "detail": "Only expected has this key.", "stats": None}
    items = [
        {"path": ["w", 0], "name": "w.0", **ITEM_AS_JSON},
        {"path": ["(1, 2)"], "name": "(1, 2)", **missing, "causes": []},
    ]
    released = {"ok": False, "items": items}
    as_dict = compare({"w": [ACTUAL]}, {"w": [EXPECTED], (1, 2): 0}).to_dict()
    assert released_part(as_dict, released) == released
    assert json.loads(json.dumps(as_dict, allow_nan=False)) == as_dict


# The command


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Calls the installed script's entry point in this process, which is much quicker than starting one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    row = ROW.numpy()
    for name, arrays in {
        "good": {"w": row, "b": row},
        "off": {"w": row + np.float32([0, 0, 0, 0.5]), "b": row},
        "double": {"w": np.float64(row), "b": row},
        "prefixed": {"model.net.w": row, "b": row},
        "nan": {"w": row * NAN},
        "actual": {"w": ACTUAL},
        "expected": {"w": EXPECTED},
    }.items():
        with open(name, "wb") as file:
            np.savez(file, **arrays)
    [script] = entry_points(group="console_scripts", name="tensorclose")

    def command(line):
        monkeypatch.setattr(sys, "argv", ["tensorclose", *line.split()])
        try:
            status = script.load()()
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return command


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("good good", 0),
        ("off good", 1),
        ("off good --rtol 0.2", 0),
        ("off good --rtol 0.1", 1),
        ("off --atol 0.5 good", 0),
        ("off good --tolerance w=0,0.5 --tolerance *=0,0", 0),
        ("off good --tolerance *=0,0 --tolerance w=0,0.5", 1),
        ("off good --max-ulps 1048576", 0),
        ("off good --max-ulps 1048575", 1),
        ("off good --max-rel-l2 0.1", 0),
        ("off good --max-mismatches 1", 0),
        ("off good --max-mismatch-ratio 0.25", 0),
        ("off good --ignore w --ignore x*", 0),
        ("nan nan", 1),
        ("nan nan --equal-nan", 0),
        ("nan nan --bitwise", 0),
        ("double good", 1),
        ("double good --no-check-dtype", 0),
        ("prefixed good", 1),
        ("prefixed good --strip-prefix model. --strip-prefix net.", 0),
        ("--help", 0),
        ("good", 2),
        ("good absent", 2),
        ("good good --ignore *", 2),
        ("good good --rtol -1", 2),
        ("good good --json --quiet", 2),
        ("good good --bit", 2),
    ],
)
def test_exit_status(command, line, status):
    got, out, err = command(line)
    assert (got, bool(out), len(err.splitlines())) == ((2, False, 1) if status == 2 else (status, True, 0))


def test_output_of_the_command(command, tmp_path):
    assert command("good good") == (0, "All 2 items are close.\n", "")
    assert command("actual expected") == (1, f"{compare({'w': ACTUAL}, {'w': EXPECTED})}\n", "")
    assert command("good absent") == (2, "", "tensorclose: absent: No such file or directory\n")
    assert command("--version") == (0, f"tensorclose {tensorclose.__version__}\n", "")
    assert command("off good -q") == command("off good --quiet --html page.html") == (1, "", "")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").startswith("<!doctype html>")

    released = {"ok": False, "items": [{"path": ["w"], "name": "w", **ITEM_AS_JSON}], "remarks": []}
    status, out, _ = command("actual expected --json")
    assert (status, released_part(json.loads(out), released)) == (1, released)


def test_the_command_as_a_module(command):
    done = subprocess.run(
        [sys.executable, "-m", "tensorclose", "off", "good"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == command("off good")


# pytest

SUITE = """
import numpy as np

def test_tight():
    np.testing.assert_allclose(np.full(4, 1.9), np.ones(4), rtol=0, atol=0.95)

def test_wrong():
    np.testing.assert_allclose(np.arange(4.0) * 2, np.arange(4.0))
"""


@pytest.mark.parametrize("mode", ["tensorclose", "tensorclose_verify", "tensorclose_audit"])
def test_pytests_flags_and_ini_options(pytestconfig, mode):
    assert isinstance(pytestconfig.getoption(f"--{mode.replace('_', '-')}"), bool)
    assert isinstance(pytestconfig.getini(mode), bool)


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("--tensorclose", []),
        ("--tensorclose-verify", ["0 call sites where tensorclose and the original disagree"]),
        ("--tensorclose-audit", ["  test_it.py:4: 1 call, 95% of rtol=0, atol=0.95 (test_tight)"]),
    ],
)
def test_pytests_modes(pytester, monkeypatch, flags, lines):
    [plugin] = entry_points(group="pytest11", name="tensorclose")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    pytester.makepyfile(test_it=SUITE)
    result = pytester.runpytest_subprocess("-p", plugin.name, *flags.split(), timeout=120)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["-* tensorclose -*", "Actual is expected scaled by 2."], consecutive=True)
    result.stdout.fnmatch_lines(["tensorclose: 2 calls in * s*", *lines])
