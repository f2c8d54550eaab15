import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockmatch.report.charts import Chart, Point, Scale, Series, colour


def texts(scale, length=200):
    return [text for _, text in scale.ticks(length)]


def test_axes_of_short_and_still_clips():
    assert texts(Scale("", [1], is_whole=True)) == ["1"]
    assert texts(Scale("", [0, 1], is_whole=True), 1000) == ["0", "1"]
    assert texts(Scale("", [math.inf])) == ["∞"]
    assert texts(Scale("", [30, 32, math.inf]), 100) == ["30", "31", "32", "∞"]
    assert texts(Scale("", [0, 1, 100], is_log=True), 100) == ["0", "1", "10", "100"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 1e6), min_size=1, max_size=3), st.booleans(), st.integers(60, 700))
def test_an_axis_can_be_read(values, is_log, length):
    scale = Scale("", values, is_log=is_log)
    ticks = scale.ticks(length)
    assert 2 <= len({text for _, text in ticks}) == len(ticks) <= max(11, length / 32)
    assert all(-1e-9 <= scale.share(value) <= 1 + 1e-9 for value in [*values, *dict(ticks)])
    assert [float(text.replace(",", "")) for _, text in ticks] == pytest.approx([*dict(ticks)], rel=1e-7)


def test_no_colour_repeats():
    assert len({colour(number) for number in range(100)}) == 100


def test_crowded_labels_stay_apart_and_all_are_spelt_out():
    names = [f"srs12 c_prime={number}" for number in range(9)]
    points = [Point(1 + n / 50, 30 + n / 50, "tip", label=name) for n, name in enumerate(names)]
    whole = Chart("", Scale("", [0, 2]), Scale("", [28, 31]), [Series(points, "red")])
    for chart in whole.layouts():
        labels = chart.labels()
        for a, b in itertools.combinations(labels, 2):
            assert abs(a.x - b.x) > (a.width + b.width) / 2 - 2 or abs(a.y - b.y) > 11
        key = dict(text.words.split(" ", 1) for _, text in chart.legend)
        assert [key.get(each.words, each.words) for each in labels] == names
