"""The page in a real browser. `make test-page` runs this file; its name keeps it out of `make test`."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from scripts.draw_page import chromium, draw
from tensorclose._base.paths import name_of
from tensorclose._command.main import main
from tensorclose._reports.page.document import document
from tensorclose._reports.page.style import HEAT
from tests.reports import samples

PICTURES = Path(__file__).parents[2] / "target" / "page"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
# As a notebook does, this has a theme of its own, and styles for whatever a cell puts out.
NOTEBOOK = """<!doctype html><meta charset="utf-8"><style>
body {{ color: {}; background: {} }}
.output svg {{ max-width: 100%; height: auto }}
.output tbody tr:nth-child(odd) {{ background: gray }}
.output h2 {{ font-size: 40px }}
</style><div id="host"><h2>Notes</h2><p>Text <a href="#host">link</a></p><table><tr><td>1</table>
<details><summary>More</summary></details><svg><text>label</text></svg></div><div class="output">{}</div>"""
# A CSS colour as the hexadecimal digits that a canvas paints for it.
PAINTED = """(element, property) => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = getComputedStyle(element)[property];
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3)
        .map(channel => channel.toString(16).padStart(2, "0")).join("");
}"""


@pytest.fixture(scope="class")
def page():
    with chromium() as browser:
        yield browser.new_page(offline=True)


@pytest.fixture
def show(page, tmp_path):
    """Opens a report or some HTML from a file, and in the end checks that nothing else was asked for."""
    file, requests, complaints = tmp_path / "page.html", [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        # What the page's own policy blocks is no request, but a message.
        "console": lambda message: complaints.append(message.text),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def opened(content, width=1100, scheme="light"):
        html = content if isinstance(content, str) else document("sample", content._repr_html_())
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.goto(file.as_uri())
        return page

    yield opened
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (set(requests), complaints) == ({file.as_uri()}, [])


def notebook(*reports, text="#111", paper="#fff"):
    return NOTEBOOK.format(text, paper, "".join(report._repr_html_() for report in reports))


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def mark(page, name):
    title = page.locator("title", has_text=re.compile(f"^{re.escape(name)}: "))
    return page.locator(".tc-marks :is(circle, rect)", has=title)


def label(within, text):
    return within.locator("text", has_text=re.compile(f"^{re.escape(text)}$")).first


def open_rows(within):
    return within.locator(".tc-row[open] > summary > :first-child").all_text_contents()


class TestPage:
    @pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (340, "dark")])
    @pytest.mark.parametrize("name", ["model", "odd_model", "tensors", "hostile_model"])
    def test_nothing_sticks_out(self, show, name, width, scheme):
        page = show(getattr(samples, name)(), width, scheme)
        page.screenshot(path=PICTURES / f"{name}-{scheme}.png", full_page=True)
        page.evaluate(OPEN_ALL)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        lefts = page.locator("text").evaluate_all("all => all.map(each => each.getBoundingClientRect().left)")
        assert min(lefts) >= 0

    def test_marks_and_the_baseline_lie_on_a_log_scale(self, show):
        report = samples.model()
        page = show(report)
        low, high = (centre(label(page, text))[1] for text in ("1e-4", "1e-2"))

        def height_of(error):
            return pytest.approx(low + (high - low) * (math.log10(error) + 4) / 2, abs=2)

        outputs = report._findings[:20]
        xs, ys = zip(*(centre(mark(page, name_of(each.path))) for each in outputs), strict=True)
        assert list(xs) == sorted(set(xs))
        assert list(ys) == [height_of(each.metrics.rel_l2) for each in outputs]
        line = page.locator(".tc-baseline").first.evaluate("path => path.getBoundingClientRect().toJSON()")
        assert [line["bottom"], line["top"]] == [
            height_of(outputs[end].metrics.baseline_rel_l2) for end in (0, -1)
        ]
        ring = page.locator(".tc-first circle").first
        assert centre(ring) == pytest.approx(centre(mark(page, "layers.3.attn")), abs=1)

    def test_what_a_log_scale_has_no_place_for(self, show):
        page = show(samples.odd_model())
        for name, lane in {
            "equal": "0",
            "nan": "NaN, inf",
            "from zeros": "NaN, inf",
            "shape": "no value",
        }.items():
            assert centre(mark(page, name))[1] == pytest.approx(centre(label(page, lane))[1], abs=2)

    def test_the_heat_map_shows_where_and_how_large(self, show):
        row = show(samples.tensors()).locator(".tc-row[open]")
        hottest = row.locator(".tc-cells.tc-heat7").evaluate("path => path.getBoundingClientRect().toJSON()")
        assert hottest["right"] == pytest.approx(centre(label(row, "72"))[0], abs=2)
        assert centre(label(row, "[1, 2, 0, :]"))[1] < hottest["top"] < centre(label(row, "[1, 3, 0, :]"))[1]
        assert row.locator(".tc-ramp .tc-heat7").inner_text() == "2"
        colours = [path.evaluate(PAINTED, "stroke") for path in row.locator(".tc-cells").all()]
        assert len(set(colours)) == len(colours) > 5
        key = row.locator(".tc-key-nonfinite").evaluate(PAINTED, "backgroundColor")
        assert row.locator(".tc-cells.tc-nonfinite").evaluate(PAINTED, "stroke") == key

    def test_the_keyboard_reaches_and_opens_every_row(self, show):
        report = samples.model()
        page = show(report)
        assert open_rows(page) == ["layers.3.attn"]
        state = """() => {
            const focused = document.activeElement, style = getComputedStyle(focused);
            return [focused.matches("details:not([open]) > summary"), style.outlineStyle, style.outlineWidth];
        }"""
        for _ in range(page.locator("summary, .tc-flag a").count()):
            page.keyboard.press("Tab")
            is_closed, *outline = page.evaluate(state)
            assert outline == ["solid", "2px"]
            if is_closed:
                page.keyboard.press("Enter")
        assert open_rows(page) == [name_of(item.path) for item in report.items]

    def test_a_mark_opens_the_row_of_its_own_report(self, show):
        report = samples.model()
        page = show(notebook(report, report))
        mark(page, "layers.0.mlp").last.click()
        one, other = page.locator(".tc-report").all()
        assert (open_rows(one), open_rows(other)) == (["layers.3.attn"], ["layers.0.mlp", "layers.3.attn"])

    def test_a_notebook_and_a_report_leave_each_other_alone(self, show):
        def styles(page, selector, names="getComputedStyle(each)"):
            values = f"[...{names}].map(name => getComputedStyle(each).getPropertyValue(name))"
            return page.locator(selector).evaluate_all(f"all => all.map(each => {values})")

        report, inside = (
            samples.tensors(),
            (".tc-report :is(h2, tr, .tc-plot > svg)", "['height', 'background']"),
        )
        alone, host = styles(show(report, 1400), *inside), styles(show(notebook(), 1400), "#host *")
        page = show(notebook(report), 1400)
        assert (styles(page, "#host *"), styles(page, *inside)) == (host, alone)

    @pytest.mark.parametrize(("is_dark", "system"), [(False, "dark"), (True, "light")])
    def test_colours_follow_the_notebook_and_not_the_system(self, show, is_dark, system):
        theme = {"text": "#ccc", "paper": "#1e1e1e"} if is_dark else {}
        page = show(notebook(samples.tensors(), **theme), scheme=system)
        assert page.locator(".tc-cells.tc-heat7").first.evaluate(PAINTED, "stroke") == HEAT[7][is_dark]

    @pytest.mark.parametrize("sample", [samples.hostile, samples.hostile_model])
    def test_keys_stay_text(self, show, sample):
        page = show(notebook(sample()))
        names = page.locator(".mathjax_ignore.tex2jax_ignore .tc-row > summary > :first-child")
        assert set(names.all_text_contents()) == {name_of((key,)) for key in samples.HOSTILE_KEYS}
        assert (page.title(), page.locator("script, img").count()) == ("", 0)

    @pytest.mark.parametrize("is_model", [False, True])
    def test_ten_thousand_leaves(self, show, is_model):
        report = samples.deep_model(10_000, 7003) if is_model else samples.many_failures(10_000)
        html = document("sample", report._repr_html_())
        page = show(html)
        assert len(html) < 2_000_000
        assert page.evaluate("document.querySelectorAll('*').length") < 50_000
        assert page.evaluate("document.documentElement.scrollHeight") < 3000
        listed = "all => all.map(each => each.textContent.split(':')[0])"
        names = page.locator(".tc-line, .tc-row > summary > :first-child").evaluate_all(listed)
        assert set(names) == {name_of(finding.path) for finding in report._findings}

    def test_the_page_of_the_command(self, show, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        np.savez("a.npz", weight=samples.normal(8, 8).T)
        np.savez("b.npz", weight=samples.normal(8, 8))
        assert main(["a.npz", "b.npz", "--quiet", "--html", "report.html"]) == 1
        for is_dark, scheme in enumerate(["light", "dark"]):
            page = show(Path("report.html").read_text(encoding="utf-8"), scheme=scheme)
            assert page.title() == "a.npz against b.npz"
            assert page.get_by_text("Actual is expected transposed.").is_visible()
            assert page.locator(".tc-cells.tc-heat7").evaluate(PAINTED, "stroke") == HEAT[7][is_dark]


# This starts a browser of its own, once that of the class above has closed.
def test_drawing_a_report(tmp_path):
    draw(samples.odd_model(), tmp_path / "page.png", width=600, height=400)
    header = (tmp_path / "page.png").read_bytes()[:24]
    assert (header[1:4], int.from_bytes(header[16:20]), int.from_bytes(header[20:])) == (b"PNG", 1200, 800)
