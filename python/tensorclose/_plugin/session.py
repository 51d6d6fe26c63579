"""The hooks of a run in which the plugin was asked for."""

from __future__ import annotations

import functools
from collections.abc import Generator
from typing import Any

import pytest

from tensorclose._plugin.calls import NumpyCall, TorchCall
from tensorclose._plugin.ledger import Ledger, Topic
from tensorclose._plugin.patching import Patch
from tensorclose._plugin.router import Router, explanations


class Session:
    def __init__(self, config: pytest.Config, *, verify: bool, audit: bool) -> None:
        self._ledger = Ledger(config.rootpath)
        self._topics = [Topic.DISAGREEMENT] * verify + [Topic.TIGHT, Topic.LOOSE] * audit
        router = Router(self._ledger, verify=verify, audit=audit)
        for kind in (TorchCall, NumpyCall):
            patch = Patch(kind.homes, kind.name, functools.partial(router.wrap, kind))
            config.add_cleanup(patch.undo)
            patch.apply()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo and hasattr(report.longrepr, "addsection"):
            for lines in explanations(call.excinfo.value):
                report.longrepr.addsection("tensorclose", "\n".join(lines))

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
