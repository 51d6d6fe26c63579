#!/usr/bin/env bash
# Runs a Linux x86-64 wheel on each given Python, then with the first of them on emulated CPUs without AVX.
set -euo pipefail

[ $# -ge 2 ] || { echo "Usage: $0 WHEEL PYTHON..." >&2; exit 2; }
command -v qemu-x86_64 >/dev/null || { echo "Needs: apt-get install qemu-user" >&2; exit 1; }
wheel=$1
shift
root=$(dirname "$0")/..
check=$root/scripts/check_install.py
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for python in "$@"; do
    bin=$(mktemp -d -p "$scratch")/bin
    first=${first:-$bin}
    "$python" -m venv "${bin%/bin}"
    # With nothing else on the PATH, there is no Rust and no C compiler.
    PATH=$bin pip install --quiet --disable-pip-version-check --only-binary :all: "$wheel" pytest
    PATH=$bin python -I "$check"
    # The suite's own conftest needs torch.
    PATH=$bin python -I -m pytest --quiet --noconftest "$root/tests/test_threads.py"
done

echo "Nehalem (SSE4.2):"
qemu-x86_64 -cpu Nehalem "$first/python" -I "$check"

# From 2.4, NumPy's own wheels need SSE4.2.
"$first/pip" install --quiet --disable-pip-version-check --only-binary :all: "numpy<2.4"
echo "qemu64 (SSE3, where the kernel takes its SSE2 path):"
qemu-x86_64 -cpu qemu64 "$first/python" -I "$check"
