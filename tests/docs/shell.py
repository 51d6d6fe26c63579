"""Runs the commands of a `sh` or `console` block, except for those that a rule here excuses."""

import doctest
import os
import re
import shlex
import subprocess
import sysconfig

from tensorclose._command.arguments import parse
from tests.docs.pages import ROOT, text_of

DOWNLOADED_MODELS = {"all-MiniLM-L6-v2", "SmolLM2-135M-Instruct"}
# It takes many seconds, and that test runs it already.
SLOW_EXAMPLE, ITS_TEST = "examples/sharded_checkpoint.py", "tests/collective/test_ranks.py"
# These would change what the commands print.
_SETTINGS = ("PYTEST_", "CI", "BUILD_NUMBER", "FORCE_COLOR", "PY_COLORS")


def commands_in(block):
    """Each command, with the output that is shown for it. A `sh` block shows none."""
    if block.language == "sh":
        return [(line, None) for line in block.code.replace("\\\n", "").splitlines()]
    before, *commands = re.split(r"^\$ ", block.code, flags=re.MULTILINE)
    assert not before, "A console block starts with a command."
    return [tuple(command.split("\n", 1)) for command in commands]


def is_excused(command):
    """Whether a command installs, builds, needs a download or is run elsewhere. What it names must exist."""
    words = shlex.split(command, comments=True)
    if words[:1] == ["make"]:
        targets = re.findall(r"^([\w-]+):", text_of(ROOT / "Makefile"), flags=re.MULTILINE)
        assert {word for word in words[1:] if "=" not in word} <= set(targets), command
        return True
    if words[:1] == ["tensorclose"] and DOWNLOADED_MODELS & set(words):
        parse(words[1:])
        return True
    if SLOW_EXAMPLE in words:
        assert SLOW_EXAMPLE in text_of(ROOT / ITS_TEST), command
        return True
    return words[:2] == ["pip", "install"]


def check(block):
    """Run a block as one script. A `sh` block must succeed, and a `console` block must print what it shows.

    In the output that is shown, `...` stands for any text.
    """
    commands = [(command, shown) for command, shown in commands_in(block) if not is_excused(command)]
    if not commands:
        return
    script = "\n".join(command for command, _ in commands)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    environment |= {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"], "COLUMNS": "80"}
    result = subprocess.run(
        ["sh", "-ec" if block.language == "sh" else "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=environment,
        timeout=300,
    )
    if block.language == "sh":
        assert result.returncode == 0, f"{script}\n{result.stdout}"
    else:
        shown = "".join(shown for _, shown in commands)
        is_as_shown = doctest.OutputChecker().check_output(shown, result.stdout, doctest.ELLIPSIS)
        assert is_as_shown, f"{script}\n{result.stdout}"
