"""The pytest plugin. pytest imports this file in every run, so it only adds the options and a fixture.

It must load on pytest 6.2, which lacks the classes that the annotations name.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Callable

import pytest

_MODES = {
    "tensorclose": "explain failed comparisons, and reroute torch's assert_close and NumPy's assert_allclose",
    "tensorclose_verify": "run the originals too, let them decide, and list where tensorclose disagrees",
    "tensorclose_audit": "list the passing comparisons that nearly failed, or that could hardly have",
}
_SESSION, _UPDATE = "tensorclose-session", "tensorclose-update"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    _stop_rewriting(pluginmanager)
    group = parser.getgroup("tensorclose")
    for mode, meaning in _MODES.items():
        group.addoption(f"--{mode.replace('_', '-')}", action="store_true", help=meaning)
        parser.addini(mode, meaning, type="bool", default=False)
    # It has no ini option, since a suite that always updates could never fail.
    group.addoption(
        "--tensorclose-update",
        action="store_true",
        help="write the files of tensor_snapshot that are missing or differ, and list the unused ones",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    # For a plugin that was loaded too late for the hook above, or an option that a conftest has set.
    _start(config, config.option)
    if config.getoption("tensorclose_update"):
        from tensorclose._plugin.snapshots.update import Update

        config.pluginmanager.register(Update(config), _UPDATE)


@pytest.fixture
def tensor_snapshot(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`tensor_snapshot(value, name=None, **options)` compares a value with a file beside the test.

    It takes the options of `tensorclose.assert_close`. `pytest --tensorclose-update` writes the file.
    """
    from tensorclose._plugin.snapshots.fixture import TensorSnapshot

    return TensorSnapshot(request.node, request.config.pluginmanager.get_plugin(_UPDATE))


def _stop_rewriting(pluginmanager: pytest.PytestPluginManager) -> None:
    """Leave the rest of the package to Python's own loader.

    pytest rewrites the asserts of every package that has a plugin. That compiles each module anew where it
    cannot cache them, and shows our own asserts to a suite's hooks. The word in a docstring exempts one
    module only, and no public call exempts a package. Should this private set go, we are rewritten again.
    """
    marked = getattr(pluginmanager.rewrite_hook, "_must_rewrite", None)
    if isinstance(marked, set):
        marked -= {__name__, "tensorclose"}


def _start(config: pytest.Config, flags: object) -> None:
    route, verify, audit = (bool(getattr(flags, mode, False) or config.getini(mode)) for mode in _MODES)
    if (route or verify or audit) and not config.pluginmanager.has_plugin(_SESSION):
        from tensorclose._plugin.session import Session

        config.pluginmanager.register(Session(config, verify=verify, audit=audit), _SESSION)
