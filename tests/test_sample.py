import json
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from blockmatch.io.clip import open_clip

SAMPLES = Path(__file__).parents[1] / "samples"
TRUTH = json.loads((SAMPLES / "sample_motion.json").read_text())
NUDGES = [(0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)]


@pytest.fixture(scope="module")
def lumas():
    with open_clip(SAMPLES / "sample.mp4") as clip:
        return [frame.luma.astype(float) for frame in clip]


def assert_best_match(current, previous, points, places):
    """The pixels at `points` match those at `places`, and better than a tenth of a pixel away."""

    def error(nudge):
        x, y = places + np.array(nudge)[:, None]
        return np.mean((map_coordinates(previous, [y, x]) - current[points[1], points[0]]) ** 2)

    assert error((0, 0)) < min(4, *map(error, NUDGES))


def test_the_clip_is_small_and_as_described(lumas):
    assert (SAMPLES / "sample.mp4").stat().st_size < 1_000_000
    assert len(lumas) == len(TRUTH["frames"]) == 48
    assert lumas[0].shape == (TRUTH["height"], TRUTH["width"])


def test_the_camera_matrices_match_the_pixels(lumas):
    grid = np.mgrid[12:628:5, 12:348:5].reshape(2, -1)
    moving = [truth for truth in TRUTH["frames"] if truth["camera"]]
    assert len(moving) == 46
    for truth in moving[::3]:
        points = grid
        if truth["object"]:
            left, top, size, _ = truth["object"]["box"]
            centre = np.array([[left], [top]]) + size / 2
            points = grid[:, np.abs(grid - centre).max(axis=0) > size / 2 + 16]
        matrix, index = np.array(truth["camera"]), truth["index"]
        assert_best_match(lumas[index], lumas[index - 1], points, matrix[:, :2] @ points + matrix[:, 2:])


def test_the_object_matches_the_pixels(lumas):
    for truth in TRUTH["frames"][1 : TRUTH["cuts"][0] : 4]:
        left, top, size, _ = truth["object"]["box"]
        points = np.mgrid[left + 26 : left + size - 26, top + 26 : top + size - 26].reshape(2, -1)
        places = points + np.array(truth["object"]["vector"])[:, None]
        assert_best_match(lumas[truth["index"]], lumas[truth["index"] - 1], points, places)


def test_the_cut_is_the_only_large_change(lumas):
    changes = np.abs(np.diff(lumas, axis=0)).mean(axis=(1, 2))
    assert list(np.flatnonzero(changes > 25) + 1) == TRUTH["cuts"]
    assert [truth["index"] for truth in TRUTH["frames"] if truth["cut"]] == TRUTH["cuts"]
