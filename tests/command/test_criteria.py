"""The flags for a baseline, for outliers and for logits."""

import numpy as np
import pytest

EXACT = np.random.default_rng(0).normal(size=(20, 30))


@pytest.fixture(autouse=True)
def files():
    np.savez("exact.npz", **{"model.w": EXACT})
    np.savez("trusted.npz", w=EXACT.astype("f2"))
    np.save("right.npy", EXACT.astype("f4").astype("f2"))
    np.save("wrong.npy", (EXACT * 1.003).astype("f2"))


def test_a_baseline(command, trouble):
    flags = "--baseline", "trusted.npz", "--strip-prefix", "model."
    assert command("right.npy", "exact.npz", *flags).status == 0
    status, out, _ = command("wrong.npy", "exact.npz", *flags)
    assert (status, "Norm test" in out) == (1, True)
    assert command("wrong.npy", "exact.npz", *flags, "--baseline-factor", 40).status == 0
    assert command("right.npy", "exact.npz", "--baseline", "right.npy").status == 0
    assert "lacks this item" in trouble("right.npy", "exact.npz", *flags[:2])
    assert "absent.npy" in trouble("right.npy", "exact.npz", "--baseline", "absent.npy")


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--max-kl 1e-3", 0),
        ("--max-kl 1e-9", 1),
        ("--min-top1 0.9", 0),
        ("--max-mismatch-ratio 1 --outlier-atol 0.1", 0),
        ("--max-mismatch-ratio 1 --outlier-atol 0.001", 1),
        ("--max-mismatch-ratio 1 --outlier-ulps 1", 1),
        ("--outlier-ulps 1", 2),
    ],
)
def test_limits(command, flags, status):
    assert command("wrong.npy", "right.npy", *flags.split()).status == status
