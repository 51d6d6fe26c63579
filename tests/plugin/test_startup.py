"""Installing the package leaves a suite as it was."""

import ast
from pathlib import Path

import pytest

from tests.processes import run_python

# What a wheel installs beside the package. An editable install lists no module for pytest to rewrite.
WHEEL = {
    "METADATA": "Name: tensorclose\nVersion: 0",
    "RECORD": "tensorclose/__init__.py,,",
    "entry_points.txt": "[pytest11]\ntensorclose = tensorclose._plugin",
}
SUITE = """
import sys

def test_it():
    before = set(sys.modules)
    import tensorclose

    assert not tensorclose.compare(1, "one")
    loaded = [name for name in set(sys.modules) - before if name.startswith("tensorclose.")]
    assert "tensorclose._engine.judge" in loaded
    assert [name for name in loaded if "@pytest_ar" in vars(sys.modules[name])] == []
    assert "@pytest_ar" in globals()
"""


def test_the_plugin_loads_without_the_names_of_pytest_7():
    code = """
        import sys, pytest

        for name in "Parser Config PytestPluginManager FixtureRequest CallInfo StashKey TestReport".split():
            vars(pytest).pop(name, None)
        import tensorclose._plugin

        print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("tensorclose")))
        import tensorclose._plugin.session
    """
    # These are loaded before the plugin can stop the rewriting.
    loaded_first = [Path(file) for file in run_python(code).split() if file.endswith(".py")]
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in loaded_first]
    assert trees
    assert not any(isinstance(node, ast.Assert) for tree in trees for node in ast.walk(tree))


@pytest.mark.parametrize(
    ("before", "arguments"),
    [
        ("", []),
        ("import tensorclose._plugin", ["-p", "no:tensorclose", "-p", "tensorclose._plugin"]),
    ],
)
def test_an_installed_wheel_is_not_rewritten_and_warns_of_nothing(pytester, before, arguments):
    metadata = pytester.mkdir("tensorclose-0.dist-info")
    for name, text in WHEEL.items():
        (metadata / name).write_text(text)
    pytester.makepyfile(test_it=SUITE)
    printed = run_python(f"{before}\nimport pytest\npytest.main({['-p', 'no:benchmark', *arguments]})")
    assert "1 passed in" in printed
