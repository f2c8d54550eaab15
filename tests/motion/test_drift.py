"""Camera motion on hard pictures: right, or plainly unknown."""

import csv
import json

import cv2
import numpy as np
import pytest
from blockmatch_cli.main import main
from scipy import ndimage
from skimage import data

import blockmatch as bm
from blockmatch.motion.aligning.detail import Detail
from blockmatch.motion.aligning.lighting import lights_under
from blockmatch.motion.camera import measure_camera
from tests.scenes import as_bytes, cells, noisy, photons, scene, view

PHOTO, TISSUE = data.camera(), data.immunohistochemistry()[..., 2]
SHIFT = 4.6 - 2.3j
YS, XS = np.indices((256, 256))
RADIUS = np.hypot(XS - 127.5, YS - 127.5) / 128
RNG = np.random.default_rng


def camera_of(frames, **options):
    return next(bm.predict(frames, preset="fast", **options)).camera


def error_of(frames, shift=SHIFT, **options):
    camera = camera_of(frames, **options)
    return abs(complex(camera.dx, camera.dy) - shift)


@pytest.mark.parametrize("level", [200, 10])
def test_a_fading_stack(level):
    picture = TISSUE * (level / TISSUE.mean())
    stack = photons([view(picture, index * SHIFT / 3, side=416) * 0.85**index for index in range(6)]) + 100
    cameras = [step.camera for step in bm.predict(stack, preset="fast", fixed_frame=0)]
    errors = [abs(complex(each.dx, each.dy) - index * SHIFT / 3) for index, each in enumerate(cameras, 1)]
    assert np.mean(errors) < 0.05


SPOILERS = {
    "vignetting": lambda spots: (1 - 0.35 * RADIUS**2) * (8000 + 400 * spots),
    "field stop": lambda spots: ndimage.gaussian_filter(1.0 * (RADIUS < 0.95), 8) * (8000 + 600 * spots),
    "sensor pattern": lambda spots: 2000 + 1500 * spots + RNG(1).normal(0, 200, spots.shape),
    "column offsets": lambda spots: 2000 + 1500 * spots + RNG(1).normal(0, 200, 256),
    "hot pixels": lambda spots: 60 + 60 * spots + 3000 * (RNG(1).random(spots.shape) < 0.002),
    "few photons": lambda spots: 0.5 + 3 * spots,
}


@pytest.mark.parametrize("name", SPOILERS)
def test_faint_cells_drift_under_what_stays_put(name):
    assert error_of(photons([SPOILERS[name](cells(shift)) for shift in (0j, SHIFT)])) < 0.35


OVAL = np.hypot((XS - 140) / 128, (YS - 120) / 105)
LIGHTS = {
    "steep": np.exp(-2.5 * OVAL**2),
    "cone": 1 - 0.5 * OVAL,
    "sharp rim": 0.05 + 0.95 / (1 + np.exp((OVAL - 0.9) * 100)),
    "square": np.cos((XS - 128) / 110) * np.cos((YS - 128) / 110),
}


@pytest.mark.parametrize("name", LIGHTS)
@pytest.mark.parametrize("dims_the_cells", [False, True])
def test_very_faint_cells_under_any_vignetting(name, dims_the_cells):
    light, spots = LIGHTS[name], np.array([cells(shift, 120, 5) for shift in (0j, SHIFT)])
    assert error_of(noisy(15 + 200 * light + 7 * spots * (light if dims_the_cells else 1), 0.7)) < 0.35


def test_vignetting_is_fitted_inside_a_mask():
    frames = photons(
        [9000 * LIGHTS["steep"] * (1 + 0.06 * cells(shift, 160, 4)) for shift in (0j, 2 * SHIFT)]
    )
    assert error_of(frames, 2 * SHIFT, mask=RADIUS < 0.8) < 0.35


