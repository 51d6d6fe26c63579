"""What a pair of arrays comes apart into."""

from __future__ import annotations

from typing import NamedTuple

from tensorclose._arrays import Array
from tensorclose._messages import Identifier


class Part(NamedTuple):
    """Two dense arrays of one shape."""

    actual: Array
    expected: Array
    # What the message calls them.
    identifier: Identifier = None
    # Indices and masks must be equal whatever the tolerance.
    exact: bool = False
