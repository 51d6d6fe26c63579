"""Draws time against size from the last run: `python benches/chart.py docs/time-by-size.svg`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

best = json.loads((Path(__file__).parent.parent / ".benchmarks" / "latest.json").read_text())
powers = range(0, 27, 2)

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tensorclose"})
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for contender, colour in [("torch", "tab:gray"), ("tensorclose", "tab:blue")]:
    for verdict, style in [("passing", "-"), ("failing", "--")]:
        seconds = [best[f"size 2^{power}, {verdict}"][contender] for power in powers]
        axes.plot(
            [2**power for power in powers], seconds, style, color=colour, label=f"{contender}, {verdict}"
        )
axes.set_xscale("log", base=2)
axes.set(yscale="log", xlabel="float32 elements", ylabel="seconds per call")
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(
    sys.argv[1], metadata={"Date": None, "Creator": None} if sys.argv[1].endswith(".svg") else None
)
