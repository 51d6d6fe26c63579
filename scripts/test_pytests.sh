#!/usr/bin/env bash
# Runs the plugin's tests on the oldest pytest that it supports. The ordinary suite runs them on the newest.
# Arguments after the Python, which must have the development dependencies, go to pytest.
set -euo pipefail

[ $# -ge 1 ] || { echo "Usage: $0 PYTHON [PYTEST ARGUMENT...]" >&2; exit 2; }
python=$(realpath --no-symlinks "$(command -v "$1")")
shift
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --target "$scratch" \
    pytest==6.2.5 pytest-xdist==2.5.0

# The environment's other plugins need a newer pytest, and `-p no:` would not reach the processes that tests
# start. pytest loads only the first plugin of each name, so each gets an empty stand-in ahead of it.
mkdir "$scratch/stand_ins-0.dist-info"
"$python" - "$scratch" <<'PYTHON'
import sys
from importlib.metadata import entry_points
from pathlib import Path

scratch = Path(sys.argv[1])
names = [name for name in entry_points(group="pytest11").names if not name.startswith(("tensorclose", "xdist"))]
for number, name in enumerate(names):
    (scratch / f"stand_in_{number}.py").touch()
lines = ["[pytest11]", *(f"{name} = stand_in_{number}" for number, name in enumerate(names))]
(scratch / "stand_ins-0.dist-info/entry_points.txt").write_text("\n".join(lines))
(scratch / "stand_ins-0.dist-info/METADATA").write_text("Name: stand_ins\nVersion: 0\n")
PYTHON

export PYTHONPATH=$scratch${PYTHONPATH:+:$PYTHONPATH}
"$python" -c "import pytest; assert pytest.__version__ == '6.2.5', pytest.__version__"
"$python" -m pytest --quiet -p no:cacheprovider tests/plugin "$@"
