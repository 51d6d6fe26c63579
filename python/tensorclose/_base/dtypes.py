"""The table of dtypes: all that the Python side knows about each, whichever library it is from."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from tensorclose._base.libraries import is_array, loaded_types

# An integer up to this size is a double too. A larger one may round when it is compared with a float.
GREATEST_EXACT_INTEGER = 2**53


class Dtype(NamedTuple):
    name: str
    # The default `(rtol, atol)`.
    tolerance: tuple[float, float] = (0.0, 0.0)
    # Bool counts as an integer.
    is_integer: bool = False
    is_complex: bool = False
    # A float of a byte or less.
    is_minifloat: bool = False
    is_long_double: bool = False
    # Whether torch has only bytes for it: it packs several values, or leaves their meaning to others.
    is_opaque_in_torch: bool = False
    # The bits of the fraction. Integers count as doubles.
    fraction_bits: int = 52
    # The exponent of the least normal value. Below that, the steps stay as they are.
    least_exponent: int = -1022
    values_per_byte: int = 1
    # Whether NumPy has it on every platform, and whether torch has a dtype of this name.
    in_numpy: bool = False
    in_torch: bool = True
    # The dtype in which torch adds up a sparse tensor's values, where it cannot in this one.
    added_as: str | None = None
    # An integer dtype of the same size, where torch cannot export this one.
    exported_as: str | None = None

    @property
    def epsilon(self) -> float:
        """The step from 1 to the next value."""
        return 2.0**-self.fraction_bits

    @property
    def label(self) -> str:
        """The name as torch's messages give it."""
        return f"torch.{self.name}" if self.in_torch else self.name


def _minifloat(name: str, fraction_bits: int, least_exponent: int, **facts: Any) -> Dtype:
    precision: Any = {"fraction_bits": fraction_bits, "least_exponent": least_exponent}
    return Dtype(name, is_minifloat=True, added_as="float32", **precision, **facts)


# torch's default tolerances.
_HALF, _SINGLE, _DOUBLE = (1e-3, 1e-5), (1.3e-6, 1e-5), (1e-7, 1e-7)

_TABLE = [
    Dtype("float64", _DOUBLE, in_numpy=True),
    Dtype("float32", _SINGLE, fraction_bits=23, least_exponent=-126, in_numpy=True),
    Dtype("float16", _HALF, fraction_bits=10, least_exponent=-14, in_numpy=True),
    Dtype("bfloat16", (1.6e-2, 1e-5), fraction_bits=7, least_exponent=-126),
    Dtype("complex128", _DOUBLE, is_complex=True, in_numpy=True),
    Dtype("complex64", _SINGLE, is_complex=True, fraction_bits=23, least_exponent=-126, in_numpy=True),
    Dtype("complex32", _HALF, is_complex=True, fraction_bits=10, least_exponent=-14, added_as="complex64"),
    Dtype(
        "bcomplex32",
        is_complex=True,
        fraction_bits=7,
        least_exponent=-126,
        added_as="complex64",
        exported_as="int32",
    ),
    Dtype("float96", is_long_double=True, in_torch=False),
    Dtype("float128", _DOUBLE, is_long_double=True, in_torch=False),
    Dtype("complex192", is_complex=True, is_long_double=True, in_torch=False),
    Dtype("complex256", _DOUBLE, is_complex=True, is_long_double=True, in_torch=False),
    *(Dtype(name, is_integer=True, in_numpy=True) for name in ("bool", "uint8")),
    *(Dtype(f"int{bits}", is_integer=True, in_numpy=True) for bits in (8, 16, 32, 64)),
    *(Dtype(f"uint{bits}", is_integer=True, in_numpy=True, added_as="int64") for bits in (16, 32, 64)),
    *(
        Dtype(f"{kind}{bits}", is_integer=True, is_opaque_in_torch=True)
        for kind in ("int", "uint")
        for bits in range(1, 8)
    ),
    _minifloat("float8_e4m3fn", 3, -6),
    _minifloat("float8_e4m3fnuz", 3, -7),
    _minifloat("float8_e5m2", 2, -14),
    _minifloat("float8_e5m2fnuz", 2, -15),
    _minifloat("float8_e8m0fnu", 0, -127),
    _minifloat("float8_e5m3fnu", 3, -14, exported_as="uint8"),
    _minifloat("float8_e3m4", 4, -2, in_torch=False),
    _minifloat("float8_e4m3", 3, -6, in_torch=False),
    _minifloat("float8_e4m3b11fnuz", 3, -10, in_torch=False),
    _minifloat("float6_e2m3fn", 3, 0, in_torch=False),
    _minifloat("float6_e3m2fn", 2, -2, in_torch=False),
    _minifloat("float4_e2m1fn", 1, 0, in_torch=False),
    *(Dtype(name, _SINGLE) for name in ("qint8", "qint32", "quint8")),
    Dtype("quint4x2", _SINGLE, values_per_byte=2),
    Dtype("quint2x4", _SINGLE, values_per_byte=4),
    *(
        Dtype(name, is_opaque_in_torch=True)
        for name in ("float4_e2m1fn_x2", "bits1x8", "bits2x4", "bits4x2", "bits8", "bits16")
    ),
]
DTYPES = {dtype.name: dtype for dtype in _TABLE}


class Rounding(NamedTuple):
    """A float to round to."""

    fraction_bits: int
    least_exponent: int

    @classmethod
    def of(cls, dtype: Dtype) -> Rounding:
        return cls(dtype.fraction_bits, dtype.least_exponent)


# The formats that a port may have rounded to, narrowest first.
ROUNDING_FORMATS = {
    **{name: Rounding.of(DTYPES[name]) for name in ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16")},
    "tensorfloat32": Rounding(10, -126),
    "float32": Rounding.of(DTYPES["float32"]),
}
# The default tolerances of torch's deprecated `assert_allclose`.
ALLCLOSE_TOLERANCES = {"float16": (1e-3, 1e-3), "float32": (1e-4, 1e-5), "float64": (1e-5, 1e-8)}


@cache
def dtype_named(name: object) -> Dtype:
    """The entry for a name or for a dtype of torch. A dtype that the table lacks gets zero tolerances."""
    plain = str(name).removeprefix("torch.")
    return DTYPES.get(plain) or Dtype(plain)


def dtype_of_number(number: complex) -> Dtype:
    """The dtype whose defaults a Python number has."""
    return DTYPES[
        "int64" if isinstance(number, int) else "complex128" if isinstance(number, complex) else "float64"
    ]


def as_dtype(value: Any) -> Dtype:
    """The entry for what a caller gave as a dtype: one of torch or NumPy, or an array."""
    dtype: Any = value.dtype if is_array(value) else value
    if isinstance(dtype, loaded_types("torch", "dtype")):
        return dtype_named(dtype)
    if isinstance(dtype, loaded_types("numpy", "dtype")):
        return dtype_named(dtype.name)  # type: ignore[attr-defined]
    raise TypeError(f"Expected a torch.Tensor or a torch.dtype, but got {type(value)} instead.")
