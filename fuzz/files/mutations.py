"""Changes to whole words of an input. Changes to single bytes are left to libFuzzer."""

import pickle
import pickletools

from fuzz.files.forms import opcodes_of, tokens_of

_EDGES = [0, 1, 2, 3, -1, 255, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, 2**63, 2**64, -(2**63), 10**400]
_ODD_PICKLES = [*_EDGES, None, True, 0.5, float("nan"), "", "\ud800", b"", (), [], {}]
_ODD_TEXTS = [*_EDGES, "null", "None", "true", "True", 0.5, "NaN", '""', r'"\ud800"', r'"\u0000"', "[]", "{}"]
_ODD_VALUES = {
    opcodes_of: [opcodes_of(pickle.dumps(value, 3))[1] for value in _ODD_PICKLES],
    tokens_of: [str(value).encode() for value in _ODD_TEXTS],
}
# The first bytes of the words that stand for a value by themselves.
_STARTS_OF_VALUES = {
    opcodes_of: {
        ord(each.code)
        for each in pickletools.opcodes
        if each.stack_after and not each.stack_before and each.name != "MARK"
    },
    tokens_of: set(range(256)) - set(b"()[]{}:, \n"),
}
_LONGEST_RUN = 12


def with_other_words(data, words_of, donor, rng):
    """The data with one value exchanged, which keeps its syntax valid, or with a run of words changed."""
    words, donated = words_of(data), words_of(donor)
    starts = _STARTS_OF_VALUES[words_of]
    places = [place for place, word in enumerate(words) if word[0] in starts]
    if places and rng.random() < 0.7:
        values = rng.choice([[word for word in donated if word[0] in starts], []]) or _ODD_VALUES[words_of]
        words[rng.choice(places)] = rng.choice(values)
    else:
        run, taken = _run_in(words, rng), donated[_run_in(donated, rng)]
        words[run] = rng.choice([[], words[run] * rng.choice([2, 2, 120]), taken, words[run] + taken])
    return b"".join(words)


def _run_in(words, rng):
    start = rng.randrange(len(words) + 1)
    return slice(start, start + rng.choice([1, rng.randrange(_LONGEST_RUN)]))