def test_a_mean_template_leaves_the_vignetting_out():
    stack = photons(
        [5000 * 0.9**n * LIGHTS["cone"] * (1 + 0.08 * cells(n * SHIFT / 2, 160, 4)) for n in range(6)]
    )
    list(video := bm.register(stack, template="mean"))
    assert all(abs(complex(each.dx, each.dy) - each.frame * SHIFT / 2) < 0.35 for each in video.drift)


def test_a_cell_that_changes_much_is_no_cut():
    def cell(centre, width, height):
        return 10 + 200 * np.exp(
            -0.5 * np.hypot((XS - centre.real) / width, (YS - centre.imag) / height) ** 2
        )

    frames = noisy(np.array([cell(100 + 110j, 10, 14), cell(100 + 110j + 3 * SHIFT, 19, 9)]), 2)
    assert error_of(frames, 3 * SHIFT) < 0.25


@pytest.mark.parametrize("contrast", [150, -60])
@pytest.mark.parametrize("lobes", [0, 0.12])
@pytest.mark.parametrize("radius", [10, 36])
def test_a_lone_cell_is_followed_by_its_middle(contrast, lobes, radius):
    def cell(centre, stretch, phase):
        places = (XS - centre.real) / stretch + 1j * (YS - centre.imag) * stretch
        outline = radius * stretch * (1 + lobes * np.cos(4 * np.angle(places) + phase))
        return 80 + XS / 20 + contrast * np.exp(-(np.abs(places / outline) ** (6 if lobes else 2)))

    frames = noisy(np.array([cell(110 + 130j, 0.9, 0), cell(110 + 130j + SHIFT, 1.15, 2)]), 2)
    assert error_of(frames, fixed_frame=0) < 0.25


def changing_cell(radius=20):
    """In two frames, from 0 to 1."""
    places = XS + 1j * YS - np.array([120 + 135j, 120 + 135j + SHIFT])[:, None, None]
    stretch = np.array([0.85, 1.15])[:, None, None]
    return np.exp(-((np.hypot(places.real * stretch, places.imag / stretch) / radius) ** 6))


@pytest.mark.parametrize("name", ["steep", "cone", "square"])
@pytest.mark.parametrize("dims_the_cell", [False, True])
def test_a_changing_cell_fainter_than_its_vignetting(name, dims_the_cell):
    light = LIGHTS[name].clip(0.05)
    assert error_of(photons(1000 * light + 300 * changing_cell() * (light if dims_the_cell else 1))) < 0.35


@pytest.mark.parametrize("light", [1, LIGHTS["steep"]], ids=["flat", "vignetted"])
def test_a_noiseless_cell_drifts_unless_there_is_something_still(light):
    frames = as_bytes(60 * light + 150 * changing_cell())
    assert error_of(frames) < 0.25
    frames[:, 230:240, 20:60:4] += 30
    assert error_of(frames, 0) < 0.05


def test_a_noisy_ball_is_not_confused_with_its_halo():
    balls = [(35 - abs(XS + 1j * YS - 120 - 130j - at)).clip(0, 1) for at in (0, SHIFT)]
    assert error_of(noisy(60 + 150 * np.array(balls), 1)) < 0.1


def test_a_subject_over_nearly_blank_ground():
    frames = 128 + 0.15 * (np.array([view(data.moon()), view(data.moon(), SHIFT)]) - 112)
    frames[0, 60:160, 60:160] = frames[1, 67:167, 52:152] = data.gravel()[:100, :100]
    assert not error_of(noisy(frames, 1)) > 0.5


def test_the_rounding_of_a_plaid_is_unknown():
    for shift in (13.4 + 6j, 5.2 - 17.7j, -9.1 + 3.3j):
        plaids = [np.sin((XS - at.real) / 2.9) + np.sin((YS - at.imag) / 4.3) for at in (0j, shift)]
        assert not measure_camera(*as_bytes(110 + 35 * np.array(plaids))).is_known


@pytest.mark.parametrize("ground", [data.brick(), data.moon()], ids=["edges", "faint"])
def test_a_textured_subject_does_not_outweigh_its_ground(ground):
    frames = np.array([view(ground), view(ground, SHIFT)])
    frames[0, 60:200, 60:200] = frames[1, 67:207, 52:192] = data.gravel()[:140, :140]
    assert error_of(noisy(frames, 1)) < 0.2


