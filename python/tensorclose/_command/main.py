"""The entry point: the order of work, and the exit status."""

from __future__ import annotations

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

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
    # NumPy's BLAS is not used, and its threads would spin on the cores that the comparison needs.
    if "numpy" not in sys.modules:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imported late, which keeps `--help` quick.
    from tensorclose._command.comparison import compare_and_report

    return compare_and_report(arguments)
