"""Many threads that compare at once.

This file needs only NumPy, so that `pytest --noconftest` can run it on a free-threaded wheel.
"""

import contextlib
import dataclasses
import sys
import sysconfig
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorclose import _native, assert_close, compare
from tensorclose._engine.fast_path import Rules
from tensorclose._engine.plans import plan_for
from tensorclose._options.options import Options
from tests.processes import run_python

THREADS = 8
# Below and above the size from which the kernel lets go of the interpreter.
SMALL, LARGE = 50, 1 << 18


@pytest.fixture(autouse=True)
def frequent_switches(monkeypatch):
    """Makes threads take turns inside a comparison even where there is a GIL."""
    monkeypatch.setenv("TENSORCLOSE_RAISE_FAULTS", "1")
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def on_each_thread(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@contextlib.contextmanager
def meanwhile(change):
    """Calls a function again and again on another thread."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            change()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()


def failure(actual, expected, **options):
    """The message and the notes, or None for a pass."""
    try:
        assert_close(actual, expected, **options)
    except AssertionError as error:
        return "\n".join([str(error), *getattr(error, "__notes__", ())])
    return None


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded build")
def test_the_gil_stays_off():
    assert "scaled" in [cause.kind for cause in compare(np.arange(99.0) * 2, np.arange(99.0)).items[0].causes]
    assert not sys._is_gil_enabled()


def test_threads_that_all_make_the_first_call():
    code = f"""
        import threading, numpy as np, tensorclose
        from concurrent.futures import ThreadPoolExecutor

        start, values = threading.Barrier({THREADS}), np.arange(1.0, 100.0)

        def explain(number):
            start.wait()
            if number % 2:
                return str(tensorclose.compare(values * 2, values))
            try:
                tensorclose.assert_close(values * 2, values)
            except AssertionError as error:
                return str(error.__notes__)

        with ThreadPoolExecutor({THREADS}) as pool:
            together = list(pool.map(explain, range({THREADS})))
        start = threading.Barrier(1)
        print(together == [explain(number) for number in range({THREADS})], len(set(together)))
    """
    assert run_python(code).split() == ["True", "2"]


@dataclasses.dataclass
class Output:
    logits: object
    loss: float


def test_shared_values_get_the_answers_that_one_thread_gets():
    small, large = (np.linspace(1, 2, size, dtype="f4") for size in (SMALL, LARGE))
    expected = OrderedDict(small=small, more=[large, {"step": 3}], output=Output(small[::-1], 0.5))
    one_wrong = large.copy()
    one_wrong[1234] = 7
    scaled = expected | {"small": small * np.float32(1.01)}
    cases = [
        (expected | {"small": small.copy()}, {}, None),
        (scaled, {}, f"Mismatched elements: {SMALL} / {SMALL}"),
        (scaled, {"rtol": 0.02, "atol": 0}, None),
        (scaled, {"ignore": ["small"]}, None),
        (scaled, {"tolerances": {"small": (0.02, 0)}}, None),
        (scaled, {"tolerances": {"more*": (0.02, 0)}}, "['small']"),
        (expected | {"more": [one_wrong, {"step": 3}]}, {}, "at index (1234,)"),
        (expected | {"more": [one_wrong, {"step": 3}]}, {"max_mismatches": 1}, None),
        (expected | {"more": [large, {"steps": 3}]}, {}, "keys of the mappings do not match"),
        (expected | {"output": Output(small[::-1], 0.6)}, {}, "Expected 0.5 but got 0.6"),
    ]

    def answers(number):
        actual, options, _ = cases[number]
        return failure(actual, expected, **options), str(compare(actual, expected, **options))

    def in_turn_from(first):
        return {
            number % len(cases): answers(number % len(cases)) for number in range(first, first + len(cases))
        }

    together, alone = on_each_thread(in_turn_from), in_turn_from(0)
    assert together == [alone] * THREADS
    for number, (_, _, words) in enumerate(cases):
        text, _ = alone[number]
        assert text is None if words is None else words in text


def test_each_call_gets_its_own_tolerance_while_the_cache_overflows():
    zeros = np.zeros(3)

    def compare_at_the_limit(number):
        for atol in range(1 + number, 600, THREADS):
            assert failure(zeros + atol, zeros, rtol=0, atol=atol) is None
            assert f"(up to {atol} allowed)" in failure(atol + 0.5, 0.0, rtol=0, atol=atol)

    on_each_thread(compare_at_the_limit)


def test_containers_that_change_during_the_walk():
    values, names = [1.0] * 20, dict.fromkeys("abcdefgh", 1.0)

    def grow_and_shrink():
        values.extend([1.0] * 100)
        names["new"] = 1.0
        del values[20:], names["new"]

    walk = plan_for((), {}).screen
    with meanwhile(grow_and_shrink):
        for _ in range(2000):
            assert walk([values, names, 1.0], [values, names, 2.0]).leaves[-1].path == (2,)


def test_an_extra_key_is_found_though_another_is_added_during_the_walk():
    actual, expected = {"first": 1.0, "extra": 1.0}, {"first": 1.0, "late": 1.0}

    class AddingAKey(Rules):
        def criteria(self, *question):
            actual["late"] = 1.0
            return super().criteria(*question)

    [leaf] = _native.FastPath(AddingAKey(Options())).screen(actual, expected).leaves
    assert leaf.sides == ({"extra": 1.0}, {})


def test_options_that_change_while_they_are_read():
    table = dict.fromkeys("abcdefgh", 1.0)

    def grow_and_shrink():
        table["new"] = 1.0
        del table["new"]

    remembered = _native.OptionCache(lambda values, named: len(named["table"]))
    assert [remembered.get((), {"table": each}) for each in (table, table | {"new": 1.0})] == [8, 9]
    with meanwhile(grow_and_shrink):
        assert {remembered.get((), {"table": table}) for _ in range(20_000)} <= {8, 9}


def test_options_that_change_while_they_are_parsed_do_not_spoil_later_calls():
    globs = ["bias"]

    def parse(values, named):
        globs[0] = "*"
        return tuple(named["ignore"])

    remembered = _native.OptionCache(parse)
    remembered.get((), {"ignore": globs})
    assert remembered.get((), {"ignore": ["bias"]}) == ("bias",)
