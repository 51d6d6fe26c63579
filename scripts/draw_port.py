"""Draws docs/port.png. From the root of the repository: python -m scripts.draw_port"""

import copy

import torch

from scripts.draw_page import draw
from tensorclose import compare_modules
from tests.models.transformer import TOKENS, plant, port_of, reference

model = reference()
plant("scale", port := port_of(model, torch.bfloat16))
report = compare_modules(port, model, TOKENS, baseline=copy.deepcopy(model).bfloat16())
draw(report, "docs/port.png", height=1090, scale=1.5)
