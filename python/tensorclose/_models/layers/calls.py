"""The name of one call of a submodule."""

from __future__ import annotations

from typing import NamedTuple

from tensorclose._models.walk import OUTPUT


class Call(NamedTuple):
    # The name that the submodule and its twins go by.
    label: str
    # Which of its calls this is, from 1.
    number: int = 1

    @property
    def name(self) -> str:
        return self.label if self.number == 1 else f"{self.label}#{self.number}"

    @classmethod
    def named(cls, name: str) -> Call:
        label, mark, number = name.rpartition("#")
        return cls(label, int(number)) if mark and number.isdecimal() else cls(name)


# The call of the model itself.
ROOT = Call(OUTPUT)
