"""What the page says, and how large it is. `page_in_browser.py` tests how it looks and acts."""

import re
from html import unescape

import numpy as np
import pytest

from tensorclose import compare
from tensorclose._base.paths import name_of
from tensorclose._reports.page import listing
from tests.reports import samples
from tests.reports.samples import ModelReport, normal, output


def words_of(report):
    html = re.sub("<style>.*?</style>", "", report._repr_html_())
    return unescape(re.sub("(<[^>]*>)+", "|", html))


@pytest.mark.parametrize("sample", [samples.hostile, samples.hostile_model])
def test_keys_stay_text(sample, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EXPANDABLE", 8)
    report = sample()
    html = report._repr_html_()
    assert html.isprintable()
    assert ("<script" in html, "<img" in html, html.count("</style>")) == (False, False, 1)
    assert all(f"|{name_of((key,))}|" in words_of(report) for key in samples.HOSTILE_KEYS)


def test_a_row_has_causes_worst_elements_and_real_indices():
    words = words_of(samples.tensors())
    assert "|Actual is expected transposed.|" in words
    assert "|index|actual|expected|error|[0, 1, 5, 7]|nan|" in words
    assert "|[0, 3, 0, :]|[1, 0, 0, :]|" in words
    assert "|NaN or infinite|" in words


def test_a_fold_of_alike_rows_says_whose_figures_it_shows():
    expected = {name: normal(40, seed=seed) for seed, name in enumerate("abcde")}
    words = words_of(compare({name: 2 * array for name, array in expected.items()}, expected))
    assert "|5 tensors|" in words
    assert "What follows is of the worst, a." in words
    assert all(f"|{name}|values|" in words for name in expected)


@pytest.mark.parametrize(
    ("actual", "expected", "options", "has_map"),
    [
        ([1e308, 1], [-1e308, 1], {}, True),
        ([5e-324, 0], [0.0, 0], {"rtol": 0, "atol": 0}, True),
        ([1e-300, 1e300], [0.0, 0], {}, True),
        ([-0.0, 1], [0.0, 1], {"bitwise": True}, True),
        ([np.nan], [np.inf], {}, True),
        ([1j, 2], [2j, 2], {}, True),
        ([True, False], [False, False], {}, True),
        ([2**62, 1], [-(2**62), 1], {}, True),
        (np.ones(3, "f4"), np.ones(3), {}, False),
        (np.ones((0, 3), "f4"), np.ones((0, 3)), {}, False),
        (1.0, 2.0, {}, False),
        (np.broadcast_to(1.0, (1 << 20, 8)), np.broadcast_to(2.0, (1 << 20, 8)), {}, False),
    ],
)
def test_extreme_leaves(actual, expected, options, has_map):
    report = compare(np.asarray(actual), np.asarray(expected), **options)
    for html in (report._repr_html_(), ModelReport(report._findings)._repr_html_()):
        assert ("Heat map" in html) == has_map
        assert not re.search(r' (x|y|cx|cy|d|width|height)="[^"]*(nan|inf)', html)


def test_a_report_that_passes():
    assert words_of(compare([1.0], [1.0])).startswith("|The item is close.")
    words = words_of(ModelReport([output("a", 0), output("b", 0)]))
    assert ("exactly equal" in words, "first failure" in words, "baseline" in words) == (True, False, False)


def test_every_failure_is_listed_up_to_the_limit(monkeypatch):
    for name, limit in (("MOST_WITH_DRAWINGS", 2), ("MOST_EXPANDABLE", 10), ("MOST_LISTED", 50)):
        monkeypatch.setattr(listing, name, limit)
    words = words_of(samples.deep_model(100, first_failure=60))
    assert all(re.search(rf"\|layers\.{at // 10}\.op{at % 10}(: |\|)values", words) for at in range(60, 100))
    assert "Only 50 are listed" in words
    assert words.count("|Absolute error|") == 2


def test_each_pass_has_its_first_failure():
    flagged = re.findall(r"first failure: \|([^|]*)", words_of(samples.model()))
    assert flagged == ["layers.3.attn", "(gradient).layers.1.mlp"]
