"""Tries `compare_modules` on distilgpt2: sdpa in bfloat16 against eager attention, on left-padded batches.

It prints how often a right port passes and a planted bug is blamed, and fails if isolation gets one wrong.
"""

import copy
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tensorclose import Report, compare_modules

NAME = "distilbert/distilgpt2"
BATCHES, BATCHES_WITH_GRADIENTS = 20, 5
WORDS = (Path(__file__).parent.parent / "LICENSE").read_text().split()
# For each bug: the submodule to blame, and the change to layer 3.
BUGS: dict[str, tuple[str, Callable[[Any], None]]] = {
    "a scale of 1/7 for 1/8": ("attn.c_proj", lambda layer: setattr(layer.attn, "scaling", 1 / 7)),
    "ReLU for GELU": ("mlp.act", lambda layer: setattr(layer.mlp, "act", torch.nn.ReLU())),
}


def model(attention: str, dtype: torch.dtype) -> Any:
    loaded = AutoModelForCausalLM.from_pretrained(NAME, attn_implementation=attention, dtype=torch.bfloat16)
    return loaded.to(dtype).eval()


tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
reference, baseline = model("eager", torch.float32), model("eager", torch.bfloat16)
right = model("sdpa", torch.bfloat16)


def compared(port: Any, seed: int, **options: bool) -> Report:
    # The limits without isolation were chosen on batches of other seeds.
    draw = random.Random(1000 + seed)
    starts = draw.sample(range(len(WORDS) - 20), draw.randint(2, 3))
    texts = [" ".join(WORDS[start : start + draw.randint(2, 20)]) for start in starts]
    batch = dict(tokenizer(texts, padding=True, return_tensors="pt"), use_cache=False)
    mask = batch["attention_mask"].bool()[..., None]
    return compare_modules(port, reference, (), batch, baseline=baseline, mask=mask, **options)


def holds_when_isolated(claim: str, port: Any, culprit: str | None, batches: int, **options: bool) -> bool:
    """Print how often the first failure is the culprit, or there is none."""
    counts = []
    for isolate in (False, True):
        reports = (compared(port, seed, isolate=isolate, **options) for seed in range(batches))
        counts.append(sum((None if each.ok else each.failures[0].path[0]) == culprit for each in reports))
    print(f"{claim}: {counts[0]} of {batches}, and isolated {counts[1]} of {batches}", flush=True)
    return counts[1] == batches


results = [
    holds_when_isolated("A right port passes", right, None, BATCHES),
    holds_when_isolated("With gradients too", right, None, BATCHES_WITH_GRADIENTS, gradients=True),
]
for bug, (submodule, plant) in BUGS.items():
    plant((wrong := copy.deepcopy(right)).transformer.h[3])
    results.append(holds_when_isolated(f"It blames {bug}", wrong, f"transformer.h.3.{submodule}", BATCHES))
sys.exit(not all(results))
