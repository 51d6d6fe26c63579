"""The page is written whole or not at all, and over nothing but another page."""

import os
import stat
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tensorclose._command import comparison
from tests.checkpoints.writers import sharded, weights
from tests.systems import link_or_skip

START, END = "<!doctype html>", "</html>\n"
NOT_A_PAGE = "--html would overwrite this, and it is not a web page"


def is_whole(page):
    return page.startswith(START) and page.endswith(END)


@pytest.fixture
def nothing_is_compared(monkeypatch):
    monkeypatch.setattr(comparison, "findings_of", lambda *_: pytest.fail("The refusal must come first."))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", "old"),
        ("PAGE.HTM", "old"),
        ("empty", ""),
        ("report", "\ufeff\n<!DOCTYPE HTML>"),
        ("report", "<html lang=en>"),
        ("x" * 250 + ".html", "old"),
    ],
)
def test_a_page_is_replaced(name, content, good, command):
    try:
        Path(name).write_text(content, encoding="utf-8")
        Path(name).resolve()
    except OSError:
        if sys.platform == "win32" and len(os.path.abspath(name)) >= 260:
            pytest.skip("this Windows takes no long paths")
        raise
    assert command(good, good, "--html", name).status == 0
    assert is_whole(Path(name).read_text())
    assert set(os.listdir()) == {good, name}


def test_nothing_else_is_replaced(good, trouble, nothing_is_compared):
    np.save("first.npy", np.zeros(3))
    Path("notes").write_text("See <html>.")
    Path("folder.html").mkdir()
    before = Path("first.npy").read_bytes()
    for name in ("first.npy", "notes", "folder.html"):
        assert trouble("--html", name, good, good) == f"{name}: {NOT_A_PAGE}"
    assert (Path("first.npy").read_bytes(), Path("notes").read_text()) == (before, "See <html>.")


def test_nothing_else_is_replaced_through_a_link(good, trouble, nothing_is_compared):
    np.save("first.npy", np.zeros(3))
    link_or_skip("link.html", "first.npy")
    before = Path("first.npy").read_bytes()
    assert trouble("--html", "link.html", good, good) == f"link.html: {NOT_A_PAGE}"
    assert Path("first.npy").read_bytes() == before


def test_no_input_is_replaced(good, trouble, nothing_is_compared):
    os.link(good, "same.html")
    shard = sharded(weights(), "model", ending="html").with_name("model-00001-of-00002.html")
    assert trouble(good, good, "--html", "./good") == "good: --html would overwrite this input"
    for name in ("same.html", shard):
        assert trouble(good, "model", "--html", name) == f"{name}: --html would overwrite this input"


def test_a_file_that_appears_during_the_comparison(good, trouble, monkeypatch):
    monkeypatch.setattr(comparison, "findings_of", lambda *_: np.save("late.npy", 1) or [])
    assert trouble(good, good, "--html", "late.npy") == f"late.npy: {NOT_A_PAGE}"


def test_a_place_that_cannot_be_written(good, trouble, nothing_is_compared, monkeypatch):
    Path("locked.html").touch(0o444)
    # The superuser may write any file.
    monkeypatch.setattr(os, "access", lambda path, _: os.stat(path).st_mode & stat.S_IWUSR)
    for name in map(Path, ("nowhere/report.html", "good/report.html", "locked.html")):
        assert trouble(good, good, "--html", name).startswith(f"{name}: cannot write the page: ")


def test_a_link_to_itself_cannot_be_written(good, trouble, nothing_is_compared):
    link_or_skip("loop", "loop")
    assert trouble(good, good, "--html", "loop").startswith("loop: cannot write the page: ")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_links_and_permissions_stay(good, command):
    Path("pages").mkdir()
    Path("pages/private.html").touch(0o600)
    Path("usual").touch()
    for link, target, like in [
        ("a", "pages/private.html", 0o100600),
        ("b", "pages/new", os.stat("usual").st_mode),
    ]:
        Path(link).symlink_to(target)
        assert command(good, good, "--html", link).status == 0
        assert Path(link).is_symlink()
        assert is_whole(Path(target).read_text())
        assert os.stat(target).st_mode == like


def test_a_failed_write_keeps_the_old_page(shell):
    Path("page.html").write_text("old")
    for name in ("page.html", "new.html"):
        result = shell(f"ulimit -f 1; tensorclose ones.npy twos.npy --html {name}")
        assert result == (2, "", f"tensorclose: {name}: cannot write the page: File too large\n")
    assert Path("page.html").read_text() == "old"
    assert set(os.listdir()) == {"ones.npy", "twos.npy", "page.html"}


def test_an_interrupted_write_leaves_nothing(good, command, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert command(good, good, "--html", "page.html") == (130, "", "")
    assert os.listdir() == [good]


def test_a_page_on_stdout(shell, pipe_without_reader):
    line = "tensorclose ones.npy twos.npy --html /dev/stdout"
    status, out, _ = shell(line)
    assert (status, out.startswith(START), f"{END}1 of 1 item differs." in out) == (1, True, True)
    assert shell(f"{{ echo before; {line}; }} >log").status == 1
    assert Path("log").read_text() == f"before\n{out}"
    assert shell(line, stdout=pipe_without_reader) == (1, None, "")
    assert shell(f"{line} -q >/dev/full").status == shell(f"{line} -q >&-").status == 2


def test_a_page_through_a_pipe_or_a_descriptor(shell, command):
    status, out, _ = shell("mkfifo pipe; cat pipe & tensorclose ones.npy twos.npy -q --html pipe")
    assert (status, is_whole(out), Path("pipe").is_fifo()) == (1, True, True)
    with tempfile.TemporaryFile("w+", dir=".") as file:
        assert command("ones.npy", "twos.npy", "--html", f"/dev/fd/{file.fileno()}").status == 1
        assert is_whole(file.read())
    assert set(os.listdir()) == {"ones.npy", "twos.npy", "pipe"}
