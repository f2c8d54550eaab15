from math import inf

import numpy as np
import pytest

from blockmatch.report.wording import advice_of, shared_settings, subject_of
from blockmatch.settings import Settings
from blockmatch.stream.totals import SCORE_RECORD
from blockmatch.sweeping.close_up import FURTHEST, LOWEST, CloseUp
from blockmatch.sweeping.effects import effects
from tests.sweeping.outcomes import findings_of


def picked(findings):
    return [(pick.outcome.entry.label, pick.tolerances, pick.is_best_srs12) for pick in findings.picks]


def test_one_answer_comes_from_the_front_across_baselines():
    figures = {
        "exact block=8": (36.0, 9), "srs12 block=8": (35.95, 10), "diamond block=8": (35.2, 1),
        "exact block=16": (35.92, 3), "srs12 block=16": (35.88, 4), "diamond block=16": (35.2, 2),
    }  # fmt: skip
    findings = findings_of({"a": figures.get}, method="exact,srs12,diamond", block="8,16", radius=8)
    assert picked(findings) == [
        ("exact block=16", [0.1, 0.5], False),
        ("diamond block=8", [1], False),
        ("srs12 block=16", [], True),
    ]
    assert [each.entry.label for each in findings.front()] == [
        "diamond block=8",
        "exact block=16",
        "exact block=8",
    ]
    assert "0.08 dB below exact block=8, at 3.0x its speed" in advice_of(findings)[0].verdict
    assert shared_settings(findings) == "radius 8, cost ssd"


def test_the_best_is_not_compared_with_itself():
    findings = findings_of({"a": {"exact": (30, 2), "diamond": (20, 1)}.get}, method="diamond")
    (advice,) = advice_of(findings)
    assert advice.verdict == "30.00 dB in 2.00 ms per frame. No setting has a higher PSNR."


def test_a_pick_must_be_near_on_every_clip():
    a = {"exact": (30, 9), "diamond": (29.3, 1), "umh": (29.6, 2)}
    b = {"exact": (40, 9), "diamond": (40, 1), "umh": (39.6, 2)}
    findings = findings_of({"a": a.get, "b": b.get}, method="diamond,umh")
    assert picked(findings) == [("exact", [0.1], False), ("umh", [0.5], False), ("diamond", [1], False)]
    assert [each.row["loss"] for each in findings.outcomes] == pytest.approx([0, 0.7, 0.4])
    assert "lose more on some clip" in advice_of(findings)[1].verdict


def test_a_perfect_clip_leaves_every_mean_but_counts_as_a_worst_case():
    real, shifted = {"exact": (30, 4), "diamond": (29.95, 2)}, {"exact": (inf, 100), "diamond": (25, 50)}
    findings = findings_of({"a": real.get, "b": real.get, "shifted": shifted.get}, method="diamond")
    assert [(each.row["psnr"], each.row["ms_per_frame"]) for each in findings.outcomes] == [*real.values()]
    assert picked(findings) == [("exact", [0.1, 0.5, 1], False)]
    assert subject_of(findings).startswith("Means over 2 of 3 clips")
    assert subject_of(findings).endswith(": shifted")


def test_one_perfect_clip_does_not_make_a_search_the_best():
    still, shifted = {"exact": (inf, 4), "diamond": (inf, 2)}, {"exact": (inf, 4), "diamond": (25, 2)}
    findings = findings_of({"still": still.get, "shifted": shifted.get}, method="diamond")
    assert [each.row["psnr"] for each in findings.outcomes] == pytest.approx([inf, 28.01], abs=0.01)
    assert picked(findings) == [("exact", [0.1, 0.5, 1], False)]


def test_effects_lead_with_the_runs_nearest_the_defaults():
    def figures(label):
        loss = ("c_prime=4" in label) * (3 if "assist=off" in label else 0.25) + ("assist=off" in label)
        return (26 if label == "diamond" else 30 - loss), 1

    findings = findings_of({"a": figures}, method="diamond,srs12", c_prime="4,1", assist="off,on")
    method, assist, c_prime = effects(findings)
    assert [each.entry.label for each in method.lines[0].outcomes] == ["diamond", "srs12 c_prime=1 assist=on"]
    assert [(line.others, line.psnr_span) for line in c_prime.lines] == [
        ("srs12 assist=on", 0.25),
        ("srs12 assist=off", 3),
    ]
    assert (c_prime.values, assist.lines[0].psnr_span) == ([1, 4], 1)


def test_a_long_curve_keeps_its_worst_frames():
    exact = np.zeros(5000, SCORE_RECORD)
    exact["frame"], exact["bit_depth"], exact["still_mse"] = np.arange(1, 5001), 8, 900
    exact["mse"] = np.random.default_rng(0).uniform(10, 11, 5000)
    exact["mse"][1233] = 650.25
    own = exact.copy()
    own["mse"][4320] *= 10
    run, baseline = Settings(), Settings().baseline()
    close_up = CloseUp({baseline: baseline, run: baseline}, {run: own, baseline: exact}.get)
    assert len(close_up.curves[run]) <= 800
    assert dict(close_up.curves[run])[1234] == pytest.approx(20)
    assert (close_up.rankings[LOWEST].settings, close_up.rankings[LOWEST].frames[0].frame) == (baseline, 1234)
    settings, (furthest,) = close_up.rankings[FURTHEST]
    assert (settings, furthest.frame, furthest.gap) == (run, 4321, pytest.approx(10))
