import math

import pytest

from blockmatch.sweeping.rate_curves import bjontegaard

CURVE = [(bits, 30 + 2 * math.log2(bits)) for bits in (1, 2, 4, 8)]


def test_half_the_bits():
    halved = [(bits / 2, psnr) for bits, psnr in CURVE]
    assert bjontegaard(CURVE, halved) == pytest.approx({"bd_psnr": 2, "bd_rate": -0.5})
    assert bjontegaard(halved, CURVE) == pytest.approx({"bd_psnr": -2, "bd_rate": 1})


def test_beaten_and_perfect_runs_are_left_out():
    assert bjontegaard(CURVE, [*CURVE, (3, 31), (4, 33), (9, math.inf)]) == {"bd_psnr": 0, "bd_rate": 0}


def test_curves_that_do_not_overlap_have_no_difference():
    assert bjontegaard(CURVE, [(bits, psnr + 10) for bits, psnr in CURVE])["bd_rate"] is None
    assert bjontegaard(CURVE, [(2, 32), (2, 32)]) == {"bd_psnr": None, "bd_rate": None}
