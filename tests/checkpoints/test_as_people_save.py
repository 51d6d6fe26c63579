"""Files as they are after an editor, a file manager, another system or Git has had them."""

import unicodedata
from pathlib import Path

import pytest

from tensorclose import assert_equal, load
from tests.checkpoints import writers
from tests.checkpoints.test_folders import put
from tests.checkpoints.test_formats import statuses
from tests.checkpoints.writers import weights

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(4072)
POINTER = b"version https://git-lfs.github.com/spec/v1\r\noid sha256:" + b"a" * 64 + b"\r\nsize 1234\r\n"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("MODEL.SAFETENSORS", writers.safetensors),
        ("modèle d'été (2).PT", writers.torch_file),
        ("重み.Npz", writers.npz),
        ("poids é.H5", writers.hdf5_file),
        ("réseau [1].ONNX", writers.onnx_file),
    ],
)
def test_capitals_spaces_and_accents(name, write, good, command):
    (folder := Path("Mes modèles")).mkdir()
    Path(write(weights(), "file")).rename(folder / name)
    assert command(folder, good).out.startswith(f"All 4 items are close.\nRead {folder / name}\n")
    assert_equal(weights(), load(folder))


def test_an_index_from_an_editor_on_windows(good, command):
    index = writers.sharded(weights(), "model")
    edited = index.with_name(index.name.upper())
    # Wine ignores a rename that changes only the case.
    text = index.read_text()
    index.unlink()
    edited.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert command("model", good) == (0, f"All 4 items are close.\nRead {edited}\n", "")


def test_accents_pair_in_either_form(command):
    for form, value in ("NFC", 0.0), ("NFD", 1.0):
        put(f"{form}/model.safetensors")
        put(unicodedata.normalize(form, f"{form}/décodeur/tête.safetensors"), value)
    assert statuses(command, "NFC", "NFD") == {"w": "close", "décodeur/tête/w": "values"}
    assert list(load("NFD")) == ["w", "décodeur/tête/w"]


@pytest.mark.parametrize("write", [writers.sharded, writers.distributed])
def test_what_a_system_leaves_in_a_folder_is_not_named(write, good, command):
    write(weights(), "model")
    clean = command("model", good)
    names = [f"._{file.name}" for file in Path("model").iterdir()]
    for name in [*names, ".DS_Store", "Thumbs.db", "Desktop.ini", "__MACOSX/._model.safetensors"]:
        Path("model", name).parent.mkdir(exist_ok=True)
        Path("model", name).write_bytes(APPLE_DOUBLE)
    assert command("model", good) == clean
    put("model/.ema.PT")
    assert "and not .ema.PT\n" in command("model", good).out


def onnx_with_data(tensors, folder):
    Path(folder).mkdir()
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "model.onnx.data"}
    writers.onnx_file(tensors, f"{folder}/model.onnx", **options)


def gguf_splits(tensors, folder):
    Path(folder).mkdir()
    writers.gguf_file(dict.fromkeys("ab", tensors["layer.weight"]), f"{folder}/model.gguf", split=1)


@pytest.mark.parametrize("write", [writers.sharded, writers.distributed, onnx_with_data, gguf_splits])
def test_any_file_of_a_checkpoint_may_be_a_git_lfs_pointer(write, trouble):
    write(weights(), "model")
    for file in sorted(Path("model").iterdir()):
        content = file.read_bytes()
        file.write_bytes(POINTER)
        assert (
            trouble("model", "model")
            == f"{file}: this is a Git LFS pointer, not the data: run `git lfs pull`"
        )
        file.write_bytes(content)
