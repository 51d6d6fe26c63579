"""The files that a file names, which must not lie outside its own folder."""

import re
from pathlib import Path, PurePosixPath, PureWindowsPath

from tensorclose._checkpoints.trouble import Refusal, blaming, check_holds_data

# A file can spell a NUL or half a surrogate pair, and no system takes those in a path.
FILE_NAME = re.compile(r"[^\0\ud800-\udfff]+")


def sibling(owner: Path, name: str, noun: str) -> Path:
    """The path of a name in or under the owner's folder. That may be a link, which a user has put there."""
    forms = PurePosixPath(name), PureWindowsPath(name)
    if any(form.anchor or ".." in form.parts for form in forms):
        raise Refusal(f"the {noun} {name} lies outside its folder")
    # Not resolved: in a download cache, the owner is a link to a folder in which no file has its name.
    return owner.parent / name


def confined_sibling(owner: Path, name: object) -> Path:
    """A regular file of raw data. Anything would pass for that, so not even a link may lead it elsewhere.

    The one exception is a download cache, where it leads to the same folder as the owner's link does.
    """
    if not isinstance(name, str) or not FILE_NAME.fullmatch(name):
        raise Refusal("damaged: it names no valid file for its data")
    file = sibling(owner, name, "data file")
    target = file.resolve()
    if not (target.is_relative_to(owner.parent.resolve()) or target.parent == owner.resolve().parent):
        raise Refusal(f"the data file {name} is a link that leads outside its folder")
    with blaming(file, f"cannot read this data of {owner.name}: "):
        check_holds_data(file)
    return file
