"""A value of a file that is known only by a name."""

from tensorclose._base.libraries import loaded_types


class Symbol:
    """A class, a dtype or the like. It is never opened, and equals only what has the same name."""

    __slots__ = ("text",)
    __match_args__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type):
            return f"{other.__module__}.{other.__qualname__}" == self.text
        is_named = isinstance(other, (Symbol, *loaded_types("torch", "dtype", "device", "layout", "qscheme")))
        return is_named and str(other) == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text
