"""The hooks of a run with `--tensorclose-update`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from tensorclose._plugin.snapshots.names import file_of, is_snapshot, shown_path, stem_for
from tensorclose._plugin.snapshots.usage import Usage
from tensorclose._reports.wording import counted

# The key in a worker's output, and the attribute of a report.
_SENT = "tensorclose_snapshots"
# The options with which a run is not a full one, even if it leaves nothing out.
_FILTERS = ("keyword", "markexpr", "lf", "setuponly")


class Update:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._usage = config, Usage()
        self._written_by: dict[pytest.Item, list[str]] = defaultdict(list)
        # For each stem, the places of its tests' parameters. A test that is collected twice has the same.
        self._parameters: dict[Path, set[str]] = defaultdict(set)
        self._was_stopped = False
        # The test that is running, once it or one of its subtests was skipped or has failed.
        self._incomplete: pytest.Item | None = None

    def note_use(self, snapshot: Path) -> None:
        self._usage.used.add(snapshot)

    def note_write(self, item: pytest.Item, snapshot: Path) -> None:
        self._usage.written.add(snapshot)
        self._written_by[item].append(str(snapshot))

    def has_namesake(self, item: pytest.Item) -> bool:
        """Whether other parameters give the same id, as "a-b" with "c" and "a" with "b-c" do."""
        return len(self._parameters[stem_for(item)]) > 1

    def was_cut_short(self, item: pytest.Item) -> bool:
        return item is self._incomplete

    # pytest 7 gave this hook's argument another name and type.
    if hasattr(pytest, "version_tuple"):

        def pytest_collect_file(self, file_path: Path) -> None:
            self._note_file(file_path)
    else:

        def pytest_collect_file(self, path: Any) -> None:  # type: ignore[misc]
            self._note_file(Path(path))

    def _note_file(self, path: Path) -> None:
        if is_snapshot(path):
            self._usage.found.add(path)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report, file = (yield).get_result(), file_of(collector)
        if report.failed:
            self._usage.broken_modules.add(file)
        elif report.skipped:
            self._usage.skipped_modules.add(file)
        # A file that is only searched for doctests has had none of its tests collected.
        elif isinstance(collector, pytest.File) and type(collector).__name__ != "DoctestModule":
            self._usage.modules.add(file)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._usage.collected.add(stem := stem_for(item))
        if callspec := getattr(item, "callspec", None):
            self._parameters[stem].add(repr(callspec.indices))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.passed:
            self._usage.cut_short.add(stem_for(item))
            self._incomplete = item
        if report.when == "teardown":
            self._incomplete = None
            self._usage.run.add(stem_for(item))
        # A report leaves at once, and so arrives even if its worker crashes later.
        if item in self._written_by:
            setattr(report, _SENT, {"written": self._written_by[item]})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._usage.absorb(getattr(report, _SENT, {}))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        self._was_stopped = bool(session.shouldfail or session.shouldstop or not has_ended)
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput[_SENT] = self._usage.export()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._usage.absorb(getattr(node, "workeroutput", {}).get(_SENT, {}))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._summary():
            terminalreporter.write_line(line)

    def _summary(self) -> Iterator[str]:
        written, start = sorted(self._usage.written), self._config.invocation_params.dir
        yield f"tensorclose: wrote {counted(len(written), 'snapshot')}{':' * bool(written)}"
        yield from (f"  {shown_path(path, start)}" for path in written)
        if self._is_full_run() and (unused := self._usage.unused()):
            yield f"tensorclose: {counted(len(unused), 'unused snapshot')}, which you can delete:"
            yield from (f"  {shown_path(path, start)}" for path in unused)

    def _is_full_run(self) -> bool:
        config = self._config
        is_filtered = any(config.getoption(name, None) for name in _FILTERS)
        names_a_test = any("::" in str(argument) for argument in config.args)
        return self._usage.is_complete and not (is_filtered or names_a_test or self._was_stopped)
