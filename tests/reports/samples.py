"""Reports for the tests of the page. They need no torch, which keeps the browser's tests quick."""

from functools import cache

import numpy as np

from tensorclose import Report, compare
from tensorclose._base.vocabulary import Status
from tensorclose._reports.finding import Finding

HOSTILE_KEYS = [
    "<script>document.title = 'ran'</script><img src=missing.png>",
    "\"'></div></details></style></title></svg>&amp;",
    "$x^2$ and $$y$$ \\(z\\)",
    "\u202egnp.exe\x00\x1b[31m\n\ud800",
    "\u05e9\u05dc\u05d5\u05dd.3",
    "long" * 5000,
]


class ModelReport(Report):
    """A model's report of any findings."""

    def _table(self):
        return super()._table()._replace(by_depth=self._findings)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def output(name, error, baseline=None, limit=0.01, shape=(2, 24, 64)):
    """The finding for an output that has about this relative error."""
    expected = normal(*shape).astype(float)
    [finding] = compare(expected + error * normal(*shape, seed=1), expected, max_rel_l2=limit)._findings
    metrics = finding.metrics._replace(baseline_rel_l2=baseline)
    return finding._replace(path=name if isinstance(name, tuple) else (name,), metrics=metrics)


@cache
def model():
    """Six blocks that part at `layers.3.attn`, and their gradients, which part at `layers.1.mlp`."""
    names = [f"layers.{block}.{part}" for block in range(6) for part in ("norm", "attn", "mlp")]
    forward = [
        output(name, (1e-4 if depth < 11 else 2e-2) * (1 + depth / 9), baseline=1e-4 * (1 + depth / 7))
        for depth, name in enumerate(["embed", *names, "(output)"])
    ]
    backward = [
        output(("(gradient)", name), 1e-3 if depth < 12 else 0.3, baseline=2e-3)
        for depth, name in enumerate(reversed(names))
    ]
    return ModelReport(forward + backward)


def odd_model():
    """Every kind of finding that a log scale has no place for."""
    ones = np.ones(4)
    odd = compare(
        {"nan": ones * [1, np.nan, 1, 1], "from zeros": ones, "shape": ones[1:], "loss": 2.0},
        {"nan": ones, "from zeros": ones * 0, "shape": ones, "loss": 1.0},
    )
    usual = [output("equal", 0, baseline=0.0), output("small", 1e-6, 1e-6), Finding(("none",), Status.CLOSE)]
    return ModelReport([*usual, *odd._findings])


def deep_model(depth, first_failure):
    close, failed = output("", 1e-4, 1e-4), output("", 0.1, 1e-4)
    return ModelReport(
        [
            (close if place < first_failure else failed)._replace(
                path=(f"layers.{place // 10}.op{place % 10}",)
            )
            for place in range(depth)
        ]
    )


@cache
def tensors():
    """Noise with a wrong box and a NaN, among other kinds of failure."""
    expected = {"scores": normal(2, 4, 64, 96), "weight": normal(40, 40), "bias": normal(300), "step": 3}
    scores = expected["scores"] + 1e-6 * normal(2, 4, 64, 96, seed=1)
    scores[1, 2, :, 48:72] += normal(64, 24, seed=2) * np.logspace(-4, 0, 24)
    scores[0, 1, 5, 7] = np.nan
    actual = {"scores": scores, "weight": expected["weight"].T, "bias": expected["bias"] * 2, "step": 4}
    return compare(actual, expected | {"gone": normal(3)})


def hostile():
    return compare(dict.fromkeys(HOSTILE_KEYS, normal(9)), dict.fromkeys(HOSTILE_KEYS, normal(9, seed=1)))


def hostile_model():
    return ModelReport([output(key, 0.1, 0.01) for key in HOSTILE_KEYS * 3])


def many_failures(count):
    """One explained failure under many names, since explaining each would take seconds."""
    [finding] = compare(normal(64, 64), normal(64, 64, seed=1))._findings
    return Report([finding._replace(path=("layers", number, "weight")) for number in range(count)])
