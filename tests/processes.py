"""Runs code in a fresh interpreter: for what could crash, and for what depends on the process."""

import os
import subprocess
import sys
import textwrap

# Makes `import torch` fail, as it does where torch is not installed.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None\n"


def run_python(code, *, prefix="", timeout=120, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    result = subprocess.run(
        [sys.executable, "-c", prefix + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env=inherited | environment,
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout
