"""How the fuzzer's bytes become a file.

Random bytes would seldom get past a checksum or a length. So they fill a hole in a valid file, such as one
member of a zip archive, and the checksums and lengths round the hole are written to fit.
"""

import pickletools
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple


class Form(NamedTuple):
    # What valid files have in the hole.
    seeds: list[bytes]
    # Fills the hole, and returns the path to open.
    write: Callable[[bytes], Path]
    # Another reader, which returns the values by name, or raises.
    reference: Callable[[Path], dict] | None = None
    # Splits the bytes into words, which the fuzzer may then exchange whole.
    words_of: Callable[[bytes], list[bytes]] | None = None
    hides_torch: bool = False


def written(data, name="input"):
    (path := Path(name)).write_bytes(data)
    return path


def bytes_of(write, value, **options):
    """What one of the tests' writers makes of a value."""
    return Path(write(value, "seed", **options)).read_bytes()


def members_of(archive):
    with zipfile.ZipFile(BytesIO(archive)) as file:
        return {name: file.read(name) for name in file.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(archive := BytesIO(), "w") as file:
        for name, data in members.items():
            file.writestr(zipfile.ZipInfo(name), data, compression)
    return archive.getvalue()


def as_member(members, name, compression=zipfile.ZIP_STORED):
    """The `write` of a hole that is one member of an archive."""
    return lambda data: written(zipped(members | {name: data}, compression))


def opcodes_of(pickle):
    """Each opcode with its argument, and then whatever is not one."""
    starts = [0]
    with suppress(Exception):
        for _, _, position in pickletools.genops(pickle):
            starts.append(position)
    return [pickle[start:end] for start, end in pairwise([*starts, len(pickle)]) if start < end]


def tokens_of(text):
    """The strings, numbers, names and punctuation of JSON or of a Python literal."""
    return re.findall(rb"""(?s)"[^"]*"|'[^']*'|-?[\w.]+| +|.""", text)
