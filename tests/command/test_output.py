"""The report and the flags, and the command as a whole process."""

import contextlib
import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorclose
from tensorclose._command.arguments import options_of, parse
from tensorclose._options.table import OPTIONS
from tests.checkpoints.writers import safetensors, torch_file
from tests.parity.data import generator
from tests.processes import WITHOUT_TORCH, run_python
from tests.systems import TAKES_ANY_NAME

HOSTILE = "[bold]\x1b]0;title\x07<script>:smile:\nüñ"
SCRIPT = Path(sysconfig.get_path("scripts"), "tensorclose")


def test_one_run_names_what_was_rounded_transposed_and_renamed(command):
    reference = {f"h.{n}.weight": torch.randn(8, 12, generator=generator(n)) for n in range(30)}
    ported = {name: tensor.bfloat16() for name, tensor in reference.items()}
    ported["h.3.weight"] = ported["h.3.weight"].T
    ported["head"] = ported.pop("h.29.weight")
    status, out, err = command(safetensors(ported, "ported"), safetensors(reference, "reference"))
    assert (status, err) == (1, "")
    assert "Actual is expected transposed" in out
    assert "Renamed: actual has these values under head." in out
    assert "Equal after rounding to bfloat16." in out
    assert "28 tensors" in out


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 1),
        ("--atol 0.3", 0),
        ("--rtol 0.3 --atol 0", 0),
        ("--rtol 0.1", 1),
        ("--tolerance w*=0,0.3", 0),
        ("--tolerance w*=0,0.1 --tolerance w*=0,0.3", 1),
        ("--max-ulps 2097152", 0),
        ("--max-ulps 2097151", 1),
        ("--max-rel-l2 0.13", 0),
        ("--max-rel-l2 0.12", 1),
        ("--max-mismatches 1", 0),
        ("--max-mismatch-ratio 0.25", 0),
        ("--max-mismatch-ratio 0.2", 1),
        ("--bitwise --atol 1", 1),
        ("--ignore x --ignore w*", 0),
    ],
)
def test_criteria(flags, status, command):
    np.savez("actual", weight=np.float32([1, 1, 1, 1.25]), bias=1.0)
    np.savez("expected", weight=np.ones(4, "f4"), bias=1.0)
    assert command("actual.npz", *flags.split(), "expected.npz", "--quiet") == (status, "", "")
    measured = command("actual.npz", *flags.split(), "expected.npz", "--json")
    assert measured.status == status
    assert json.loads(measured.out)["items"][-1]["stats"]["numel"] == 1


def test_the_flags_are_those_of_the_table_of_options(command):
    defaults = {option.name: option.default for option in OPTIONS}
    unflagged = options_of(parse(["a", "b"]))
    assert {option.name for option in OPTIONS if option.flag} == set(unflagged) - {
        "strict",
        "check_dtype",
        "ignore",
        "rename",
        "match",
        "tolerances",
    }
    help_text = " ".join(command("--help").out.split())
    for name, flag in ((option.name, option.flag) for option in OPTIONS if option.flag):
        words = [f"--{name.replace('_', '-')}", *["1"] * bool(flag.number)]
        assert unflagged[name] == defaults[name]
        assert options_of(parse(["a", "b", *words])) == unflagged | {name: 1}
        assert re.search(f"{words[0]}( [NX])? {re.escape(flag.help)}", help_text)


def test_repeated_flags_keep_their_order_and_their_values(trouble):
    line = "--ignore a --strip-prefix=p --ignore=b=c x --ignore -1 --ignore= --bitwise"
    line += " --ignore d y --strip-prefix q"
    arguments = parse(line.split())
    assert (arguments.ignore, arguments.strip_prefix) == (["a", "b=c", "-1", "", "d"], ["p", "q"])
    assert (arguments.actual, arguments.expected) == (Path("x"), Path("y"))
    assert trouble("x", "y", "--html", "--ignore", "a", "page").startswith("argument --html: expected one")
    assert trouble("x", "y", "--ignore", "--ignore", "a").startswith("argument --ignore: expected one")


def test_nan_and_dtypes(command):
    np.save("single", np.float32([np.nan, 1]))
    np.save("double", np.float64([np.nan, 1]))
    flags = [["--equal-nan"], ["--no-check-dtype"], ["--equal-nan", "--no-check-dtype"]]
    assert [command("single.npy", "double.npy", *each).status for each in flags] == [1, 1, 0]


