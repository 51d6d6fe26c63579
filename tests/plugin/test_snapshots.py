"""`tensor_snapshot` and its update. Most suites run in this process, which saves starting pytest."""

import os
import re
import unicodedata

import numpy as np
import pytest

from tensorclose import assert_close, load
from tests.systems import TAKES_ANY_NAME

UPDATE = "--tensorclose-update"
HEADER = "import os, numpy as np, pytest\nX = np.arange(1.0, 9) * float(os.environ.get('GAIN', 1))\n"


class Suite:
    def __init__(self, pytester, monkeypatch):
        self.pytester, self.monkeypatch, self.root = pytester, monkeypatch, pytester.path
        monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        # pytester unloads the modules of each run, and these must not be loaded twice.
        import tensorclose._plugin.snapshots.fixture  # noqa: F401

        pytester.makeini("[pytest]\nmarkers = slow")

    def write(self, *lines, file="test_it.py"):
        (self.root / file).parent.mkdir(exist_ok=True)
        (self.root / file).write_text(HEADER + "\n".join(lines), encoding="utf-8")

    def run(self, *arguments, gain=1, **outcomes):
        self.monkeypatch.setenv("GAIN", str(gain))
        result = self.pytester.runpytest_inprocess("-p", "tensorclose._plugin", "--assert=plain", *arguments)
        if outcomes:
            result.assert_outcomes(**outcomes)
        return result.stdout.str()

    def files(self):
        return {
            path.relative_to(self.root).as_posix().removeprefix("__tensor_snapshots__/"): path
            for path in sorted(self.root.glob("**/__tensor_snapshots__/*/*"))
        }

    def stamps(self):
        return {name: (path.stat().st_ino, path.read_bytes()) for name, path in self.files().items()}


