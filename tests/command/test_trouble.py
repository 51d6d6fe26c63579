"""What cannot be compared gets one line that names the file and the cause, and status 2."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from tensorclose._checkpoints.formats import safetensors_files
from tests.checkpoints import writers
from tests.checkpoints.writers import safetensors, sharded, torch_file, weights
from tests.systems import TAKES_ANY_NAME, words_for_missing


@pytest.mark.parametrize("leaf", [1, torch.ones(1)], ids=["number", "tensor"])
def test_containers_that_stand_for_endless_entries(leaf, trouble):
    doubled, cycle = [leaf] * 1000, [leaf]
    for _ in range(60):
        doubled = [doubled, doubled]
    cycle.append(cycle)
    assert "repeats more entries than the limit" in trouble(torch_file({"v": doubled}, "doubled"), "doubled")
    assert "nested deeper than the limit" in trouble(torch_file({"v": cycle}, "cycle"), "cycle")


def test_paths(good, trouble):
    assert trouble(good, "no\x1b[2Jne") == "no\\x1b[2Jne: " + words_for_missing("no\x1b[2Jne")
    assert trouble(good, "") == "argument EXPECTED: the path is empty (see --help)"
    Path("folder").mkdir()
    assert trouble("folder", good) == "folder: the folder has no checkpoint"
    for name in ("a", "b"):
        safetensors(weights(), f"folder/{name}.safetensors")
    assert trouble("folder", good).endswith("name one: a.safetensors, b.safetensors")
    if hasattr(os, "mkfifo"):
        os.mkfifo("pipe")
        assert trouble("pipe", good) == "pipe: not a regular file"


def test_shards(good, trouble):
    index = sharded(weights(), "model")
    shard = Path("model/model-00002-of-00002.safetensors")
    safetensors({"empty": torch.ones(0)}, shard)
    assert trouble("model", good) == f"{shard}: this shard lacks layer.bias, which {index.name} lists in it"
    safetensors(weights(), shard)
    assert "two entries have the name" in trouble("model", good)
    shard.unlink()
    assert trouble(index, good) == f"{shard}: cannot read this shard of {index.name}: {words_for_missing()}"
    index.unlink()
    assert "but no index" in trouble("model", "model")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_pickled_code_is_never_run(trouble, command):
    content = {"w": torch.ones(1), "code": MakesAFolder()}
    assert command(torch_file(content, "code"), writers.legacy_torch(content, "old")).status == 0
    np.savez("code.npz", w=np.array([MakesAFolder()]))
    assert "pickled objects" in trouble("code.npz", "code.npz")
    assert not Path("made").exists()


def test_nothing_to_compare_is_not_success(good, trouble, command):
    plain, empty = torch_file({"epoch": 3}, "plain"), safetensors({}, "empty")
    assert trouble(plain, plain) == "plain and plain: there is no tensor in either"
    assert trouble(empty, empty) == "empty and empty: there is no tensor in either"
    assert command(empty, good).status == 1
    both = torch_file({"epoch": 3, "w": torch.ones(1)}, "both")
    assert trouble(both, both, "--ignore", "w").endswith("--ignore leaves no tensor to compare")
    meta = torch_file({"w": torch.ones(3, device="meta")}, "meta")
    assert trouble(meta, meta).startswith("meta: cannot read w: it is a meta tensor, which has no values")


def test_no_entry_hides_another(trouble):
    one = torch.ones(1)
    twice = torch_file({"a.b": one, "a": {"b": one}}, "twice")
    assert trouble(twice, twice) == "twice: two entries have the name a.b"
    both = torch_file({"module.w": one, "w": one}, "both")
    assert "module.w and w have the same name" in trouble(both, both, "--strip-prefix", "module.")
    loop = {"w": one}
    loop["loop"] = loop
    assert "nested deeper" in trouble(torch_file(loop, "loop"), "loop")


def test_flags(good, trouble):
    assert (
        trouble(good, good, "--rtol=-1") == "argument --rtol: needs a number from 0 up, not '-1' (see --help)"
    )
    assert "whole number" in trouble(good, good, "--max-ulps", "1.5")
    assert "not 'nan'" in trouble(good, good, "--tolerance", "w=nan,0")
    assert "GLOB=RTOL,ATOL" in trouble(good, good, "--tolerance", "0.1")
    assert "at most 1" in trouble(good, good, "--max-mismatch-ratio", "2")


HOSTILE = "\x1b[2J\x07\x9b\r\u202e"
# As much of it as a file's name can hold, and how the start of that is shown.
IN_A_NAME, ESCAPED = (HOSTILE, "\\x1b[2J") if TAKES_ANY_NAME else ("\x9b\u202e", "\\x9b")


def test_users_text_stays_text_in_every_message(good, command):
    one = torch.ones(1)
    Path(f"folder{IN_A_NAME}").mkdir()
    safetensors({"w": one}, f"folder{IN_A_NAME}/{IN_A_NAME}.safetensors")
    torch_file({"w": one}, f"folder{IN_A_NAME}/{IN_A_NAME}.pt")
    tied = torch_file({"w": one, f"tied{HOSTILE}": one, HOSTILE: HOSTILE}, f"tied{IN_A_NAME}")
    texts = [
        torch_file({"w": one, "text": text, "list": [text]}, name)
        for name, text in [("a", HOSTILE), ("b", "")]
    ]
    renamed = [safetensors({f"{HOSTILE}{name}": one}, f"renamed {name}") for name in "ab"]
    twice = torch_file({f"{HOSTILE}.w": one, HOSTILE: {"w": one}}, "twice")
    np.savez("objects.npz", **{HOSTILE: np.array([{}])})
    Path("index").write_text(json.dumps({"weight_map": {HOSTILE: good}}))
    Path("lost").write_text(json.dumps({"weight_map": {"w": HOSTILE}}))
    for arguments in [
        [f"folder{IN_A_NAME}", tied],
        texts,
        renamed,
        [twice, good],
        ["objects.npz", "objects.npz"],
        ["index", good],
        ["lost", good],
        [good, good, HOSTILE],
        [good, good, f"--{HOSTILE}"],
        [good, good, f"--json={HOSTILE}"],
        [good, good, "--rtol", HOSTILE],
        [good, good, "--tolerance", HOSTILE],
        [good, good, "--html", tied],
        [good, good, "--html", f"{HOSTILE}/page.html"],
        [good, good, "--rename", f"({HOSTILE}", ""],
        [good, good, "--rename", ".+", HOSTILE],
        [*renamed, "--match", "values"],
    ]:
        _, out, err = command(*arguments)
        assert ESCAPED in out + err, arguments
        assert (out + err).replace("\n", "").isprintable(), arguments


def test_an_unforeseen_error_is_not_called_damage(good, trouble, monkeypatch):
    monkeypatch.setattr(safetensors_files, "mapped", lambda *_: 1 / 0)
    assert trouble(good, good) == "good: cannot read steps: unexpected ZeroDivisionError: division by zero"
