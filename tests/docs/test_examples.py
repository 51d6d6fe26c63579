"""Runs the code in the README, the docs and `examples/`.

The blocks of a page run in order, in a folder that starts empty. In the README each section starts afresh.

- A `python` block runs, and a `text` block straight after it is what it must print or raise.
- A `python` block whose first line is a comment such as `# test_model.py` is saved under that name instead.
  If it names a file in `examples/`, it must be that file's code.
- A `pycon` block is a doctest.
- `sh` and `console` blocks run in a shell, by the rules of `shell.py`.

Nothing on the page about installing is run, since its commands change the machine or build for minutes.
"""

import doctest
import re
import runpy
import sys
import traceback
from pathlib import Path

import pytest

from tests.docs import shell
from tests.docs.pages import PAGES, README, ROOT, Block, blocks_in, sections_of, text_of

SHELLS = ("sh", "console")
# A workflow, which only a CI service can run, and a diagram.
NOT_RUN = ("yaml", "diagram")
EXAMPLES = {
    **{f"README.md#{heading}": text for heading, text in sections_of(README).items()},
    **{page.name: text_of(page) for page in PAGES if page.name not in ("README.md", "installing.md")},
}
pytestmark = pytest.mark.usefixtures("private_registry")
needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")


@pytest.mark.parametrize("name", [name for name, text in EXAMPLES.items() if "```" in text])
def test_the_blocks_of_a_page(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, variables = blocks_in(EXAMPLES[name]), {}
    fences = sum(4 if block.output else 2 for block in blocks)
    assert fences == EXAMPLES[name].count("```"), "A block is indented, or was not recognised."
    for block in blocks:
        assert block.language == "python" or not block.output, "Only a python block has a text block."
        if block.language in SHELLS:
            if sys.platform != "win32":
                shell.check(block)
        elif block.language == "pycon":
            test = doctest.DocTestParser().get_doctest(block.code, variables, name, None, 0)
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0, capsys.readouterr().out
            variables = test.globs
        elif block.language == "python":
            run_or_save(block.code, variables)
            assert capsys.readouterr().out == block.output
        else:
            assert block.language in NOT_RUN, f"Nothing checks this block:\n{block.code}"
    if sys.platform == "win32" and any(block.language in SHELLS for block in blocks):
        pytest.skip("the page's commands are for a POSIX shell; its Python has passed")


def run_or_save(code, variables):
    if example := re.match(r"# (examples/\w+\.py)\n", code):
        _docstring, source = text_of(ROOT / example[1]).split('"""\n\n', 1)
        assert code == example[0] + source
        return
    if file_name := re.match(r"# (\w+\.py)\n", code):
        Path(file_name[1]).write_text(code, encoding="utf-8")
        return
    try:
        exec(code, variables)
    except AssertionError as error:
        print(*traceback.format_exception_only(error), sep="", end="")


@needs_a_shell
@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "false\ntrue\n"),
        ("sh", "pip install .\nfalse\n"),
        ("sh", "make no-such-target\n"),
        ("console", "$ echo one\ntwo\n"),
        ("console", "$ echo one\n"),
        ("console", "output of no command\n"),
    ],
)
def test_a_wrong_shell_block_fails(language, code):
    with pytest.raises(AssertionError):
        shell.check(Block(language, code, ""))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_make_targets_exist(page):
    text = text_of(page)
    in_blocks = [
        line for block in blocks_in(text) for line in re.findall(r"^make .*", block.code, re.MULTILINE)
    ]
    assert all(map(shell.is_excused, [*in_blocks, *re.findall(r"`(make [^`]+)`", text)]))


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
