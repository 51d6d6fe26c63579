"""The section that a failure gets, for each form of comparison.

The files in `suites/` hold tests that all fail. Each must be explained with the text of its docstring, or
else with "plus 5", except in `silent.py`. A test whose name starts with "test_rewritten" is explained only
where pytest rewrites it. The one-line forms and changes in a suite's lists are made into tests here.
"""

import itertools
import runpy
import sys
from pathlib import Path

import pytest

# Imported here, before a run could rewrite it.
from tests.plugin.suites import helpers  # noqa: F401

SUITES = Path(__file__).parent / "suites"
OFFSET = "Actual is expected plus 5"
ARRAYS = "import numpy as np, pytest\nx = np.array([1.0, 4, 2, 8, 5, 7, 3, 9]); y = x + 5\n"
_numbers = itertools.count()


class Run:
    """A run of pytest in this process, where the libraries are already loaded."""

    def __init__(self, folder, source, *flags):
        # The outer run would rewrite a file named `test_*`, whatever the flags of this one.
        self.name = f"inner_{next(_numbers)}"
        self.reports, self.wanted = [], {}
        file = folder / f"{self.name}.py"
        file.write_text(source)
        arguments = ["-p", "tensorclose._plugin", "-p", "no:cacheprovider", "--rootdir", str(folder)]
        # That plugin ends each run with several collections of garbage, which take seconds beside torch.
        arguments += "-p", "no:unraisableexception"
        self.status = pytest.main([*arguments, "--tb=native", *flags, str(file)], plugins=[self])
        self.module = sys.modules.pop(self.name)

    def pytest_itemcollected(self, item):
        self.wanted[item.nodeid.partition("::")[2]] = item.function.__doc__ or OFFSET

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def outcomes(self):
        return [
            (each.nodeid.partition("::")[2], each.when, each.outcome, _crash(each)) for each in self.reports
        ]

    def sections(self):
        """The sections of each test that has failed."""
        found = {}
        for report in self.reports:
            if report.failed:
                texts = [text for title, text, _ in report.longrepr.sections if title == "tensorclose"]
                found.setdefault(report.nodeid.partition("::")[2], []).extend(texts)
        return found


def _crash(report):
    """The exception's type and first words. The rest may have an address, or the module's name."""
    return report.failed and report.longrepr.reprcrash.message[:24]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return lambda source, *flags: Run(tmp_path, source, *flags)


def source_of(suite):
    names = runpy.run_path(str(SUITES / f"{suite}.py"))
    tests = [(SUITES / f"{suite}.py").read_text()]
    for label, forms in (("form", "FORMS"), ("rewritten", "LOST_UNLESS_REWRITTEN")):
        tests += [f"def test_{label}_{n}(): assert {form}" for n, form in enumerate(names.get(forms, ()))]
    for label, change in names.get("CHANGES", {}).items():
        lines = "actual = x + 5", "try: assert np.allclose(actual, x)", f"finally: {change}"
        tests.append("\n    ".join([f"def test_changed_by_{label}():", *lines]))
    return "\n".join(tests)


@pytest.mark.parametrize("mode", ["rewrite", "plain"])
@pytest.mark.parametrize("suite", ["conditions", "assertions", "silent"])
def test_a_suite(run, suite, mode):
    source = source_of(suite)
    without, flagged = run(source, f"--assert={mode}"), run(source, f"--assert={mode}", "--tensorclose")
    assert flagged.outcomes() == without.outcomes()
    assert getattr(flagged.module, "CALLS", []) == getattr(without.module, "CALLS", [])
    assert not any(without.sections().values())
    raised = {crash.partition(":")[0] for *_, crash in without.outcomes() if crash}
    assert all(name.startswith(("assert", "AssertionError", "Failed", "RuntimeError")) for name in raised)

    sections = flagged.sections()
    assert sections.keys() == flagged.wanted.keys()
    wrong = {}
    for name, texts in sections.items():
        is_lost = mode == "plain" and name.startswith("test_rewritten")
        if [flagged.wanted[name] in text for text in texts] != (
            [] if suite == "silent" or is_lost else [True]
        ):
            wrong[name] = texts
    assert wrong == {}


def test_a_keyword_that_only_a_newer_numpy_takes(run):
    source = ARRAYS + "def test_it(): np.testing.assert_allclose(x, x, strict=False)"
    assert run(source, "--tensorclose").outcomes() == run(source).outcomes()


def test_the_whole_section(run):
    [[text]] = (
        run(ARRAYS + "def test_it(): assert np.allclose(y, x, atol=1e-3)", "--tensorclose")
        .sections()
        .values()
    )
    assert text.splitlines() == [
        "Actual is expected plus 5.",
        "Worst: [0] is 6, expected 1. Relative L2 error 0.9.",
        "Mismatched elements: 8 / 8 (100.0%)",
        "Greatest absolute difference: 5.0 at index (0,) (up to 0.001 allowed)",
        "Greatest relative difference: 5.0 at index (0,) (up to 1e-05 allowed)",
        "From np.allclose(y, x, atol=0.001), whose first operand is actual.",
    ]


