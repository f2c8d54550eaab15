import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import open_clip
from blockmatch.util.luma import as_luma
from tests.clips import moving_texture, read_clip, read_lumas, truncate, write_clip

PICTURES = moving_texture(5)


@pytest.mark.parametrize(
    "stack",
    [
        PICTURES,
        PICTURES[::-1, ::2],
        np.asfortranarray(PICTURES),
        PICTURES.astype(">u2"),
        PICTURES / 255,
        np.stack([PICTURES] * 3, -1),
    ],
)
def test_stacks_lists_and_npy_files_agree(tmp_path, stack):
    np.save(tmp_path / "a.npy", stack)
    for source in (stack, list(stack), iter(stack), tmp_path / "a.npy"):
        assert_array_equal(read_lumas(source, frames="1:4"), [as_luma(picture)[0] for picture in stack[1:4]])


def test_a_reused_buffer_is_copied():
    def camera():
        buffer = np.empty_like(PICTURES[0])
        for picture in PICTURES:
            buffer[:] = picture
            yield buffer

    assert_array_equal(read_lumas(camera()), PICTURES)


def test_an_endless_iterable_is_read_no_further_than_the_range():
    numbers = itertools.count()
    assert len(read_lumas((PICTURES[0] for _ in numbers), frames=(2, 5))) == 3
    assert next(numbers) == 5


def test_a_clip_can_be_the_source_of_another(tmp_path):
    path = truncate(write_clip(tmp_path / "a.y4m", PICTURES, rate=10), 0.9)
    with open_clip(open_clip(path, frames="2:")) as clip:
        assert [(frame.index, frame.time) for frame in clip] == [(2, 0.2), (3, 0.3)]
    assert (clip.paths, clip.rate, len(clip.problems)) == ((path,), 10, 1)


def test_a_truncated_npy_gives_its_whole_frames(tmp_path):
    np.save(tmp_path / "a.npy", PICTURES)
    frames, (problem,) = read_clip(truncate(tmp_path / "a.npy", 0.7))
    assert len(frames) == 3 and "2 of its 5 frames are missing" in problem


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", PICTURES.astype(object))
    with pytest.raises(InputError, match="not real numbers"):
        open_clip(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (PICTURES[0], "single picture"),
        (np.dstack(PICTURES[:3]), "single picture"),
        (np.zeros((5, 3, 8, 8), np.uint8), "a clip has shape"),
        (PICTURES[:0], "empty"),
        ([], "no frames"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_clip_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        open_clip(source)


@pytest.mark.parametrize("frames", ["1:3", (1, 3), slice(1, 3), range(1, 3)])
def test_ways_to_give_a_range(frames):
    with open_clip(PICTURES, frames=frames) as clip:
        assert (clip.frame_count, [(frame.index, frame.time) for frame in clip]) == (
            2,
            [(1, 0.04), (2, 0.08)],
        )


@pytest.mark.parametrize(
    "options",
    [{"frames": frames} for frames in ("3", "3:3", "-2:", "a:b", "0:4:2", slice(0, 4, 2), (0.5, 2), 7)]
    + [
        {"stream": 1},
        {"stream": -1},
        {"size": "8x8"},
        {"pixel_format": "gray"},
        {"bit_depth": 10},
        {"threads": 0},
    ],
)
def test_options_that_cannot_be_honoured_are_errors(options):
    with pytest.raises(SettingsError):
        open_clip(PICTURES, **options)


class Sliced:
    """Has a shape and slicing, and nothing else."""

    def __init__(self, stack):
        self.stack, self.shape, self.asked = stack, stack.shape, []

    def __getitem__(self, key):
        self.asked.append(key)
        return self.stack[key]


def test_anything_with_a_shape_is_read_a_frame_at_a_time():
    source = Sliced(PICTURES)
    assert_array_equal(read_lumas(source, frames="2:4"), PICTURES[2:4])
    assert source.asked == [2, 3]


@pytest.mark.parametrize("library", ["h5py", "zarr", "dask.array"])
def test_arrays_of_other_libraries(tmp_path, library):
    module = pytest.importorskip(library)
    stack = np.stack([~PICTURES, PICTURES], 1).astype(np.int16)
    if library == "h5py":
        source = module.File(tmp_path / "a.h5", "w").create_dataset("stack", data=stack)
    else:
        source = module.array(stack)
    assert_array_equal(read_lumas(source, channel=1, frames="1:"), PICTURES[1:])
