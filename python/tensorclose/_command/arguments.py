"""The command's flags, and the options of `compare` that they stand for."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from tensorclose._base.text import printable
from tensorclose._native import __version__

_DESCRIPTION = """\
Compare two checkpoints element by element, and say why they differ.

Each may be safetensors (a file, a sharded index or a model's folder), .npy,
.npz or a torch file. Pickled code is never run."""
_EPILOG = """\
examples:
  tensorclose ported.safetensors reference/
  tensorclose bf16/ fp32/ --no-check-dtype --max-rel-l2 0.01
  tensorclose last.ckpt model.safetensors --strip-prefix state_dict. --ignore 'optimizer*'
  tensorclose out.npy golden.npy --rtol 1e-3 --atol 1e-5 --json

exit status: 0 close, 1 different, 2 trouble"""
_LIMITS = [
    ("rtol", float, "X", "the relative tolerance (default: by dtype)"),
    ("atol", float, "X", "the absolute tolerance (default: by dtype)"),
    ("max_ulps", int, "N", "each float within N representable values"),
    ("max_rel_l2", float, "X", "the limit on each tensor's relative L2 error"),
    ("max_mismatches", int, "N", "N elements of a tensor may mismatch"),
    ("max_mismatch_ratio", float, "X", "this share of a tensor may mismatch"),
]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message, longest=400)} (see --help)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        "tensorclose",
        "%(prog)s [options] ACTUAL EXPECTED",
        _DESCRIPTION,
        _EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when a flag is added.
        allow_abbrev=False,
    )
    parser.add_argument("actual", metavar="ACTUAL", type=_path, help="the checkpoint to check")
    parser.add_argument("expected", metavar="EXPECTED", type=_path, help="the reference")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")

    add = parser.add_argument_group("criteria").add_argument
    for option, kind, metavar, meaning in _LIMITS:
        add(f"--{option.replace('_', '-')}", type=_limit(kind), metavar=metavar, help=meaning)
    add("--bitwise", action="store_true", help="the bits must be the same")
    add("--equal-nan", action="store_true", help="NaN matches NaN")
    add("--no-check-dtype", action="store_true", help="compare values whatever their dtypes")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--tolerance", type=_tolerance, metavar="GLOB=RTOL,ATOL", help="for the names that match", **repeated)

    add = parser.add_argument_group("names").add_argument
    add("--ignore", metavar="GLOB", help="skip the names that match; may be repeated", **repeated)
    add("--strip-prefix", metavar="PREFIX", help="remove it on both sides; may be repeated", **repeated)

    output = parser.add_argument_group("output")
    output.add_argument("--html", metavar="FILE", type=_path, help="also write the report as a web page")
    add = output.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print every item and its metrics as JSON")
    add("-q", "--quiet", action="store_true", help="print nothing but trouble")
    return parser.parse_intermixed_args(argv)


def options_of(arguments: argparse.Namespace) -> dict[str, Any]:
    tolerances: dict[str, tuple[float, float]] = {}
    for glob, pair in arguments.tolerance:
        tolerances.setdefault(glob, pair)
    return {
        **{option: getattr(arguments, option) for option, *_ in _LIMITS},
        "strict": False,
        "bitwise": arguments.bitwise,
        "equal_nan": arguments.equal_nan,
        "check_dtype": not arguments.no_check_dtype,
        "tolerances": tolerances,
        "ignore": arguments.ignore,
    }


def _path(text: str) -> Path:
    # An unset shell variable must not stand for the current folder.
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _limit(kind: type) -> Any:
    def limit(text: str) -> Any:
        try:
            if (number := kind(text)) >= 0:
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"needs a {'whole ' * (kind is int)}number from 0 up, not {text!r}")

    return limit


def _tolerance(text: str) -> tuple[str, tuple[float, float]]:
    glob, _, limits = text.rpartition("=")
    if not glob or limits.count(",") != 1:
        raise argparse.ArgumentTypeError(f"needs GLOB=RTOL,ATOL, not {text!r}")
    rtol, atol = map(_limit(float), limits.split(","))
    return glob, (rtol, atol)
