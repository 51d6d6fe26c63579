"""NumPy arrays that torch cannot wrap, ml_dtypes, and other DLPack producers."""

import ctypes

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

from tensorclose import assert_allclose
from tests.outcomes import message, ours
from tests.processes import WITHOUT_TORCH, run_python


def in_a_record(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


STORED_AS = [
    lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    lambda array: array.astype(array.dtype.newbyteorder()),
    in_a_record,
    unaligned,
]


@pytest.mark.parametrize("dtype", "hIqQefdFDgG")
@pytest.mark.parametrize("stored", STORED_AS)
def test_how_an_array_is_stored_does_not_matter(stored, dtype):
    actual, expected = np.random.default_rng(0).integers(1, 99, (2, 30, 41)).astype(dtype)
    assert ours(stored(actual), actual) is None
    assert message(stored(actual), expected) == message(actual, stored(expected)) == message(actual, expected)
    assert message(stored(actual)[0, 0, ...], expected[0, 0, ...]) == message(
        actual[0, 0, ...], expected[0, 0, ...]
    )


def test_long_doubles_keep_their_precision():
    expected = np.ones(70_000, np.longdouble)
    actual = expected.copy()
    actual[69_000] += np.finfo(np.longdouble).eps
    assert ours(actual, expected) is None
    assert "1 / 70000" in message(actual, expected, rtol=0, atol=0)
    assert "index (69000,)" in message(actual, np.ones(70_000), rtol=0, atol=0, check_dtype=False)


@pytest.mark.parametrize("dtype", ["U1", "O", "M8[s]", "m8[s]", "V2", "i4,i4"])
def test_a_dtype_that_is_not_numeric_is_named(dtype):
    array = np.zeros(2, dtype)
    assert ours(array, array) == (
        TypeError,
        f"Arrays of dtype {array.dtype} cannot be compared: it is not numeric.",
    )


def test_masks_must_match_and_hide_what_lies_under_them():
    actual = np.ma.array(np.arange(90_000.0), mask=np.arange(90_000) % 7 == 0)
    expected = actual.copy()
    expected.data[::7] = np.nan
    assert ours(actual, expected) is None
    assert np.isnan(expected.data[0])
    expected[80_000] = -1
    assert "1 / 90000" in message(actual, expected)
    assert "index (80000,)" in message(actual, expected)
    assert message(actual, actual.data).startswith("Masks are not equal!")
    assert ours(np.ma.array([1.0]), np.ones(1)) is None
    assert ours(np.ma.masked, np.ma.masked) is None
    message(np.ma.masked, np.ma.array(0.0))


@pytest.mark.parametrize("dtype", [np.longdouble, ml_dtypes.int4])
def test_a_broadcast_is_not_walked_where_chunks_are_copied(dtype):
    ones, zeros = (np.broadcast_to(np.array(value, dtype), (2**50,)) for value in (1, 0))
    assert ours(ones, ones) is None
    assert f"{2**50} / {2**50}" in message(ones, zeros)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_deprecated_function_heeds_masks_too():
    with pytest.raises(AssertionError, match="Masks are not equal"):
        assert_allclose(np.ma.array([1.0, 2], mask=[0, 1]), np.ma.array([1.0, 2], mask=[1, 0]))


def test_a_default_device_does_not_reach_numpy_arrays():
    with torch.device("meta"):
        message(np.ones(2), np.zeros(2))


ML_DTYPES = [name for name in dir(ml_dtypes) if name.startswith(("float", "bfloat", "int", "uint"))]


@pytest.mark.parametrize("name", ML_DTYPES)
def test_every_value_of_each_ml_dtype(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    every = np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        assert ours(every, every.astype("f4"), check_dtype=False, rtol=0, atol=0, equal_nan=True) is None
    assert ours(every, every.copy(), equal_nan=True) is None
    message(every, every[::-1])
    message(every[0, ...], every[-1, ...])
    assert ours(every[1], every[1]) is None


def test_bfloat16_arrays_get_the_message_of_bfloat16_tensors():
    actual, expected = np.random.default_rng(0).normal(size=(2, 50)).astype("f4")
    wanted = message(torch.tensor(actual).bfloat16(), torch.tensor(expected).bfloat16())
    assert message(actual.astype(ml_dtypes.bfloat16), expected.astype(ml_dtypes.bfloat16)) == wanted


def test_jax_dtypes_without_a_dlpack_export():
    assert ours(jnp.array([1, -2], "int4"), jnp.array([1, -2], "int4")) is None
    assert "difference: 9 " in message(jnp.array([1, -2], "int4"), jnp.array([1, 7], "int4"))


class Producer:
    """Speaks only the first version of the protocol."""

    def __init__(self, array, **overrides):
        self.array = array
        self.overrides = overrides

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = DLTensor.from_address(
            pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        )
        for name, value in self.overrides.items():
            setattr(tensor, name, value)
        return capsule


class DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", ctypes.c_void_p), ("device", ctypes.c_int32), ("device_id", ctypes.c_int32)),
        *(
            ("ndim", ctypes.c_int32),
            ("code", ctypes.c_uint8),
            ("bits", ctypes.c_uint8),
            ("lanes", ctypes.c_uint16),
        ),
        *(("shape", ctypes.c_void_p), ("strides", ctypes.c_void_p), ("byte_offset", ctypes.c_uint64)),
    )


def test_any_dlpack_producer():
    values = np.arange(6.0)
    assert message(Producer(values), Producer(values[::-1])) == message(values, values[::-1])
    assert ours(Producer(values.reshape(2, 3), strides=None), Producer(values.reshape(2, 3))) is None
    assert ours(Producer(values[:2], byte_offset=16), Producer(values[2:4])) is None
    assert ours(Producer(values[:0], data=None), Producer(values[:0])) is None


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"data": None}, "no valid data pointer"),
        ({"data": None, "byte_offset": 8}, "no valid data pointer"),
        ({"byte_offset": 2**64 - 1}, "no valid data pointer"),
        ({"device": 2}, "not host memory"),
        ({"ndim": -1}, "rank is negative"),
        ({"shape": None}, "shape is missing"),
        ({"lanes": 2}, "not supported"),
        ({"bits": 24}, "not supported"),
    ],
)
def test_a_faulty_export_is_refused(fault, cause):
    kind, text = ours(Producer(np.ones(2), **fault), Producer(np.ones(2)))
    assert kind is TypeError
    assert cause in text


