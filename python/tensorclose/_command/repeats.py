"""Shortens a command line on which flags are repeated.

In Python 3.11, argparse takes time in the square of the number of flags, which is seconds for 10,000.
So `--ignore a --ignore b` reaches it as one word, `--ignore=a<NUL>b`. No real argument can hold a NUL.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

_SEPARATOR = "\0"
_END_OF_FLAGS = "--"

T = TypeVar("T")


def joined(words: Sequence[str], flags: Collection[str]) -> Iterator[str]:
    """The same command line, with one word for each of these flags in a run of them."""
    end = words.index(_END_OF_FLAGS) if _END_OF_FLAGS in words else len(words)
    prefixes = tuple(f"{flag}=" for flag in flags)
    spelled = _with_equals_signs(words[:end], flags)
    for are_repeats, group in itertools.groupby(spelled, key=lambda word: word.startswith(prefixes)):
        run = list(group)
        yield from _one_for_each_flag(run) if are_repeats else run
    yield from words[end:]


def splitting(convert: Callable[[str], T]) -> Callable[[str], list[T]]:
    """The argparse type of such a flag, from the type of one value."""
    return lambda values: [convert(value) for value in values.split(_SEPARATOR)]


def _with_equals_signs(words: Sequence[str], flags: Collection[str]) -> list[str]:
    """The words, with `--flag value` as `--flag=value`. A value that may be a flag is left to argparse."""
    result: list[str] = []
    for word in words:
        if result and result[-1] in flags and not word.startswith("-"):
            result[-1] += f"={word}"
        else:
            result.append(word)
    return result


def _one_for_each_flag(run: Sequence[str]) -> list[str]:
    values = defaultdict(list)
    for word in run:
        flag, _, value = word.partition("=")
        values[flag].append(value)
    return [f"{flag}={_SEPARATOR.join(each)}" for flag, each in values.items()]