@pytest.mark.parametrize("style", ["long", "short", "native", "line", "no"])
def test_a_style_of_traceback(run, capsys, style):
    result = run(ARRAYS + "def test_it(): assert np.allclose(y, x)", "--tensorclose", f"--tb={style}")
    printed = capsys.readouterr().out
    assert result.status == 1
    # Before pytest 9, the style "line" shows nothing but the line.
    if style != "line" or int(pytest.__version__.partition(".")[0]) >= 9:
        assert (OFFSET in printed) == (style != "no")


def test_a_fault_shows_and_the_run_goes_on(run, monkeypatch):
    monkeypatch.setattr("tensorclose._plugin.explaining.comparison.first_failure", lambda *_: 1 / 0)
    result = run(ARRAYS + "def test_it(): assert np.allclose(y, x)\ndef test_next(): pass", "--tensorclose")
    remark = "tensorclose could not explain this failure: ZeroDivisionError('division by zero')"
    assert result.sections() == {"test_it": [remark]}
    assert ("test_next", "call", "passed", False) in result.outcomes()


def test_a_mock_that_fails_the_test_does_not_end_the_run(run, monkeypatch):
    monkeypatch.setattr(
        "tensorclose._plugin.explaining.comparison.first_failure", lambda *_: pytest.fail("no")
    )
    result = run(ARRAYS + "def test_it(): assert np.allclose(y, x)\ndef test_next(): pass", "--tensorclose")
    assert "could not explain" in result.sections()["test_it"][0]
    assert ("test_next", "call", "passed", False) in result.outcomes()


def test_a_fixtures_modes_see_nothing(run):
    tests = """import torch
from torch.utils._python_dispatch import TorchDispatchMode
t, u, seen = torch.tensor(x), torch.tensor(y), []
def note(self, function, types, args=(), kwargs=None):
    seen.append(function)
    return function(*args, **kwargs or {})
class Dispatch(TorchDispatchMode): __torch_dispatch__ = note
class Function(torch.overrides.TorchFunctionMode): __torch_function__ = note
@pytest.fixture(params=[Dispatch, Function])
def mode(request):
    with request.param(): yield
def test_it(mode): assert torch.allclose(u, t)
"""
    without, flagged = (run(ARRAYS + tests, "--assert=plain", *flags) for flags in ([], ["--tensorclose"]))
    assert flagged.module.seen == without.module.seen != []
    assert [OFFSET in text for [text] in flagged.sections().values()] == [True, True]


def test_pytests_message_shows_a_change_that_the_code_does_not(run):
    tests = """
def test_it():
    try: assert np.allclose(y, x)
    finally: _ = np.clip(y, 50, 60, y)
"""
    assert run(ARRAYS + tests, "--tensorclose").sections() == {"test_it": []}


def test_equal_nan_is_suggested_only_to_a_function_that_takes_it(run):
    tests = """x[0] = np.nan
def test_takes(): assert np.array_equal(x, x.copy())
def test_lacks(): assert np.array_equiv(x, x.copy())
"""
    sections = run(ARRAYS + tests, "--tensorclose").sections()
    assert ["equal_nan=True" in text for [text] in sections.values()] == [True, False]


def test_passing_and_expected_failures_read_nothing(run, monkeypatch):
    read = []
    monkeypatch.setattr("tensorclose._plugin.explaining.explainer.Explainer", read.append)
    tests = (
        "def test_it(): assert np.allclose(x, x)\n@pytest.mark.xfail\ndef test_known(): assert (y == x).all()"
    )
    result = run(ARRAYS + tests, "--tensorclose")
    assert (result.status, read) == (0, [])


def test_notes_can_be_turned_off(run, monkeypatch):
    monkeypatch.setenv("TENSORCLOSE_NOTES", "0")
    assert run(ARRAYS + "def test_it(): assert np.allclose(y, x)", "--tensorclose").sections() == {
        "test_it": []
    }


def test_a_fixtures_failure_is_read_once(run):
    tests = """
@pytest.fixture(scope="module")
def broken(): assert np.allclose(y, x)
def test_first(broken): pass
def test_change(): y[:] = x * 2
def test_second(broken): pass
"""
    sections = run(ARRAYS + tests, "--tensorclose").sections()
    assert OFFSET in sections["test_first"][0]
    assert sections["test_second"] == sections["test_first"]


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="pytest reports subtests from version 9")
def test_each_subtest_is_read_before_the_test_goes_on(run):
    tests = """import unittest
class TestIt(unittest.TestCase):
    def test_it(self):
        try:
            for offset in (5, 3):
                y[:] = x + offset
                with self.subTest(): self.assertTrue(np.allclose(y, x))
        finally:
            y.fill(0)
"""
    [texts] = run(ARRAYS + tests, "--tensorclose").sections().values()
    assert [text.splitlines()[0] for text in texts] == [f"Actual is expected plus {n}." for n in (5, 3)]


