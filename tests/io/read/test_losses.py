import struct

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError
from blockmatch.io.clip import open_clip
from tests.clips import moving_texture, read_clip, read_lumas, truncate, write_clip

PICTURES = moving_texture(60, 48, 64)
H264 = {"codec": "libx264", "options": {"g": "10", "crf": "10", "bf": "2"}}
FILES = {
    "faststart.mp4": H264 | {"container_options": {"movflags": "faststart"}},
    "fragmented.mp4": H264 | {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": H264 | {"container_options": {"cluster_time_limit": "200"}},
    "h264.ts": H264,
    "h264.flv": H264,
    "ffv1.avi": {},
    "raw.y4m": {},
    "vp8.ivf": {"codec": "libvpx"},
    "grey.gif": {"codec": "gif", "pixel_format": "gray"},
    "grey.apng": {"codec": "apng", "pixel_format": "gray"},
}


def packet_places(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def overwrite(path, position, data):
    with path.open("rb+") as file:
        file.seek(position)
        file.write(data)


@pytest.mark.parametrize("name", FILES)
def test_truncated_files_give_what_decodes_and_say_so(tmp_path, name):
    path = write_clip(tmp_path / name, PICTURES, **FILES[name])
    whole, problems = read_clip(path)
    assert len(whole) == 60 and problems == []

    truncate(path, 0.61)
    frames, problems = read_clip(path, threads=1)
    assert 20 < len(frames) < 50
    assert any(name in line and f"after frame {frames[-1].index} " in line for line in problems), problems
    for frame in frames[:-4]:
        assert_array_equal(frame.luma, whole[frame.index].luma)
    assert read_clip(path, frames="0:10", threads=1)[1] == []


@pytest.mark.parametrize("name", ["faststart.mp4", "fragmented.mp4", "h264.mkv", "h264.flv", "ffv1.avi"])
@pytest.mark.parametrize("share", [0.5, 0.61, 0.7])
def test_truncated_files_read_alike_on_any_threads(tmp_path, name, share):
    path = truncate(write_clip(tmp_path / name, PICTURES, **FILES[name]), share)
    (one, problems), (many, same_problems) = (read_clip(path, threads=threads) for threads in (1, 8))
    assert_array_equal([frame.luma for frame in one], [frame.luma for frame in many])
    assert problems == same_problems


def test_an_mp4_without_its_index_is_named_as_cut_short(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        open_clip(truncate(write_clip(tmp_path / "a.mp4", PICTURES)))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv", ".avi"])
def test_sound_that_outlasts_the_picture_is_no_loss(tmp_path, suffix):
    frames, problems = read_clip(write_clip(tmp_path / f"a{suffix}", PICTURES[:10], **H264, audio_seconds=4))
    assert len(frames) == 10 and problems == []


def test_a_live_recording_is_no_loss_until_it_is_cut(tmp_path):
    path = write_clip(tmp_path / "a.mkv", PICTURES, container_options={"live": "1"})
    assert read_clip(path)[1] == []
    assert "cut short" in read_clip(truncate(path, 0.61))[1][0]


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("packet", [13, 58])
def test_an_undecodable_frame_leaves_the_others_their_numbers(tmp_path, threads, packet):
    path = write_clip(tmp_path / "a.mp4", PICTURES, codec="png", pixel_format="gray")
    overwrite(path, packet_places(path)[packet][0], bytes(40))
    frames, (problem,) = read_clip(path, threads=threads)
    assert [frame.index for frame in frames] == [index for index in range(60) if index != packet]
    assert f"could not be decoded ({packet})" in problem


def test_a_range_after_damage_has_the_same_frames_as_the_whole(tmp_path):
    path = write_clip(tmp_path / "a.mp4", PICTURES, options={"g": "10"})
    overwrite(path, packet_places(path)[13][0], b"\xff" * 40)
    whole, problems = read_clip(path)
    assert len(whole) < 60 and problems
    for frames in (whole[-15:], read_clip(path, frames="45:")[0]):
        assert [frame.index for frame in frames] == list(range(45, 60))
        assert_array_equal([frame.luma for frame in frames], PICTURES[45:])


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
@pytest.mark.parametrize("packet", [0, 20, 21, 31, 57])
def test_damaged_files_read_alike_on_any_threads(tmp_path, suffix, packet):
    path = write_clip(tmp_path / f"a{suffix}", moving_texture(60, 144, 192), **H264)
    position, size = packet_places(path)[packet]
    overwrite(path, position + size // 2, bytes(min(size // 3, 200)))
    (one, problems), (many, same_problems) = (read_clip(path, threads=threads) for threads in (1, 8))
    assert_array_equal([frame.luma for frame in one], [frame.luma for frame in many])
    assert problems == same_problems


def test_whole_frames_missing_from_a_transport_stream_are_reported(tmp_path):
    path = write_clip(tmp_path / "a.ts", PICTURES, options={"g": "10"})
    data, places = path.read_bytes(), packet_places(path)
    path.write_bytes(data[: places[17][0]] + data[places[20][0] :])
    frames, (problem,) = read_clip(path)
    assert [frame.index for frame in frames] == [*range(17), *range(20, 60)]
    assert "3 of its frames are missing" in problem


def test_concealed_damage_is_reported(tmp_path):
    path = write_clip(tmp_path / "a.mp4", PICTURES, **H264)
    position, size = packet_places(path)[20]
    overwrite(path, position + size // 2, bytes(size // 4))
    assert "damaged at frame 20" in read_clip(path, threads=1)[1][0]


@pytest.mark.parametrize("name", ["h264.mkv", "h264.ts", "ffv1.avi", "raw.y4m", "h264.flv"])
def test_a_hole_in_the_middle_is_reported(tmp_path, name):
    path = write_clip(tmp_path / name, PICTURES, **FILES[name])
    size = path.stat().st_size
    overwrite(path, size // 2, bytes(size // 10))
    frames, problems = read_clip(path)
    assert len(frames) < 60 and problems


@pytest.mark.parametrize("name", FILES)
def test_random_damage_raises_nothing_untyped(tmp_path, name):
    path = write_clip(tmp_path / name, PICTURES[:12], **FILES[name])
    intact = np.fromfile(path, np.uint8)
    rng = np.random.default_rng(0)
    for reach in (100, 1000, len(intact)) * 4:
        data = intact.copy()
        data[rng.integers(0, min(reach, len(data)), 4)] = rng.integers(0, 256, 4)
        data.tofile(path)
        try:
            frames, _ = read_clip(path, threads=1)
        except InputError as error:
            assert name in str(error)
        else:
            assert (np.diff([frame.time for frame in frames]) > 0).all()


def numbers(path, **options):
    return [frame.index for frame in read_clip(path, **options)[0]]


@pytest.mark.parametrize("name", ["h264.mkv", "h264.ts", "h264.flv", "ffv1.avi", "fragmented.mp4"])
def test_frames_after_a_hole_keep_their_numbers_for_any_range_and_threads(tmp_path, name):
    path = write_clip(tmp_path / name, PICTURES, **FILES[name])
    whole, places = read_clip(path)[0], packet_places(path)
    overwrite(path, places[23][0] - 8, bytes(places[27][0] - places[23][0]))
    frames, problems = read_clip(path, threads=1)
    found = [frame.index for frame in frames]
    assert len(found) < 60 and found[-20:] == list(range(40, 60)) and problems
    for frame in frames[-20:]:
        assert frame.time == pytest.approx(whole[frame.index].time)
        assert_array_equal(frame.luma, whole[frame.index].luma)
    for start, threads in ((0, 8), (21, 2), (26, 1), (45, 3)):
        assert numbers(path, frames=(start, None), threads=threads) == [n for n in found if n >= start]


def test_a_loss_is_reported_by_the_frame_that_follows_it(tmp_path):
    path = write_clip(tmp_path / "a.mp4", PICTURES, codec="png", pixel_format="gray")
    overwrite(path, packet_places(path)[13][0], bytes(40))
    with open_clip(path, threads=4) as clip:
        assert all(bool(clip.problems) == (frame.index > 13) for frame in clip)


def test_frames_that_the_decoder_drops_in_silence_leave_a_gap(tmp_path):
    path = write_clip(tmp_path / "a.mp4", PICTURES, options={"g": "10"})
    overwrite(path, packet_places(path)[19][0] + 4, b"\x0c")  # now filler data
    frames, problems = read_clip(path)
    assert [frame.index for frame in frames] == [*range(19), *range(20, 60)] and "(19)" in problems[0]


def test_frames_with_impossible_times_in_the_index_leave_a_gap(tmp_path):
    path = write_clip(tmp_path / "a.mp4", PICTURES, **H264)
    overwrite(path, path.read_bytes().rindex(b"ctts") + 16 + 8 * 15, struct.pack(">I", 1 << 29))
    frames, (problem,) = read_clip(path)
    assert len(frames) < 60 and frames[-1].index == 59 and "missing" in problem


@pytest.mark.parametrize("name", ["a.webm", "a.avi", "a.flv", "a.gif", "fragmented.mp4"])
def test_a_short_clip_whose_end_is_wiped_says_so(tmp_path, name):
    options = {"a.webm": {"codec": "libvpx"}, "a.flv": H264, "a.gif": FILES["grey.gif"]} | FILES
    path = write_clip(tmp_path / name, PICTURES[:12], **options.get(name, {}))
    start = packet_places(path)[10][0] - (120 if name == "fragmented.mp4" else 8)
    overwrite(path, start, bytes(path.stat().st_size - start))
    frames, problems = read_clip(path)
    assert len(frames) < 12 and problems


def test_a_damaged_apng_frame_is_left_out_on_any_threads(tmp_path):
    path = write_clip(tmp_path / "a.apng", PICTURES[:8], **FILES["grey.apng"])
    position, size = packet_places(path)[7]
    overwrite(path, position + size // 2, bytes(size // 4))
    for threads in (1, 2, 3):
        frames, problems = read_clip(path, threads=threads)
        assert_array_equal([frame.luma for frame in frames], PICTURES[:7])
        assert problems


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv", ".avi", ".nut"])
@pytest.mark.parametrize("interlaced", [0, 1])
def test_a_varying_rate_is_no_loss(tmp_path, suffix, interlaced):
    times = np.cumsum(np.random.default_rng(0).choice([40, 40, 80, 600], 40)).tolist()
    options = {"g": "10", "x264-params": f"interlaced={interlaced}"}
    path = write_clip(
        tmp_path / f"a{suffix}", PICTURES[:40], codec="libx264", options=options, times_ms=times
    )
    assert numbers(path) == list(range(40)) and len(read_lumas(path)) == 40


def test_real_clips_raise_no_false_alarm(corpus):
    for path in sorted((corpus / "clips").iterdir()):
        with open_clip(path) as clip:
            assert all(frame.index == count for count, frame in enumerate(clip)), path
        assert clip.problems == []
