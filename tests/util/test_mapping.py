import av
import numpy as np
import pytest
import tifffile
from hypothesis import given, reject
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import blockmatch as bm
from blockmatch.errors import InputError
from blockmatch.io.clip import open_clip
from blockmatch.util.mapping import SampleMapping, range_of
from tests.clips import moving_texture, read_lumas

PICTURES = moving_texture(4)
RISING = PICTURES.astype(np.int32) * np.array([1, 2, 3, 8], np.int32)[:, None, None]
STACKS = [
    (RISING - 300).astype(">i2"),
    (RISING + 3_000_000_000 * np.int64(1)).astype(np.uint32),
    RISING * -100_000,
    RISING.astype(np.float32),
    RISING * 1e-7 - 5,
]
DEPTHS = st.sampled_from([None, 8, 12, 16])


def fitted(samples, depth):
    try:
        return SampleMapping.fitting(range_of([samples]), depth)
    except InputError as error:
        assert "no data" in str(error)
        reject()


@given(st.sampled_from(["i1", "<i2", ">i2", "i4", "u4", "i8", "u8"]).flatmap(lambda t: arrays(t, 6)), DEPTHS)
def test_integers_keep_their_order_and_come_back(samples, depth):
    mapping = fitted(samples, depth)
    levels = mapping.apply(samples)
    values, span = samples.tolist(), int(samples.max()) - int(samples.min())
    assert levels.max() <= mapping.peak and (np.diff(levels[np.argsort(samples)].astype(int)) >= 0).all()
    if span <= mapping.peak:
        assert levels.tolist() == [value - mapping.offset for value in values]
    errors = [abs(back - value) for back, value in zip(mapping.invert(levels).tolist(), values, strict=True)]
    assert max(errors) <= (0 if span <= mapping.peak else 1 + span / mapping.peak)


@given(arrays("f4", 6, elements=st.floats(-(2.0**100), 2.0**100, width=32)), DEPTHS)
def test_floats_come_back_within_a_level(samples, depth):
    mapping = fitted(samples, depth)
    levels = mapping.apply(samples)
    assert levels.max() <= mapping.peak
    assert_allclose(mapping.invert(levels), samples, rtol=1e-6, atol=0.51 / mapping.scale)


@pytest.mark.parametrize("stack", STACKS)
def test_every_source_and_range_shares_one_mapping(tmp_path, stack):
    np.save(tmp_path / "a.npy", stack)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    (tmp_path / "stills").mkdir()
    for number, picture in enumerate(stack):
        tifffile.imwrite(tmp_path / "stills" / f"{number}.tif", picture)
    with open_clip(stack) as clip:
        whole = np.array([frame.luma for frame in clip])
    assert "mapped" in clip.notes[0] and clip.mapping.dtype.name == stack.dtype.name
    assert_allclose(clip.mapping.invert(whole), stack, rtol=0, atol=0.51 / clip.mapping.scale)
    for source in (stack, list(stack), *(tmp_path / name for name in ("a.npy", "a.tif", "stills"))):
        assert_array_equal(read_lumas(source, frames=":2"), whole[:2])


def test_samples_that_fit_are_left_alone():
    assert_array_equal(read_lumas(RISING), RISING)
    assert_array_equal(read_lumas(RISING.astype(float), bit_depth=12), RISING)
    assert open_clip(PICTURES).mapping is None


def test_frames_that_come_only_once():
    assert_array_equal(read_lumas(iter(STACKS[0])), STACKS[0].astype(int) + 32768)
    with pytest.raises(InputError, match=r"outside 0\.\.1; .* give a list or an array"):
        read_lumas(iter(RISING / 255))


def test_infinity_is_refused_where_it_is_met():
    stack = RISING.astype(float)
    stack[3, 0, 0] = np.inf
    assert len(read_lumas(stack, frames=":3")) == 3
    with pytest.raises(InputError, match="infinity"):
        read_lumas(stack)


@pytest.mark.parametrize("step", [1, -1])
def test_frames_in_different_units_are_refused(step):
    frames = [RISING[0].astype(np.uint16), RISING[0] - 0.5][::step]
    for use in (read_lumas, lambda pair: bm.psnr(*pair)):
        with pytest.raises(InputError, match="mix uint16 and float64"):
            use(frames)


