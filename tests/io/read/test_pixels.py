from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blockmatch.errors import SettingsError
from blockmatch.io.clip import open_clip
from blockmatch.io.frame import FULL_RANGE, LIMITED_RANGE, Frame
from blockmatch.util.luma import as_luma
from tests.clips import moving_texture, read_clip, read_lumas, texture, video_frame, write_clip

RGB = np.dstack([texture(seed=seed) for seed in range(3)])


def random_planes(bits, chroma_shape, shape=(6, 8)):
    rng = np.random.default_rng(0)
    dtype = np.uint8 if bits == 8 else np.uint16
    return tuple(rng.integers(0, 1 << bits, size, dtype) for size in (shape, chroma_shape, chroma_shape))


def read_raw(tmp_path, pieces, pixel_format, size="8x6"):
    path = tmp_path / "clip.yuv"
    path.write_bytes(b"".join(piece.tobytes() for piece in pieces))
    (frame,), problems = read_clip(path, size=size, pixel_format=pixel_format)
    assert problems == []
    return frame


def pairs(first, second):
    return np.dstack([first, second]).reshape(len(first), -1)


@pytest.mark.parametrize(
    ("pixel_format", "bits", "chroma_shape", "pack"),
    [
        ("yuv420p", 8, (3, 4), lambda y, u, v: [y, u, v]),
        ("yuv411p", 8, (6, 2), lambda y, u, v: [y, u, v]),
        ("yuva444p", 8, (6, 8), lambda y, u, v: [y, u, v, u]),
        ("yuv444p12le", 12, (6, 8), lambda y, u, v: [y, u, v]),
        ("yuv422p10be", 10, (6, 4), lambda y, u, v: [plane.byteswap() for plane in (y, u, v)]),
        ("yuv420p16be", 16, (3, 4), lambda y, u, v: [plane.byteswap() for plane in (y, u, v)]),
        ("nv12", 8, (3, 4), lambda y, u, v: [y, pairs(u, v)]),
        ("nv21", 8, (3, 4), lambda y, u, v: [y, pairs(v, u)]),
        ("p010le", 10, (3, 4), lambda y, u, v: [y << 6, pairs(u, v) << 6]),
        ("p016le", 16, (3, 4), lambda y, u, v: [y, pairs(u, v)]),
        ("yuyv422", 8, (6, 4), lambda y, u, v: [pairs(y, pairs(u, v))]),
        ("uyvy422", 8, (6, 4), lambda y, u, v: [pairs(pairs(u, v), y)]),
        ("y210le", 10, (6, 4), lambda y, u, v: [pairs(y, pairs(u, v)) << 6]),
        ("vuya", 8, (6, 8), lambda y, u, v: [np.dstack([v, u, y, u])]),
    ],
)
def test_yuv_layouts_give_their_stored_samples(tmp_path, pixel_format, bits, chroma_shape, pack):
    planes = random_planes(bits, chroma_shape)
    frame = read_raw(tmp_path, pack(*planes), pixel_format)
    assert frame.bit_depth == bits and frame.planes()[0] is frame.luma
    for found, stored in zip(frame.planes(), planes, strict=True):
        assert found.flags.c_contiguous and found.dtype == stored.dtype
        assert_array_equal(found, stored)


@pytest.mark.parametrize(
    ("pixel_format", "bits", "pack"),
    [
        ("rgb24", 8, lambda r, g, b: [np.dstack([r, g, b])]),
        ("bgra", 8, lambda r, g, b: [np.dstack([b, g, r, g])]),
        ("gbrp10le", 10, lambda r, g, b: [g, b, r]),
        ("gbrap12be", 12, lambda r, g, b: [plane.byteswap() for plane in (g, b, r, g)]),
        ("rgb48be", 16, lambda r, g, b: [np.dstack([r, g, b]).byteswap()]),
        ("rgba64le", 16, lambda r, g, b: [np.dstack([r, g, b, g])]),
    ],
)
def test_rgb_layouts_read_like_arrays(tmp_path, pixel_format, bits, pack):
    planes = random_planes(bits, (6, 8))
    frame = read_raw(tmp_path, pack(*planes), pixel_format)
    assert frame.bit_depth == bits
    assert_array_equal(frame.luma, as_luma(np.dstack(planes), bits)[0])
    assert np.abs(frame.rgb() - np.dstack(planes) / (2**bits - 1) * 255).max() <= 0.501


@pytest.mark.parametrize(
    ("pixel_format", "bits", "pack"),
    [
        ("gray", 8, lambda y: y),
        ("gray12le", 12, lambda y: y),
        ("gray16be", 16, lambda y: y.byteswap()),
        ("ya8", 8, lambda y: pairs(y, ~y)),
        ("ya16be", 16, lambda y: pairs(y, ~y).byteswap()),
    ],
)
def test_grey_layouts_have_one_plane(tmp_path, pixel_format, bits, pack):
    grey = random_planes(bits, (6, 8))[0]
    (found,) = read_raw(tmp_path, [pack(grey)], pixel_format).planes()
    assert_array_equal(found, grey)


