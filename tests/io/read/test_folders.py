import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import open_clip
from blockmatch.io.read.files import find_clips
from tests.clips import moving_texture, read_clip, read_lumas, truncate, write_clip

PICTURES = moving_texture(11)


def write_parts(folder, stack=PICTURES, axes="TYX", cuts=(5, 10)):
    for number, part in enumerate(np.split(stack, cuts)):
        tifffile.imwrite(
            folder / f"part{number}.tif", part, imagej=True, metadata={"axes": axes, "finterval": 2}
        )


@pytest.mark.parametrize("cuts", [(5, 10), (1, 6)])
def test_a_folder_of_stacks_is_one_recording(tmp_path, cuts):
    write_parts(tmp_path, cuts=cuts)
    Image.fromarray(PICTURES[0]).save(tmp_path / "preview.png")
    tifffile.imwrite(tmp_path / "AVG_part0.tif", PICTURES[0])
    assert_array_equal(read_lumas(tmp_path), PICTURES)
    with open_clip(tmp_path, frames="4:7") as clip:
        assert [(frame.index, frame.time) for frame in clip] == [(4, 8), (5, 10), (6, 12)]
        assert "AVG_part0.tif, preview.png" in clip.notes[0]
    assert find_clips([str(tmp_path)]) == [str(tmp_path)]


def test_a_channel_is_chosen_in_every_stack(tmp_path):
    write_parts(tmp_path, np.stack([~PICTURES, PICTURES], 1), "TCYX")
    assert_array_equal(read_lumas(tmp_path, channel=1), PICTURES)
    with pytest.raises(InputError, match=r"part0\.tif: .*--channel"):
        open_clip(tmp_path)


def test_one_volume_for_each_time_point(tmp_path):
    for number, picture in enumerate(PICTURES):
        tifffile.imwrite(tmp_path / f"t{number}.tif", np.stack([~picture, picture]), metadata={"axes": "ZYX"})
    assert_array_equal(read_lumas(tmp_path, plane=1), PICTURES)
    with pytest.raises(InputError, match="--plane"):
        open_clip(tmp_path)


def test_a_short_stack_leaves_a_gap(tmp_path):
    write_parts(tmp_path)
    truncate(tmp_path / "part0.tif", 0.7)
    frames, (problem,) = read_clip(tmp_path)
    assert [frame.index for frame in frames] == [0, 1, 2, *range(5, 11)]
    assert "part0.tif is cut short: 2 of its 5" in problem


@pytest.mark.parametrize("parts", [PICTURES, np.split(PICTURES, [5])])
def test_a_folder_of_npy_files(tmp_path, parts):
    for number, part in enumerate(parts):
        np.save(tmp_path / f"{number}.npy", part)
    assert_array_equal(read_lumas(tmp_path), PICTURES)


def test_thumbnails_are_never_the_clip(tmp_path):
    for name in ("a", "b"):
        Image.fromarray(PICTURES[0]).save(tmp_path / f"{name}.jpg")
    thumbnails = [str(path) for path in sorted(tmp_path.iterdir())]
    first = write_clip(tmp_path / "v2.mp4", PICTURES)
    with open_clip(tmp_path) as clip:
        assert (clip.name, len(list(clip))) == (str(first), 11)
    second = write_clip(tmp_path / "v10.mkv", PICTURES)
    with pytest.raises(InputError, match=r"holds 2 videos \(v2\.mp4, v10\.mkv\)"):
        open_clip(tmp_path)
    for inputs in ([tmp_path], [tmp_path / "*"], [first, second]):
        assert find_clips(list(map(str, inputs))) == [str(first), str(second)]
    assert find_clips(thumbnails) == [thumbnails]


def test_a_recording_beside_a_video_is_ambiguous(tmp_path):
    write_parts(tmp_path)
    stacks = [str(path) for path in sorted(tmp_path.iterdir())]
    write_clip(tmp_path / "preview.mp4", PICTURES)
    with pytest.raises(InputError, match=r"both preview\.mp4 and .* \*\.tif"):
        open_clip(tmp_path)
    assert_array_equal(read_lumas(tmp_path / "*.tif"), PICTURES)
    assert find_clips(stacks) == stacks


def test_a_channel_of_colour_images(tmp_path):
    rgb = np.stack([~PICTURES, PICTURES, PICTURES // 2], -1)
    for number, picture in enumerate(rgb):
        Image.fromarray(picture).save(tmp_path / f"{number}.{'png' if number % 2 else 'tif'}")
    for source in (tmp_path, rgb, list(rgb), iter(rgb)):
        assert_array_equal(read_lumas(source, channel=1), PICTURES)
    with pytest.raises(SettingsError, match="no channel 3"):
        open_clip(tmp_path, channel=3)
    video = write_clip(tmp_path / "a.mp4", PICTURES)
    with pytest.raises(SettingsError, match=r"a\.mp4: .*no channels"):
        open_clip(video, channel=1)
    with pytest.raises(SettingsError, match=r"a\.mp4: there is no plane 1"):
        open_clip(video, plane=1)
