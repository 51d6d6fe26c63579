"""The same extension code, run on torch's classes and on ours."""

import inspect

import numpy as np
import pytest
import torch
import torch.testing._comparison as torch_pairs

from tensorclose import assert_close, pairs

ONES, ZEROS = torch.ones(2), torch.zeros(2)


def result(call, module):
    try:
        return repr(call(module))
    except module.ErrorMeta as failure:
        return failure.type, failure.msg, failure.id
    except module.UnsupportedInputs:
        return "unsupported"
    except Exception as error:
        return type(error), str(error)


def errors(module, actual, expected, pair_type, **options):
    failures = module.not_close_error_metas(
        actual, expected, pair_types=[module.NonePair, pair_type], **options
    )
    return [failure.to_error() for failure in failures]


@pytest.mark.parametrize("name", [name for name in pairs.__all__ if name != "UnsupportedInputs"])
def test_every_parameter_of_torchs_is_taken(name):
    def parameters(function):
        return {name: p.kind for name, p in inspect.signature(function).parameters.items()}

    assert parameters(getattr(torch_pairs, name)).items() <= parameters(getattr(pairs, name)).items()


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.TensorLikePair(ONES, ZEROS, id=(1,), unknown=1),
        lambda m: m.TensorLikePair([1], [2]).compare(),
        lambda m: m.TensorLikePair("a", "a"),
        lambda m: m.NumberPair(1, np.float32(2)),
        lambda m: m.NumberPair(1, 1)._to_number("a", id=(1,)),
        lambda m: m.BooleanPair(True, np.False_, id=(1,)).compare(),
        lambda m: m.BooleanPair(True, True, id=())._to_bool(3, id=(1,)),
        lambda m: m.NonePair(1, 1),
        lambda m: m.ObjectPair("a", "b", id=("key",)).compare(),
        lambda m: m.originate_pairs([1, {"a": 2}], [3, {"a": 4}], pair_types=[m.NumberPair], id=("top",)),
        lambda m: m.originate_pairs([1, 2], [1], pair_types=[m.NumberPair]),
        lambda m: m.originate_pairs([1], [2], pair_types=[m.ObjectPair], sequence_types=()),
        lambda m: m.not_close_error_metas([1, 2], [1]),
        lambda m: [failure.to_error(str.upper) for failure in m.not_close_error_metas([1, 2, 3], [2, 2, 4])],
        lambda m: m.default_tolerances(ONES, torch.half),
        lambda m: m.default_tolerances(torch.half, torch.int8, dtype_precisions={torch.int8: (1, 2)}),
        lambda m: m.default_tolerances(1),
        lambda m: [
            m.default_tolerances(value) for value in vars(torch).values() if isinstance(value, torch.dtype)
        ],
        lambda m: m.get_tolerances(ONES, rtol=None, atol=None),
        lambda m: m.get_tolerances(ONES, rtol=1, atol=None, id=(1,)),
        lambda m: m.make_scalar_mismatch_msg(1, 0, rtol=0, atol=0, identifier="Counts"),
        lambda m: m.make_scalar_mismatch_msg(1.5, 2j, rtol=1, atol=0, identifier=str.upper),
        lambda m: m.make_tensor_mismatch_msg(ONES, ZEROS + 3, torch.tensor([True, False]), rtol=0, atol=1),
        lambda m: m.make_tensor_mismatch_msg(
            ONES.int(), ONES.int(), ZEROS.bool(), rtol=0, atol=0, identifier="X"
        ),
    ],
)
def test_calls(call):
    assert result(call, pairs) == result(call, torch_pairs)


def image_pair(module):
    class ImagePair(module.TensorLikePair):
        def __init__(self, actual, expected, *, mean_error=None, **options):
            super().__init__(actual, expected, **options)
            self.mean_error = mean_error

        def _process_inputs(self, actual, expected, **options):
            if isinstance(actual, bytes):
                self._inputs_not_supported()
            return super()._process_inputs(actual, expected, **options)

        def compare(self):
            self._compare_attributes(self.actual, self.expected)
            actual, expected = self._equalize_attributes(self.actual, self.expected)
            if self.mean_error is None:
                super()._compare_values(actual, expected)
            elif (actual.double() - expected.double()).abs().mean() > self.mean_error:
                self._fail(AssertionError, f"{actual!r} is far from {expected!r}")

    return ImagePair


def recording_pair(module):
    class RecordingPair(module.TensorLikePair):
        def _compare_values(self, actual, expected):
            self._fail(ValueError, f"{actual!r} and {expected!r}")

    return RecordingPair


def broadcasting_pair(module):
    class BroadcastingPair(module.TensorLikePair):
        def _compare_attributes(self, actual, expected):
            pass

    return BroadcastingPair


