import json

import numpy as np
import pytest
from blockmatch_cli.main import main

import blockmatch as bm
from tests import naive
from tests.clips import texture

SCENE = np.kron(texture(200, 400, seed=1) // 2, np.ones((4, 4), np.uint8)) + texture(800, 1600) // 2


def panned(dx, dy):
    """A frame and its reference, in which its blocks lie (dx, dy) away."""
    return SCENE[200:560, 400:1040], SCENE[200 - dy : 560 - dy, 400 - dx : 1040 - dx]


@pytest.mark.parametrize(
    "settings", [{}, {"method": "exact"}, {"preset": "fast"}, {"preset": "best"}], ids=str
)
@pytest.mark.parametrize("shift", [(90, 0), (-141, 37), (250, -10), (11, 133)], ids=str)
def test_no_motion_is_out_of_reach(settings, shift):
    field = bm.estimate(*panned(*shift), **settings)
    in_view = (1 - abs(shift[0]) / 640) * (1 - abs(shift[1]) / 360)
    assert (field.vectors == shift).all(axis=-1).mean() > 0.85 * in_view


@pytest.mark.parametrize(
    "other", [{"method": "exact"}, {"preset": "published"}, {"skip_still": True}], ids=str
)
@pytest.mark.parametrize(("shift", "radii"), [((5, 3), (64, 64)), ((100, 0), (100, 192))], ids=str)
def test_the_window_is_shared_and_as_wide_as_the_motion_needs(other, shift, radii):
    radius = bm.estimate(*panned(*shift)).radius
    assert radii[0] <= radius <= radii[1]
    assert bm.estimate(*panned(*shift), **other).radius == radius


@pytest.mark.parametrize("cost", ["ssd", "sad"])
def test_exact_is_the_optimum_of_the_window_that_it_reports(cost):
    current, reference = (frame[:96] for frame in panned(100, 0))
    field = bm.estimate(current, reference, method="exact", cost=cost)
    plain = bm.estimate(current, reference, method="full", cost=cost, radius=field.radius)
    assert np.array_equal(field.vectors, plain.vectors)
    assert np.array_equal(field.costs, naive.costs_of(current, [reference], field))


def test_a_cut_does_not_widen_the_window():
    ramp = np.linspace(0, 150, 640).astype(np.uint8)  # far matches of the right brightness abound
    assert bm.estimate(texture(360, 640, 1) // 3 + ramp, texture(360, 640, 2) // 3 + ramp[::-1]).radius == 64


def test_a_number_is_a_hard_limit_and_the_command_says_when_it_holds_motion_back(tmp_path, capsys):
    assert np.abs(bm.estimate(*panned(100, 0), radius=70).vectors).max() <= 70
    for shift, options, frames in [(100, "--radius 64", [1]), (100, "", []), (20, "--radius 64", [])]:
        np.save(tmp_path / "pan.npy", panned(shift, 0)[::-1])
        assert main(["predict", str(tmp_path / "pan.npy"), "--json", *options.split()]) == 0
        assert json.loads(capsys.readouterr().out)["held_back_frames"] == frames
        assert main(["predict", str(tmp_path / "pan.npy"), *options.split()]) == 0
        assert ("presses against the radius of 64" in capsys.readouterr().out) == bool(frames)
