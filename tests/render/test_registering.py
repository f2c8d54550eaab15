import csv

import numpy as np
import pytest
import tifffile
from blockmatch_cli.main import main
from scipy import ndimage
from skimage import data

import blockmatch as bm
from tests.scenes import cells, photons, view

TISSUE = data.immunohistochemistry()[..., 2] * 40.0
SHIFTS = np.arange(6) * (1.7 - 0.9j)
INNER = np.s_[..., 30:-30, 30:-30]


def drifting(degrees=0, zoom=1):
    return np.uint16(
        [view(TISSUE, shift, degrees * index, zoom**index, 192) for index, shift in enumerate(SHIFTS)]
    )


def shifts_of(video):
    return np.array([complex(each.dx, each.dy) for each in video.drift])


def mismatch(frames):
    frames = np.stack(list(frames))[INNER].astype(float)
    return (frames - frames[0]).std() / frames[0].std()


@pytest.mark.parametrize("fixed", [0, 4])
def test_the_drift_is_reported_and_gone(fixed):
    stack = photons(drifting() / 40 * 0.85 ** np.arange(6)[:, None, None])
    video = bm.register(stack, fixed_frame=fixed)
    registered = np.stack(list(video))
    assert shifts_of(video) == pytest.approx(SHIFTS - SHIFTS[fixed], abs=0.08)
    assert (registered[fixed] == stack[fixed]).all()
    assert registered[INNER].mean(axis=(1, 2)) / registered[0][INNER].mean() == pytest.approx(
        0.85 ** np.arange(6), rel=0.01
    )
    for step in bm.predict(registered, preset="fast", fixed_frame=fixed):
        assert np.hypot(step.camera.dx, step.camera.dy) < 0.1


def test_each_model_undoes_its_own_motion_and_no_more():
    turning, growing = drifting(degrees=2), drifting(degrees=2, zoom=1.02)
    assert mismatch(bm.register(turning, model="rigid")) < 0.05 < 0.2 < mismatch(bm.register(turning))
    assert (
        mismatch(bm.register(growing, model="similarity"))
        < 0.05
        < 0.2
        < mismatch(bm.register(growing, model="rigid"))
    )
    assert mismatch(bm.register(growing, model="local")) < 0.05


def test_local_motion():
    ys, xs = np.indices((192, 192))
    bent = ndimage.map_coordinates(TISSUE, [ys + 160 + 2.5 * np.sin(xs / 30), xs + 164 + 2 * np.cos(ys / 25)])
    frames = np.uint16([TISSUE[160:352, 160:352], bent])
    assert (
        mismatch(bm.register(frames, model="local"))
        < 0.05
        < 0.15
        < mismatch(bm.register(frames, model="similarity"))
    )


def test_a_mean_suits_noisy_frames():
    shifts = np.cumsum([0, *np.random.default_rng(0).normal(0, 1, (19, 2)) @ (1, 1j)])
    stack = photons([0.4 + 1.5 * cells(shift) for shift in shifts])
    single, mean = (bm.register(stack, template=template) for template in ("frame", "mean"))
    assert len(list(single)) == len(list(mean)) == 20
    errors = shifts_of(mean) - shifts
    assert errors[1:].std() < 0.85 * np.nanstd((shifts_of(single) - shifts)[1:])
    assert abs(errors).max() < 0.5


def test_a_frame_that_cannot_be_measured_moves_with_the_last():
    stack = drifting()
    stack[3] = 100
    stack[3, 90, 90] = 110
    video = bm.register(stack)
    assert np.argwhere(list(video)[3] > 105).tolist() == [[92, 87]]
    assert np.isnan(shifts_of(video)).tolist() == [False] * 3 + [True] + [False] * 2
    assert "on 1 of 6 frames" in video.summary[1]


def test_floats_keep_their_units_and_nan_moves_along():
    stack = (drifting() / 7 - 300).astype(np.float32)
    stack[5, 100:110, 100:110] = np.nan
    video = bm.register(stack)
    registered = np.stack(list(video))
    assert registered.dtype == np.float32
    assert np.argwhere(np.isnan(registered[5])).mean(axis=0) == pytest.approx((109, 96), abs=0.6)
    assert np.nanmean(abs(registered[5] - stack[0])[INNER]) < 0.04 * stack[0].std()
    *_, last = video.frames()
    assert (last.mask[50, 50], last.mask[50, -3]) == (True, False)


@pytest.mark.parametrize("options", [{}, {"template": "mean"}, {"model": "local"}], ids=str)
def test_threads_and_pipes_change_nothing(options):
    stack = photons(drifting() / 100)
    first, second = (
        bm.register(stack, 2, threads=1, **options),
        bm.register(iter(stack), 2, threads=3, **options),
    )
    assert (np.stack(list(first)) == np.stack(list(second))).all()


@pytest.mark.parametrize("shape", [(1, 40, 40), (3, 1, 1), (3, 64, 64)])
@pytest.mark.parametrize("template", ["frame", "mean"])
def test_noise_comes_back_as_it_was(shape, template):
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert (np.stack(list(bm.register(frames, model="local", template=template))) == frames).all()


@pytest.mark.parametrize(
    "options", [{"model": "affine"}, {"template": "median"}, {"fixed_frame": -1}], ids=str
)
def test_wrong_settings(options):
    with pytest.raises(bm.SettingsError):
        bm.register(drifting(), **options)


def test_the_command_moves_every_channel_and_writes_the_drift(tmp_path):
    source, output, table = (tmp_path / name for name in ("in.tif", "out.tif", "drift.csv"))
    stack = np.stack([20_000 - drifting(), drifting()], axis=1)
    tifffile.imwrite(source, stack, imagej=True, metadata={"axes": "TCYX", "finterval": 5})
    arguments = ["register", str(source), "-o", str(output), "--channel", "1", "--csv", str(table)]
    assert main([*arguments, "--fixed-frame", "9"]) != 0
    assert list(tmp_path.iterdir()) == [source]
    assert main(arguments) == 0
    assert max(map(mismatch, tifffile.imread(output).swapaxes(0, 1))) < 0.05
    *_, last = csv.DictReader(table.read_text().splitlines())
    assert [float(last[name]) for name in ("frame", "time", "dx", "dy")] == pytest.approx(
        [5, 25, 8.5, -4.5], abs=0.03
    )