@pytest.fixture
def suite(pytester, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return Suite(pytester, monkeypatch)


def listed(text, word):
    """The files under a line of the summary, without their common folder and ending."""
    found = re.search(rf"^tensorclose: .*{word}.*:\n((?:  .*\n)+)", text, re.MULTILINE)
    files = found[1].replace(os.sep, "/") if found else ""
    return re.sub(r"__tensor_snapshots__/|\.safetensors", "", files).split()


def test_from_missing_to_changed_and_accepted(suite):
    suite.write("def test_it(tensor_snapshot): tensor_snapshot({'w': X, 'mode': 'eval'}, rtol=1e-3, atol=0)")
    file = os.path.join("__tensor_snapshots__", "test_it", "test_it.safetensors")
    assert f"The snapshot {file} is missing. To write it, run `pytest {UPDATE}`." in suite.run(failed=1)
    assert not (suite.root / "__tensor_snapshots__").exists()

    assert listed(suite.run(UPDATE, passed=1), "wrote 1 snapshot") == ["test_it/test_it"]
    assert_close({"w": np.arange(1.0, 9), "mode": "eval"}, load(file))
    before = suite.stamps()
    assert "tensorclose:" not in suite.run(passed=1)
    assert "wrote 0 snapshots" in suite.run(UPDATE, gain=1.0001, passed=1)
    text = suite.run(gain=2, failed=1)
    assert "Tensor-likes are not close!" in text
    assert "Actual is expected scaled by 2." in text
    assert f"Expected is the snapshot {file}. To accept a change, run `pytest {UPDATE}`." in text
    assert "_plugin" not in text
    assert suite.stamps() == before

    suite.run(UPDATE, gain=2, passed=1)
    suite.run(gain=2, passed=1)


def test_the_names_of_files_never_change(suite):
    suite.write(
        "def test_calls(tensor_snapshot):",
        "    for name in (None, 'logits', None, 'logits', '2', 'Layer 1/é', '', 'nul'):",
        "        tensor_snapshot(X, name)",
        "@pytest.mark.parametrize('size', [1, 2], ids=['float32-0.5', 'ab' * 150])",
        "def test_sizes(tensor_snapshot, size): tensor_snapshot(X)",
        "class TestModel:",
        "    def test_forward(self, tensor_snapshot): tensor_snapshot(X)",
    )
    suite.write("def test_it(tensor_snapshot): tensor_snapshot(X)", file="sub/test_GPU.py")
    suite.run(UPDATE, passed=5)
    assert set(suite.files()) == {
        "sub/__tensor_snapshots__/test_GPU-c38c2dbe9924/test_it.safetensors",
        "test_it/TestModel-test_forward-e12a2e70b6e0.safetensors",
        "test_it/test_calls.safetensors",
        "test_it/test_calls.2.safetensors",
        "test_it/test_calls.logits.safetensors",
        "test_it/test_calls.logits.2.safetensors",
        "test_it/test_calls.2-d4735e3a265e.safetensors",
        "test_it/test_calls.Layer-1-7fc10379802c.safetensors",
        "test_it/test_calls._-e3b0c44298fc.safetensors",
        "test_it/test_calls.nul-99e624275901.safetensors",
        "test_it/test_sizes-float32-0-5-92780040af1b.safetensors",
        "test_it/test_sizes-ababababababababab--babababababababababababababab-3b5d9bd63f8e.safetensors",
    }


def test_each_call_has_a_file_of_its_own_that_any_system_takes(suite):
    texts = ["a/b", "a_b", "A_B", "a-b", "a\\b", "a.b", "../up", "..", "x" * 300, "x" * 150 + "y" + "x" * 149]
    texts += ["CON", "con", "aux.txt", "a ", "a.", "a", "a.2", "2", "<>:|?*", "\xe9", "e\u0301", "\n", "::"]
    suite.pytester.makeini(
        "[pytest]\npython_files = test_*.py con.py\npython_functions = test_* nul\n"
        "disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true"
    )
    for offset, file in enumerate(
        ["test_it.py", "con.py" if TAKES_ANY_NAME else "test_con.py", "sub/test_it.py"]
    ):
        suite.write(
            f"TEXTS, X = {texts!r}, X + {1000 * offset}",
            "@pytest.mark.parametrize('n', range(len(TEXTS)), ids=TEXTS)",
            "def test_ids(tensor_snapshot, n): tensor_snapshot(X + n)",
            "def nul(tensor_snapshot):",
            "    for n, name in enumerate([None, *TEXTS, '\\0', '\\ud800', None, 'a']):",
            "        tensor_snapshot(X - n, name)",
            "class TestA:\n    def test_it(self, tensor_snapshot): tensor_snapshot(X * 2)",
            "class Testa:\n    def test_it(self, tensor_snapshot): tensor_snapshot(X * 3)",
            file=file,
        )
    tests = 3 * (len(texts) + 3)
    suite.run(UPDATE, "--import-mode=importlib", passed=tests)
    suite.run("--import-mode=importlib", passed=tests)
    files = suite.files()
    assert len({unicodedata.normalize("NFC", name).lower() for name in files}) == 3 * (2 * len(texts) + 7)
    assert len(files) == len(list(suite.root.rglob("*.safetensors")))
    for part in {part for path in files.values() for part in path.parts[-2:]}:
        assert re.fullmatch(r"\w[\w.-]{0,127}", part, re.ASCII)
        assert part.split(".")[0].lower() not in ("con", "aux", "nul")


def test_a_name_depends_on_nothing_but_the_test(suite, monkeypatch):
    suite.write(
        "class TestA:\n    def test_it(self, tensor_snapshot): os.chdir('/'); tensor_snapshot(X)",
        file="sub/test_it.py",
    )
    suite.run(UPDATE, passed=1)
    monkeypatch.chdir(suite.root / "sub")
    suite.run("--rootdir=.", "--import-mode=importlib", passed=1)
    monkeypatch.chdir(suite.pytester.mkdir("elsewhere"))
    suite.run("--rootdir=.", "../sub/test_it.py::TestA", passed=1)


def test_two_tests_with_one_id_are_refused(suite):
    suite.write(
        "@pytest.mark.parametrize('b', ['c', 'b-c'])",
        "@pytest.mark.parametrize('a', ['a-b', 'a'])",
        "def test_it(tensor_snapshot, a, b): tensor_snapshot([a, b])",
    )
    text = suite.run(UPDATE, "--keep-duplicates", "test_it.py", "test_it.py", passed=4, failed=4)
    assert "Two tests have the id 'test_it[a-b-c]'" in text


def test_values_and_options(suite):
    suite.write(
        "import dataclasses, types, torch",
        "Out = dataclasses.make_dataclass('Out', ['logits', 'step'])",
        "T, NAN = torch.from_numpy(X), np.append(X, np.nan)",
        "CASES = [",
        "    (T.bfloat16(), {'bitwise': True}), (T.clone().requires_grad_(), {'check_stride': True}),",
        "    (Out(T, 3), {'msg': 'mine'}), ([X, (T, None, 'a')], {}), (X[0], {}), (float(X[0]), {}),",
        "    (NAN, {'equal_nan': True}), (NAN, {'mask': NAN > 0}), (X, {'baseline': X + 0.01}),",
        "    ({'old': {'w': X}}, {'rename': {'^old': 'new'}}), ({'w': X}, {'match': 'values'}),",
        "    ({'w': [X], 'when': object()}, {'ignore': 'when'}), (X, {'ignore': 'b', 'strict': False}),",
        "    (types.SimpleNamespace(w=X), {'strict': False}), (X, {'max_kl': 1e-3, 'collective': False}),",
        "]",
        "@pytest.mark.parametrize('n', range(len(CASES)))",
        "def test_it(tensor_snapshot, n): tensor_snapshot(CASES[n][0], **CASES[n][1])",
    )
    suite.run(UPDATE, passed=15)
    suite.run(passed=15)
    text = suite.run(gain=2, failed=15)
    assert text.count("To accept a change") >= 15
    assert "(array)" not in text


@pytest.mark.parametrize("exists", [False, True])
def test_an_update_raises_what_the_next_run_would_and_writes_nothing(suite, exists):
    calls = {
        "X, tol=1": "TypeError: Got an unexpected keyword argument 'tol'",
        "X, rtol=1": "ValueError: Both 'rtol' and 'atol'",
        "X, mask=np.ones(3, bool)": "ValueError: The mask",
        "{'w': X}, ignore='*'": "leaves nothing to compare",
        "X * np.nan": "equal_nan=True",
        "[X, object()]": "TypeError: Cannot save",
        "X, X": "TypeError: The name of a snapshot must be a string",
    }
    if exists:
        suite.write(*(f"def test_{n}(tensor_snapshot): tensor_snapshot(X)" for n in range(len(calls))))
        suite.run(UPDATE, passed=len(calls))
    before = suite.stamps()
    suite.write(*(f"def test_{n}(tensor_snapshot): tensor_snapshot({call})" for n, call in enumerate(calls)))
    text = suite.run(UPDATE, failed=len(calls))
    assert [problem for problem in calls.values() if problem not in text] == []
    assert suite.stamps() == before
    assert (suite.root / "__tensor_snapshots__").exists() == exists


def test_an_update_accepts_another_type_or_shape(suite):
    test = "def test_it(tensor_snapshot): tensor_snapshot({}); tensor_snapshot({}, mask={} > 0)"
    suite.write(test.format("X", "X", "X"))
    suite.run(UPDATE, passed=1)
    suite.write(test.format(1.5, "X[:3]", "X[:3]"))
    assert "To accept a change" in suite.run(failed=1)
    assert "wrote 2 snapshots" in suite.run(UPDATE, passed=1)


def test_a_file_that_cannot_be_read_is_one_line_and_is_replaced(suite):
    damage = {
        "Git LFS pointer": lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "truncated": lambda data: data[:-3],
        "the file is empty": lambda data: b"",
    }
    test = "def test_{}(tensor_snapshot):\n    with pytest.raises(Exception): tensor_snapshot(X); 1 / 0"
    suite.write(*map(test.format, range(3)))
    suite.run(UPDATE, passed=3)
    for path, change in zip(suite.files().values(), damage.values(), strict=True):
        path.write_bytes(change(path.read_bytes()))
    text = suite.run("-rN", failed=3)
    for n, cause in enumerate(damage):
        assert re.search(rf"_\nCannot read the snapshot \S+test_{n}\S+: .*{cause}.*{UPDATE}`.\n[_=]", text)
    assert "wrote 3 snapshots" in suite.run(UPDATE, passed=3)


def test_changes_in_place_reruns_and_caught_failures(suite):
    suite.pytester.makeconftest(
        """
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, log=False, nextitem=nextitem)
        """
    )
    suite.write(
        "def test_in_place(tensor_snapshot):",
        "    x = np.ones(3); tensor_snapshot(x); x += 1; tensor_snapshot(x); x += 1",
        "def test_caught(tensor_snapshot):",
        "    try: tensor_snapshot(X)",
        "    except Exception: pass",
        "    tensor_snapshot(np.zeros(2))",
        "def test_only_caught(tensor_snapshot):",
        "    try: tensor_snapshot(X)",
        "    except Exception: pass",
    )
    suite.run(failed=3)
    assert "wrote 5 snapshots" in suite.run(UPDATE, passed=3)
    assert_close(np.ones(3), load(suite.files()["test_it/test_in_place.safetensors"]))
    suite.run(gain=2, passed=3)


def test_a_value_that_is_known_to_be_wrong_replaces_nothing(suite):
    suite.write(
        "@pytest.mark.xfail(X[0] == 2, reason='a bug')",
        "def test_it(tensor_snapshot): tensor_snapshot(X)",
    )
    suite.run(UPDATE, passed=1)
    assert "wrote 0" in suite.run(UPDATE, gain=2, xfailed=1)
    assert "wrote 1" in suite.run(UPDATE, "--runxfail", gain=2, passed=1)
    assert "wrote 1" in suite.run(UPDATE, gain=3, passed=1)


def test_nor_does_that_of_unittests_expected_failure(suite):
    suite.write(
        "import unittest",
        "class TestIt(unittest.TestCase):",
        "    @pytest.fixture(autouse=True)",
        "    def keep(self, tensor_snapshot): self.snapshot = tensor_snapshot",
        "    @(unittest.expectedFailure if X[0] == 2 else lambda test: test)",
        "    def test_it(self): self.snapshot(X)",
    )
    suite.run(UPDATE, passed=1)
    assert "wrote 0" in suite.run(UPDATE, gain=2, xfailed=1)


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest's own subtests")
def test_a_skipped_subtest_shifts_no_call_onto_the_file_of_another(suite):
    suite.write(
        "def test_it(tensor_snapshot, subtests):",
        "    for number in range(3):",
        "        with subtests.test():",
        "            if X[0] == 2 and number == 0: pytest.skip()",
        "            tensor_snapshot(number)",
    )
    assert "wrote 3" in suite.run(UPDATE)
    before = suite.stamps()
    assert "Give it a name." in suite.run(UPDATE, gain=2)
    assert suite.stamps() == before


def test_a_file_that_is_only_searched_for_doctests_has_no_unused_snapshots(suite):
    suite.write("def test_it(tensor_snapshot): tensor_snapshot(X)")
    suite.write("def test_other(): pass", file="test_other.py")
    suite.run(UPDATE, passed=2)
    assert "can delete" not in suite.run(
        UPDATE, "--doctest-modules", "-o", "python_files=test_other.py", passed=1
    )


UNUSED = ["test_emptied/test_it", "test_gone/test_it", "test_it/test_fewer.2", "test_it/test_removed"]


@pytest.fixture
def aged(suite):
    """A suite that has lost some calls, tests and files since its update."""
    twice = "def test_{}(tensor_snapshot): tensor_snapshot(X, 'a'); tensor_snapshot(X); tensor_snapshot(X)"
    once = "def test_{}(tensor_snapshot): tensor_snapshot(X)"
    suite.write(*map(twice.format, ["fails", "skips", "errs", "fewer"]), once.format("removed"))
    for name in ("emptied", "gone", "skipped", "ignored"):
        suite.write(once.format("it"), file=f"test_{name}.py")
    suite.run(UPDATE, passed=9)
    (suite.root / "test_gone.py").unlink()
    suite.write(file="test_emptied.py")
    suite.write("pytest.importorskip('a_missing_library')", file="test_skipped.py")
    suite.pytester.makeconftest("collect_ignore = ['test_ignored.py']")
    suite.write(
        "def test_fails(tensor_snapshot): assert False",
        "@pytest.mark.skip\ndef test_skips(tensor_snapshot): pass",
        "def test_errs(tensor_snapshot, no_such_fixture): pass",
        "@pytest.mark.slow",
        "def test_fewer(tensor_snapshot): tensor_snapshot(X, 'a'); tensor_snapshot(X)",
    )
    return suite


def test_only_a_full_update_names_the_unused_and_none_is_deleted(aged):
    before = aged.stamps()
    assert listed(aged.run(UPDATE), "4 unused") == UNUSED
    assert listed(aged.run(UPDATE, "test_it.py"), "unused") == UNUSED[2:]
    assert "tensorclose:" not in aged.run()
    partial = ["--lf", "-k fewer", "-m slow", "test_it.py::test_fewer", "-x", "--sw", "--collect-only"]
    for arguments in [*partial, "--setup-only", "--deselect test_it.py::test_fails"]:
        assert listed(aged.run(UPDATE, *arguments.split()), "unused") == [], arguments
    aged.write("1 / 0", file="test_broken.py")
    assert listed(aged.run(UPDATE, "--continue-on-collection-errors"), "unused") == []
    assert aged.stamps() == before


def test_under_xdist(aged):
    def run(*arguments):
        plugins = "-p", "tensorclose._plugin", "-p", "xdist.plugin"
        result = aged.pytester.runpytest_subprocess(*plugins, UPDATE, "--dist=loadgroup", *arguments)
        return result.stdout.str()

    aged.write(
        "@pytest.mark.xdist_group('a')\ndef test_grouped(tensor_snapshot): tensor_snapshot(X)",
        "def test_crash(): X[0] == 2 and os._exit(1)",
        file="test_new.py",
    )
    text = run("-n2")
    assert listed(text, "wrote") == ["test_new/test_grouped"]
    assert listed(text, "unused") == UNUSED

    aged.monkeypatch.setenv("GAIN", "2")
    text = run("-n1", "--max-worker-restart=0")
    assert listed(text, "wrote") == ["test_it/test_fewer.a", "test_it/test_fewer", "test_new/test_grouped"]
    assert listed(text, "unused") == []


@pytest.mark.usefixtures("mapped_files_cannot_be_replaced")
@pytest.mark.parametrize("value", ["np.tile(X, 4096)", "{'w': np.tile(X, 4096), 'first': X[0]}"])
def test_a_large_snapshot_is_unmapped_before_it_is_replaced(value, suite):
    suite.write(f"def test_it(tensor_snapshot): tensor_snapshot({value})")
    suite.run(UPDATE, passed=1)
    assert "wrote 1 snapshot" in suite.run(UPDATE, gain=2, passed=1)
