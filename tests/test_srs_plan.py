import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

from blockmatch.errors import SettingsError
from blockmatch.kernels.pruned.srs_rule import projected_limit
from blockmatch.srs_plan import PUBLISHED_PROBABILITY, _cdf, _quantile, plan_srs

DIMS = st.integers(1, 12) | st.integers(1, 4096)
RULE_B = {"probability": PUBLISHED_PROBABILITY}


@pytest.mark.parametrize(
    ("settings", "dims", "fraction", "threshold"),
    [
        ({}, 6, 0.00241816, 0.180934),
        ({"budget": 0.05}, 3, 0.0439790, 0.265006),
        ({"budget": 0.01}, 5, 0.00627296, 0.196518),
        ({"budget": 0.001}, 7, 0.000939683, 0.170396),
        ({"c": 3}, 8, 0.00310448, 0.166955),
        ({"c": 2, "budget": 0.05}, 8, 0.0497295, 0.182441),
        ({"c": 2}, 15, 0.00488871, 0.151042),
        ({"c": 1.5}, 38, 0.00463039, 0.141083),
        ({"c": 1.2}, 164, 0.00498617, 0.136576),
        (RULE_B, 5, 0.00445850, 0.336889),
        ({**RULE_B, "budget": 0.05}, 3, 0.0382702, 0.408926),
        ({**RULE_B, "budget": 0.001}, 7, 0.000543512, 0.299202),
        ({**RULE_B, "c": 3}, 7, 0.00372885, 0.306144),
        ({**RULE_B, "c": 2, "budget": 0.05}, 7, 0.0493571, 0.329740),
        ({**RULE_B, "c": 2}, 13, 0.00440815, 0.270885),
        ({**RULE_B, "c": 1.5}, 30, 0.00454242, 0.245003),
        ({**RULE_B, "c": 1.2}, 119, 0.00488231, 0.226689),
        ({"dims": 6}, 6, 0.00154974, 0.315556),
        ({"dims": 8}, 8, 0.000192035, 0.286207),
        ({"probability": 0.9}, 11, 0.00283333, 0.954891),
        ({"probability": 0.9, "c": 2, "budget": 0.01}, 31, 0.00874495, 0.946594),
    ],
)
def test_golden_values(settings, dims, fraction, threshold):
    plan = plan_srs("srs12", **settings)
    assert plan.dims == dims
    assert plan.fraction == pytest.approx(fraction, rel=1e-5)
    assert plan.threshold == pytest.approx(threshold, abs=5e-6)
    assert plan.promised(10**9) == pytest.approx(settings.get("probability", PUBLISHED_PROBABILITY), abs=1e-5)


def test_variants():
    assert plan_srs("srs12").theta == pytest.approx(0.182375, abs=1e-6)
    assert plan_srs("srs12", c_prime=2).theta == pytest.approx(4 * 0.182375, abs=1e-5)
    assert not plan_srs("srs1").stops_early
    unlimited = plan_srs("srs2", c=1, probability=0.9)
    assert unlimited.points(500) == 500
    assert unlimited.promised(500) == pytest.approx(0.9)
    assert "the best one with probability 90%" in unlimited.guarantee(500)


def test_budget_rounds_up():
    assert [plan_srs("srs12").points(n) for n in (1, 225, 1089, 10_000)] == [1, 1, 3, 25]


def test_too_few_points_weaken_the_promise():
    assert 0 < plan_srs("srs12", max_points=4).promised(10_000) < PUBLISHED_PROBABILITY
    starved = plan_srs("srs12", max_points=1)
    assert starved.promised(10**6) == 0
    assert "nothing" in starved.guarantee(10**6)


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("srs3", {}),
        ("srs12", {"c": 1}),
        ("srs12", {"c": 1.001}),
        ("srs12", {"c": math.nan}),
        ("srs12", {"c": "4"}),
        ("srs12", {"c_prime": 5}),
        ("srs12", {"budget": 0}),
        ("srs12", {"probability": 1}),
        ("srs12", {"dims": 2.5}),
        ("srs12", {"dims": 2, "c": 1.1, "probability": 0.9}),
        ("srs12", {"dims": 3, "budget": 0.001}),
        ("srs12", {"max_points": 0}),
        ("srs1", {"c_prime": 2}),
        ("srs2", {"budget": 0.1}),
        ("srs2", {"max_points": 10}),
    ],
)
def test_refusals(variant, settings):
    with pytest.raises(SettingsError):
        plan_srs(variant, **settings)


def test_stopping_rule():
    assert projected_limit(0.25, 64) == 16
    assert projected_limit(-1.0, 64) == math.inf
    assert projected_limit(0.25, 0) < 0
    assert projected_limit(-1.0, 0) < 0


@given(DIMS, st.floats(0, 3) | st.floats(0, 200))
def test_the_cdf_is_scipys(dims, ratio):
    assert _cdf(dims, ratio * dims) == pytest.approx(chi2.cdf(ratio * dims, dims), rel=1e-10, abs=1e-150)


@given(DIMS, st.floats(1e-12, 1 - 1e-6))
def test_the_quantile_is_scipys(dims, p):
    assert _quantile(dims, p) == pytest.approx(chi2.ppf(p, dims), rel=1e-7)


@pytest.mark.parametrize("dims", [1, 6, 4096])
def test_the_ends_of_the_distribution(dims):
    assert (_cdf(dims, 0), _cdf(dims, math.inf), _quantile(dims, 0), _quantile(dims, 1)) == (
        0,
        1,
        0,
        math.inf,
    )
    assert _cdf(dims, _quantile(dims, 1 - 1e-16)) == pytest.approx(1, abs=1e-10)
