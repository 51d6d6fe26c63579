"""Each mode of the plugin, in real pytest processes. torch is slow to start, so a run checks a lot."""

import pytest

WITHOUT = "import sys; sys.modules[{!r}] = None"


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)

    def run(*arguments, **files):
        pytester.makepyfile(**files)
        return pytester.runpytest_subprocess("-p", "no:benchmark", *arguments, timeout=200)

    return run


def test_it_does_and_imports_nothing_unasked(run):
    result = run(
        test_it="""
        import sys

        def test_it():
            assert not {"torch", "numpy", "rich", "tensorclose._plugin.session"} & set(sys.modules)
            assert "tensorclose._plugin" in sys.modules
            from numpy.testing import assert_allclose
            assert not hasattr(assert_allclose, "__wrapped__")
        """
    )
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("tensorclose:*")


def test_routing(run):
    result = run(
        "--tensorclose",
        conftest="""
        import atexit, functools, sys

        assert not {"torch", "numpy"} & set(sys.modules)
        import numpy as np, torch
        from torch.testing import assert_close

        exactly = functools.partial(assert_close, rtol=0, atol=0)

        @atexit.register
        def report():
            functions = torch.testing.assert_close, torch.testing._comparison.assert_close
            functions += (np.testing.assert_allclose,)
            print("restored:", [hasattr(function, "__wrapped__") for function in functions])
        """,
        test_it="""
        import pickle, unittest
        import numpy as np, pytest, torch
        from conftest import exactly
        from numpy.testing import assert_allclose
        from torch.testing._comparison import assert_close

        WEIGHT = torch.rand(8, 8, generator=torch.Generator().manual_seed(0))

        def test_a_pass():
            exactly(actual=WEIGHT, expected=WEIGHT.clone())
            assert_allclose(WEIGHT.numpy(), desired=WEIGHT)
            for function in (assert_close, assert_allclose):
                assert pickle.loads(pickle.dumps(function)) is function

        def test_what_torch_passes_wrongly():
            with pytest.raises(AssertionError):
                assert_close(torch.tensor([1700000000]), torch.tensor([1700000060]), rtol=0, atol=1)

        def test_patterns_still_match():
            with pytest.raises(AssertionError, match=r"allowed\\)$"):
                assert_close(WEIGHT * 2, WEIGHT)
            with pytest.raises(AssertionError, match=r": array\\(.*\\)$"):
                assert_allclose(WEIGHT[0, :4] * 2, WEIGHT[0, :4])
            with pytest.raises(AssertionError, match="^mine$"):
                assert_close(WEIGHT * 2, WEIGHT, msg="mine")
            with pytest.raises(TypeError, match=r"^assert_close\\(\\) got an unexpected keyword"):
                assert_close(WEIGHT, WEIGHT, ignore="*")

        def test_transposed():
            exactly(WEIGHT.T, WEIGHT, msg="my own words")

        def test_wrapped():
            try:
                assert_allclose(WEIGHT.numpy() * 4, WEIGHT.numpy())
            except AssertionError as error:
                raise RuntimeError("wrapped") from error

        class TestCase(unittest.TestCase):
            def test_offset(self):
                assert_close(WEIGHT + 3, WEIGHT)
        """,
    )
    result.assert_outcomes(passed=3, failed=3)
    result.stdout.fnmatch_lines(
        [
            *("E * my own words", "*- tensorclose -*", "Actual is expected transposed."),
            *("E * wrapped", "*- tensorclose -*", "Actual is expected scaled by 4."),
            *("*- tensorclose -*", "Actual is expected plus 3."),
            "tensorclose: 10 calls in *.* s, 3 of them left to the originals",
            "restored: [[]False, False, False]",
        ]
    )
    result.stdout.no_fnmatch_line("*scaled by 2*")
    # pytest 6 hides no frames in chained exceptions.
    if hasattr(pytest, "version_tuple"):
        result.stdout.no_fnmatch_line("*_plugin/*")


def test_verify_lets_the_original_decide(run):
    result = run(
        "--tensorclose-verify",
        test_it="""
        import numpy as np, pytest, torch
        from torch.testing import assert_close

        def test_torch_passes():
            for _ in range(2):
                assert_close(torch.tensor([1700000000]), torch.tensor([1700000060]), rtol=0, atol=1)

        def test_torch_refuses():
            with pytest.raises(TypeError):
                assert_close(np.ones(3)[::-1], np.ones(3))

        def test_another_message():
            with pytest.raises(AssertionError):
                assert_close(torch.tensor([2**63 - 1]), torch.tensor([-5]))

        def test_agreement():
            seen = []
            assert_close(1.0, 1.0)
            np.testing.assert_allclose(1.0, 1.0)
            with pytest.raises(AssertionError, match="^None$"):
                assert_close(1.0, 2.0, msg=lambda text: str(seen.append(text)))
            assert len(seen) == 1

        def test_failing():
            assert_close(torch.arange(9.0) * 2, torch.arange(9.0))
        """,
    )
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(
        [
            "Actual is expected scaled by 2.",
            "8 calls verified against the originals, which took * s",
            "3 call sites where tensorclose and the original disagree:",
            "  test_it.py:6: 2 calls, tensorclose: raises AssertionError: * | original: passes (*)",
            "  test_it.py:10: 1 call, tensorclose: passes | original: raises TypeError: *",
            "  test_it.py:14: 1 call, tensorclose: Greatest absolute difference: 9223372036854775812 *",
        ]
    )


