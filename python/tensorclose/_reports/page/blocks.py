"""The blocks of a model, such as `layers.3`, as bands and labels along the chart of error against depth."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.markup import escaped, percent

_MOST_BLOCKS = 34
_LONGEST_PREFIX = 8
# A name up to its first number, as in `layers.3.mlp`.
_BLOCK = re.compile(r"((?:[^.]*\.)*?)([0-9]+)(?:\.|$)")


class Block(NamedTuple):
    """Successive outputs whose names agree up to their first number. Outputs with no number have neither."""

    prefix: str
    number: str
    outputs: int


def blocks_of(findings: Iterable[Finding]) -> list[Block]:
    def block_name(finding: Finding) -> tuple[str, ...]:
        found = _BLOCK.match(name_of(finding.path))
        return found.groups() if found else ("", "")

    blocks = [Block(name[0], name[1], len(list(run))) for name, run in groupby(findings, block_name)]
    if len(blocks) <= _MOST_BLOCKS:
        return blocks
    step = -(-2 * len(blocks) // _MOST_BLOCKS)
    return [_joined(blocks[start : start + step]) for start in range(0, len(blocks), step)]


def _joined(blocks: Sequence[Block]) -> Block:
    """One block for several, which is labelled with the first number among them."""
    labels = ((block.prefix, f"{block.number}\u2026") for block in blocks if block.number)
    return Block(*next(labels, ("", "")), outputs=sum(block.outputs for block in blocks))


def bands(blocks: Sequence[Block]) -> str:
    """A shade behind every other block."""
    total, start, shades = sum(block.outputs for block in blocks), 0, []
    for number, block in enumerate(blocks):
        if number % 2:
            place = f'x="{percent(start / total)}" width="{percent(block.outputs / total)}"'
            shades.append(f'<rect class="tc-wash" {place} height="100%"/>')
        start += block.outputs
    return "".join(shades)


def block_labels(blocks: Sequence[Block]) -> str:
    """The name under each block. The style sheet shortens it to the number where there is little room."""
    labels = (
        f'<span style="flex:{outputs}"><bdi><i>{escaped(_last_part(prefix))}</i>{number}</bdi></span>'
        for prefix, number, outputs in blocks
    )
    return f'<div class="tc-blocks">{"".join(labels)}</div>'


def _last_part(prefix: str) -> str:
    """`layers.` for `model.layers.`, if that is short enough to stand under a block."""
    part = prefix[prefix.rfind(".", 0, -1) + 1 :]
    return part if len(part) <= _LONGEST_PREFIX else ""
