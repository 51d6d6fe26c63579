"""The pytest plugin. pytest imports this file in every run, so it only adds the options."""

import pytest

_MODES = {
    "tensorclose": "route torch.testing.assert_close and numpy.testing.assert_allclose to tensorclose",
    "tensorclose_verify": "run the originals too, let them decide, and list where tensorclose disagrees",
    "tensorclose_audit": "list the passing comparisons that nearly failed, or that all zeros would pass",
}
_SESSION = "tensorclose-session"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensorclose")
    for mode, meaning in _MODES.items():
        group.addoption(f"--{mode.replace('_', '-')}", action="store_true", help=meaning)
        parser.addini(mode, meaning, type="bool", default=False)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """For a plugin that was loaded too late for the hook above, or an option that a conftest has set."""
    _start(config, config.option)


def _start(config: pytest.Config, flags: object) -> None:
    route, verify, audit = (bool(getattr(flags, mode, False) or config.getini(mode)) for mode in _MODES)
    if (route or verify or audit) and not config.pluginmanager.has_plugin(_SESSION):
        from tensorclose._plugin.session import Session

        config.pluginmanager.register(Session(config, verify=verify, audit=audit), _SESSION)