@pytest.mark.parametrize("step", [(1, 0), (0, -1), (1, 1)])
def test_nor_does_one_that_creeps_over_it(step):
    frames, (x, y) = np.array([128 + 0.15 * (view(data.camera()) - 128)] * 2), step
    frames[0, 60:200, 60:200] = frames[1, 60 + y : 200 + y, 60 + x : 200 + x] = data.gravel()[:140, :140]
    assert error_of(noisy(frames, 1), 0) < 0.1


@pytest.mark.parametrize("period", [8.3, 11, 17, 26, 37])
def test_a_perfect_grid_is_unknown_at_any_period(period):
    places = [(XS + 1j * YS - at) * np.exp(0.4j) * 2 * np.pi / period for at in (0, 13.4 + 6j)]
    assert not camera_of(noisy(110 + 60 * np.sin(np.real(places)) * np.sin(np.imag(places)), 2)).is_known


def test_rolling_stripes():
    frames = [80 + 50 * cells(shift) + 12 * np.sin(YS / 4 + phase) for shift, phase in ((0j, 0), (SHIFT, 2))]
    assert error_of(noisy(np.array(frames), 1)) < 0.1


def test_one_cell_that_changes_as_it_drifts():
    def cell(centre, stretch, height):
        distance = np.hypot((XS - centre.real) / stretch, (YS - centre.imag) * stretch)
        return 20 + height / (1 + np.exp((distance - 14) / 2))

    assert error_of(photons([cell(90 + 140j, 1.1, 200), cell(90 + 140j + SHIFT, 1.2, 150)])) < 0.5


def test_one_smooth_cell_is_not_taken_for_lighting():
    def cell(centre, width):
        return (20 + 150 * np.exp(-0.5 * (abs(XS + 1j * YS - centre) / width) ** 2))[:128, :128]

    assert error_of(noisy(np.array([cell(60 + 66j, 14), cell(60 + 66j + SHIFT, 15)]), 0.5)) < 0.5


def test_single_bright_pixels_are_the_picture_if_they_move():
    stars = 10 + 200 * (RNG(0).random((256, 256)) < 0.003)
    assert error_of(noisy(np.array([stars, np.roll(stars, (2, 7), (0, 1))]), 1), 7 + 2j) < 0.1


def test_a_small_mask_follows_its_subject_over_still_ground():
    mask = np.zeros((192, 256), bool)
    mask[56:104, 88:136] = True
    assert error_of(scene(side=64, step=(3, 1)), 3 + 1j, mask=mask) < 0.1


@pytest.mark.parametrize("blur", [(0, 6), (4, 4)])
def test_one_blurred_frame(blur):
    frames = view(PHOTO), ndimage.gaussian_filter(view(PHOTO, 30 + 11j), blur)
    assert error_of(noisy(np.array(frames), 2), 30 + 11j) < 0.5


@pytest.mark.parametrize("shift", [126, -126j, 73.5 - 73.5j])
def test_a_shift_that_leaves_half_in_view(shift):
    frames = as_bytes([view(PHOTO, -shift / 2), view(PHOTO, shift / 2)])
    assert error_of(frames, shift, radius=4) < 0.05


@pytest.mark.parametrize(("degrees", "zoom"), [(2, 1), (-7, 1.04), (25, 1), (0, 1.25), (0, 0.8)])
def test_large_turns(degrees, zoom):
    camera = camera_of(as_bytes([view(PHOTO), 0.7 * view(PHOTO, SHIFT, degrees, zoom)]))
    found = camera.dx, camera.dy, camera.rotation, 100 * camera.zoom
    assert found == pytest.approx((SHIFT.real, SHIFT.imag, degrees, 100 * zoom), abs=0.1)


