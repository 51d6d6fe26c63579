"""`record`, and mappings as the sides of `compare_modules`."""

import copy
import dataclasses
import itertools
import weakref

import numpy as np
import pytest
import torch
from torch import nn

from tensorclose import compare_modules, load, record, save
from tensorclose._base.lazy import LazyTensor
from tests.models.building import Function, names
from tests.models.transformer import TOKENS, plant, port_of, reference
from tests.processes import WITHOUT_TORCH, run_python

FORMS = ["module", "recording", "file"]


@pytest.fixture
def in_form(tmp_path):
    files = itertools.count()

    def convert(form, model, inputs):
        if form == "module":
            return model
        if form == "recording":
            return record(model, inputs)
        save(record(model, inputs), path := tmp_path / f"{next(files)}.safetensors")
        return load(path)

    return convert


def test_record_gives_copies_in_the_order_of_finishing():
    inner = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))
    outputs = record(nn.Sequential(inner, inner[1]), torch.tensor([-1.0, 1], requires_grad=True))
    assert type(outputs) is dict
    assert [(name, value.tolist()) for name, value in outputs.items()] == [
        ("0.0", [-1, 1]),
        *((name, [0, 1]) for name in ("0.1", "0", "0.1#2", "(output)")),
    ]
    assert not any(value.requires_grad for value in outputs.values())


@pytest.mark.parametrize(("actual_form", "expected_form"), list(itertools.product(FORMS, FORMS)))
def test_either_side_may_be_recorded(actual_form, expected_form, in_form):
    model = reference(depth=2)
    right, expected = port_of(model), in_form(expected_form, model, TOKENS)
    report = compare_modules(in_form(actual_form, right, TOKENS), expected, TOKENS)
    assert report.ok
    assert names(report.items) == names(compare_modules(right, model, TOKENS).items)
    assert "Not compared" not in str(report)

    culprit = plant("scale", right, 0)
    actual = in_form(actual_form, right, TOKENS)
    assert compare_modules(actual, expected, TOKENS).failures[0].path == (culprit,)
    if "module" in (actual_form, expected_form):
        assert names(compare_modules(actual, expected, TOKENS, isolate=True).failures) == [culprit]


@pytest.mark.parametrize("forms", [*itertools.product(["module", "file"], repeat=3)], ids="-".join)
def test_a_baseline_in_any_form(forms, in_form):
    model = reference(depth=2)
    port, trusted = port_of(model, torch.bfloat16), copy.deepcopy(model).bfloat16()
    expected, baseline = in_form(forms[1], model, TOKENS), in_form(forms[2], trusted, TOKENS)
    assert compare_modules(in_form(forms[0], port, TOKENS), expected, TOKENS, baseline=baseline).ok
    culprit = plant("rotary layout", port, 1)
    isolate = "module" in forms[:2]
    actual = in_form(forms[0], port, TOKENS)
    report = compare_modules(actual, expected, TOKENS, baseline=baseline, isolate=isolate)
    assert names(report.failures)[: 9 if isolate else 1] == [culprit]
    assert ("baseline is not isolated" in str(report)) == (isolate and forms[2] == "file")


def test_a_baseline_that_lacks_an_output():
    model, x = nn.Sequential(nn.Tanh(), nn.Tanh()), torch.randn(8)
    for baseline in nn.Sequential(nn.Tanh()), {"0": x.tanh()}:
        with pytest.raises(ValueError, match=r"(?s)baseline lacks this item.*\['1'\]"):
            compare_modules(model, model, x, baseline=baseline)


@dataclasses.dataclass
class Result:
    values: torch.Tensor
    dtype: torch.dtype
    cache: object


class Cache:
    def __init__(self, keys):
        self.keys, self.device = [keys], keys.device


@pytest.mark.parametrize("form", FORMS[1:])
def test_objects_and_entries_that_read_as_submodules(form, in_form):
    def model(shift):
        rnn = nn.Sequential(nn.Tanh(), Function(lambda _, x: (x + 1, x + 2)))
        return Function(lambda self, x: Result(self.rnn(x)[0], x.dtype, Cache(x + shift)), rnn=rnn)

    x = torch.randn(3)
    expected = in_form(form, model(0), x)
    assert names(compare_modules(model(0), expected, x).items)[:5] == [
        *("rnn.0", "rnn.1.0", "rnn.1.1"),
        *("rnn.0", "rnn.1"),
    ]
    for actual in model(1), in_form(form, model(1), x):
        assert names(compare_modules(actual, expected, x).failures) == ["(output).cache.keys.0"]


@pytest.mark.parametrize("forms", list(itertools.permutations(FORMS, 2)), ids="-".join)
@pytest.mark.parametrize("other", [lambda _, x: (x, x), lambda _, x: (x,), lambda _, x: {"y": x, "z": x}])
def test_no_part_of_the_models_own_output_may_be_missing(forms, other, in_form):
    x, three = torch.ones(2), Function(lambda _, x: (x, x, x))
    for models in (three, Function(other)), (Function(other), three):
        assert not compare_modules(*map(in_form, forms, models, (x, x)), x).ok


