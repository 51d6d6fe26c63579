"""The kernel inside a process: threads, forks, signals and memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tensorclose import _native, assert_close
from tests.outcomes import agree, message, ours
from tests.processes import WITHOUT_TORCH, run_python

LARGE = 1 << 22
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_the_message_is_torchs_at_every_thread_count(monkeypatch):
    actual, expected = torch.randint(
        1, 4, (2, 2048, 2048), generator=torch.Generator().manual_seed(0)
    ).float()
    actual[:1500] = expected.t()[:1500]
    wanted = agree(actual, expected.t())
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("TENSORCLOSE_NUM_THREADS", threads)
        assert ours(actual, expected.t()) == wanted


def test_one_fault_among_many_large_tensors_is_found():
    expected = {
        f"layer{number}": torch.ones(size) for number, size in enumerate([LARGE, 3, 9000, LARGE + 1, 0])
    }
    for name in list(expected)[:-1]:
        actual = {**expected, name: expected[name].clone()}
        actual[name][-1] = 2
        assert message(actual, expected).endswith(f"['{name}']")


def test_workers_flush_subnormals_when_the_caller_does(monkeypatch):
    monkeypatch.setenv("TENSORCLOSE_NUM_THREADS", "4")
    subnormals, zeros = torch.full((LARGE,), 1e-40), torch.zeros(LARGE)
    assert "(100.0%)" in message(subnormals, zeros, rtol=0, atol=0)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        assert_close(subnormals, zeros, rtol=0, atol=0)
    finally:
        torch.set_flush_denormal(False)


def test_the_thread_count_follows_our_variable_and_then_torch(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "11")
    monkeypatch.setenv("TENSORCLOSE_NUM_THREADS", "")
    assert _native.thread_count() == torch.get_num_threads()
    monkeypatch.setenv("TENSORCLOSE_NUM_THREADS", "9")
    assert _native.thread_count() == 9


def test_without_torch_the_thread_count_follows_openmp_and_then_the_cores():
    code = """
        import os
        from tensorclose._native import thread_count
        print(thread_count())
        os.environ["OMP_NUM_THREADS"] = "nonsense"
        print(1 <= thread_count() <= os.cpu_count())
    """
    assert run_python(code, prefix=WITHOUT_TORCH, OMP_NUM_THREADS="77,2").split() == ["77", "True"]


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5"])
@pytest.mark.parametrize("number_type", [float, np.float32])
def test_a_bad_thread_count_is_named(setting, number_type, monkeypatch):
    monkeypatch.setenv("TENSORCLOSE_NUM_THREADS", setting)
    kind, text = ours(np.ones(LARGE), np.ones(LARGE), rtol=0, atol=number_type(0))
    assert (kind, text) == (
        ValueError,
        f'TENSORCLOSE_NUM_THREADS must be a positive whole number, but is "{setting}".',
    )


def test_many_python_threads_at_once():
    expected = np.ones(LARGE, "f4")

    def fault_at(index):
        actual = expected.copy()
        actual[index] = 2
        return ours(expected, expected) or message(actual, expected)

    indices = range(0, LARGE, LARGE // 16)
    with ThreadPoolExecutor(8) as pool:
        for index, text in zip(indices, pool.map(fault_at, indices), strict=True):
            assert f"at index ({index},)" in text


def test_what_both_sides_broadcast_is_not_walked(backend):
    assert_close(torch.ones(1).expand(2**50), torch.ones(1).expand(2**50))
    text = message(torch.tensor([1.0, 2]).expand(2**50, 2), torch.ones(2).expand(2**50, 2))
    assert f"{2**50} / {2**51} (50.0%)" in text
    assert "at index (0, 1)" in text


def test_inputs_are_left_as_they_were(backend):
    actual, expected = torch.rand(2, 40, 50)
    copies = actual.clone(), expected.clone()
    message(actual, expected)
    assert torch.equal(actual, copies[0])
    assert torch.equal(expected, copies[1])
    assert actual._version == 0


@posix_only
def test_after_a_fork():
    code = """
        import os, numpy as np
        from tensorclose import assert_close
        ones = np.ones(1 << 22)
        assert_close(ones, ones)
        if os.fork() == 0:
            assert_close(ones, ones)
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, TENSORCLOSE_NUM_THREADS="3").strip() == "7"


@posix_only
@pytest.mark.parametrize("on_the_fast_path", [False, True])
def test_ctrl_c_ends_a_comparison_that_would_take_days(on_the_fast_path):
    # The timer thread can send the signal only if the interpreter has been released.
    code = f"""
        import os, signal, threading, numpy as np
        from tensorclose import assert_close
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = np.broadcast_to(np.ones(1 << 24, "f4"), (1 << 24, 1 << 24))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            assert_close(rows, rows.T, atol={"0.0" if on_the_fast_path else "np.float32(0)"}, rtol=0)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(code, timeout=60).strip() == "interrupted"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_extra_memory_stays_under_16_mib():
    code = """
        import re, ml_dtypes, numpy as np
        from tensorclose import assert_close

        def mebibytes(field):
            return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024

        ones = np.ones((4096, 4096), "f4")
        others = [ones.copy(), ones + 1, (ones + 1).T, ones.astype(">f4")[::-1], ones + 1j]
        others += [ones.astype(ml_dtypes.bfloat16), ones.astype("i8") + 1, np.ma.array(ones, mask=ones > 0)]
        for other in others:
            open("/proc/self/clear_refs", "w").write("5")
            before = mebibytes("VmRSS")
            try:
                assert_close(other if np.ma.isMA(other) else ones, other, check_dtype=False)
            except AssertionError:
                pass
            print(mebibytes("VmHWM") - before)
    """
    extra = [float(line) for line in run_python(code).split()]
    assert len(extra) == 8
    assert max(extra) < 16, extra


@posix_only
@pytest.mark.parametrize(
    "call",
    ["assert_close(windows, ones)", "assert_close(windows, ones, mask=mask)", "compare(windows, ones)"],
)
def test_a_signal_handler_that_frees_a_storage_ends_the_call(call):
    code = f"""
        import signal, torch
        from tensorclose import assert_close, compare
        data, mask = torch.ones(2**24), torch.tensor(True)
        windows = data.as_strided((2**15, 2**16), (400, 1))
        ones = torch.ones(2**15 + 2**16).as_strided(windows.shape, (1, 1))
        compare(data, data, mask=mask)
        signal.signal(signal.SIGALRM, lambda *_: data.untyped_storage().resize_(0))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            {call}
        except ValueError as error:
            print(error)
    """
    assert "freed" in run_python(code)
