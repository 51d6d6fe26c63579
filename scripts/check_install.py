"""Holds an installed tensorclose to comparisons whose answers are known. It needs only NumPy."""

import os
import platform
import sys
import sysconfig

import numpy as np

import tensorclose
from tensorclose import assert_close, compare

DTYPES = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]
# Enough for the kernel to start a second thread.
BYTES = 8 << 20
# Odd, so that rows end in part of a vector.
COLUMNS = 1021


def require(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        sys.exit(f"{what}: got {found!r}, but wanted {wanted!r}")


def failure(actual: np.ndarray, expected: np.ndarray) -> str:
    try:
        assert_close(actual, expected)
    except AssertionError as error:
        return str(error)
    return ""


def check(dtype: np.dtype) -> None:
    random = np.random.default_rng(0)
    rows = BYTES // dtype.itemsize // COLUMNS
    expected = random.integers(0, 2 if dtype.kind == "b" else 100, (rows, COLUMNS)).astype(dtype)
    close = expected.copy()
    if dtype.kind in "fc":
        # Equal bytes would pass without any arithmetic.
        close.real = np.nextafter(close.real, close.real + 1)

    wrong = close.copy()
    places = [0, *random.choice(expected.size - 2, 35, replace=False) + 1, expected.size - 1]
    wrong.flat[places] = expected.flat[places] == 0 if dtype.kind == "b" else expected.flat[places] + 8

    for order in "CF":
        what = f"{dtype} in {order} order"
        require(failure(np.asarray(close, order=order), expected), "", what)
        actual = np.asarray(wrong, order=order)
        count = f"Mismatched elements: {len(places)} / {expected.size}"
        require(count in failure(actual, expected), True, f"{what}, {count}")
        [item] = compare(actual, expected).items
        require(item.stats.mismatches, len(places), f"{what}, mismatches")
        require(item.stats.max_abs, 1 if dtype.kind == "b" else 8, f"{what}, greatest difference")

    if dtype.kind in "fc":
        close[rows // 2, -1] = np.nan
        require("Mismatched elements: 1 /" in failure(close, expected), True, f"{dtype} with a NaN")
        [item] = compare(expected * 2, expected).items
        require("scaled" in [cause.kind for cause in item.causes], True, f"{dtype} scaled by 2")


if __name__ == "__main__":
    os.environ["TENSORCLOSE_NUM_THREADS"] = "2"
    for name in DTYPES:
        check(np.dtype(name))
    is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    if is_free_threaded:
        # Python turns it on when it imports a module that does not declare that it needs none.
        require(sys._is_gil_enabled(), False, "whether the GIL is on")
    print(
        f"tensorclose {tensorclose.__version__} passed in {len(DTYPES)} dtypes: {platform.machine()},",
        f"Python {platform.python_version()}{' without the GIL' * is_free_threaded}, NumPy {np.__version__}",
    )
