"""The entry point: the order of work, and the exit status."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorclose._command.arguments import parse
from tensorclose._command.streams import flush_stderr, print_trouble

CLOSE, DIFFERENT, TROUBLE, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        # Libraries warn about old or damaged files in their own words, and quote them unescaped.
        with warnings.catch_warnings(action="ignore"):
            is_close = _run(parse(sys.argv[1:] if argv is None else argv))
        flush_stderr()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        # Python's own status for an exception would say "different".
        print_trouble(str(error) or type(error).__name__)
        return TROUBLE
    return CLOSE if is_close else DIFFERENT


def _run(arguments: Namespace) -> bool:
    # Imported late, which keeps `--help` quick.
    with _starting_up():
        from tensorclose._command.comparison import compare_and_report

    return compare_and_report(arguments)


@contextmanager
def _starting_up() -> Iterator[None]:
    """Tune the process around the first import of NumPy. A program that has loaded it is left as it is."""
    if "numpy" in sys.modules:
        yield
        return
    # NumPy's BLAS is not used, and its threads would spin on the cores that the comparison needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules live until the end, so the collector would search them in vain, now and at exit.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
