"""Each module here is a target. Its `forms()` writes the seeds, in the working directory."""

import importlib
import pkgutil

TARGETS = [module.name for module in pkgutil.iter_modules(__path__)]


def forms_of(target):
    return list(importlib.import_module(f"{__name__}.{target}").forms())
