"""Fuzzes each target in turn, and fails if any has a find."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fuzz.files.targets import TARGETS

_SECONDS_PER_INPUT = 10
_LONGEST_INPUT = 1 << 14


def _fuzz(target, folder, seconds):
    for name in "corpus", "finds":
        (folder / name).mkdir(parents=True, exist_ok=True)
    flags = [f"-timeout={_SECONDS_PER_INPUT}", f"-max_len={_LONGEST_INPUT}", "-mutate_depth=2"]
    flags += [f"-artifact_prefix={folder}/finds/", "-print_final_stats=1", "-rss_limit_mb=0"]
    # A crash or a timeout ends libFuzzer, which then starts again for the time that is left.
    while seconds > 0:
        start, finds = time.monotonic(), set(folder.glob("finds/*"))
        with tempfile.TemporaryDirectory() as scratch, open(folder / "log", "a") as log:
            command = [sys.executable, "-m", "fuzz.files.worker", target, folder, scratch, *flags]
            command += [f"-max_total_time={seconds}", folder / "corpus"]
            status = subprocess.run(command, stderr=log, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode
        if status == 0:
            return
        if finds == set(folder.glob("finds/*")):
            sys.exit(f"The fuzzer of {target} has failed: see {log.name}")
        seconds -= round(time.monotonic() - start)


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.files", description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"some of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument(
        "--folder", type=Path, default="target/fuzz-files", help="for corpora, logs and finds"
    )
    arguments = parser.parse_args()
    finds = []
    for target in arguments.targets:
        print(f"Fuzzing {target} for {arguments.seconds} s", flush=True)
        _fuzz(target, arguments.folder.absolute() / target, arguments.seconds)
        finds += sorted((arguments.folder / target).glob("finds/*"))
    if finds:
        sys.exit("\n".join(["Finds, which count until they are deleted:", *map(str, finds)]))


main()
