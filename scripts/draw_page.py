"""Draws a report's page as a PNG, in a headless browser.

    python scripts/draw_page.py report.html report.png [--dark] [--width 1000] [--height 900]

From Python, `draw(report, "report.png")`. It needs the dependency group `browser`, and Chromium or Chrome:
the one on the PATH, or the program that the variable CHROMIUM names.
"""

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tensorclose import Report
from tensorclose._reports.page.document import document


@contextmanager
def chromium() -> Iterator[Browser]:
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else ["chromium", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        raise FileNotFoundError(f"No {' or '.join(names)} was found. On Debian: apt-get install chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


def draw(
    source: Report | Path,
    picture: str | Path,
    *,
    dark: bool = False,
    width: int = 1000,
    height: int | None = None,
    scale: float = 2,
) -> None:
    """Draw a report, or a page on disk, down to `height` or in full. `scale` multiplies the pixels."""
    html = source.read_text(encoding="utf-8") if isinstance(source, Path) else document("", source._html())
    with chromium() as browser:
        page = browser.new_page(
            viewport={"width": width, "height": height or 1},
            device_scale_factor=scale,
            color_scheme="dark" if dark else "light",
            offline=True,
        )
        page.set_content(html)
        page.screenshot(path=picture, full_page=height is None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Draw a report's page as a PNG.")
    parser.add_argument("source", type=Path, help="a page, as --html writes it")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--width", type=int, default=1000)
    parser.add_argument("--height", type=int, help="where to cut the page off")
    parser.add_argument("--scale", type=float, default=2)
    draw(**vars(parser.parse_args()))
