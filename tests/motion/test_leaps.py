import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import blockmatch as bm
from blockmatch.kernels.flow import spots
from blockmatch.motion.flow import empty_views, inner_plane
from tests.clips import write_clip
from tests.scenes import ball, flight, noisy, scene


@pytest.mark.parametrize("pan", [(0, 0), (1.5, -1)])
@pytest.mark.parametrize(("size", "step"), [(8, (14, 3)), (14, (-20, 12)), (24, (35, 0))])
def test_a_ball_flies_and_leaves_no_ghosts(size, step, pan):
    frames = flight(size, step, pan)
    errors = abs(list(bm.interpolate(noisy(frames[::2], 1)))[1] - frames[1].astype(int))
    assert errors[ball(90 + step[0], 80 + step[1], size - 4)].max() < 10
    assert errors[~ball(90 + step[0], 80 + step[1], size + 4)].max() < 25


@pytest.mark.parametrize("kind", ["rgb", "yuv420p10le"])
def test_its_colour_goes_with_it_at_every_phase(tmp_path, kind):
    lumas = flight(14, (12, 6), count=5)
    if kind == "rgb":
        truths = [(luma, luma // 2, 255 - luma) for luma in lumas]
        made = np.moveaxis(list(bm.interpolate([np.dstack(each) for each in truths[::4]], 4)), 3, 1)
    else:
        truths = [(luma, luma[::2, ::2] // 2, 255 - luma[::2, ::2]) for luma in lumas]
        deep = [tuple(plane * np.uint16(4) for plane in each) for each in truths[::4]]
        video = bm.interpolate(write_clip(tmp_path / "a.mkv", deep, pixel_format=kind), 4)
        made = [[plane / 4 for plane in frame.planes()] for frame in video.frames()]
    for number, (planes, truth) in enumerate(zip(made, truths, strict=True)):
        is_edge = ball(90 + 12 * number, 80 + 6 * number, 20) ^ ball(90 + 12 * number, 80 + 6 * number, 8)
        for plane, real in zip(planes, truth, strict=True):
            step = len(lumas[0]) // len(plane)
            assert abs(plane - real.astype(int))[~is_edge[::step, ::step]].max() < 15


def test_unlike_things_that_come_and_go_only_fade():
    frames = scene(2) // 4 + 100
    frames[0][ball(90, 80, 14)], frames[1][ball(140, 80, 14)] = 250, 10
    made = list(bm.interpolate(frames))[1]
    assert abs(made - frames[0].astype(int))[ball(115, 80, 20)].max() < 10


@given(st.integers(16, 70), st.integers(16, 70), st.integers(0, 9999))
def test_things_at_the_edges_stay_in_bounds(height, width, seed):
    rng = np.random.default_rng(seed)
    frames = scene(2, rng.integers(-6, 7, 2))[:, :height, :width] // 4
    for frame in frames:
        frame[ball(rng.integers(width), rng.integers(height), 9)[:height, :width]] = 230
    assert np.shape(list(bm.interpolate(frames, 3))) == (4, height, width)


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 0.2), st.integers(0, 999))
def test_lone_spots_equal_their_definition(height, width, share, seed):
    rng, rim, expected = np.random.default_rng(seed), spots.RIM, []
    errors = rng.random((height, width), np.float32) * np.where(rng.random((height, width)) < share, 4000, 20)
    for top, start in np.argwhere(errors > spots.EDGE).tolist():
        group, before = np.array([(top, start)]), None
        while before is None or len(group) > len(before):
            places, before = np.argwhere(errors > spots.EDGE), group
            group = places[((places >= group.min(0) - 1) & (places <= group.max(0) + 1)).all(axis=1)]
        (_, left), (bottom, right) = group.min(0), group.max(0) + 1
        fits = min(top, left, height - bottom, width - right) >= rim and np.ptp(group, 0).max() < spots.WIDEST
        if fits and group[0].tolist() == [top, start]:
            box = errors[top:bottom, left:right]
            around = errors[top - rim : bottom + rim, left - rim : right + rim].sum() - box.sum()
            if box.max() > spots.PEAK and around < spots.QUIET * box.sum():
                expected.append((pytest.approx(box.sum()), left, top, right, bottom))
    assert spots.lone_spots(errors, 1.0) == expected


@given(st.integers(1, 40), st.integers(1, 70), st.integers(0, 999))
def test_the_ground_is_the_median_of_medians(height, width, seed):
    shape, flow, ground, _, _ = empty_views(height, width)
    flow[:] = np.random.default_rng(seed).normal(size=len(flow))
    spots.smooth_ground(shape, flow, ground)
    cells = inner_plane(shape, flow)[:: spots.CELL, :: spots.CELL]
    for size in (1, 5), (5, 1):
        cells = ndimage.median_filter(cells, size, mode="nearest")
    expected = cells.repeat(spots.CELL, 0).repeat(spots.CELL, 1)[:height, :width]
    assert np.array_equal(inner_plane(shape, ground), expected)
