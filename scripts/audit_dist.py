"""Audits an sdist and a manylinux wheel of this checkout: `audit_dist.py SDIST WHEEL`."""

import json
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SDIST_TOP = {"Cargo.lock", "Cargo.toml", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}


def sources(*patterns: str) -> set[str]:
    return {path.relative_to(ROOT).as_posix() for pattern in patterns for path in ROOT.glob(pattern)}


def package_files() -> set[str]:
    return sources("python/**/*.py", "python/**/*.pyi", "python/**/*.css", "python/**/py.typed")


def differences(archive: Path, found: set[str], wanted: set[str]) -> Iterator[str]:
    yield from (f"{archive.name} lacks {name}" for name in sorted(wanted - found))
    yield from (f"{archive.name} should not hold {name}" for name in sorted(found - wanted))


def sdist_faults(sdist: Path) -> Iterator[str]:
    with tarfile.open(sdist) as archive:
        found = {member.name.partition("/")[2] for member in archive if not member.isdir()}
    wanted = SDIST_TOP | package_files() | sources("rust/*/Cargo.toml", "rust/**/*.rs")
    yield from differences(sdist, found, wanted)


def wheel_faults(wheel: Path) -> Iterator[str]:
    *_, python, abi, platforms = wheel.stem.split("-")
    # The stable ABI does not cover free-threaded builds, so such a wheel serves one version.
    is_free_threaded = abi == f"{python}t"
    machine = platforms.rpartition("manylinux2014_")[2].partition(".")[0]
    suffix = f"cpython-{abi.removeprefix('cp')}-{machine}-linux-gnu" if is_free_threaded else "abi3"
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name and name[-1] != "/"}
    wanted = {f"tensorclose/_native.{suffix}.so"} | {name.removeprefix("python/") for name in package_files()}
    yield from differences(wheel, found, wanted)

    if not is_free_threaded:
        if (python, abi) != ("cp311", "abi3"):
            yield f"{wheel.name} is tagged neither cp311-abi3 nor as free-threaded"
        if subprocess.run([sys.executable, "-m", "abi3audit", "--strict", "--summary", wheel]).returncode:
            yield f"{wheel.name} fails abi3audit"

    # `auditwheel show` succeeds whatever it finds, so its verdict is held to the wheel's name.
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel])
    earned = json.loads(shown)["overall_tag"]
    print(f"auditwheel: {earned}")
    if not earned.startswith("manylinux") or earned not in platforms.split("."):
        yield f"{wheel.name} is {earned} according to auditwheel"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit("\n".join([*sdist_faults(Path(sys.argv[1])), *wheel_faults(Path(sys.argv[2]))]) or None)