@pytest.mark.parametrize("colour_range", [LIMITED_RANGE, FULL_RANGE])
@pytest.mark.parametrize("pixel_format", ["yuv420p", "gray"])
def test_range_is_never_stretched(tmp_path, colour_range, pixel_format):
    pictures = np.stack([np.full((72, 100), level, np.uint8) for level in (100, 101, 235)])
    tags = {"color_range": colour_range}
    path = write_clip(tmp_path / "a.mkv", pictures, pixel_format=pixel_format, tags=tags)
    assert_array_equal(read_lumas(path), pictures)
    last = read_clip(path)[0][-1]
    assert last.colour.range == colour_range
    assert np.abs(last.rgb().astype(int) - (255 if colour_range == LIMITED_RANGE else 235)).max() <= 1


def test_depth_is_kept_and_cannot_be_overridden(tmp_path):
    pictures = np.stack([np.full((16, 16), level, np.uint16) for level in (512, 513)])
    path = write_clip(tmp_path / "a.mkv", pictures, pixel_format="yuv420p10le")
    assert_array_equal(read_lumas(path, bit_depth=10), pictures)
    with pytest.raises(SettingsError, match="have 10 bits"):
        read_clip(path, bit_depth=8)


@pytest.mark.parametrize(
    ("matrix", "kr", "kb"), [(6, 0.299, 0.114), (1, 0.2126, 0.0722), (9, 0.2627, 0.0593)]
)
@pytest.mark.parametrize(("colour_range", "black", "span", "swing"), [(1, 16, 219, 224), (2, 0, 255, 255)])
def test_rgb_follows_the_matrix_and_range(tmp_path, matrix, kr, kb, colour_range, black, span, swing):
    red, green, blue = colour = np.array([200, 60, 120]) / 255
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    levels = (
        black + span * luma,
        128 + swing * (blue - luma) / (2 - 2 * kb),
        128 + swing * (red - luma) / (2 - 2 * kr),
    )
    planes = tuple(np.full((16, 16), round(level), np.uint8) for level in levels)
    tags = {"colorspace": matrix, "color_range": colour_range}
    (frame,), _ = read_clip(write_clip(tmp_path / "a.mkv", [planes], pixel_format="yuv444p", tags=tags))
    assert (frame.colour.matrix, frame.colour.range) == (matrix, colour_range)
    assert np.abs(frame.rgb() - 255 * colour).max() <= 2


def test_the_planes_of_rgb_turn_back_into_it():
    frame = Frame.from_array(RGB, 0, 0, 0)
    back = video_frame(frame.planes(), "yuvj444p").to_ndarray(format="rgb24")
    assert np.abs(back.astype(int) - RGB).max() <= 2


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_rotation_and_mirror_tags_are_applied_once(tmp_path, rotation, mirror):
    planes = random_planes(8, (8, 12), (16, 24))
    tags = {"sample_aspect_ratio": Fraction(2)}
    (frame,), _ = read_clip(
        write_clip(tmp_path / "a.mp4", [planes], rotation=rotation, mirror=mirror, tags=tags)
    )
    for found, stored in zip(frame.planes(), planes, strict=True):
        assert_array_equal(found, np.rot90(stored, rotation // 90)[:, :: -1 if mirror else 1])
    assert frame.rgb().shape == (*frame.luma.shape, 3)
    assert frame.sample_aspect == (Fraction(1, 2) if rotation % 180 else 2)


def test_motion_to_the_right_reads_downward_after_a_clockwise_turn(tmp_path):
    first, second = read_lumas(write_clip(tmp_path / "a.mp4", moving_texture(2, step=(3, 0)), rotation=-90))
    assert_array_equal(second, np.roll(first, 3, axis=0))


def test_a_quarter_turn_makes_422_into_444(tmp_path):
    planes = random_planes(8, (16, 12), (16, 24))
    (frame,), _ = read_clip(write_clip(tmp_path / "a.mp4", [planes], pixel_format="yuv422p", rotation=90))
    assert_array_equal(frame.planes()[1], np.rot90(planes[1].repeat(2, axis=1)))


def test_drawing_on_a_frame_leaves_later_ones_alone(tmp_path):
    pictures = moving_texture(5, 64, 128)
    for frame in open_clip(write_clip(tmp_path / "a.mp4", pictures), threads=1):
        assert_array_equal(frame.luma, pictures[frame.index])
        frame.luma[:] = 0


def test_bottom_up_rows_are_read_upright(tmp_path):
    path = tmp_path / "a.avi"
    with av.open(path, "w", container_options={"flipped_raw_rgb": "1"}) as container:
        stream = container.add_stream("rawvideo", rate=25, width=100, height=72, pix_fmt="bgr24")
        container.mux(stream.encode(video_frame(RGB[::-1].copy(), "bgr24")))
    assert_array_equal(read_clip(path)[0][0].rgb(), RGB)
