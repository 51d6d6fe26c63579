"""Holds docs/api.md to the code: each table lists exactly what exists, with its signature or default."""

import importlib
import inspect
import re
from types import SimpleNamespace

import pytest

import tensorclose
from tensorclose import _plugin, pairs
from tensorclose._api.extra_options import ExtraOptions
from tensorclose._base.vocabulary import CauseKind, Status
from tensorclose._command.arguments import _parser
from tensorclose._options.table import OPTIONS
from tensorclose._plugin.snapshots.fixture import TensorSnapshot
from tests import test_released
from tests.docs.pages import ROOT, sections_of, text_of

SECTIONS = sections_of(ROOT / "docs/api.md")
# Users get these classes from a call, and never construct them.
RESULTS = ("Report", "Item", "Stats", "Cause")
DEFAULTS = dict.fromkeys(["msg", *ExtraOptions.__annotations__]) | {
    each.name: each.default for each in OPTIONS
}


def listed(heading):
    """What stands as code in the first column of a section's tables, sorted. A repeat stays a repeat."""
    cells = re.findall(r"^\| (.*?) \|", SECTIONS[heading], flags=re.MULTILINE)
    return sorted(re.findall(r"`(.*?)`", " ".join(cells)))


def entry(name, value):
    """A name as the reference writes it: with its parameters, if it is something that users call."""
    if not callable(value) or name in RESULTS:
        return name
    if inspect.isclass(value) and not inspect.isfunction(value.__init__):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    # A class among the defaults goes by its bare name.
    return name + re.sub(r"<class '[\w.]*?(\w+)'>", r"\1", str(inspect.Signature(parameters)))


def with_options_folded(function):
    """The entry of a function that spells out torch's options, whose defaults must be those of the table."""
    actual, expected, *keywords, _ = inspect.signature(function).parameters.values()
    assert {keyword.name: keyword.default for keyword in keywords}.items() <= DEFAULTS.items()
    return f"{function.__name__}({actual.name}, {expected.name}, **options)"


@pytest.mark.parametrize(
    "path", ["tensorclose", "tensorclose.numpy", "tensorclose.pairs", "tensorclose.shapes"]
)
def test_the_names_of_a_module(path):
    module = importlib.import_module(path)
    values = {name: getattr(module, name) for name in module.__all__}
    assert listed(path) == sorted(
        with_options_folded(value)
        if value in (tensorclose.assert_close, tensorclose.compare)
        else entry(name, value)
        for name, value in values.items()
    )


def test_options():
    assert listed("Options") == sorted(f"{name}={default!r}" for name, default in DEFAULTS.items())


@pytest.mark.parametrize("name", RESULTS)
def test_the_members_of_a_result(name):
    result = getattr(tensorclose, name)
    members = {member for member in [*dir(result), *inspect.get_annotations(result)] if member[0] != "_"}
    assert listed(name) == sorted(entry(member, getattr(result, member, None)) for member in members)


def test_the_methods_of_pairs():
    assert listed("Methods for subclasses") == sorted(
        entry(f"{owner}.{name}", getattr(getattr(pairs, owner), name))
        for owner, methods in test_released.HOOKS.items()
        for name, _ in test_released.entries(methods)
    )


def test_statuses():
    # That one is raised, and never stands in a report.
    assert listed("Statuses") == sorted(set(Status) - {Status.INVALID})


def test_kinds_of_cause():
    assert listed("Kinds of cause") == sorted(CauseKind)


def test_the_flags_of_the_command():
    def spellings(action):
        if action.choices:
            arguments = ["{" + ",".join(action.choices) + "}"]
        else:
            arguments = [action.metavar] if isinstance(action.metavar, str) else action.metavar or []
        return [" ".join([flag, *arguments]) for flag in action.option_strings] or arguments

    assert listed("The command") == sorted(
        each for action in _parser()._actions for each in spellings(action)
    )


def test_the_plugin():
    names = []

    def add(name, *_, **__):
        names.append(name)

    parser = SimpleNamespace(getgroup=lambda _: SimpleNamespace(addoption=add), addini=add)
    _plugin.pytest_addoption(parser, SimpleNamespace(rewrite_hook=None))
    [fixture] = re.findall(r"@pytest.fixture.*\ndef (\w+)", inspect.getsource(_plugin))
    assert listed("The pytest plugin") == sorted([*names, entry(fixture, TensorSnapshot.__call__)])


def test_environment_variables():
    sources = [*ROOT.glob("python/**/*.py"), *ROOT.glob("rust/*/src/**/*.rs")]
    read = re.compile(r'(?:(?:environ\.\w+|getenv|env::var\w*)\(|environ\[)"(\w+)"')
    variables = {name for source in sources for name in read.findall(text_of(source))}
    # pytest sets that one itself.
    assert listed("Environment variables") == sorted(variables - {"PYTEST_CURRENT_TEST"})
