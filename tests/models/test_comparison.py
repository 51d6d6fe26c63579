"""`compare_modules`."""

import copy
import gc
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from tensorclose import Report, compare_modules
from tests.models.building import Function, has_hooks, names


def transformer():
    layers = [nn.TransformerEncoderLayer(16, 2, 32, batch_first=True) for _ in range(6)]
    return nn.Sequential(nn.Embedding(50, 16), *layers, nn.Linear(16, 50))


TOKENS = torch.arange(24).reshape(2, 12)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("layer", "output"), [("1.linear1", ""), ("4.norm2", ""), ("6.self_attn", ".0")])
def test_a_planted_bug_is_found_at_its_layer(layer, output, training):
    expected = transformer().train(training)
    actual = copy.deepcopy(expected)
    assert compare_modules(actual, expected, (TOKENS,)).ok

    with torch.no_grad():
        next(actual.get_submodule(layer).parameters())[3] *= 1.1
    report = compare_modules(actual, expected, TOKENS)
    assert isinstance(report, Report)
    assert names(report.failures)[0] == layer + output
    assert names(report.items)[-1] == "(output)"
    assert report.to_dict()["ok"] is False
    assert not has_hooks(actual, expected)


def test_the_text_says_where_they_part_and_how_the_error_grows():
    expected = nn.Sequential(*(Function(lambda _, x: x * x) for _ in range(8)))
    actual = copy.deepcopy(expected)
    actual[1] = Function(lambda _, x: x * x * 1.0001)
    report = compare_modules(actual, expected, torch.linspace(0.99, 1.01, 9).double())
    title, _, columns, *rows = str(report).splitlines()
    assert title == "The models part at 1: 8 of 9 outputs differ."
    assert columns.split()[:2] == ["output", "status"]
    assert rows.pop(2) == "    Actual is expected scaled by 1 + 0.0001."
    rows = [row.split() for row in rows if not row.startswith(" ")]
    assert [row[0] for row in rows] == [*"01234567", "(output)"]
    assert [float(row[6]) for row in rows[:8]] == [0, *(1e-4 * 2**n for n in range(7))]
    assert [len(row[7]) for row in rows[1:8:3]] == [8, 10, 12]
    assert title in report._repr_html_()


def test_a_deep_model_stays_readable():
    expected = nn.Sequential(*(nn.Tanh() for _ in range(500)))
    actual = copy.deepcopy(expected)
    actual[250] = nn.Sigmoid()
    text = str(compare_modules(actual, expected, torch.rand(9)))
    assert len(text.splitlines()) < 25
    assert all(f"\n{name} " in text for name in (249, 250, 251, "(output)"))


def test_a_module_called_twice():
    def model(shift):
        return Function(lambda self, x: self.act(self.act(x) + shift), act=nn.Tanh())

    report = compare_modules(model(1), model(2), torch.rand(4))
    assert [(item.path, item.ok) for item in report.items] == [
        (("act",), True),
        (("act#2",), False),
        (("(output)",), False),
    ]
    assert names(compare_modules(model(1), model(2), torch.rand(4), ignore="act").items) == ["(output)"]


def test_a_module_that_one_side_shares():
    def model(first, second):
        return Function(lambda self, x: self.a(self.b(x) + 1), a=first, b=second)

    shared = nn.Tanh()
    sides = model(shared, shared), model(nn.Tanh(), nn.Tanh())
    for actual, expected in (sides, sides[::-1]):
        report = compare_modules(actual, expected, torch.rand(4))
        assert (report.ok, len(report.items)) == (True, 3)


def test_in_place_operators_spoil_neither_outputs_nor_the_input():
    def model(inplace):
        return nn.Sequential(nn.ELU(inplace=inplace), nn.Identity(), nn.ReLU(inplace=inplace))

    x = torch.linspace(-2, 2, 9)
    for flags in [(True, True), (True, False), (False, True)]:
        assert compare_modules(*map(model, flags), x).ok
    assert torch.equal(x, torch.linspace(-2, 2, 9))


