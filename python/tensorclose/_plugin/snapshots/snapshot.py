"""One snapshot's file: comparing a value with it, and writing it anew."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import pytest

from tensorclose._api.assertions import assert_close
from tensorclose._base.libraries import is_array
from tensorclose._base.paths import UNNAMED, dotted
from tensorclose._base.text import printable
from tensorclose._checkpoints.loading import load
from tensorclose._checkpoints.saving import save
from tensorclose._checkpoints.trouble import LONGEST_PATH, cause_of
from tensorclose._engine.plans import plan_for
from tensorclose._options.options import Options
from tensorclose._pairing.partners import Pairing
from tensorclose._plugin.snapshots.names import shown_path

__tracebackhide__ = True

_UPDATE = "pytest --tensorclose-update"
# What `assert_close` raises for a value that has changed. A new type or shape can make it refuse the two.
_CHANGES = (AssertionError, TypeError, ValueError)


def fail(problem: str) -> NoReturn:
    """End the test with one line. No `except Exception` catches this, so it is never taken for a mismatch."""
    raise pytest.fail.Exception(problem, pytrace=False) from None


class Snapshot:
    def __init__(self, path: Path, config: pytest.Config, keywords: Mapping[str, Any]) -> None:
        """`keywords` are those of `assert_close`. An invalid one raises as it does there."""
        self._path, self._shown, self._keywords = (
            path,
            shown_path(path, config.invocation_params.dir),
            keywords,
        )
        of_leaves = {name: value for name, value in keywords.items() if name not in ("msg", "collective")}
        self._options = plan_for((), of_leaves).options

    def check(self, value: object) -> None:
        """Raise unless the file can be read and the value is close to it."""
        stored = self._stored()
        try:
            _assert_matches(value, stored, self._keywords)
        except _CHANGES as error:
            error.add_note(f"Expected is the snapshot {self._shown}. To accept a change, run `{_UPDATE}`.")
            raise

    def matches(self, value: object) -> bool:
        """Whether `check` would pass. An invalid option is left for `write` to raise."""
        try:
            # A message of our own saves the search for causes.
            _assert_matches(value, self._stored(), {**self._keywords, "msg": ""})
        except (*_CHANGES, pytest.fail.Exception):
            return False
        return True

    def write(self, value: object) -> None:
        """Store the value. If the next run would fail on it, as for a NaN, raise that and change nothing."""
        kept = _as_stored(value, self._options)
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                save(kept, draft := Path(folder, self._path.name))
                _assert_matches(value, load(draft), self._keywords)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            save(kept, self._path)
        except _CHANGES as error:
            reason = ", since the value fails against a copy of itself" * isinstance(error, AssertionError)
            error.add_note(f"The snapshot {self._shown} was not written{reason}.")
            raise
        except OSError as error:
            fail(f"Cannot write the snapshot {self._shown}: {cause_of(error)}.")

    def _stored(self) -> Mapping[str, Any]:
        try:
            # `load` would take a folder for a checkpoint.
            if not self._path.is_dir():
                return load(self._path)
            fail(f"Cannot read the snapshot {self._shown}: it is a folder.")
        except FileNotFoundError:
            fail(f"The snapshot {self._shown} is missing. To write it, run `{_UPDATE}`.")
        except OSError as error:
            cause = cause_of(error)
        except ValueError as error:
            cause = str(error).removeprefix(f"{printable(str(self._path), LONGEST_PATH)}: ")
        fail(f"Cannot read the snapshot {self._shown}: {cause}. To replace it, run `{_UPDATE}`.")


def _assert_matches(value: object, stored: Mapping[str, Any], keywords: Mapping[str, Any]) -> None:
    # A file gives a lone array or number a name, which would only clutter the message.
    is_lone = list(stored) == [UNNAMED] and (is_array(value) or isinstance(value, int | float | complex))
    assert_close(value, stored[UNNAMED] if is_lone else stored, **keywords)


def _as_stored(value: object, options: Options) -> object:
    """What the comparison sees of a value: under the names that `rename` gives, and without the ignored."""
    if options.strict and not (options.rename or options.ignore):
        return value
    leaves = {path: leaf.value for path, leaf, _ in Pairing(value, {}, options).partners if leaf}
    return value if () in leaves else {dotted(path): leaf for path, leaf in leaves.items()}
