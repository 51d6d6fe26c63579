"""Runs the examples, and the code in the README and the docs.

A `python` block runs, and a `text` block straight after it is what it must print or raise.
A `pycon` block is a doctest.
"""

import doctest
import re
import runpy
import traceback
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_on_a_page(page, capsys):
    names = {}
    for language, code, wanted in BLOCK.findall(page.read_text()):
        if language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0, capsys.readouterr().out
            names = test.globs
            continue
        try:
            exec(code, names)
        except AssertionError as error:
            print(*traceback.format_exception_only(error), sep="", end="")
        assert capsys.readouterr().out == wanted


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("demo.py", "lie in [:, 960:1000], the last partial block of 64 on dim 1."),
        ("custom_pair.py", "differ by 2.00 levels on average.\n\nThe failure occurred for item ['image']"),
    ],
)
def test_an_example(example, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / example))
    assert printed in capsys.readouterr().out