def test_inputs_keep_their_strides_and_shared_memory():
    rows = torch.randn(4, 16)
    ignores_strides = Function(lambda _, x: x.as_strided(x.shape, (8, 1)).clone())
    assert not compare_modules(ignores_strides, nn.Identity(), rows[:, :8])
    in_place, apart = Function(lambda _, x, y: x.neg_() + y), Function(lambda _, x, y: y - x)
    assert not compare_modules(in_place, apart, (rows[0], rows[0]))
    assert compare_modules(in_place, apart, (rows[0], rows[1]))
    rows.tag = 3
    assert compare_modules(*[Function(lambda _, x: x * x.tag)] * 2, rows)


def test_a_named_tuple_is_one_argument():
    model = nn.GRU(2, 2)
    assert compare_modules(model, model, nn.utils.rnn.pack_sequence([torch.rand(3, 2)]))


@pytest.mark.parametrize("option", ["ignore", "tolerances"])
def test_only_a_glob_for_the_output_reaches_it(option):
    def model(shift):
        return Function(lambda self, x: {"y": self.output(x) + shift, "cache": x + shift}, output=nn.Tanh())

    def failures(glob):
        excuse = {"ignore": glob, "tolerances": {glob: (0, 2)}}[option]
        return names(compare_modules(model(1), model(2), torch.rand(3), **{option: excuse}).failures)

    assert failures("*output*") == ["(output).y", "(output).cache"]
    assert failures("*.cache") == ["(output).y"]
    assert failures("(output)" if option == "ignore" else "(output).*") == []


def test_an_entry_that_one_side_leaves_none():
    def model(weights, picked):
        return Function(lambda self, x: self.attend(x)[picked], attend=Function(lambda _, x: (x, weights)))

    x = torch.rand(3)
    report = compare_modules(model(x, 0), model(None, 0), x)
    assert report.ok
    assert str(report).endswith("only actual gave it: attend.1")
    assert names(compare_modules(model(x, slice(2)), model(None, slice(2)), x).failures) == ["(output).1"]


def test_a_quantized_layer_is_compared_by_value():
    quantize = Function(lambda _, x: torch.quantize_per_tensor(x, 0.01, 0, torch.qint8))
    [item, _] = compare_modules(nn.Sequential(quantize), nn.Sequential(nn.Identity()), torch.rand(99)).items
    assert 0.004 < item.stats.max_abs <= 0.005


def test_only_inputs_of_the_first_ones_dtype_are_cast():
    def model(dtype):
        return Function(
            lambda self, x, time: self.linear(x) + time.sin(), linear=copy.deepcopy(linear).to(dtype)
        )

    linear, inputs = nn.Linear(4, 4), (torch.randn(4).bfloat16(), torch.tensor([999.0, 501, 333, 777]))
    report = compare_modules(model(torch.bfloat16), model(torch.float32), inputs, max_rel_l2=0.02)
    assert report.ok
    assert str(report).endswith("For expected, the inputs of torch.bfloat16 were cast to torch.float32.")


def test_arguments_are_copied_whole():
    class Cache:
        def __init__(self):
            self.seen = []

    def forward(_, query, key, *, cache, generator):
        assert query is key
        cache.seen.append(query)
        return {"count": len(cache.seen), "pair": (query * torch.rand(1, generator=generator), None)}

    x, keywords = torch.rand(3, requires_grad=True) * 2, {"cache": Cache(), "generator": torch.Generator()}
    report = compare_modules(Function(forward), Function(forward), (x, x), keywords)
    assert (report.ok, names(report.items)) == (
        True,
        ["(output).count", "(output).pair.0", "(output).pair.1"],
    )
    assert keywords["cache"].seen == []


