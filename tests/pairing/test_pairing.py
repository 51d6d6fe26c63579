"""`rename` and `match` find partners, and never give a verdict."""

import copy
import random

import gguf
import numpy as np
import pytest
import torch
from torch import nn

from tensorclose import assert_close, compare, compare_functions, compare_modules, load
from tensorclose._pairing import neighbours
from tests.checkpoints.writers import gguf_file, safetensors
from tests.command.fixtures import command, in_a_scratch_folder  # noqa: F401
from tests.parity.data import generator

ONE, TWO = torch.ones(2), torch.tensor([2.0, -3.0])


def partners(actual, expected, **options):
    report = compare(actual, expected, match="values", **options)
    return {item.path[0]: item.actual_path[0] for item in report.items if item.actual_path}


def test_rules_apply_in_order_to_dotted_paths():
    actual = {"net": {"blocks": [ONE, TWO]}, "same": 1}
    expected = {"layer_0": ONE, "layer_1": ONE, "same": 1}
    rename = {r"^net\.": "", r"^blocks\.(\d+)": r"layer_\1"}
    report = compare(actual, expected, rename=rename)
    assert [(item.path, item.actual_path, item.ok) for item in report.items] == [
        (("layer_0",), ("net", "blocks", 0), True),
        (("layer_1",), ("net", "blocks", 1), False),
        (("same",), None, True),
    ]
    assert report.to_dict()["items"][1]["actual_path"] == ["net", "blocks", 1]
    with pytest.raises(AssertionError, match=r"(?s)item \['layer_1'\].*In actual this is net.blocks.1"):
        assert_close(actual, expected, rename=rename)
    assert_close(actual, expected, rename=rename, ignore="layer_1")
    assert_close(actual, expected, rename=rename, tolerances={"layer_1": (0, 4)})
    assert not compare(actual, expected, rename=dict(reversed(rename.items())), ignore="layer_1")


def test_a_renamed_leaf_does_not_pass_under_its_old_name():
    assert not compare({"a": ONE, "b": TWO}, {"a": ONE, "b": TWO}, rename={"a": "c", "b": "a", "c": "b"})


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"rename": {"b": "a"}}, ValueError, r"\['a'\] and \['b'\] would both have the name 'a'"),
        ({"rename": {"(": ""}}, ValueError, "invalid rule"),
        ({"rename": {"z": r"\2"}}, ValueError, "invalid rule"),
        ({"rename": ["a", "b"]}, TypeError, "must map patterns"),
        ({"rename": {"a": 1}}, TypeError, "must map patterns"),
        ({"match": "shapes"}, ValueError, "'names' or 'values'"),
    ],
)
def test_invalid_options(options, error, words):
    with pytest.raises(error, match=words):
        assert_close({"a": ONE, "b": ONE}, {"a": ONE, "b": ONE}, **options)


def quantized(kind):
    return lambda tensor: torch.from_numpy(gguf.dequantize(gguf.quantize(tensor.numpy(), kind), kind))


def with_element(value):
    def change(tensor):
        changed = tensor.clone()
        changed.view(-1)[5] += value
        return changed

    return change


CHANGES = {
    "none": lambda tensor: tensor.numpy(),
    "bfloat16": torch.Tensor.bfloat16,
    "Q8_0": quantized(gguf.GGMLQuantizationType.Q8_0),
    "transposed": lambda tensor: tensor.t().contiguous().bfloat16(),
    "rows reversed": lambda tensor: tensor.flip(0) if tensor.ndim > 1 else tensor,
    "one element": with_element(0.1),
    "one huge element": with_element(1e30),
    "NaN": with_element(float("nan")),
}


def model():
    rng = generator(0)
    tensors = {f"weight{n}": torch.randn(32, 64 + 32 * (n % 2), generator=rng) / 50 for n in range(20)}
    tensors |= {f"positive{n}": torch.rand(32, 32, generator=rng) for n in range(8)}
    return tensors | {f"norm{n}": 1 + torch.randn(128, generator=rng) / 50 for n in range(12)}


@pytest.mark.parametrize("change", CHANGES)
def test_partners_are_found(change):
    expected = model()
    names = random.Random(0).sample(list(expected), len(expected))
    actual = {f"other {name}": CHANGES[change](expected[name]) for name in names}
    assert partners(actual, expected) == {name: f"other {name}" for name in expected}
    assert compare(actual, expected, match="values").ok == (change == "none")


