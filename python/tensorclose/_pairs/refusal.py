"""The pair for two values on which there is no verdict."""

from tensorclose._base.paths import KeyPath
from tensorclose._pairs.base import Pair


class Refusal(Pair):
    """Unlike a structural failure, it comes after any mismatch in the leaves before it."""

    def __init__(self, problem: str, *, id: KeyPath) -> None:
        super().__init__(None, None, id=id)
        self._problem = problem

    def compare(self) -> None:
        self._fail(TypeError, self._problem)
