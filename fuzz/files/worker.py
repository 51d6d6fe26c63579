"""One run of libFuzzer on one target: `python -m fuzz.files.worker TARGET FOLDER SCRATCH [ARGUMENTS]`.

An input's first byte chooses a form, and the rest fills its hole. The first input of each kind of find is
kept in FOLDER/finds, and the run goes on.
"""

import hashlib
import importlib
import os
import random
import resource
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

import atheris

import tensorclose

# Beyond what the libraries have mapped by the time that the seeds are written.
_MOST_BYTES = 2 << 30
_INPUTS_PER_TALLY = 1000


def _instrument():
    root = Path(tensorclose.__file__).parent
    modules = {
        ".".join(file.relative_to(root.parent).with_suffix("").parts) for file in root.rglob("[!_]*.py")
    }
    readers = {name for name in modules if name.startswith("tensorclose._checkpoints.")}
    # atheris takes in whole packages, and the rest of ours would only slow it.
    with atheris.instrument_imports(include=["tensorclose"], exclude=modules - readers):
        for name in sorted(readers):
            importlib.import_module(name)


def _cap_memory():
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + _MOST_BYTES,) * 2)


def _fuzz(target, folder, arguments):
    # Imported late, since they import the readers, which must be instrumented first.
    from fuzz.files.checks import Find, check, place_of
    from fuzz.files.mutations import with_other_words
    from fuzz.files.targets import forms_of

    with warnings.catch_warnings(action="ignore"):
        forms, ends = forms_of(target), Counter()
    for number, form in enumerate(forms):
        for count, seed in enumerate(form.seeds):
            (folder / "corpus" / f"seed-{number}-{count}").write_bytes(bytes([number]) + seed)

    def run(data):
        try:
            ends[check(forms[sum(data[:1]) % len(forms)], data[1:])] += 1
        except Exception as error:
            ends["find"] += 1
            kind = (
                error.args[0] if isinstance(error, Find) else f"{type(error).__name__} in {place_of(error)}"
            )
            if not (file := folder / "finds" / hashlib.sha256(kind.encode()).hexdigest()[:12]).exists():
                file.write_bytes(data)
                file.with_suffix(".txt").write_text(f"{kind}\n\n{traceback.format_exc()}", errors="replace")
        if not ends.total() % _INPUTS_PER_TALLY:
            print("Ends:", dict(ends), file=sys.stderr)

    def mutated(data, most, seed):
        rng, choice = random.Random(seed), data[:1] or b"\0"
        form = forms[choice[0] % len(forms)]
        if not form.words_of or rng.random() < 0.3:
            return choice + atheris.Mutate(data[1:] or b"\0", max(1, most - 1))
        donors = [each for each in forms if each.words_of is form.words_of]
        donor = rng.choice([data[1:], rng.choice(rng.choice(donors).seeds)])
        with warnings.catch_warnings(action="ignore"):
            return (choice + with_other_words(data[1:], form.words_of, donor, rng))[:most]

    _cap_memory()
    atheris.Setup([sys.argv[0], *arguments], run, custom_mutator=mutated)
    atheris.Fuzz()


if __name__ == "__main__":
    target, folder, scratch, *arguments = sys.argv[1:]
    _instrument()
    os.chdir(scratch)
    _fuzz(target, Path(folder), arguments)
