"""A fault in measuring or explaining hides neither the verdict nor itself."""

from __future__ import annotations

import os
from collections.abc import Callable

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.text import printable, shown
from tensorclose._reports.finding import Finding

__tracebackhide__ = True


def guarded(finding: Finding, enrich: Callable[[], Finding]) -> Finding:
    """What `enrich` returns, or else the finding as it was, with a remark about the fault."""
    try:
        return enrich()
    except ErrorMeta:
        # No fault, but a refusal to read these inputs.
        return finding
    except Exception as fault:
        return finding.with_remarks(remark_about(fault))


def remark_about(fault: Exception) -> str:
    """The sentence that reports a fault. With `TENSORCLOSE_RAISE_FAULTS=1` it is raised."""
    if os.environ.get("TENSORCLOSE_RAISE_FAULTS") == "1":
        raise fault
    return sentence_about(fault)


def sentence_about(fault: Exception) -> str:
    return f"tensorclose could not explain this failure: {printable(shown(fault, repr))}"
