"""What an update has seen, and the snapshots that it shows to be unused."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from tensorclose._plugin.snapshots.names import SUFFIX, folder_for, stem_of


@dataclass
class Usage:
    """Sets of paths, which add up over the workers of pytest-xdist. A test is known by its stem."""

    # Snapshots: those that collecting came across, that a test asked for, and that were written.
    found: set[Path] = field(default_factory=set)
    used: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    # Test files: those that were collected, and those in which collecting skipped something or failed.
    modules: set[Path] = field(default_factory=set)
    skipped_modules: set[Path] = field(default_factory=set)
    broken_modules: set[Path] = field(default_factory=set)
    # Tests: those that were collected, that were run, and that may have stopped before a call.
    collected: set[Path] = field(default_factory=set)
    run: set[Path] = field(default_factory=set)
    cut_short: set[Path] = field(default_factory=set)

    def export(self) -> dict[str, list[str]]:
        return {name: list(map(str, paths)) for name, paths in vars(self).items()}

    def absorb(self, exported: dict[str, list[str]]) -> None:
        for name, paths in exported.items():
            getattr(self, name).update(map(Path, paths))

    @property
    def is_complete(self) -> bool:
        """Whether all test files could be collected, and all their tests were run."""
        return not self.broken_modules and self.collected <= self.run

    def unused(self) -> list[Path]:
        """The snapshots that nothing asked for, of tests that passed or are gone."""
        folders = set(map(folder_for, self.modules - self.skipped_modules)) | self._orphaned_folders()
        snapshots = {path for folder in folders for path in folder.glob(f"*{SUFFIX}")}
        return sorted(path for path in snapshots - self.used if stem_of(path) not in self.cut_short)

    def _orphaned_folders(self) -> set[Path]:
        """The folders whose test file is gone. One that was only left out of the run is still there."""
        folders = {path.parent for path in self.found}
        homes = {folder.parent.parent for folder in folders}
        return folders - {folder_for(file) for home in homes for file in home.glob("*") if file.is_file()}
