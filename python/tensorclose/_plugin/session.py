"""The hooks of a run in which the plugin was asked for."""

from __future__ import annotations

import functools
import time
from collections.abc import Generator
from typing import Any, cast

import pytest

from tensorclose._engine.faults import sentence_about
from tensorclose._plugin.calls import NumpyCall, TorchCall
from tensorclose._plugin.ledger import Ledger, Topic
from tensorclose._plugin.patching import Patch
from tensorclose._plugin.router import Router


class Session:
    def __init__(self, config: pytest.Config, *, verify: bool, audit: bool) -> None:
        self._ledger = Ledger(config.rootpath)
        self._topics = [Topic.DISAGREEMENT] * verify + [Topic.TIGHT, Topic.LOOSE, Topic.SAME] * audit
        self._router = Router(self._ledger, verify=verify, audit=audit)
        self._began = time.time()
        for kind in (TorchCall, NumpyCall):
            patch = Patch(kind.homes, kind.name, functools.partial(self._router.wrap, kind))
            config.add_cleanup(patch.undo)
            patch.apply()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo and hasattr(report.longrepr, "addsection"):
            for lines in self._explanations(item, call.excinfo.value, call.when):
                report.longrepr.addsection("tensorclose", "\n".join(lines))
        if call.when == "teardown":
            self._router.last_failure = None

    def _explanations(self, item: Any, error: BaseException, phase: str) -> list[list[str]]:
        """The lines of each section. A fault is one of them: raised in a hook, it would end the run."""
        try:
            # Imported late, since a run without a failure needs none of it.
            from tensorclose._plugin.explaining.explainer import Explainer
            from tensorclose._plugin.explaining.source import Sources

            sources, routed = Sources(self._began), self._router.last_failure
            explainer = Explainer(sources, routed, _fixtures_of(item), in_teardown=phase == "teardown")
            return explainer.explanations(error)
        except KeyboardInterrupt:
            raise
        except BaseException as fault:
            # A mock that we have met may call `pytest.fail` or `sys.exit`, and neither raises an Exception.
            return [[sentence_about(cast("Exception", fault))]]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["tensorclose"] = self._ledger.export()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # A worker that has crashed sends nothing, and one that was interrupted is reported twice.
        if sent := getattr(node, "workeroutput", {}).pop("tensorclose", None):
            self._ledger.absorb(*sent)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._ledger.summary(self._topics):
            terminalreporter.write_line(line)


def _fixtures_of(item: Any) -> list[Any]:
    """The functions of all fixtures that a test has used. Only a test function has a request."""
    request = getattr(item, "_request", None)
    return [fixture.func for fixture in request._fixture_defs.values()] if request else []
