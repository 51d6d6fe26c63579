"""The command's flags, and the options of `compare` that they stand for."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tensorclose._base.text import printable
from tensorclose._checkpoints.trouble import LONGEST_CAUSE
from tensorclose._command.repeats import joined, splitting
from tensorclose._command.streams import print_text
from tensorclose._native import __version__
from tensorclose._options.names import WAYS_TO_MATCH, Renaming, rule_of
from tensorclose._options.table import OPTIONS

_DESCRIPTION = """\
Compare two checkpoints element by element, and say why they differ.

Each may be a model's folder, or a file: safetensors or an index of shards,
torch, .npy, .npz, GGUF, ONNX, HDF5 or Keras. Pickled code is never run."""
_EPILOG = """\
examples:
  tensorclose ported.safetensors reference/
  tensorclose bf16/ fp32/ --no-check-dtype --max-rel-l2 0.01
  tensorclose model-q8_0.gguf reference/ --match values --no-check-dtype --max-rel-l2 0.01
  tensorclose last.ckpt model.safetensors --strip-prefix state_dict. \\
      --ignore 'optimizer*' --ignore 'callbacks.*'
  tensorclose out.npy golden.npy --rtol 1e-3 --atol 1e-5 --json

exit status: 0 close, 1 different, 2 trouble"""
_REPEATABLE = ("--tolerance", "--ignore", "--strip-prefix")
_CRITERIA = {option.name: option.flag for option in OPTIONS if option.flag}


class _Parser(argparse.ArgumentParser):
    """Prints as the rest of the command does. argparse would ignore a stream that is closed or full."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{printable(message, LONGEST_CAUSE)} (see --help)")

    def print_help(self, file: object = None) -> None:
        print_text("the help", self.format_help().rstrip())


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print_text("the version", f"{parser.prog} {__version__}")
        parser.exit()


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The arguments. Invalid ones raise `ValueError`, and `--help` and `--version` exit."""
    return _parser().parse_intermixed_args(list(joined(words, _REPEATABLE)))


def _parser() -> argparse.ArgumentParser:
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
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")

    add = parser.add_argument_group("criteria").add_argument
    for name, flag in _CRITERIA.items():
        spelling = f"--{name.replace('_', '-')}"
        if flag.number:
            add(
                spelling, type=_limit(flag.number), metavar="N" if flag.number is int else "X", help=flag.help
            )
        else:
            add(spelling, action="store_true", help=flag.help)
    add("--baseline", metavar="FILE", type=_path, help="a trusted result, whose error ACTUAL's is held to")
    add("--no-check-dtype", action="store_true", help="compare values whatever their dtypes")
    add("--tolerance", metavar="GLOB=RTOL,ATOL", help="for the names that match", **_repeated(_tolerance))

    add = parser.add_argument_group("names").add_argument
    add("--ignore", metavar="GLOB", help="skip the names that match; may be repeated", **_repeated(str))
    add("--strip-prefix", metavar="PREFIX", help="remove it on both sides; may be repeated", **_repeated(str))

    add(
        "--rename",
        nargs=2,
        metavar=("PATTERN", "REPLACEMENT"),
        action="append",
        default=[],
        help="a regular expression for ACTUAL's names; may be repeated",
    )
    add(
        "--match",
        choices=WAYS_TO_MATCH,
        default="names",
        help="values: pair what has no namesake by what it holds",
    )

    output = parser.add_argument_group("output")
    output.add_argument("--html", metavar="FILE", type=_path, help="also write the report as a web page")
    add = output.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print every item and its metrics as JSON")
    add("-q", "--quiet", action="store_true", help="print nothing but trouble")
    return parser


def options_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `compare` that the flags stand for."""
    tolerances: dict[str, tuple[float, float]] = {}
    for glob, pair in arguments.tolerance:
        tolerances.setdefault(glob, pair)
    return {
        **{name: getattr(arguments, name) for name in _CRITERIA},
        "strict": False,
        "check_dtype": not arguments.no_check_dtype,
        "tolerances": tolerances,
        "ignore": arguments.ignore,
        # Not a dict, in which a pattern could stand only once.
        "rename": Renaming(tuple(rule_of(*rule) for rule in arguments.rename)),
        "match": arguments.match,
    }


def _repeated(convert: Callable[[str], object]) -> dict[str, Any]:
    return {"action": "extend", "type": splitting(convert), "default": []}


def _path(text: str) -> Path:
    # An unset shell variable must not stand for the current folder.
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _limit(kind: type[int] | type[float]) -> Callable[[str], float]:
    """The argparse type of a number that is neither negative nor NaN."""

    def limit(text: str) -> float:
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