def test_without_torch():
    code = """
        import jax.numpy as jnp, ml_dtypes, numpy as np
        from tensorclose import assert_close

        pending = jnp.ones((600, 600)) @ jnp.ones((600, 600))
        assert_close([pending, np.ones(2), 1.0], [jnp.full((600, 600), 600.0), np.ones(2), 1.0])
        for ones in (np.ones(2), np.ones(2, ml_dtypes.bfloat16), jnp.ones(2, "bfloat16")):
            for expected in (ones + ones, ones[:1], ones.astype("int8")):
                try:
                    assert_close(ones, expected)
                except AssertionError as error:
                    print(str(error).splitlines()[0])
    """
    lines = run_python(code, prefix=WITHOUT_TORCH).splitlines()
    assert lines[0::3] == ["Tensor-likes are not close!"] * 3
    assert set(lines[1::3]) == {
        "The values for attribute 'shape' do not match: torch.Size([2]) != torch.Size([1])."
    }
    assert lines[8] == "The values for attribute 'dtype' do not match: torch.bfloat16 != torch.int8."


ON_A_DEVICE = """
        import numpy as np
        from tensorclose import assert_close, compare

        class OnGpu:
            def __init__(self, values, number=0):
                self.values, self.number = np.array(values), number

            def __dlpack_device__(self):
                return 2, self.number

            def __dlpack__(self, *, dl_device=None, copy=None, **others):
                if dl_device != (1, 0) or not copy:
                    raise BufferError("This is on a GPU.")
                # NumPy takes `max_version` from 2.1 on.
                is_new = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
                return self.values.copy().__dlpack__(**(others if is_new else {}))

        assert_close(OnGpu([1.0, 2.0]), OnGpu([1.0, 2.0]))
        assert_close(OnGpu([1.0], 1), OnGpu([1.0]), check_device=False)
        print(compare(OnGpu([1.0, 3.0]), OnGpu([1.0, 2.0])).failures[0].stats.mismatches)
        try:
            assert_close(OnGpu([1.0], 1), OnGpu([1.0]))
        except AssertionError as error:
            print(error)
"""


@pytest.mark.parametrize("first_line", [WITHOUT_TORCH, "import torch\n"], ids=["without torch", "with torch"])
def test_an_array_on_a_device_is_copied_by_its_own_library(first_line):
    assert run_python(ON_A_DEVICE, prefix=first_line).splitlines() == [
        "1",
        "The values for attribute 'device' do not match: cuda:1 != cuda:0.",
    ]
