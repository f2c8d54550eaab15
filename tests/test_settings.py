import numpy as np
import pytest

import blockmatch as bm
from blockmatch.settings import resolve_settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "best"}, "method must be one of"),
        ({"preset": "slow"}, "preset must be one of"),
        ({"block": 3}, "block"),
        ({"block": 16.0}, "block"),
        ({"block": [8, 16]}, "single value"),
        ({"overlap": 9}, "overlap"),
        ({"radius": -1}, "radius"),
        ({"radius": "all"}, "radius"),
        ({"subpel": 3}, "subpel"),
        ({"refs": 17}, "refs"),
        ({"smoothness": float("nan")}, "smoothness"),
        ({"assist": "no"}, "assist"),
        ({"threads": 0}, "threads"),
        ({"cost": "sad"}, "needs the ssd cost"),
        ({"method": "exact", "cost": "satd", "block": 6}, "4 divides"),
        ({"method": "exact", "c": 2}, "does not apply"),
        ({"method": "srs2", "budget": 0.1}, "does not apply"),
        ({"c": 1.1, "budget": 0.005}, "dimensions"),
        ({"forecast": True, "direction": "next"}, "cannot be combined"),
        ({"raduis": 4}, "did you mean 'radius'"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(bm.SettingsError, match=message):
        resolve_settings(**settings)


def test_explicit_settings_override_a_preset():
    assert resolve_settings("best", subpel=2).subpel == 2
    assert resolve_settings("best", block=4).overlap == 2
    assert resolve_settings("best", block=16, overlap=0).overlap == 0


def test_numpy_numbers_become_plain():
    assert type(resolve_settings(block=np.int64(8)).block) is int


def test_the_baseline_keeps_the_geometry_and_drops_the_rest():
    settings = bm.Settings(block=8, overlap=2, radius=9, subpel=2, refs=3, smoothness=1, c=3, skip_still=True)
    assert settings.baseline() == bm.Settings(method="exact", block=8, overlap=2, radius=9, subpel=2, refs=3)


def test_published_parameters_give_the_published_plan():
    plan = bm.Settings(c=4, budget=0.005).srs_plan()
    assert (plan.dims, round(plan.fraction, 5), round(plan.theta, 6)) == (6, 0.00242, 0.182375)


def test_the_default_is_srs12_with_a_budget_and_a_promise():
    plan = bm.Settings().srs_plan()
    assert plan.stops_early
    assert plan.points(33**2) < 33**2 / 40
    assert plan.promised(129**2) >= 0.132