def test_a_peak_far_above_the_samples_is_pointed_out():
    with open_clip(RISING.astype(np.uint16)) as clip:
        list(clip)
    assert clip.largest_sample == RISING.max()
    assert f"65535, but the largest sample is {RISING.max()}" in clip.notes[0]
    assert not open_clip(RISING.astype(np.uint16), bit_depth=16).notes
    assert not open_clip(PICTURES.astype(np.uint16) * 257).notes


@pytest.mark.parametrize(
    ("codec", "layout", "options"),
    [
        ("exr", "gbrpf32le", {}),
        ("exr", "gbrapf32le", {"format": "half"}),
        ("exr", "grayf32le", {"format": "half"}),
        ("pfm", "grayf32le", {}),
    ],
)
def test_float_images_keep_values_above_one(tmp_path, codec, layout, options):
    stack = (PICTURES / np.float32(4)).astype(np.float32)
    for number, picture in enumerate(stack):
        frame = av.VideoFrame(*picture.shape[::-1], layout)
        for plane in frame.planes:
            np.ndarray(picture.shape, "<f4", plane, strides=(plane.line_size, 4))[:] = picture
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.options = (
            frame.width,
            frame.height,
            layout,
            options,
        )
        (tmp_path / f"{number}.{codec}").write_bytes(bytes(encoder.encode(frame)[0]))
    with open_clip(tmp_path) as clip:
        assert_allclose([clip.mapping.invert(frame.luma) for frame in clip], stack, atol=0.001)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"), [("i2", 8, -900), ("f4", 1, 0), ("f8", 0.37, -20), ("u4", 10**6, 7)]
)
def test_the_functions_on_arrays_take_any_range(dtype, scale, offset):
    previous, current = (PICTURES[:2].astype(float) * scale + offset).astype(dtype)
    expected = bm.estimate(PICTURES[1], PICTURES[0], method="full", radius=8)
    field = bm.estimate(current, previous, method="full", radius=8)
    assert_array_equal(field.vectors, expected.vectors)
    predicted = bm.compensate(previous, field)
    assert predicted.dtype == dtype
    assert_allclose(
        (predicted.astype(float) - offset) / scale, bm.compensate(PICTURES[0], expected), atol=0.01
    )
    colour = bm.compensate(np.dstack([previous] * 3), field, colour=True)
    assert_array_equal(colour, np.dstack([predicted] * 3))
    gain = bm.psnr(PICTURES[1], bm.compensate(PICTURES[0], expected)) - bm.psnr(*PICTURES[:2])
    assert bm.psnr(current, predicted) - bm.psnr(current, previous) == pytest.approx(gain, abs=0.01)
    assert bm.ssim(current, predicted) > bm.ssim(current, previous)
    assert_allclose(np.median(bm.flow(current, previous), (0, 1)), np.median(field.vectors, (0, 1)), atol=0.1)
    assert bm.train(previous, method="pq") is not None


def test_a_prediction_has_the_units_that_its_field_was_found_in():
    previous = PICTURES[0] / 255
    assert bm.compensate(previous, bm.estimate(previous, previous)).dtype == np.uint16
    assert_allclose(
        bm.compensate(previous, bm.estimate(previous + 0.5, previous, radius=0)), previous, atol=1e-4
    )


@pytest.mark.parametrize(("dtype", "no_data"), [("f4", -3.4e38), ("f8", 1e20), ("i4", -(2**31))])
def test_a_no_data_value_is_refused_where_it_would_flatten_the_rest(dtype, no_data):
    frames = PICTURES.astype(dtype)
    frames[1, :8, :8] = no_data
    for use in (lambda: bm.estimate(frames[1], frames[0]), lambda: next(bm.predict(frames))):
        with pytest.raises(InputError, match="no data"):
            use()


def test_one_bright_star_on_faint_noise_is_no_outlier():
    sky = np.random.default_rng(0).normal(100, 1, (200, 200))
    sky[5:8, 5:8] += 1e7 * np.outer([0.1, 1, 0.1], [0.1, 1, 0.1])
    assert range_of([sky]).highest == sky.max()
