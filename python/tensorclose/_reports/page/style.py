"""The style sheet, with colours that follow the page around the report."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

# Each is for a light page and for a dark one. The heat runs from the small errors to the large.
HEAT = (
    ("fdf0c2", "2e2552"),
    ("fdd78e", "4d2a7a"),
    ("fcb26a", "7a2f8a"),
    ("f68654", "ab3883"),
    ("e25757", "da4f6b"),
    ("b93469", "f47b59"),
    ("82226f", "fcb267"),
    ("451560", "fde9a0"),
)
_COLOURS = {
    "failed": ("cf2440", "ff7b84"),
    "close": ("1f6fc5", "6cb2ff"),
    "nonfinite": ("009fb0", "2fd8e6"),
} | {f"heat{level}": pair for level, pair in enumerate(HEAT)}


@cache
def style_sheet() -> str:
    """Rules that apply only within a report, and there outweigh a notebook's own."""
    rules = " ".join(files(__package__).joinpath("style.css").read_text(encoding="utf-8").split())
    for_light = "".join(f"--tc-{name}:#{light};" for name, (light, _) in _COLOURS.items())
    for_both = "".join(f"--tc-{name}:{_by_the_text(*pair)};" for name, pair in _COLOURS.items())
    heat = "".join(f".tc-heat{level}{{--tc-ink:var(--tc-heat{level})}}" for level in range(len(HEAT)))
    return (
        f"<style>.tc-report{{{for_light}}}"
        f"@supports (color:rgb(from currentColor r g b)){{.tc-report{{{for_both}}}}}"
        f".tc-report.tc-report.tc-report{{{rules}{heat}}}</style>"
    )


def _by_the_text(light: str, dark: str) -> str:
    """A colour that is `dark` where the text is bright, and otherwise `light`.

    A notebook's theme need not be the system's, so `prefers-color-scheme` cannot tell.
    """
    channels = (
        f"calc({low} + {high - low}*clamp(0,g - 127,1))"
        for low, high in zip(bytes.fromhex(light), bytes.fromhex(dark), strict=True)
    )
    return f"rgb(from currentColor {' '.join(channels)}/1)"