def test_a_grid_is_told_by_its_specks_or_else_unknown():
    def frames(specks):
        grids = [np.sin((XS - at.real) / 3) * np.sin((YS - at.imag) / 3) for at in (0j, 15 + 4j)]
        return noisy(110 + 60 * np.array(grids) + specks * np.array([cells(0j, 60), cells(15 + 4j, 60)]), 2)

    assert error_of(frames(50), 15 + 4j) < 0.1
    assert not camera_of(frames(0)).is_known


@pytest.mark.parametrize("side", [32, 100, 256])
@pytest.mark.parametrize("seed", range(4))
def test_noise_is_unknown(side, seed):
    frames = RNG(seed).integers(0, 256, (2, side, side), np.uint8)
    assert not camera_of(frames).is_known
    assert not bm.camera_motion(bm.estimate(*frames, preset="motion")).is_known


@pytest.mark.parametrize(
    "frames",
    [
        photons([SPOILERS["vignetting"](0)] * 2),
        photons([10 + 200 * cells(seed=seed) for seed in (0, 1)]),
        noisy(np.array([128 + 50 * np.sin((XS + shift) / 5) for shift in (0, 3)]), 1),
        np.stack([PHOTO, data.gravel()]),
    ],
    ids=["only lighting", "other cells", "only upright lines", "other pictures"],
)
def test_frames_that_do_not_pin_a_move_are_unknown(frames):
    assert not measure_camera(*frames).is_known


def test_prepared_frames_give_the_same():
    first, second = scene(pan=(1.5, 2))
    assert measure_camera(Detail(second), Detail(first)) == measure_camera(second, first)


def test_a_blurred_subject_is_not_calm():
    frames = scene(side=96, step=(24, 0))
    for frame, left in zip(frames, (80, 104), strict=True):
        frame[48:144, left : left + 96] = ndimage.uniform_filter1d(frame[48:144, left : left + 96], 24)
    assert camera_of(frames).residual > 1.5


def test_a_mask_chooses_what_is_followed_and_scored():
    frames, subject = scene(pan=(2, 0), side=96, step=(-3, 1)), np.zeros((192, 256), bool)
    subject[50:140, 82:170] = True
    assert error_of(frames, -3 + 1j, mask=subject) < 0.05
    ground = ~ndimage.binary_dilation(subject, iterations=12)
    step = next(bm.predict(frames, preset="fast", mask=ground))
    assert (step.camera.dx, step.camera.dy, step.camera.residual) == pytest.approx((2, 0, 0), abs=0.05)
    assert step.foreground.boxes == ()
    assert step.mse == pytest.approx(np.square(step.predicted - frames[1].astype(float))[ground].mean())
    assert step.still_mse == pytest.approx(np.square(frames[0] - frames[1].astype(float))[ground].mean())
    frames[:, ~ndimage.binary_dilation(ground, iterations=8)] = 0
    assert next(bm.predict(frames, preset="fast", mask=ground)).ssim == pytest.approx(step.ssim, abs=0.01)


def test_nan_samples_are_left_out():
    frames = scene(3, pan=(2.5, 0)) / np.float32(255)
    frames[:, 30:90, 50:150] = frames[:, RNG(0).random((192, 256)) < 0.01] = frames[2] = np.nan
    some, none = bm.predict(frames, preset="fast")
    assert (some.camera.dx, some.camera.dy) == pytest.approx((2.5, 0), abs=0.05)
    assert np.isnan([none.mse, none.psnr, none.camera.dx]).all()
    assert not none.foreground.is_known


def test_the_commands_count_what_is_unknown(capsys, tmp_path):
    clip, table = tmp_path / "clip.npy", tmp_path / "camera.csv"
    np.save(clip, RNG(0).integers(0, 256, (3, 64, 64), np.uint8))
    assert main(["export", str(clip), "-o", str(table), "--format", "camera"]) == 0
    assert "not be measured on 2 of 2 frames" in capsys.readouterr().err
    assert [(row["cut"], row["dx"]) for row in csv.DictReader(table.read_text().splitlines())] == [
        ("0", "")
    ] * 2
    assert main(["predict", str(clip), "--preset", "fast", "--camera", "--foreground", "--json"]) == 0
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert "not be measured on 2 of 2 frames" in printed.err
    assert summary["unknown_camera_frames"] == 2
    assert {(row["camera_dx"], row["foreground_share"]) for row in summary["per_frame"]} == {(None, None)}