def test_both_get_the_same_random_state_and_nothing_is_changed():
    noisy = Function(lambda _, x: x + random.random() + np.random.rand())
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), noisy)
    x = torch.rand(8, 4)

    def state():
        buffers = [buffer.tolist() for buffer in model.buffers()]
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2], buffers

    before = state()
    assert compare_modules(model, model, x, bitwise=True).ok
    assert state() == before


def test_modules_that_only_one_side_has():
    linear = nn.Linear(3, 3)
    actual = Function(lambda self, x: self.fused(self.linear(x)), linear=linear, fused=nn.ReLU())
    expected = Function(
        lambda self, x: self.act(self.linear(x)), linear=linear, act=nn.ReLU(), idle=nn.ReLU()
    )
    report = compare_modules(actual, expected, torch.randn(5, 3))
    assert (report.ok, names(report.items)) == (True, ["linear", "(output)"])
    assert str(report).splitlines()[-2:] == [
        "Not compared, since only actual gave it: fused",
        "Not compared, since only expected gave it: act",
    ]
    actual.fused = nn.Tanh()
    assert names(compare_modules(actual, expected, torch.randn(5, 3)).failures) == ["(output)"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_two_dtypes_and_devices(device):
    expected = nn.Sequential(nn.Linear(16, 16), nn.GELU(), nn.Linear(16, 16))
    actual, x = copy.deepcopy(expected).to(device, torch.bfloat16), torch.randn(8, 16)
    for given in (x, x.to(device, torch.bfloat16)):
        report = compare_modules(actual, expected, given, max_rel_l2=0.02)
        assert report.ok
        assert all(item.stats.rel_l2 > 1e-4 for item in report.items)
    assert compare_modules(actual, expected, x, check_dtype=True).failures[0].status == "dtype"


def test_a_model_without_values_does_not_pass():
    with pytest.raises(ValueError, match="actual has weights on the meta device"):
        compare_modules(nn.Linear(2, 2, device="meta"), nn.Linear(2, 2), torch.ones(2))


def test_an_error_removes_the_hooks_and_says_where_they_parted():
    expected = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))
    actual = nn.Sequential(nn.Linear(3, 5), nn.Linear(4, 2))
    with pytest.raises(RuntimeError, match=r"Before this error, the models parted at 0\.$"):
        compare_modules(actual, expected, torch.rand(1, 3))
    assert not has_hooks(actual, expected)
    assert torch.is_grad_enabled()


def test_each_recorded_output_is_freed_once_compared():
    class Traced(torch.Tensor):
        def clone(self):
            copied = super().clone()
            copies.append(weakref.ref(copied))
            return copied

    def count(_, x):
        alive.append(sum(copied() is not None for copied in copies))
        return x + 1

    copies, alive = [], []
    model = nn.Sequential(*(Function(count) for _ in range(4)))
    gc.disable()
    try:
        report = compare_modules(model, model, torch.ones(3).as_subclass(Traced))
        # Besides the recorded layers, there is the run's input, and later the reference's own output.
        assert alive == [1, 2, 3, 4, 6, 5, 4, 3]
        assert not any(copied() is not None for copied in copies)
    finally:
        gc.enable()
    assert report.ok


@pytest.mark.parametrize("other_call", ["compare_modules", "forward", "slice"])
def test_threads_share_a_model(other_call):
    def pause(_, x):
        if other.ident is None:
            other.start()
            other.join(0.2)
        return x

    def in_other_thread():
        x = torch.full((3,), 2.0)
        if other_call == "compare_modules":
            results.append(compare_modules(ports[1], reference, x).ok)
        else:
            results.append((reference if other_call == "forward" else reference[1:])(x) is not None)

    reference = nn.Sequential(Function(pause), nn.Linear(3, 3))
    ports, results = [copy.deepcopy(reference) for _ in range(2)], []
    other = threading.Thread(target=in_other_thread)
    report = compare_modules(ports[0], reference, torch.ones(3))
    other.join()
    assert (report.ok, names(report.items), results) == (True, ["0", "1", "(output)"], [True])
    assert "Not compared" not in str(report)


