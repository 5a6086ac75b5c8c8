import re

import pytest

from osdc.capacity.reports import page
from osdc.capacity.reports.report import Bars, Lines, Report

ODD = "</svg><script>$x & {{ y }}"


def written(tmp_path, chart):
    page.write(Report("title", {}, charts=[chart]), tmp_path / "page.html")
    return (tmp_path / "page.html").read_text()


def test_labels_and_legends_stay_text(tmp_path):
    text = written(tmp_path, Bars("t", "unit", [ODD], {ODD: [1], "other": [2]}))
    assert "<script" not in text
    assert re.search(r"<text[^>]*>&lt;/svg&gt;&lt;script&gt;\$x &amp; {{ y }}</text>", text)
    assert "&lt;script&gt;$x &amp; {{ y }}</span>" in text


@pytest.mark.parametrize(
    "chart",
    [
        Bars("t", "unit", [], {"a": []}),
        Bars("t", "unit", ["x"], {"a": [0]}),
        Lines("t", "x", "y", {"a": ([], [])}),
        Lines("t", "x", "y", {"a": ([0], [0])}, area="a"),
        Lines("t", "x", "y", {"a": ([0, 1], [0, 0])}),
    ],
)
def test_a_chart_of_nothing_is_drawn_and_always_the_same(tmp_path, chart):
    text = written(tmp_path, chart)
    assert "<svg" in text
    assert text == written(tmp_path, chart)
