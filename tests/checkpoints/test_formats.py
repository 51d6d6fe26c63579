"""Ordinary files just work."""

import argparse
import json
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_model

from tests.checkpoints.writers import WRITERS, npz, safetensors, torch_file, weights
from tests.parity.data import generator


def statuses(command, *arguments):
    status, out, err = command(*arguments, "--json")
    assert not err
    report = json.loads(out)
    assert status == (0 if report["ok"] else 1)
    return {item["name"]: item["status"] for item in report["items"]}


@pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
def test_every_format_by_its_content(write, command):
    tensors = weights()
    reference = safetensors(tensors, "reference.NPZ")
    same = write(tensors, "模型 één.SAFETENSORS")
    assert statuses(command, same, reference) == dict.fromkeys(tensors, "close")

    tensors["layer.weight"][4, 7] += 1
    status, out, _ = command(reference, write(tensors, "wrong.bin"))
    assert status == 1
    assert "1 of 4 items differs." in out
    assert "Worst: [4, 7] is" in out


DTYPES = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64"
DTYPES += " float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"
DTYPES += " float8_e8m0fnu" if hasattr(torch, "float8_e8m0fnu") else ""


def test_every_dtype_of_safetensors_has_torchs_values(command):
    values = torch.randn(50, generator=generator(0)) * 20
    tensors = {name: values.to(getattr(torch, name)) for name in DTYPES.split()}
    stored = safetensors(tensors, "stored")
    assert set(statuses(command, stored, torch_file(tensors, "same"), "--bitwise").values()) == {"close"}
    wide = torch_file({name: tensor.to(torch.complex128) for name, tensor in tensors.items()}, "wide")
    # Negative values wrap round to integers above 2**53 in uint64, which no double holds.
    exact = statuses(command, stored, wide, "--no-check-dtype", "--rtol=0", "--atol=0")
    assert [name for name, status in exact.items() if status != "close"] == ["uint64"]
    assert command(stored, wide, "--no-check-dtype", "--rtol=1e-16", "--atol=0").status == 0
    other = safetensors({name: (values * 0).to(tensor.dtype) for name, tensor in tensors.items()}, "other")
    assert set(statuses(command, other, stored).values()) == {"values"}


@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no float4")
def test_float4_is_unpacked(command):
    packed = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    np.save("values.npy", np.array([[0.5, 1, 6, -6]], "f4"))
    assert command(safetensors({"w": packed}, "packed"), "values.npy", "--no-check-dtype").status == 0
    assert command("packed", torch_file({"w": packed}, "pickled"), "--bitwise").status == 0


def test_records_and_bytes_are_compared_whole(command):
    for name, fields in {"a": [("温度", "f8"), ("tag", "U3")], "b": [("温度", "f8")]}.items():
        with pytest.warns(UserWarning, match="format 3.0"):
            np.save(name, np.zeros(2, fields))
    assert statuses(command, "a.npy", "b.npy") == {"(array).温度": "close", "(array).tag": "extra"}
    files = [
        torch_file({"w": torch.ones(1), "runs": [run, {"id": run}]}, run.decode())
        for run in (b"run1", b"run2")
    ]
    assert statuses(command, *files, "--atol=5") == {"w": "close", "runs.0": "values", "runs.1.id": "values"}


