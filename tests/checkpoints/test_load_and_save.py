"""What `load` gives equals what was saved, and stands on either side of any comparison."""

import dataclasses
import math
import os
from pathlib import Path

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tensorclose import _native, assert_close, assert_equal, compare, load, save
from tests.checkpoints.writers import safetensors, torch_file, weights

VERSION_1 = Path(__file__).with_name("version_1.safetensors")


@dataclasses.dataclass
class Config:
    rate: float
    name: str = "run"


def everything():
    """What `VERSION_1` holds."""
    return {
        "z": {"weight": torch.arange(6.0).reshape(2, 3).T, 3: torch.tensor([1, 2], dtype=torch.int8)},
        "a": [torch.tensor(1.5, dtype=torch.bfloat16), (np.array([1 + 2j]), None)],
        "plain": [1, 2.5, "é", True, b"\0\xff", 2**70, 1j, -math.inf, {"k": (1, 2)}, np.float32(0.1)],
        "config": Config(0.5),
        "configs": [Config(1.0)],
        "empty": {},
        "tiny": np.array([1.5, -2], ml_dtypes.float8_e3m4),
    }


def test_what_was_saved_comes_back():
    save(everything(), "file")
    assert list(load("file"))[:6] == ["z.weight", "z.3", "a.0", "a.1.0", "a.1.1", "plain"]
    assert_equal(everything(), load("file"))
    assert_equal(load("file"), everything())
    assert repr(load("file")["plain"]) == repr(everything()["plain"])
    changed = everything()
    changed["a"][1][0][0], changed["config"].name = 1, "other"
    assert [item.path for item in compare(load("file"), changed).failures] == [
        ("a", 1, 0),
        ("config", "name"),
    ]


def test_version_1_opens_for_good(command):
    assert_equal(everything(), load(VERSION_1))
    assert command(VERSION_1, VERSION_1).status == 0


def test_a_later_version_is_refused_by_name(trouble):
    save_file({"w": torch.ones(1)}, "file", {"tensorclose.version": "2"})
    assert "version 2 of tensorclose's format" in trouble("file", "file")
    with pytest.raises(ValueError, match="version 2"):
        load("file")


@pytest.mark.parametrize(
    "value", [torch.ones(2), [np.ones(2), 3], (), {}, 3.5, None, {"__metadata__": np.ones(1)}], ids=repr
)
def test_any_root(value):
    save(value, "file")
    assert_equal(value, load("file"))
    assert not compare(torch.zeros(2), load("file"))


def test_every_dtype_keeps_its_bits():
    dtypes = {name: getattr(torch, name) for name in _native.DTYPES if hasattr(torch, name)}
    tensors = {
        name: (torch.arange(96, dtype=torch.uint8) % (2 if dtype == torch.bool else 64))
        .view(dtype)
        .reshape(3, -1)
        .T
        for name, dtype in dtypes.items()
    }
    tensors |= {
        "conj": tensors["complex64"].conj(),
        "big": np.arange(3, dtype=">i4")[::-1],
        "none": torch.ones(0, 2),
    }
    save(tensors, "file")
    assert_close(load("file"), tensors, bitwise=True)


def test_other_readers_see_an_ordinary_file():
    save({"model": weights(), "epoch": 3}, "file")
    assert_equal(load_file("file"), {f"model.{name}": tensor for name, tensor in weights().items()})
    with safe_open("file", "pt") as file:
        metadata = file.metadata()
    save_file(load_file("file") | {"added": torch.ones(1)}, "edited", metadata)
    assert [item.path for item in compare(load("edited"), load("file")).failures] == [("added",)]
    save_file({}, "emptied", metadata)
    with pytest.raises(ValueError, match="names a tensor that it lacks"):
        load("emptied")


def looping():
    loop = [torch.ones(1)]
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        ({"x": {1, 2}}, TypeError, "set'> at x"),
        ({"x": torch.eye(2).to_sparse()}, TypeError, "sparse"),
        ({"x": np.ma.array([1, 2], mask=[0, 1])}, TypeError, "masked"),
        ({"x": np.array(["a"])}, TypeError, "not numeric"),
        ({"x": torch.ones(1, device="meta")}, ValueError, "meta"),
        ({"a.b": 1, "a": {"b": 2}}, ValueError, "both have the name 'a.b'"),
        (looping(), ValueError, "holds itself"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refused_value_changes_nothing(value, error, words):
    Path("file").write_text("old")
    with pytest.raises(error, match=words):
        save(value, "file")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"file": "old"}


