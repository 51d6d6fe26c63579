"""Every relative link in the manual leads to a file, and to a heading where it names one."""

import re

import pytest

from tests.docs.pages import PAGES, README, sections_of, text_of, without_blocks


def links_in(page):
    """The file and the anchor of each relative link."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_blocks(text_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_of(page):
    """GitHub's anchor for each heading."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in sections_of(page)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links_in(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES if page != README} <= {file for file, _ in links_in(README)}