def test_the_text_of_an_earlier_test_is_forgotten(run):
    tests = """
def test_first():
    global text
    with pytest.raises(AssertionError) as caught: np.testing.assert_allclose(y, x)
    text = str(caught.value)
def test_second(): raise AssertionError(text)
"""
    assert run(ARRAYS + tests, "--tensorclose").sections() == {"test_second": []}


def test_a_file_that_was_edited_during_the_run(run):
    tests = """
import os, pathlib, time
def test_it():
    file = pathlib.Path(__file__)
    file.write_text(file.read_text().replace("close(y, x)", "close(x, y)"))
    os.utime(file, (time.time(), time.time()))
    assert np.allclose(y, x)
"""
    assert run(ARRAYS + tests, "--tensorclose").sections() == {"test_it": []}


def test_torchs_test_case(pytester):
    """In a process of its own, since importing that class changes torch's settings."""
    pytester.makepyfile(
        # The class needs only a base from this package, which torch does not install.
        expecttest="from unittest import TestCase",
        test_it="""
        import torch
        from torch.testing._internal import common_utils

        t = torch.tensor([1.0, 4, 2, 8, 5, 7, 3, 9])

        class TestIt(common_utils.TestCase):
            def test_a_container(self):
                self.assertEqual({"a": [t, t + 5]}, {"a": [t, t.numpy()]})

            def test_tolerances(self):
                self.assertEqual(t * 2, t, "mine", rtol=0, atol=4.5)

            def test_precision(self):
                self.precision = 4.5
                self.assertEqual(t * 3, t)

            def test_precision_that_is_put_back(self):
                self.precision = 4.5
                try:
                    self.assertEqual([t + 1, t * 4], [t, t])
                finally:
                    self.precision = 0
        """,
    )
    result = pytester.runpytest_subprocess("-p", "no:benchmark", "--tensorclose", timeout=200)
    result.assert_outcomes(failed=4)
    result.stdout.no_fnmatch_line("*Actual is expected plus 1*")
    causes = "plus 5", "scaled by 3", "scaled by 2"
    result.stdout.fnmatch_lines([f"Actual is expected {cause}." for cause in causes])


def test_the_audit_sees_through_wrappers(run, capsys):
    tests = """def decorated(test): return lambda: test()
def made(): np.testing.assert_allclose(x, x)
test_made = decorated(made)
def test_generated(): np.testing.assert_allclose(y, y)
generated = {"inner": test_generated}
exec("def test_generated(): inner()", generated)
test_generated = generated["test_generated"]
"""
    result = run(ARRAYS + tests, "--tensorclose-audit")
    lines = [line.split()[0] for line in capsys.readouterr().out.splitlines() if "same memory" in line]
    assert lines == [f"{result.name}.py:{line}:" for line in (4, 6)]


def test_the_audit_names_the_tests_line_and_a_tensor_against_itself(run, capsys):
    tests = """import functools, torch, unittest
t = torch.tensor(x); square = torch.ones(3, 3); sparse = t.to_sparse(); z = t + 0j
def roughly(a, b): np.testing.assert_allclose(a, b, atol=50)
def twice(test): return functools.wraps(test)(lambda: [test(), test()] and None)
@twice
def test_weak(): roughly(y, x)
@pytest.fixture
def weak(): roughly(y, x)
class TestIt(unittest.TestCase):
    def test_method(self): roughly(y, x)
def test_same(weak):
    np.testing.assert_allclose(x[:], x)
    np.testing.assert_allclose(t.numpy(), t)
    torch.testing.assert_close({"a": t.clone(), "b": t.detach()}, {"a": t, "b": t})
    torch.testing.assert_close(t[None], t.view(8, 1).T)
    torch.testing.assert_close(sparse, sparse)
def test_sound():
    for one, other in [(t.clone(), t), (square.T, square), (square[0], square[1]), (t[:0], t[:0])]:
        torch.testing.assert_close(one, other)
    torch.testing.assert_close(z.conj(), z)
    np.testing.assert_allclose(1.0, 1.0)
"""
    result = run(ARRAYS + tests, "--tensorclose-audit")
    lines = [line.replace(f"{result.name}.py:", "").strip() for line in capsys.readouterr().out.splitlines()]
    assert result.status == 0
    assert lines[lines.index("3 call sites where all zeros would pass too:") + 1 : -1] == [
        "8: 2 calls, at rtol=1e-07, atol=50 (test_weak)",
        "10: 1 call, at rtol=1e-07, atol=50 (test_same)",
        "12: 1 call, at rtol=1e-07, atol=50 (TestIt::test_method)",
        "5 call sites where a tensor is compared with itself:",
        "14: 1 call, both sides are the same memory (test_same)",
        "15: 1 call, both sides are the same memory (test_same)",
        "16: 1 call, both sides are the same memory in b (test_same)",
        "17: 1 call, both sides are the same memory (test_same)",
        "18: 1 call, both sides are the same memory (test_same)",
    ]