def test_a_failed_write_changes_nothing(monkeypatch):
    Path("file").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: os.stat("the disk is full"))
    with pytest.raises(FileNotFoundError):
        save(weights(), "file")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"file": "old"}


def test_a_file_that_was_saved_anew_is_not_taken_for_the_old_one():
    save(weights(0), "file")
    old = load("file")
    save(weights(1), "file")
    with pytest.raises(ValueError, match="has changed since it was opened"):
        assert_close(weights(1), old)


@pytest.mark.usefixtures("mapped_files_cannot_be_replaced")
@pytest.mark.parametrize("library", [np, torch])
def test_no_file_stays_mapped(library):
    ones = {"w": library.ones(2**16)}
    save(ones, "file")
    save(loaded := load("file"), "file")
    assert_close(ones, loaded := load("file"))
    report = compare({"w": ones["w"] * 2}, loaded)
    with pytest.raises(AssertionError):
        assert_close({"w": ones["w"] * 2}, loaded)
    save({"w": ones["w"] * 2}, "file")
    assert "scaled by 2" in str(report)


def test_the_mapping(monkeypatch):
    loaded = load(torch_file({"model": weights(), "epoch": 3}, "file"))
    monkeypatch.chdir("..")
    assert (len(loaded), loaded["epoch"], loaded["model"]["layer"]["bias"].shape) == (5, 3, (7,))
    assert ("model.steps" in loaded, "other" in loaded, loaded.get("other")) == (True, False, None)
    with pytest.raises(TypeError):
        loaded["epoch"] = 4
    tensor = loaded["model.layer.weight"]
    for copy in np.asarray(tensor), torch.from_dlpack(tensor):
        assert_equal(copy, tensor)
        copy += 1
    assert_equal(weights(), loaded["model"])
    assert_equal({"inner": weights()}, {"inner": loaded["model"]})
    with pytest.raises(FileNotFoundError):
        load("nothing")


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, jnp.asarray, torch.nn.Parameter])
def test_against_any_library_under_strict(convert):
    loaded = load(safetensors({"w": torch.ones(3)}, "file"))
    assert_close({"w": convert(torch.ones(3))}, loaded)
    with pytest.raises(AssertionError, match="Mismatched elements: 3 / 3"):
        assert_close(loaded, {"w": convert(torch.zeros(3))})
    with pytest.raises(AssertionError, match=r"Missing keys in the actual mapping: \['w'\]"):
        assert_close({"v": convert(torch.ones(3))}, loaded)


def test_a_file_has_no_device(device):
    save({"w": torch.ones(3, device=device)}, "file")
    assert_close({"w": torch.ones(3, device=device)}, load("file"))
    assert not compare({"w": torch.zeros(3, device=device)}, load("file"))
    assert not compare({"w": torch.ones(3, device="meta")}, load("file"))


def test_tied_weights_of_a_model():
    tied = torch.ones(3)
    loaded = load(safetensors({"embed": tied}, "file"))
    assert "Compared through a twin" in str(compare({"embed": tied, "head": tied.detach()}, loaded))
    assert_close({"embed": tied, "head": tied.detach()}, loaded)
    assert not compare({"embed": tied, "head": tied.clone()}, loaded)
    assert not compare({"embed": tied, "head": tied}, {"other": tied}, rename={"embed": "other"})


def test_a_baseline_from_a_file():
    expected = {"a": {"b": torch.randn(999, dtype=torch.float64, generator=torch.Generator().manual_seed(0))}}
    rounded = {"a": {"b": expected["a"]["b"].half()}}
    save(rounded, "baseline"), save(expected, "expected")
    assert_close(rounded, expected, baseline=load("baseline"))
    assert_close(rounded, load("expected"), baseline=rounded)
    assert not compare({"a.b": rounded["a"]["b"] * 1.01}, load("expected"), baseline=load("baseline"))


def test_save_refuses_to_drop_a_unit(tmp_path):
    import astropy.units

    with pytest.raises(TypeError, match="It has units or labels"):
        save({"length": np.ones(2) * astropy.units.km}, tmp_path / "saved")
    assert list(tmp_path.iterdir()) == []
