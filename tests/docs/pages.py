"""The pages of the manual, and the fenced blocks in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    # The `text` block straight after it, or "".
    output: str


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_in(text):
    return [Block(*found) for found in _BLOCK.findall(text)]


def without_blocks(text):
    return _BLOCK.sub("", text)


def sections_of(page):
    """The text under each heading below the title, by heading. What precedes them all is under ""."""
    headings_and_texts = ["", *re.split(r"^##+ (.*)\n", text_of(page), flags=re.MULTILINE)]
    return dict(zip(headings_and_texts[::2], headings_and_texts[1::2], strict=True))
