#!/usr/bin/env bash
# Cross-builds a wheel for Windows, and runs the install check and pytest with it under Wine.
# The Python must have maturin and pip. Arguments after it go to pytest. The tools stay in target/wine/.
set -euo pipefail

[ $# -ge 2 ] || { echo "Usage: $0 PYTHON PYTEST_ARGUMENT..." >&2; exit 2; }
for tool in wine x86_64-w64-mingw32-gcc micromamba; do
    command -v $tool >/dev/null ||
        { echo "Needs micromamba, and: apt-get install wine wine64 gcc-mingw-w64-x86-64" >&2; exit 1; }
done
python=$1
shift
cd "$(dirname "$0")/.."
tools=$PWD/target/wine

export WINEPREFIX=$tools/prefix WINEDEBUG=-all
# torch's exceptions crash Wine's own C++ runtime. The others would each open a dialog.
export WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml,winedbg.exe=d"
# Wine cannot tell torch's OpenMP which core belongs to which node.
export KMP_AFFINITY=disabled

install() {
    "$python" -m pip install --quiet --no-compile --upgrade --only-binary :all: \
        --platform win_amd64 --python-version 3.11 --target "$tools/python/Lib/site-packages" "$@"
}

# Through pipes, since Python cannot start with Wine's handles of other streams.
windows_python() { true | wine "$tools/python/python.exe" -u "$@" 2>&1 | cat; }

if [ ! -e "$tools/ready" ]; then
    micromamba create --quiet --yes --prefix "$tools/rust" -c conda-forge rust=1.95 rust-src=1.95
    micromamba create --quiet --yes --prefix "$tools/python" -c conda-forge --platform win-64 python=3.11
    wine winecfg -v win10
    # Rust's standard library needs this function, which Wine 8 lacks.
    x86_64-w64-mingw32-gcc -shared -x c - -ladvapi32 -o "$tools/python/bcryptprimitives.dll" <<'END'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
END
    # pip chooses dependencies for the system that it runs on. So torch's, and Windows' own, are named here.
    install --no-deps torch
    install colorama filelock fsspec jinja2 networkx setuptools sympy tzdata \
        astropy chex gguf h5py keras onnx pandas pint pytest-xdist rich safetensors xarray
    touch "$tools/ready"
fi

# conda-forge has Rust's standard library for this target only as source.
PATH=$tools/rust/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$tools/target \
    "$python" -m maturin build --release --locked --target x86_64-pc-windows-gnu -Zbuild-std --out "$tools/dist"
install --no-deps "$tools"/dist/*.whl

windows_python scripts/check_install.py
windows_python -m pytest --quiet --numprocesses=2 --dist=loadfile -p no:cacheprovider "$@"