def test_audit(run):
    result = run(
        "--tensorclose-audit",
        test_it="""
        import numpy as np, torch
        from torch.testing import assert_close

        ONES = torch.ones(4, dtype=torch.float64)

        def helper(actual):
            __tracebackhide__ = True
            assert_close({"a": [actual]}, {"a": [ONES]}, rtol=0.5, atol=0)

        def test_tight():
            for share in (0.1, 0.845, 0.925):
                helper(ONES + 0.5 * share)
            np.testing.assert_allclose([1.0, 1.0995], 1, atol=0.1)
            assert_close(1.0, 1.25, rtol=0, atol=0.25)

        def test_loose():
            assert_close([ONES, ONES * 1e-9], [ONES, ONES * 1e-9])
            np.testing.assert_allclose(0.5, 0.5, atol=1)

        def test_sound():
            assert_close(ONES + 0.079, ONES, rtol=0, atol=0.1)
            assert_close(ONES * 0, ONES * 0, rtol=0, atol=1)
            assert_close([1.0, 1e-12, None, True], [1.0, 1e-12, None, True])
            assert_close(ONES.to_sparse(), ONES.to_sparse())
            assert_close(ONES.to("meta"), ONES.to("meta"))
            assert_close(ONES[:0], ONES[:0])
            assert_close(ONES * torch.nan, ONES * torch.nan, equal_nan=True)
            np.testing.assert_allclose(np.ones(2, "m8[s]"), np.ones(2, "m8[s]"))
        """,
    )
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(
        [
            "1 call could not be audited",
            "3 call sites where a passing comparison used over 80% of its tolerance:",
            "  test_it.py:12: 2 calls, 93% of rtol=0.5, atol=0 in a.0 (test_tight)",
            "  test_it.py:13: 1 call, 100% of rtol=1e-07, atol=0.1 (test_tight)",
            "  test_it.py:14: 1 call, 100% of rtol=0, atol=0.25 (test_tight)",
            "2 call sites where all zeros would pass too:",
            "  test_it.py:17: 1 call, at rtol=1e-07, atol=1e-07 in 1 (test_loose)",
            "  test_it.py:18: 1 call, at rtol=1e-07, atol=1 (test_loose)",
        ],
        consecutive=True,
    )


def test_by_ini_under_xdist_and_without_torch(run, pytester):
    pytester.makeini("[pytest]\ntensorclose_audit = true\ntensorclose_verify = true")
    result = run(
        "--numprocesses=2",
        conftest=WITHOUT.format("torch") + "\nfrom numpy.testing import assert_allclose",
        test_it="""
        import pytest
        from conftest import assert_allclose

        @pytest.mark.parametrize("actual", [1.0, 1.0, 1.0, 1.0945, 1.0845, 3.0])
        def test_it(actual):
            assert_allclose([actual] * 3, 1, atol=0.1)

        def test_bare():
            import numpy as np
            assert np.allclose(np.arange(8) + 5, np.arange(8))
        """,
    )
    result.assert_outcomes(passed=5, failed=2)
    result.stdout.fnmatch_lines(["*- tensorclose -*", "Actual is expected plus 5."])
    result.stdout.fnmatch_lines(
        [
            *("*- tensorclose -*", "Actual is expected scaled by 3."),
            "tensorclose: 6 calls in * s, 1 of them left to the originals",
            "0 call sites where tensorclose and the original disagree",
            "  test_it.py:6: 2 calls, 95% of rtol=1e-07, atol=0.1 (test_it[[]1.0945])",
        ]
    )


def test_a_library_that_an_earlier_plugin_has_imported(run):
    result = run(
        *("-p", "earlier", "--tensorclose"),
        earlier="import numpy.testing",
        test_it="from numpy.testing import assert_allclose\ndef test_it(): assert_allclose(1.0, 1.0)",
    )
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["tensorclose: 1 call in * s"])


def test_torch_without_numpy(run):
    result = run(
        "--tensorclose",
        conftest=WITHOUT.format("numpy"),
        test_it="""
        import torch

        def test_it():
            torch.testing.assert_close(torch.ones(3), torch.ones(3))
            torch.testing.assert_close(torch.arange(9.0) * 2, torch.arange(9.0))
        """,
    )
    result.stdout.fnmatch_lines(["E * Tensor-likes are not close!", "tensorclose: 2 calls in * s"])
