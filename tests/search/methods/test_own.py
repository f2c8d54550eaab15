import functools
import json
import sys

import numpy as np
import pytest
from blockmatch_cli.main import main

import blockmatch as bm
from tests import naive
from tests.clips import moving_texture

FRAMES = moving_texture(4)


def constant(current, reference, settings, vector=(-3, 2)):
    return np.broadcast_to(vector, (*bm.Grid.of(settings, current.shape).shape, 2))


@pytest.mark.parametrize(
    "settings", [{}, {"cost": "satd", "overlap": 4}, {"subpel": 4}, {"radius": "full"}], ids=str
)
@pytest.mark.parametrize("vector", [(-3, 2), (60, -60), (0.4, 2.6)])
def test_costs_are_those_of_its_vectors(settings, vector):
    field = bm.estimate(FRAMES[1], FRAMES[0], method=functools.partial(constant, vector=vector), **settings)
    assert np.array_equal(field.costs, naive.costs_of(FRAMES[1], [FRAMES[0]], field))
    if "subpel" not in settings and vector[0] < 60:
        assert (field.vectors == np.rint(vector)).all()


def test_a_copy_of_exact_search_scores_as_exact_search_does():
    def copy(current, reference, settings):
        return bm.estimate(current, reference, method="full", radius=settings.radius).vectors

    options = {"radius": 6, "refs": 2, "subpel": 2}
    own, exact = (list(bm.predict(FRAMES, method=each, **options)) for each in (copy, "exact"))
    assert [step.mse for step in own] == [step.mse for step in exact]


def test_a_sweep_tells_functions_of_one_name_apart_and_never_reuses_their_results(tmp_path):
    vectors = [(0, 0), (-3, 2)]
    methods = [lambda *given, n=n: constant(*given, vectors[n]) for n in range(2)]
    still, right = bm.sweep(FRAMES, tmp_path, method=methods, radius=8).rows
    assert (still["setting"][-10:], right["setting"][-10:]) == ("<lambda>#1", "<lambda>#2")
    assert still["psnr"] == still["none_psnr"] < right["psnr"]
    vectors.reverse()
    assert bm.sweep(FRAMES, tmp_path, method=methods, radius=8).rows[0]["psnr"] == right["psnr"]


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (lambda: np.zeros((5, 7)), r"shape \(5, 7, 2\), not float64 of shape \(5, 7\)"),
        (lambda: None, "not None"),
        (lambda: np.full((5, 7, 2), np.nan), "NaN"),
        (lambda: np.full((5, 7, 2), 9), "beyond the radius of 8"),
        (lambda: 1 / 0, r"ZeroDivisionError at line \d+ of test_own.py: division by zero"),
    ],
)
def test_its_faults_name_it(result, cause):
    def faulty(current, reference, settings):
        return result()

    with pytest.raises(bm.MethodError, match=f":faulty .*{cause}"):
        bm.estimate(FRAMES[1], FRAMES[0], method=faulty, radius=8)


def test_the_command_imports_it_and_a_saved_file_does_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    np.save("clip.npy", FRAMES)
    (tmp_path / "my_search.py").write_text("def left(*_):\n    return [[(-3, 2)] * 7] * 5\n")
    assert main(["predict", "clip.npy", "--method", "my_search:left", "--json"]) == 0
    own, exact, _ = json.loads(capsys.readouterr().out)["results"]
    assert (own["method"], own["gap"]) == ("my_search:left", exact["psnr"] - own["psnr"])
    assert main(["sweep", "clip.npy", "-o", "study", "--method", "my_search:left,diamond"]) == 0
    assert main(["export", "clip.npy", "-o", "a.npz", "--method", "my_search:left"]) == 0
    assert main(["predict", "clip.npy", "--method", "my_search:right"]) == 2
    assert "my_search:right cannot be imported" in capsys.readouterr().err

    del sys.modules["my_search"]
    saved = bm.load("a.npz")
    assert len(list(saved.steps(FRAMES))) == 3
    with pytest.raises(bm.SettingsError, match="give the function itself"):
        bm.estimate(FRAMES[1], FRAMES[0], preset=saved.settings)
    assert "my_search" not in sys.modules
