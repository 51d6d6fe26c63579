"""Actual's own paths, where a value was compared with one that expected has under another name."""

from tensorclose._base.paths import KeyPath, without_arrays
from tensorclose._reports.finding import Finding


class ActualPaths:
    def __init__(self) -> None:
        self._by_expected_path: dict[KeyPath, KeyPath] = {}

    def add(self, expected_path: KeyPath, actual_path: KeyPath) -> None:
        self._by_expected_path[without_arrays(expected_path)] = actual_path

    def applied_to(self, finding: Finding) -> Finding:
        """The finding, with actual's own path if it lies within a value that was added."""
        if not self._by_expected_path:
            return finding
        path = without_arrays(finding.path)
        for length in range(len(path), -1, -1):
            if (own := self._by_expected_path.get(path[:length])) is not None:
                return finding._replace(actual_path=(*own, *(finding.actual_path or path)[length:]))
        return finding
