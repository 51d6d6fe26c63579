"""The index of globs finds what `fnmatch` finds, with work that does not grow with their number."""

import random
from fnmatch import fnmatchcase

from tensorclose._options import globs
from tensorclose._options.globs import Globs


def test_the_index_agrees_with_fnmatch():
    rng, matches = random.Random(0), 0

    def text(alphabet):
        return "".join(rng.choices(alphabet, k=rng.randrange(6)))

    for _ in range(60):
        patterns = [
            text(["a", "b", ".", "*", "*", "?", "[", "]", "!", "[ab]", "[!a]", "[]]"]) for _ in range(40)
        ]
        index = Globs(patterns)
        for name in (text("aab.[]!") for _ in range(40)):
            wanted = [pattern for pattern in patterns if fnmatchcase(name, pattern)]
            assert index.matching(name) == wanted
            matches += len(wanted)
    assert matches > 2000


def test_a_name_is_tried_against_few_of_many_globs(monkeypatch):
    tried = []
    monkeypatch.setattr(globs, "fnmatchcase", lambda *pair: tried.append(pair) or fnmatchcase(*pair))
    index = Globs(
        [pattern for number in range(2000) for pattern in (f"layers.{number}.bias", f"*.{number}.w*")]
    )
    assert index.matching("layers.1234.weight") == ["*.1234.w*"]
    assert index.matching("layers.1234.bias") == ["layers.1234.bias"]
    assert len(tried) <= 4