def test_a_real_test_card_is_still(corpus):
    steps = bm.predict(corpus / "formats" / "anamorphic_sar2x1.mp4", preset="motion")
    assert max(np.hypot(step.camera.dx, step.camera.dy) for step in steps) < 0.5


def test_real_fast_blurred_frames_are_never_calm(corpus):
    for step in bm.predict(corpus / "clips" / "cockatoo_720p.mp4", preset="motion", frames=(154, 162)):
        camera = step.camera
        assert not camera.is_known or (np.hypot(camera.dx, camera.dy) > 15 and camera.residual > 3)


@pytest.mark.parametrize(("degrees", "zoom"), [(12, 0.88), (20, 0.91), (12, 1.3)])
def test_a_zoomed_brick_wall_is_not_read_as_a_long_shift(degrees, zoom):
    wall = data.brick()
    before, after = as_bytes(np.array([view(wall, side=320), view(wall, SHIFT, degrees, zoom, 320)]))[
        :, 40:280
    ]
    camera = measure_camera(after, before)
    assert not camera.is_known or abs(complex(camera.dx, camera.dy) - SHIFT) < 0.5


@pytest.mark.parametrize("mark", ["scale bar and clock", "reticle", "dust"])
def test_marks_that_stay_put_do_not_hold_faint_cells_still(mark):
    frames = noisy([60 + 12 * cells(shift, 200, 4, side=384) for shift in (0j, 3.4 - 2.2j)], 2)
    for number, frame in enumerate(frames):
        if mark == "reticle":
            frame[191:193, 40:344] = frame[184:200, 42:344:10] = 10
        elif mark == "dust":
            for place in np.random.default_rng(0).integers(10, 374, (6, 2)).tolist():
                cv2.circle(frame, place, 2, 20, -1)
        else:
            frame[360:365, 280:370] = 255
            cv2.putText(frame, f"00:12:3{number} GFP", (8, 24), 0, 0.7, 255, 2)
    camera = next(bm.predict(frames, preset="fast")).camera
    assert (camera.dx, camera.dy) == pytest.approx((3.4, -2.2), abs=0.3)


def test_marks_are_the_ground_where_only_one_thing_moves():
    frames = noisy(scene(side=40, step=(5, 0), ground=np.full((192, 256), 90)), 1)
    frames[:, 170:174, 20:60] = frames[:, 10:40, 230:234] = frames[:, 150:180, 200:203] = 255
    camera = next(bm.predict(frames, preset="fast")).camera
    assert (camera.dx, camera.dy) == pytest.approx((0, 0), abs=0.1)


def test_a_mask_may_leave_only_a_mark():
    frames, mask = noisy(np.full((2, 128, 160), 40), 1), np.zeros((128, 160), bool)
    frames[:, 58:66, 74:82] = 200
    mask[55:69, 71:85] = True
    camera = measure_camera(frames[1], frames[0], mask=mask)
    assert not camera.is_known or (camera.dx, camera.dy) == pytest.approx((0, 0), abs=0.1)


def test_a_mask_may_leave_no_ground_around_a_noiseless_thing():
    frames, mask = np.full((2, 128, 160), 40, np.uint8), np.zeros((128, 160), bool)
    frames[0, 50:74, 70:90] = frames[1, 50:74, 72:92] = 200
    mask[48:76, 68:94] = True
    assert measure_camera(frames[1], frames[0], mask=mask).dx == pytest.approx(2, abs=0.3)


def test_a_strip_is_too_thin_for_rings_of_light():
    plane, seen = np.tile(np.linspace(50, 90, 141, dtype=np.float32), (8, 1)), np.ones((8, 141), bool)
    seen[2:6, 60:70] = False
    for light in lights_under(plane, seen, seen):
        assert abs(light - plane).max() < 0.5
