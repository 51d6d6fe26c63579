"""One call of each rerouted function. A constructor raises TypeError for arguments that it does not know."""

from __future__ import annotations

import functools
from typing import Any

from tensorclose._api.assertions import assert_close

__tracebackhide__ = True

_TORCH_KEYWORDS = frozenset(assert_close.__kwdefaults__ or ())


class TorchCall:
    homes, name = ("torch.testing", "torch.testing._comparison"), "assert_close"

    def __init__(self, actual: Any, expected: Any, **options: Any) -> None:
        if not options.keys() <= _TORCH_KEYWORDS:
            raise TypeError
        self._sides, self._msg, self._options = (actual, expected), options.pop("msg", None), options
        if callable(self._msg):
            # Where both functions fail alike, the caller's code runs once.
            self._msg = functools.cache(self._msg)

    def by_tensorclose(self) -> bool:
        """Raises for a failure, and returns whether it has reached a verdict."""
        msg = self._msg
        # A string would turn the explanation off.
        assert_close(*self._sides, msg=(lambda _: msg) if isinstance(msg, str) else msg, **self._options)
        return True

    def by_original(self, original: Any) -> None:
        original(*self._sides, msg=self._msg, **self._options)

    def explanation(self) -> list[str]:
        """For a failure that tensorclose has left to the original."""
        return []

    def as_close_arguments(self) -> tuple[Any, Any, dict[str, Any]]:
        return *self._sides, self._options


class NumpyCall:
    homes, name = ("numpy.testing",), "assert_allclose"

    def __init__(
        self,
        actual: Any,
        desired: Any,
        rtol: Any = 1e-7,
        atol: Any = 0,
        equal_nan: Any = True,
        err_msg: Any = "",
        verbose: Any = True,
        **newer: Any,
    ) -> None:
        import numpy as np

        from tensorclose._api import numpy_rules

        # `strict` came with NumPy 2.
        if newer and (newer.keys() != {"strict"} or np.__version__.startswith("1.")):
            raise TypeError
        self._rules = numpy_rules
        arrays = np.asanyarray(actual), np.asanyarray(desired)
        self._comparison = *arrays, rtol, atol, equal_nan, newer.get("strict", False)
        self._wording = err_msg, verbose

    def by_tensorclose(self) -> bool:
        return self._rules.is_provably_close(*self._comparison)

    def by_original(self, original: Any) -> None:
        *arguments, strict = self._comparison
        original(*arguments, *self._wording, **({"strict": strict} if strict else {}))

    def explanation(self) -> list[str]:
        return self._rules.explanation(*self._comparison)

    def as_close_arguments(self) -> tuple[Any, Any, dict[str, Any]]:
        return self._rules.as_close_arguments(*self._comparison)


RoutedCall = TorchCall | NumpyCall