def test_names_stay_text(command):
    tag = "<b>" if TAKES_ANY_NAME else "b"
    files = [safetensors({HOSTILE: torch.full((3,), value)}, f"{tag}{value}") for value in (torch.nan, 1.0)]
    _, out, _ = command(*files, "--html", "report.html")
    assert "[bold]\\x1b]0;title\\x07<script>:smile:\\nüñ  values" in out
    page = Path("report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not any(markup in page for markup in ("<script", "<b>", "\x1b"))
    _, out, _ = command(*files, "--json")
    assert out.isascii()
    assert json.loads(out, parse_constant=pytest.fail)["items"][0]["path"] == [HOSTILE]


def test_help_and_version(command):
    assert command("--version") == (0, f"tensorclose {tensorclose.__version__}\n", "")
    assert "examples:\n  tensorclose " in command("--help").out


def test_help_loads_no_library():
    code = """
        import atexit, sys
        from tensorclose._command.main import main
        atexit.register(lambda: print("loaded:", *{"numpy", "torch", "rich"} & set(sys.modules)))
        main(["--help"])
    """
    assert run_python(code).endswith("2 trouble\nloaded:\n")


def on_a_terminal(*arguments, **environment):
    reader, terminal = os.openpty()
    inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    environment = inherited | {"TERM": "xterm", "COLUMNS": "100"} | environment
    with subprocess.Popen([SCRIPT, *arguments], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        output = b""
        with open(reader, "rb", buffering=0) as stream, contextlib.suppress(OSError):
            while chunk := stream.read(4096):
                output += chunk
    return output.decode()


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_on_a_terminal():
    files = [safetensors({HOSTILE: torch.full((512,), value)}, str(value)) for value in (2.0, 1.0)]
    coloured = on_a_terminal(*files)
    assert "2.0/2.0 KiB" in coloured
    assert "\x1b[1;31m1 of 1 item differs." in coloured
    assert "\x1b[1mitem " in coloured
    assert "\x1b[36m    Worst: " in coloured
    assert "[bold]\\x1b]0;title\\x07<script>:smile:" in coloured
    plain = on_a_terminal(*files, NO_COLOR="1")
    assert plain.startswith("1 of 1 item differs.")
    assert "\x1b" not in plain


def test_pipes():
    files = [safetensors({"ü": torch.full((3,), value)}, str(value)) for value in (2.0, 1.0)]
    module = [sys.executable, "-m", "tensorclose", *files]
    result = subprocess.run(module, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (1, b"")
    assert b"\\xfc" in result.stdout
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(module, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_no_file_needs_torch():
    safetensors({"w": torch.ones(3).bfloat16()}, "brain")
    safetensors({"w": torch.ones(3).to(torch.float8_e4m3fn)}, "tiny")
    torch_file({"w": torch.ones(3).bfloat16()}, "pickled")
    code = """
        sys.modules["ml_dtypes"], sys.stderr = None, sys.stdout
        from tensorclose._command.main import main
        print(main(["brain", "tiny", "--no-check-dtype", "-q"]), main(["brain", "pickled", "-q"]))
    """
    assert run_python(code, prefix=WITHOUT_TORCH).splitlines() == ["0 0"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_one_tensor_at_a_time_is_mapped():
    """Two gigabytes of holes, with little address space and few descriptors, even when all are renamed."""
    size = 1 << 23
    for prefix in ("a", "b"):
        entries = {
            f"{prefix}{n}": {"dtype": "F64", "shape": [size // 8], "data_offsets": [n * size, (n + 1) * size]}
            for n in range(128)
        }
        header = json.dumps(entries).encode()
        Path(prefix).write_bytes(len(header).to_bytes(8, "little") + header)
        os.truncate(prefix, 8 + len(header) + 128 * size)
    code = """
        import resource
        from tensorclose._command.main import main
        resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        print(main(["a", "a", "-q"]), main(["a", "b"]))
    """
    output = run_python(code, OPENBLAS_NUM_THREADS="1", TENSORCLOSE_NUM_THREADS="2")
    assert output.count("Renamed") == 2
    assert output.endswith("0 1\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_torch_file_larger_than_memory():
    code = """
        import resource, torch
        from tensorclose._command.main import main
        with torch.serialization.skip_data():
            torch.save({"holes": torch.empty(2**30), "wrong": torch.empty(3)}, "large")
        torch.save({"wrong": torch.ones(3)}, "small")
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        print(main(["large", "large", "-q"]), main(["large", "small", "--ignore=holes"]))
    """
    output = run_python(code)
    assert "Actual is all zeros." in output
    assert output.endswith("0 1\n")