def test_a_submodule_that_the_model_runs_in_a_thread_is_seen():
    def in_a_thread(module, x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(module.inner, x).result() * 0

    models = [Function(in_a_thread, inner=nn.Linear(3, 3)) for _ in range(2)]
    assert names(compare_modules(*models, torch.ones(3)).failures) == ["inner"]


def test_a_growing_cache_is_copied_once(monkeypatch):
    def layer(_, cache):
        cache.append(cache[-1] + 1)
        return cache

    clones = []
    clone = torch.Tensor.clone
    monkeypatch.setattr(torch.Tensor, "clone", lambda tensor: clones.append(None) or clone(tensor))
    model = nn.Sequential(*(Function(layer) for _ in range(30)))
    assert compare_modules(model, model, [torch.ones(3)]).ok
    # The recording, and the two models' own outputs. A copy of the cache for each layer would be 500.
    assert 30 <= len(clones) <= 4 * 30


def test_a_cache_that_changes_in_place_is_copied_again():
    def add(amount):
        return Function(lambda _, x: (x.data.add_(amount), x)[1])

    actual, expected = nn.Sequential(add(1), add(5), add(-3)), nn.Sequential(add(1), add(1), add(1))
    assert names(compare_modules(actual, expected, torch.ones(3)).failures) == ["1"]


class CacheModule(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(3))
        self.steps, self.lock = [], threading.Lock()

    def write(self, x):
        self.keys.copy_(x)
        self.steps.append(len(self.steps))
        return self


def test_a_cache_that_is_a_module_is_copied():
    def writes(factor):
        return nn.Sequential(Function(lambda _, cache: cache.write(torch.ones(3) * factor)))

    cache = CacheModule()
    assert compare_modules(writes(1), writes(1), cache).ok
    assert names(compare_modules(writes(2), writes(1), cache).failures) == [
        "0._buffers.keys",
        "(output)._buffers.keys",
    ]
    assert (cache.keys.tolist(), cache.steps) == ([0, 0, 0], [])


def test_a_models_own_cache_is_compared_before_its_buffers_are_put_back():
    def model(factor):
        cache = CacheModule()
        del cache.lock
        return Function(lambda module, x: (x, module.cache.write(x * factor)), cache=cache)

    assert compare_modules(model(1), model(1), torch.ones(3)).ok
    report = compare_modules(model(2), model(1), torch.ones(3))
    assert names(report.failures) == ["(output).1._buffers.keys"]


def test_buffers_that_are_resized_or_filled_are_put_back():
    def forward(module, x):
        module.grown.resize_(5).fill_(1)
        module.empty = x
        return x

    model = Function(forward)
    model.register_buffer("grown", torch.zeros(2))
    model.register_buffer("empty", None)
    assert compare_modules(model, model, torch.ones(3)).ok
    assert (model.grown.tolist(), model.empty) == ([0, 0], None)


def test_tensors_in_the_attributes_of_an_input_are_copied():
    x = torch.ones(3)
    x.scale, x.itself = torch.ones(1), [x]
    model = Function(lambda _, x: x * x.scale.mul_(2))
    assert compare_modules(model, model, x).ok
    assert x.scale.item() == 1


def test_bad_input():
    model, x = nn.Identity(), torch.ones(1)
    for error, text, arguments, options in [
        (TypeError, "expected must be a torch.nn.Module", (model, len, x), {}),
        (TypeError, "kwargs must be a mapping", (model, model, x, x), {}),
        (TypeError, "must copy", (model, model, threading.Lock()), {}),
        (TypeError, "'collective'", (model, model, x), {"collective": True}),
        (ValueError, "outputs hold no values", (model, model, None), {}),
        (ValueError, "rtol must be", (model, model, x), {"rtol": -1}),
        (ValueError, "leaves no values", (model, model, x), {"ignore": "*"}),
    ]:
        with pytest.raises(error, match=text):
            compare_modules(*arguments, **options)
