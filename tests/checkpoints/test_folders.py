"""A folder is compared as a whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.distributed.checkpoint import filesystem

from tensorclose import assert_close, compare, load
from tests.checkpoints.test_formats import statuses
from tests.checkpoints.writers import distributed, safetensors, sharded, torch_file, weights
from tests.systems import link_or_skip, words_for_missing


def put(path, value=0.0, name="w"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write = safetensors if path.endswith(".safetensors") else torch_file
    return write({name: torch.full((3,), value)}, path)


def test_components_are_named_and_the_model_is_not(command):
    for side, value in ("a", 0.0), ("b", 1.0):
        put(f"{side}/model.safetensors")
        put(f"{side}/2_Dense/model.safetensors", value)
        put(f"{side}/.cache/model.safetensors", value)
    put("b/vae/diffusion_pytorch_model.bin")
    assert statuses(command, "a", "b") == {
        "w": "close",
        "2_Dense/model/w": "values",
        "vae/diffusion_pytorch_model/w": "missing",
    }
    assert command("a", "b", "--ignore", "*/*").status == 0
    assert list(load("b")) == ["w", "2_Dense/model/w", "vae/diffusion_pytorch_model/w"]


def test_every_shared_format_and_variant_is_compared(command):
    for side, value in ("a", 0.0), ("b", 1.0):
        put(f"{side}/model.safetensors")
        put(f"{side}/model.fp16.safetensors", value)
        put(f"{side}/pytorch_model.bin", value)
    put("a/model.bf16.safetensors")
    assert statuses(command, "a", "b") == {
        "w": "close",
        "model.bin/w": "values",
        "model.fp16.safetensors/w": "values",
    }
    assert "and not model.bf16.safetensors" in command("a", "b").out


def test_the_model_is_compared_although_only_an_older_format_is_shared(command):
    put("a/model.safetensors", 1.0), put("a/pytorch_model.bin"), put("b/pytorch_model.bin")
    assert statuses(command, "a", "b") == {"w": "values", "model.bin/w": "close"}


def test_lone_checkpoints_pair_whatever_their_names(command):
    put("a/deep/down/adapter_model.bin"), put("b/consolidated.safetensors")
    assert statuses(command, "a", "b") == {"w": "close"}


def test_what_is_no_model_is_only_named(command):
    for side, value in ("a", 0.0), ("b", 1.0):
        put(f"{side}/adapter_model.bin")
        put(f"{side}/optimizer.pt", value)
        Path(side, "flax_model.msgpack").write_text(side)
        Path(side, "tokenizer.bin").write_text(side * 99)
    torch_file({"steps": 3}, "a/state.pt")
    status, out, _ = command("a", "b")
    assert status == 0
    assert "and not flax_model.msgpack, optimizer.pt, tokenizer.bin" in out
    assert "since state.pt has no tensor: state/steps" in out
    assert command("a/optimizer.pt", "b/optimizer.pt").status == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (bytes(99), "not a safetensors"),
    ],
)
def test_a_damaged_component(content, cause, trouble):
    for side in "ab":
        put(f"{side}/model.safetensors"), put(f"{side}/vae/model.bin")
    Path("a/vae/model.bin").write_bytes(content)
    assert cause in trouble("a", "b")


def test_links(command, trouble):
    for side in "ab":
        put(f"{side}/model.safetensors"), put(f"{side} outside/model.safetensors", side == "a")
        link_or_skip(Path(side, "vae"), f"../{side} outside")
        link_or_skip(Path(side, "loop"), ".")
        link_or_skip(Path(side, "up"), "..")
    assert statuses(command, "a", "b") == {"w": "close", "vae/model/w": "values"}
    shutil.rmtree("a outside"), shutil.rmtree("b outside")
    assert trouble("a", "b").endswith("vae: this link leads nowhere")


def test_the_root_of_a_download_cache(command):
    put("cache/snapshots/old/model.safetensors", 1.0), put("cache/snapshots/new/model.safetensors")
    Path("cache/refs").mkdir()
    Path("cache/refs/main").write_text("new")
    assert statuses(command, "cache", put("file.safetensors")) == {"w": "close"}


def test_a_stale_index(command, trouble, good):
    index = sharded(weights(), "model")
    shards = sorted(Path("model").glob("*.safetensors"))
    index.write_text(json.dumps({"weight_map": {"w": "model-00001-of-00007.safetensors"}}))
    assert command("model", good).out.endswith("and not model.safetensors.index.json\n")
    shards[1].unlink()
    assert "no number 2" in trouble("model", good)
    shards[0].unlink()
    assert "cannot read this shard" in trouble("model", good)
    safetensors(weights(), "model/model.safetensors")
    assert command("model", good).status == 0


@pytest.mark.parametrize(
    ("index", "shard"),
    [
        ("model.safetensors.index.fp16.json", "model.fp16-0000{}-of-00002.safetensors"),
        ("model.safetensors.index.fp16.json", "model-0000{}-of-00002.fp16.safetensors"),
    ],
)
def test_shards_of_a_variant(index, shard, command):
    where = {name: Path(put(f"a/{shard.format(n)}", name=name)).name for n, name in enumerate("qk", 1)}
    Path("a", index).write_text(json.dumps({"weight_map": where}))
    whole = safetensors({"q": torch.zeros(3), "k": torch.ones(3)}, "whole")
    assert statuses(command, "a", whole) == {"q": "close", "k": "values"}


# An old torch has one way to write the chunks.
SERIALIZATIONS = [{"serialization_format": each} for each in getattr(filesystem, "SerializationFormat", ())]


@pytest.mark.parametrize("options", SERIALIZATIONS or [{}], ids=str)
def test_a_distributed_checkpoint(options, command, trouble):
    def state(seed, step=3):
        return {"model": weights(seed), "step": step}

    for name, content in ("a", state(0)), ("b", state(1)), ("c", state(0, 4)):
        distributed(content, name, **options)
    assert_close(state(0), load("a"))
    assert (
        statuses(command, "a", "b")["model.layer.weight"] == statuses(command, "a", "c")["step"] == "values"
    )
    [shard] = Path("b").glob("*.distcp")
    shard.write_bytes(shard.read_bytes()[:-1])
    assert "truncated" in trouble("a", "b")
    Path("b/.metadata").unlink()
    assert f".metadata: {words_for_missing()}" in trouble("a", "b")


def test_the_copies_that_ranks_saved_without_collectives(command):
    def written(name, second):
        for rank, value in enumerate([0.0, second]):
            own = distributed({"w": torch.full((3,), value), "step": value}, f"{name}{rank}")
            Path(name).mkdir(exist_ok=True)
            Path(own, "__0_0.distcp").rename(f"{name}/__{rank}_0.distcp")
            listing = Path(own, ".metadata").read_bytes().replace(b"__0_0", b"__%d_0" % rank)
            Path(name, f"__{rank}.metadata").write_bytes(listing)
        return name

    assert statuses(command, written("a", 0.0), written("b", 1.0)) == {
        "w": "close",
        "step": "close",
        "w.(copy of rank 1)": "values",
        "step.(copy of rank 1)": "values",
    }
    status, out, _ = command("b", distributed({"w": torch.zeros(3), "step": 0.0}, "single"))
    assert status == 0
    assert "w.(copy of rank 1)" in out.splitlines()[-1]


def test_load_never_leaves_out_a_component_in_silence():
    for name in "vae", "unet":
        Path("a", name).mkdir(parents=True)
        Path("a", name, "model.bin").write_bytes(bytes(99))
    with pytest.raises(ValueError, match="not a safetensors"):
        load("a")
    put("a/unet/model.bin")
    with pytest.warns(UserWarning, match="Left out .*vae"):
        assert list(load("a")) == ["unet/model/w"]


def test_a_file_without_tensors_counts_between_two_loaded_folders():
    for side, steps in ("a", 3), ("b", 4):
        put(f"{side}/model.safetensors"), torch_file({"steps": steps}, f"{side}/state.pt")
    assert [item.path for item in compare(load("a"), load("b")).failures] == [("state/steps",)]
    assert_close({"w": torch.zeros(3)}, load("a"))


def test_names_that_only_look_like_a_variant_or_a_licence(command):
    put("a/model.safetensors"), put("b/model.safetensors")
    put("a/score.f1_micro.pt"), put("b/score.f1_macro.pt"), Path("a/license_plate.tflite").touch()
    assert sorted(statuses(command, "a", "b").values()) == ["close", "extra", "missing"]
    assert "and not license_plate.tflite" in command("a", "b").out


def test_a_variant_counts_between_two_loaded_folders():
    for side, value in ("a", 0.0), ("b", 1.0):
        put(f"{side}/model.safetensors"), put(f"{side}/model.ema.safetensors", value)
    assert [item.path for item in compare(load("a"), load("b")).failures] == [("model.ema/w",)]
    assert list(load("b")) == ["w"]
    assert_close({"w": torch.zeros(3)}, load("b"))


def test_a_shared_variant_does_not_stand_for_the_main_weights(command):
    for side in "ab":
        put(f"{side}/model.safetensors"), put(f"{side}/unet/d.fp16.safetensors")
    put("a/unet/d.safetensors"), put("b/unet/d.bin", 1.0), put("a/.ema.pt")
    assert statuses(command, "a", "b")["unet/d/w"] == "values"
    assert "and not .ema.pt" in command("a", "b").out


def test_a_distributed_optimizer_against_a_torch_file(command):
    optimizer = torch.optim.Adam([weight := torch.ones(3, requires_grad=True)])
    weight.sum().backward(), optimizer.step()
    state = {"optimizer": optimizer.state_dict(), "list": [torch.ones(2), {"n": 1}]}
    assert command(distributed(state, "a"), torch_file(state, "file")).status == 0
    assert_close(state, load("a"))
    state["optimizer"]["param_groups"][0]["lr"] = 0.1
    assert command(distributed(state, "b"), "file").status == 1


@pytest.mark.parametrize("beside", ["model.safetensors", "vae/model.safetensors"])
def test_a_cache_with_more_in_it_is_an_ordinary_folder(beside, command):
    for side, value in ("a", 0.0), ("b", 1.0):
        put(f"{side}/snapshots/new/model.safetensors"), put(f"{side}/{beside}", value)
        Path(side, "refs").mkdir()
        Path(side, "refs/main").write_text("new")
    assert sorted(statuses(command, "a", "b").values()) == ["close", "values"]


@pytest.mark.parametrize(
    "name",
    [".ema/w.safetensors", ".ema.msgpack", "._ema.safetensors", "._ema/w.safetensors", "license_plates"],
)
def test_what_is_hidden_or_looks_like_a_document_is_named(name, command):
    for side in "ab":
        put(f"{side}/model.safetensors")
        Path(side, name).parent.mkdir(exist_ok=True)
        Path(put("weights.safetensors")).rename(Path(side, name))
        for quiet in ".gitattributes", "LICENSE_MODEL":
            Path(side, quiet).touch()
    assert command("a", "b").out.count(f", and not {Path(name).parts[0]}\n") == 2


def test_a_variant_in_two_formats(command):
    put("a/model.safetensors"), put("a/model.ema.safetensors")
    put("b/model.safetensors"), put("b/model.ema.bin", 1.0)
    assert statuses(command, "a", "b") == {"w": "close", "model.ema.safetensors-bin/w": "values"}
