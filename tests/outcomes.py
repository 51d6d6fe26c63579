"""What an assertion did, as a value to compare."""

import re

import torch

import tensorclose

TORCH_VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])


def outcome(assertion, *arguments, **options):
    try:
        assertion(*arguments, **options)
    except Exception as error:
        return type(error), str(error)
    return None


def ours(actual, expected, **options):
    return outcome(tensorclose.assert_close, actual, expected, **options)


def placed(actual, expected):
    """The two values where they are compared. The `backend` fixture may put in a device."""
    return actual, expected


def theirs(actual, expected, **options):
    return outcome(torch.testing.assert_close, *placed(actual, expected), **options)


def agree(actual, expected, **options):
    """Requires torch's outcome, and returns it."""
    wanted = theirs(actual, expected, **options)
    found = ours(actual, expected, **options)
    assert found == wanted, (found, wanted)
    return wanted


def message(actual, expected, **options):
    """Requires a mismatch, and returns its text."""
    kind, text = ours(actual, expected, **options) or (None, "it passed")
    assert kind is AssertionError, text
    return text


def numbers_in(text):
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?(?:e[-+]\d+)?|\bnan\b|\binf\b", text)]