def test_a_header_whose_length_begins_like_another_format(command):
    np.save("one.npy", np.ones(1, "u1"))
    for length in (0x7B, 0x7B20, 0x80, 0x0280, 0x4B50):
        header = json.dumps({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).ljust(length)
        Path("file").write_bytes(length.to_bytes(8, "little") + header.encode() + b"\1")
        assert command("file", "one.npy").status == 0


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_a_lone_array(shape, version, command):
    values = torch.randn(shape, generator=generator(0))
    with open("array", "wb") as file:
        np.lib.format.write_array(file, values.numpy().astype(">f4", order="F"), version)
    assert statuses(command, "array", torch_file(values, "tensor.safetensors")) == {"(array)": "close"}
    assert statuses(command, "array", safetensors({"w": values}, "named")) == {"w": "close"}
    assert command("array", torch_file(values + 1, "other")).status == (values.numel() > 0)


def test_views_in_a_torch_file(command):
    values = torch.randn(6, 4, dtype=torch.complex64, generator=generator(0))
    views = {"conj": values.conj(), "neg": values.clone().conj().imag, "cut": values[2:, ::2].T, **weights()}
    copies = {name: view.resolve_conj().resolve_neg().clone() for name, view in views.items()}
    found = statuses(
        command, torch_file(views, "views.safetensors"), torch_file(copies, "copies"), "--bitwise"
    )
    assert found == dict.fromkeys(views, "close")


def test_nested_values_and_metadata(command):
    def saved(path, epoch):
        state = {"state": {0: {"step": torch.tensor(1.0)}}, "groups": [{"lr": 0.1}], "none": {}}
        plain = {"epoch": epoch, "args": argparse.Namespace(name="run", seed=None)}
        sparse = torch.eye(3).to_sparse()
        return torch_file({"optimizer": state, "list": [sparse, (torch.ones(1), "x")], **plain}, path)

    assert statuses(command, saved("a", 3), saved("b", 4)) == {
        **dict.fromkeys(["optimizer.state.0.step", "optimizer.groups.0.lr", "list.0", "list.1.0"], "close"),
        **dict.fromkeys(["list.1.1", "args.name", "args.seed"], "close"),
        "epoch": "values",
    }


def test_a_tensor_in_an_attribute_of_a_container(command):
    def saved(path, scale):
        state = OrderedDict(w=torch.ones(1))
        state.scale, state._metadata = torch.tensor(scale), {"version": scale}
        return torch_file(state, path)

    assert statuses(command, saved("a", 1.0), saved("b", 2.0)) == {"w": "close", "scale": "values"}


@pytest.mark.parametrize("write", [safetensors, torch_file, npz], ids=lambda write: write.__name__)
def test_tensors_that_are_large_enough_to_be_mapped(write, command):
    tensors = {f"w{n}": torch.randn(20_001 + n, generator=generator(n)) for n in range(3)}
    reference = torch_file(tensors, "reference")
    tensors["w1"][-1] += 1
    assert statuses(command, write(tensors, "file"), reference) == {
        "w0": "close",
        "w1": "values",
        "w2": "close",
    }


def test_metadata_counts_only_where_both_formats_could_hold_it(command):
    trained = torch_file({"state_dict": weights(), "epoch": 3}, "last.ckpt")
    status, out, _ = command(trained, safetensors(weights(), "model"), "--strip-prefix", "state_dict.")
    assert (status, out.splitlines()[-1]) == (0, "Left out, since model can hold only tensors: epoch")
    assert statuses(command, trained, torch_file({"state_dict": weights()}, "bare"))["epoch"] == "extra"
    assert statuses(command, torch_file({"steps": "3"}, "text"), "model")["steps"] == "type"


def test_text_and_records_in_an_archive(command, trouble):
    for name, last in (("a.npz", 2), ("b.npz", 5)):
        records = np.array([(1, [1, last])], [("id", "i2"), ("point", "f4", 2)])
        np.savez(name, name="run", day=np.datetime64(last, "D"), records=records, config={"lr": 1})
    assert (
        trouble("a.npz", "b.npz")
        == "a.npz: cannot read config: it holds pickled objects, which are never loaded"
    )
    assert statuses(command, "a.npz", "b.npz", "--ignore", "config") == {
        "name": "close",
        "day": "values",
        "records.id": "close",
        "records.point": "values",
    }


def test_names_that_are_only_recorded_as_tied(command):
    def saved(path, twin, shift=0):
        model = torch.nn.ParameterDict({"a": torch.ones(2) + shift, "b": torch.zeros(2)})
        model["head"] = model[twin]
        save_model(model, path)
        return path

    tied, changed = saved("tied", "a"), saved("changed", "a", shift=1)
    assert statuses(command, tied, saved("retied", "b")) == {"a": "close", "b": "close", "head": "values"}
    assert statuses(command, tied, changed, "--ignore=[ab]") == {"head": "values"}
    assert statuses(command, tied, changed, "--tolerance=a=0,2")["head"] == "values"
    headless = torch_file({"a": torch.ones(2), "b": torch.zeros(2)}, "headless")
    assert command(headless, tied).out.splitlines()[-1] == (
        "Left out, since only the metadata of tied has them, as other names of its tensors: head"
    )
    other_twin = safetensors({"head": torch.ones(2), "b": torch.zeros(2)}, "other twin")
    assert statuses(command, other_twin, tied) == dict.fromkeys(["a", "b", "head"], "close")


def test_tied_weights(command):
    model = torch.nn.ModuleDict(
        {"embed": torch.nn.Embedding(5, 3), "head": torch.nn.Linear(3, 5, bias=False)}
    )
    model.head.weight = model.embed.weight
    state = model.state_dict()
    tied, once = torch_file(state, "tied"), {"embed.weight": state["embed.weight"]}
    untied = torch_file(once | {"head.weight": state["head.weight"] + 1}, "untied")

    save_model(model, "listed")
    assert statuses(command, "listed", tied) == {"embed.weight": "close", "head.weight": "close"}
    assert statuses(command, "listed", untied) == {"embed.weight": "close", "head.weight": "values"}

    status, out, _ = command(safetensors(once, "once"), tied)
    assert (status, out.splitlines()[-1]) == (
        0,
        "Compared through a twin, since once can hold a tied weight only once: head.weight",
    )
    changed = safetensors({"embed.weight": once["embed.weight"] + 1}, "changed")
    assert statuses(command, changed, tied, "--ignore=embed.*") == {"head.weight": "values"}
    assert statuses(command, tied, changed, "--tolerance=embed.*=0,2")["head.weight"] == "values"
    assert statuses(command, "once", untied)["head.weight"] == "missing"
    assert statuses(command, torch_file(once, "dropped"), tied)["head.weight"] == "missing"


def test_a_folder_says_which_file_was_read(command):
    Path("model").mkdir()
    torch_file(weights(1), "model/pytorch_model.bin")
    safetensors(weights(), "model/MODEL.SAFETENSORS")
    status, out, _ = command("model", torch_file(weights(), "reference"))
    assert (status, out.splitlines()[-1]) == (
        0,
        f"Read {Path('model/MODEL.SAFETENSORS')}, and not pytorch_model.bin",
    )
    Path("model/MODEL.SAFETENSORS").rename("model/optimizer.safetensors")
    assert command("model", "reference").status == 1


def test_long_durations_keep_their_unit(command, trouble):
    for name, count, unit in (
        ("ms", 10**18, "ms"),
        ("us", 10**18, "us"),
        ("wraps", 2**62, "4s"),
        ("zero", 0, "4s"),
    ):
        np.savez(name, w=np.ones(1), wait=np.array([count, -(2**63)]).view(f"m8[{unit}]"))
    assert (command("ms.npz", "ms.npz").status, command("ms.npz", "us.npz").status) == (0, 1)
    assert "too great" in trouble("wraps.npz", "zero.npz")