def test_a_number_in_the_models_own_output_may_not_be_missing():
    whole, part = Function(lambda _, x: {"y": x, "loss": 0.5}), Function(lambda _, x: {"y": x})
    x = torch.ones(2)
    for sides in (part, record(whole, x)), (record(part, x), whole):
        assert names(compare_modules(*sides, x).failures) == ["(output).loss"]


def test_a_dict_filled_in_jax():
    import jax

    expected, x = nn.Sequential(*(nn.Tanh() for _ in range(12))), torch.randn(8)

    @jax.jit
    def port(x):
        return {f"b{n}": (x := jax.numpy.tanh(x) * (1.01 if n == 2 else 1)) for n in range(12)}

    outputs, rename = port(x.numpy()), {"^b": ""}
    assert list(outputs)[:3] == ["b0", "b1", "b10"]
    for reference_side in expected, record(expected, x), dict(sorted(record(expected, x).items())):
        first = compare_modules(outputs, reference_side, x, rename=rename).failures[0]
        assert (first.path, first.actual_path) == (("2",), ("b2",))
    assert names(compare_modules(outputs, expected, x, rename=rename, isolate=True).failures) == ["2"]
    with pytest.raises(ValueError, match=r"No output has the same name on both sides\. Actual has b0, b1"):
        compare_modules(outputs, expected, x)
    assert names(compare_modules({"b0": outputs["b0"]}, expected, x, match="values").items) == ["0"]


def test_a_mapping_may_nest_otherwise_and_hold_only_some_outputs():
    attention = Function(lambda _, x: (x + 1, None))
    model = Function(
        lambda self, x: self.act(self.block(x)[0]), block=nn.Sequential(attention), act=nn.ReLU()
    )
    x, y = torch.ones(2), np.full(2, 2, np.float32)
    for outputs in {"block.0": y}, {"block.0.0": y}, {"block": {"0": (y,)}}, {"act": (y, None)}:
        report = compare_modules(outputs, model, x)
        assert (report.ok, len(report.items)) == (True, 1)
        assert "Not compared, since only expected gave it" in str(report)
        assert not compare_modules(outputs, model, x + 1).ok
    assert compare_modules({"act": (y, y)}, model, x).failures[0].status == "type"


def test_a_recording_is_renamed_as_its_model_is():
    def model(name):
        step = Function(lambda _, x: (x + 1,))
        return Function(
            lambda self, x: self.get_submodule(name)(*self.get_submodule(name)(x)), **{name: step}
        )

    x = torch.ones(2)
    for actual in model("old"), record(model("old"), x):
        report = compare_modules(actual, model("new"), x, rename={"^old$": "new", "output": "spoilt"})
        assert [(item.path, item.actual_path) for item in report.items] == [
            (("new", 0), ("old", 0)),
            (("new#2", 0), ("old#2", 0)),
            (("(output)", 0), None),
        ]


def test_inputs_are_cast_from_a_recordings_dtype():
    model, x = nn.Sequential(nn.Linear(8, 8)), torch.randn(4, 8)
    report = compare_modules(copy.deepcopy(model).bfloat16(), record(model, x), x, max_rel_l2=0.02)
    assert report.ok
    assert "For actual, the inputs of torch.float32 were cast to torch.bfloat16." in str(report)


@pytest.mark.parametrize("isolate", [False, True])
def test_a_file_is_read_a_tensor_at_a_time(isolate):
    def read():
        most_alive.append(sum(each() is not None for each in loaded))
        loaded.append(weakref.ref(tensor := torch.ones(4)))
        return tensor

    loaded, most_alive = [], []
    model = nn.Sequential(*(Function(lambda _, x: x * 1) for _ in range(20)))
    outputs = {str(n): LazyTensor((4,), 16, read) for n in range(20)}
    assert len(compare_modules(model, outputs, torch.ones(4), isolate=isolate).items) == 20
    assert max(most_alive) <= 1


def test_two_recordings_need_no_torch():
    code = """
        import numpy as np
        from tensorclose import compare_modules
        print(compare_modules({"a": np.ones(2), "b": np.ones(2)}, {"a": np.ones(2), "b": np.zeros(2)}, ()))
    """
    assert run_python(code, prefix=WITHOUT_TORCH).startswith("The models part at b: 1 of 2 outputs differs.")


def test_bad_input():
    outputs = {"a": np.ones(2)}
    for error, text, arguments, options in [
        (ValueError, "both sides are recordings", (outputs, outputs), {"isolate": True}),
        (ValueError, "No output has the same name", (outputs, {}), {}),
        (ValueError, "no values", ({}, {}), {}),
        (ValueError, "no values", ({"a": None}, {"a": None}), {}),
        (ValueError, "would both have the name", ({"a.0": 1.0, "a": (np.ones(2),)}, outputs), {}),
        (TypeError, "actual must be a torch.nn.Module or a mapping", ("outputs.npz", outputs), {}),
        (TypeError, "baseline must be a torch.nn.Module or a mapping", (outputs, outputs), {"baseline": 1}),
    ]:
        with pytest.raises(error, match=text):
            compare_modules(*arguments, (), **options)
    with pytest.raises(TypeError, match=r"module must be a torch\.nn\.Module"):
        record(outputs, ())