@pytest.mark.parametrize("size", [1, 8, 64])
def test_many_tensors_are_searched_by_sorting(size, monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_MULTIPLIED", 100)
    values = np.random.default_rng(0).normal(size=(400, size))
    actual = {f"b{n}": values[n].astype("f4") for n in reversed(range(400))}
    assert partners(actual, {f"a{n}": row for n, row in enumerate(values)}) == {
        f"a{n}": f"b{n}" for n in range(400)
    }


def test_what_is_unrelated_stays_alone():
    one, other = torch.randn(2, 64, 64, generator=generator(0))
    report = compare({"a": one, "n": 3}, {"b": other, "m": 4}, match="values")
    assert [item.status for item in report.items] == ["missing", "missing", "extra", "extra"]
    assert not compare({"a": one}, {"b": one, "c": one}, match="values")
    assert not compare({"a": one.to("meta")}, {"b": one.to("meta")}, match="values")


def test_names_win():
    assert not compare({"a": ONE, "b": TWO}, {"a": TWO, "b": ONE}, match="values")


def test_a_matrix_is_told_from_its_transpose():
    matrix = torch.randn(8, 8, generator=generator(0))
    assert_close({"x": matrix.T, "y": matrix, "n": 3}, {"a": matrix, "b": matrix.T, "m": 3}, match="values")


@pytest.mark.parametrize("spread", [0, 1e-4])
def test_what_cannot_be_told_apart_is_paired_by_order(spread):
    expected = {f"a{n}": 1 + spread * torch.randn(64, generator=generator(n)) for n in range(9)}
    actual = {f"b{n}": torch.ones(64) for n in range(9)}
    assert partners(actual, expected) == {f"a{n}": f"b{n}" for n in range(9)}
    assert partners(expected, actual) == {f"b{n}": f"a{n}" for n in range(9)}
    assert "Paired by order" in str(compare(actual, expected, match="values"))


def test_pairs_fold_unless_layers_are_crossed():
    values = torch.randn(6, 16, generator=generator(0))
    actual = {f"blk.{n}.fc1": values[at] for n, at in enumerate([0, 1, 2, 3, 5, 4])}
    report = compare(actual, {f"layers.{n}.up": values[n] for n in range(6)}, match="values")
    assert str(report).splitlines()[1:] == [
        "Paired under other names, actual -> expected:",
        "    blk.{n}.fc1 -> layers.{n}.up (4 pairs)",
        "    blk.5.fc1 -> layers.4.up",
        "    blk.4.fc1 -> layers.5.up",
    ]


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_a_conversion_to_gguf(kind, command):  # noqa: F811
    kind = gguf.GGMLQuantizationType[kind]
    q, v = torch.randn(2, 3, 128, 64, generator=generator(0))
    expected = {f"layers.{n}.{name}": each[n] for n in range(3) for name, each in (("q", q), ("v", v))}
    interleaved = q.reshape(3, 2, 2, 32, 64).transpose(2, 3).reshape(q.shape)
    blocks = {
        f"blk.{n}.{name}": (gguf.quantize(each[n].numpy(), kind), kind)
        for n in range(3)
        for name, each in (("attn_q", interleaved), ("attn_v", v))
    }
    files = gguf_file(blocks, "converted"), safetensors(expected, "original")
    rules = ["--rename", "blk", "layers", "--rename", "attn_", ""]
    for flags in ["--match", "values"], rules:
        status, out, _ = command(*files, "--max-rel-l2", 0.1, *flags)
        assert (status, out.splitlines()[0]) == (1, "3 of 6 items differ.")
        assert out.count("dim 0 interleaved within each group of 64") == 3
        assert "blk.{n}.attn_v -> layers.{n}.v (3 pairs)" in out
    assert len(compare(load("converted"), expected, match="values", max_rel_l2=0.1).failures) == 3


@pytest.mark.parametrize(
    "options", [{"rename": {"^0": "first", "^1": "second"}}, {"match": "values"}], ids=repr
)
def test_submodules_under_other_names(options):
    actual = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 32))
    expected = nn.Sequential()
    expected.first, expected.second = (copy.deepcopy(layer) for layer in actual)
    actual[1].bias.data[3] += 0.01
    report = compare_modules(actual, expected, torch.randn(4, 8, generator=generator(0)), **options)
    assert [(item.path, item.actual_path, item.ok) for item in report.items] == [
        (("first",), ("0",), True),
        (("second",), ("1",), False),
        (("(output)",), None, False),
    ]


@pytest.mark.parametrize(
    "options", [{"rename": {"^0": "sine", "^1": "square"}}, {"match": "values"}], ids=repr
)
def test_outputs_of_a_function_under_other_names(options):
    def reference(x):
        return {"square": x * x, "sine": x.sin()}

    x = torch.randn(64, generator=generator(0), requires_grad=True)
    report = compare_functions(lambda x: (x.sin(), x * x), reference, x, **options)
    assert report.ok
    assert (report.items[0].path, report.items[0].actual_path) == (("(output)", "square"), ("(output)", 1))
    report = compare_functions(lambda x: (x.sin(), x * x.detach()), reference, x, **options)
    assert [item.path for item in report.failures] == [("(gradient)", 0)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_bare_output_pairs_with_a_named_one(order):
    x = torch.linspace(-1, 2, 40)
    assert compare_functions(*[torch.sin, lambda x: {"out": x.sin()}][::order], x, match="values").ok
    assert not compare_functions(*[torch.sin, lambda x: {"out": x.sin() + 0.01}][::order], x, match="values")


def test_names_with_a_star_of_their_own():
    actual = {"a*b1": ONE, "a2b3": TWO, "a4b*": 5 * ONE}
    report = compare(actual, {"x" + name: each for name, each in actual.items()}, rename={"^": "x"})
    assert "a4b* -> xa4b*" in str(report)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_complex_halves_in_a_file():
    tensor = torch.tensor([1 + 2j, 3j, -4]).to(torch.complex32)
    torch.save({"p": tensor}, "file")
    assert partners(load("file"), {"k": tensor}) == {"k": "p"}
