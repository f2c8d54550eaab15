import json
import math

import numpy as np
import pytest
from blockmatch_cli.main import main
from scipy.ndimage import rotate

import blockmatch as bm
from blockmatch.sweeping.rate_curves import bjontegaard
from tests.clips import moving_texture, texture, write_clip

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


def test_a_sweep_over_rate_draws_and_compares_its_curves(tmp_path):
    clip = [rotate(texture(96, 128), angle, reshape=False, mode="nearest") for angle in (0, 5)]
    options = {"method": "predictive", "block": 32, "min_block": [8, 16], "rate": [0, 100, 3000, 50_000]}
    result = bm.sweep(np.stack(clip), tmp_path, **options)
    curves = [
        [(row["vector_bits_per_pixel"], row["psnr"]) for row in result.rows if row["min_block"] == size]
        for size in (8, 16)
    ]
    expected = {"setting": "predictive min_block=16", "anchor": "predictive min_block=8"} | bjontegaard(
        *curves
    )
    assert json.loads((tmp_path / "results.json").read_text())["bjontegaard"] == [expected]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "PSNR against bits" in page and f"<td>{expected['bd_psnr']:.2f}</td>" in page


def test_predict_and_sweep_score_the_chroma_on_request(tmp_path, capsys):
    colours = np.stack([moving_texture(3, seed=seed) for seed in range(3)], axis=-1)
    path, options = write_clip(tmp_path / "colour.mkv", colours), {"method": "predictive", "rate": 5}
    errors = [
        [
            np.mean((a.astype(int) - b) ** 2)
            for a, b in zip(step.source.planes(), step.predicted_planes(), strict=True)
        ]
        for step in bm.predict(path, **options)
    ]
    expected = pytest.approx((10 * np.log10(255**2 / np.mean(errors, axis=0))).tolist())
    assert main(["predict", str(path), "--method", "predictive", "--rate", "5", "--yuv", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)["results"][0]
    (plain,), (row,) = (bm.sweep(path, tmp_path / "sweep", yuv=yuv, **options).rows for yuv in (False, True))
    for found in (summary, row):
        assert [found["psnr"], found["u_psnr"], found["v_psnr"]] == expected
    assert plain["u_psnr"] is bm.sweep(colours[..., 0], yuv=True, **options).rows[0]["u_psnr"] is None
