import cv2
import numpy as np
import pytest

import blockmatch as bm
from benchmarks.particles import particle_pair, uniform

PAIR = particle_pair(uniform(3.37, -1.81), (96, 128))
PAIR[1, 64:, 96:] = 0
MASK = np.indices(PAIR[0].shape)[1] >= 32


def table_in(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def test_vectors_outliers_and_masked_blocks_survive_saving(tmp_path):
    (step,) = bm.predict(PAIR, preset="measure", mask=MASK)
    saved = bm.load(bm.export(PAIR, tmp_path / "m.npz", preset="measure", mask=MASK)[0])
    assert step.field.outliers.any()
    for name in ("vectors", "costs", "confidence", "masked", "outliers"):
        assert np.array_equal(getattr(saved[0], name), getattr(step.field, name))
    assert np.array_equal(np.isnan(np.load(saved.path)["vectors"][0, ..., 0]), step.field.masked)
    assert np.array_equal(next(saved.steps(PAIR)).predicted, step.predicted)


def test_nan_in_only_some_frames_survives_saving(tmp_path):
    frames = PAIR[[0, 1, 0]].astype(np.float32)
    frames[2, :32] = np.nan
    first, second = bm.load(bm.export(frames, tmp_path / "m.npz", preset="fast")[0])
    assert first.masked is None
    assert second.masked.sum() == 16


@pytest.mark.parametrize("settings", [{}, {"direction": "next"}, {"fixed_frame": 0}, {"fixed_frame": 1}])
def test_the_plain_csv_points_from_the_earlier_frame_to_the_later(tmp_path, settings):
    (path,) = bm.export(PAIR, tmp_path / "v.csv", format="csv", mask=MASK, **settings)
    table = table_in(path)
    assert table.dtype.names == ("frame", "reference", "x", "y", "dx", "dy", "confidence", "outlier")
    assert path.read_text().splitlines()[1][4:] == "15.5,15.5,,,0.000,0"
    assert np.array_equal(np.isnan(table["dx"]), table["x"] < 40)
    good = table[table["confidence"] > 0.9]
    assert len(good) > 15
    assert (np.median(good["dx"]), np.median(good["dy"])) == pytest.approx((3.37, -1.81), abs=0.02)
    assert table["outlier"].any()


def test_ffmpeg_csv_keeps_continuous_vectors_and_drops_masked_blocks(tmp_path):
    table = table_in(bm.export(PAIR, tmp_path / "v.csv", preset="measure", mask=MASK)[0])
    assert len(table) == 6 * 6
    assert np.median(table["motion_x"] / table["motion_scale"]) == pytest.approx(-3.37, abs=0.02)


def test_flow_files_mark_masked_pixels_unknown(tmp_path):
    flo, kitti = (str(bm.export(PAIR, tmp_path / name, mask=MASK)[0]) for name in ("f.flo", "f.png"))
    assert np.array_equal(cv2.readOpticalFlow(flo)[..., 0] < 1e9, MASK)
    assert np.array_equal(cv2.imread(kitti, cv2.IMREAD_UNCHANGED)[..., 0], MASK)
