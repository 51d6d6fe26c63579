#!/usr/bin/env bash
# Builds the extension with AddressSanitizer, and runs the tests that hand it memory.
# The Python must have the `dev` group. Arguments after it go to pytest. Needs Linux and GCC.
set -euo pipefail

[ $# -ge 1 ] || { echo "Usage: $0 PYTHON [PYTEST ARGUMENT...]" >&2; exit 2; }
python=$1
shift
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Stable Rust has the sanitizer, behind this switch. Naming the target keeps it out of the build scripts.
RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=address -Zexternal-clangrt" CARGO_TARGET_DIR=target/memory \
    CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_PROFILE_DEV_DEBUG=line-tables-only \
    "$python" -m maturin build --locked --target "$(rustc --print host-tuple)" --interpreter "$python" \
    --auditwheel skip --out "$scratch"
"$python" -m pip install --quiet --no-deps --target "$scratch/site" "$scratch"/*.whl

sanitized() {
    # The runtime must be loaded first, and must find the C++ library that torch throws exceptions with.
    # Python frees little at exit, so leaks are not sought.
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:log_path=$scratch/report" \
        PYTHONMALLOC=malloc PYTHONPATH=$scratch/site "$python" "$@"
}

# An array that claims one element too many shows that the kernel's reads are watched.
sanitized -c "
import numpy as np, tensorclose
too_long = np.lib.stride_tricks.as_strided(np.zeros(1000), (1001,))
tensorclose.assert_close(too_long, np.zeros(1001))" || true
grep -qs heap-buffer-overflow "$scratch"/report.* || { echo "The sanitizer missed an overread." >&2; exit 1; }
rm "$scratch"/report.*

# The sanitizer's own memory would count against the test that is left out.
status=0
sanitized -m pytest --quiet tests/arrays tests/backends/test_kernel.py tests/parity tests/test_threads.py \
    --deselect tests/backends/test_kernel.py::test_extra_memory_stays_under_16_mib "$@" || status=$?
# A report from a process that a test has started counts too.
if cat "$scratch"/report.* 2>/dev/null; then exit 1; fi
exit $status
