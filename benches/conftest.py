"""Times each contender with pytest-benchmark, and ends the run with a table of ratios."""

import collections
import json
import os
import platform
import time
from importlib import metadata
from pathlib import Path

import pytest

from tensorclose import _native

RESULTS = Path(__file__).parent.parent / ".benchmarks" / "latest.json"
SECONDS_PER_TURN = 0.15

# Case, then contender, to the best time in seconds.
best = collections.defaultdict(dict)
remarks = []


def pytest_configure():
    if _native.DEBUG_BUILD:
        raise pytest.UsageError("This is a debug build. Run `maturin develop --release` first.")


def keep_best(case, contender, seconds):
    best[case][contender] = min(seconds, best[case].get(contender, seconds))


@pytest.fixture
def timed(benchmark):
    """Times a function once it is warm, and returns its answer."""

    def measure(case, contender, function, before=None, reported=None):
        benchmark.group = case
        # Lets the last contender's threads stop spinning.
        time.sleep(0.03)
        start = time.perf_counter()
        function()
        once = time.perf_counter() - start
        if once < SECONDS_PER_TURN:
            start = time.perf_counter()
            function()
            once = time.perf_counter() - start
        iterations = 1 if before else max(1, int(1e-3 / once))
        rounds = max(1, int(SECONDS_PER_TURN / (once * iterations)))
        answer = benchmark.pedantic(function, setup=before, rounds=rounds, iterations=iterations)
        keep_best(case, contender, min(reported) if reported else benchmark.stats["min"])
        return answer

    return measure


@pytest.fixture(scope="session")
def with_bytecode(tmp_path_factory):
    """An environment in which Python keeps what it compiles, as after an install."""
    cache = tmp_path_factory.mktemp("bytecode")
    return {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}


@pytest.fixture
def record():
    """Enters a time that was measured in another process."""
    return keep_best


@pytest.fixture
def remark():
    """Adds a line under the table, for a figure that is not a time."""
    return remarks.append


def duration(seconds):
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.4g} ms"


def table():
    peers = list(dict.fromkeys(name for times in best.values() for name in times if name != "tensorclose"))
    yield f"| Case | tensorclose | {' | '.join(peers)} |"
    yield "|---" * (len(peers) + 2) + "|"
    for case, times in best.items():
        if ours := times.get("tensorclose"):
            ratios = {peer: seconds / ours for peer, seconds in times.items()}
            if "read" in ratios:
                ratios["read"] = 1 / ratios["read"]
            cells = [f"{ratios[peer]:.3g}" if peer in ratios else "" for peer in peers]
            yield f"| {case} | {duration(ours)} | {' | '.join(cells)} |"


def pytest_terminal_summary(terminalreporter):
    if not (best or remarks):
        return
    terminalreporter.section("the peer's time over ours; under 'read', ours over the time to read")
    versions = [
        f"{found.name} {found.version}"
        for name in ("torch", "numpy", "jax", "numba")
        for found in metadata.distributions(name=name)
    ]
    setting = f"{_native.thread_count()} threads, Python {platform.python_version()}, {', '.join(versions)}"
    for line in (*table(), *remarks, setting):
        terminalreporter.write_line(line)
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(best))