@pytest.mark.parametrize("mean_error", [None, 0.5])
@pytest.mark.parametrize("make_pair", [image_pair, recording_pair])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (ONES, ONES + 0.25),
        ([None, ONES], [None, ZEROS]),
        (ONES.half(), ZEROS.bfloat16()),
        (ONES.to(torch.uint8), -ONES.to(torch.int8)),
        (ONES.bool(), ZEROS.double()),
        (ONES, ZEROS.to_sparse()),
        (np.ones(2, "f4"), np.zeros(2, "i8")),
        (ONES, torch.ones(3)),
    ],
)
def test_subclasses_get_what_torchs_hooks_give(actual, expected, make_pair, mean_error, backend):
    def call(module):
        options = {"check_dtype": False, "check_layout": False, "mean_error": mean_error}
        return errors(module, actual, expected, make_pair(module), **options)

    assert result(call, pairs) == result(call, torch_pairs)


@pytest.mark.parametrize("expected", [ONES[:1], ZEROS[:1]])
def test_a_subclass_may_skip_the_check_of_shapes(expected):
    def call(module):
        return errors(module, ONES, expected, broadcasting_pair(module))

    assert result(call, pairs) == result(call, torch_pairs)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (torch.tensor([2**64 - 1], dtype=torch.uint64), torch.tensor([-1])),
        (torch.tensor([70000]), torch.tensor([torch.inf]).half()),
        (np.ma.array([1.0], mask=[True]), np.ones(1)),
        (np.arange(2.0)[::-1], np.arange(2.0).astype(">f8")),
    ],
)
def test_the_copies_for_a_subclass_open_no_wrong_pass(actual, expected):
    [error] = errors(pairs, actual, expected, image_pair(pairs), check_dtype=False)
    assert type(error) is AssertionError


def test_an_exception_that_nobody_expected_is_wrapped():
    class Broken(pairs.Pair):
        def compare(self):
            raise KeyError("oops")

    with pytest.raises(RuntimeError, match=r"at item \[0\] raised an unexpected exception") as caught:
        pairs.not_close_error_metas([1], [2], pair_types=[Broken])
    assert isinstance(caught.value.__cause__, KeyError)


GRID = torch.rand(6, 8, generator=torch.Generator().manual_seed(0))
WITH_NAN = torch.tensor([1.0, torch.nan])


def notes_of(error):
    return getattr(error, "__notes__", [])


@pytest.mark.parametrize("pair_type", [pairs.TensorLikePair, image_pair(pairs)])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (GRID / 4, GRID),
        (GRID.numpy() + 2, GRID.numpy()),
        (GRID.T, GRID),
        (GRID.half(), GRID),
        (GRID.to_sparse() * 2, GRID.to_sparse()),
        (WITH_NAN, WITH_NAN),
        (WITH_NAN, ZEROS),
    ],
)
def test_a_failure_has_the_notes_of_assert_close(actual, expected, pair_type):
    with pytest.raises(AssertionError) as wanted:
        assert_close(actual, expected)
    with pytest.raises(pairs.ErrorMeta) as direct:
        pair_type(actual, expected).compare()
    [error] = errors(pairs, actual, expected, pair_type)
    assert notes_of(error) == notes_of(direct.value.to_error()) == wanted.value.__notes__
    assert notes_of(direct.value.to_error("mine")) == []


def test_notes_are_about_what_a_subclass_has_compared():
    class SortingPair(pairs.TensorLikePair):
        def _compare_values(self, actual, expected):
            super()._compare_values(actual.flatten().sort().values, expected.flatten().sort().values)

    [error] = errors(pairs, GRID.flip(0) * 2, GRID, SortingPair)
    assert notes_of(error)[0] == "Actual is expected scaled by 2."
    [error] = errors(pairs, GRID * 2, GRID, image_pair(pairs), mean_error=0.1)
    assert notes_of(error) == []


def test_the_hint_needs_the_whole_call_to_pass():
    class FussyPair(pairs.TensorLikePair):
        def compare(self):
            super().compare()
            self._fail(AssertionError, "Never good enough.")

    def has_hint(*arguments):
        return any("equal_nan" in note for error in errors(pairs, *arguments) for note in notes_of(error))

    assert has_hint([torch.nan], [torch.nan], pairs.NumberPair)
    assert not has_hint([torch.nan, 1], [torch.nan, 2], pairs.NumberPair)
    assert not has_hint([WITH_NAN, ONES], [WITH_NAN, ZEROS], pairs.TensorLikePair)
    assert not has_hint(WITH_NAN, WITH_NAN, FussyPair)


def test_notes_on_keys_and_none_if_they_are_turned_off(monkeypatch):
    with pytest.raises(AssertionError, match="Renamed: actual has these values under v"):
        errors(pairs, {"v": GRID}, {"w": GRID}, pairs.TensorLikePair)
    monkeypatch.setenv("TENSORCLOSE_NOTES", "0")
    [failure] = pairs.not_close_error_metas(GRID * 2, GRID, pair_types=[pairs.TensorLikePair])
    assert failure.notes == []
