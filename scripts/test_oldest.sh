#!/usr/bin/env bash
# Builds the package and runs its tests with each dependency at its lower bound in pyproject.toml.
# The environment is thrown away, since it holds a second torch. Arguments after the Python go to pytest.
set -euo pipefail

[ $# -ge 1 ] || { echo "Usage: $0 PYTHON [PYTEST ARGUMENT...]" >&2; exit 2; }
python=$1
shift
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

grep -oE '"[a-z0-9]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' | sort -u | tee "$scratch/bounds.txt"

"$python" -m venv "$scratch/env"
export PATH=$scratch/env/bin:$PATH VIRTUAL_ENV=$scratch/env
pip install --quiet --upgrade "pip>=25.1"
pip install --quiet --no-compile --constraint "$scratch/bounds.txt" --group dev
# Without isolation, so that the oldest maturin builds it.
pip install --quiet --no-build-isolation --constraint "$scratch/bounds.txt" .
pytest --quiet --numprocesses=2 --dist=loadfile "$@"
