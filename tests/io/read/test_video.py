import csv
import gc
import io
import os
import shutil
import socket
import sys
import threading
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError, LimitError, SettingsError
from blockmatch.io.clip import open_clip
from blockmatch.io.read.ffmpeg.timeline import Clock
from tests.clips import moving_texture, read_clip, read_lumas, texture, video_frame, write_clip, write_silence

PICTURES = moving_texture(5)
LONG = moving_texture(120, 48, 64, step=(1, 1))
QUIET_X265 = "log-level=none:pools=none:frame-threads=1"


def test_real_formats_give_their_listed_frames(corpus):
    with (corpus / "MANIFEST.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["path"].startswith("formats/")]
    assert rows
    for row in rows:
        if row["frames that decode"] == "0":
            with pytest.raises(InputError, match="only audio"):
                open_clip(corpus / row["path"])
            continue
        with open_clip(corpus / row["path"]) as clip:
            first = next(clip)
            places = [(first.index, first.time)] + [(frame.index, frame.time) for frame in clip]
        indexes, times = zip(*places, strict=True)
        assert indexes == tuple(range(int(row["frames that decode"]))), row
        assert times[0] == 0 and (np.diff(times) > 0).all(), row
        width, height = map(int, row["stored size"].split("x"))
        turned = "rotation" in row["what is special"]
        assert first.rgb().shape == ((width, height, 3) if turned else (height, width, 3)), row
        assert first.bit_depth == next((bits for bits in (10, 16) if str(bits) in row["pixel format"]), 8), (
            row
        )
        assert bool(clip.problems) == ("without_keyframe" in row["path"]), clip.problems


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".y4m", ".avi", ".ts", ".h264"])
@pytest.mark.parametrize("threads", [1, 8])
def test_lossless_codecs_give_the_same_luma(tmp_path, suffix, threads):
    assert_array_equal(read_lumas(write_clip(tmp_path / f"a{suffix}", PICTURES), threads=threads), PICTURES)


def test_a_bare_stream_that_states_no_rate_keeps_steady_times(corpus):
    frames, _ = read_clip(corpus / "clips" / "foreman_cif.264", frames=":120")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(120) / 25)


@pytest.mark.parametrize("shape", [(1, 1), (73, 101)])
def test_odd_and_tiny_sizes(tmp_path, shape):
    pictures = PICTURES.repeat(2, 1).repeat(2, 2)[:, : shape[0], : shape[1]]
    path = write_clip(tmp_path / "a.y4m", pictures)
    assert_array_equal(read_lumas(path), pictures)
    assert read_clip(path)[0][0].rgb().shape == (*shape, 3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_rate_keeps_its_times(tmp_path, suffix):
    frames, problems = read_clip(
        write_clip(tmp_path / f"a{suffix}", PICTURES, times_ms=[0, 40, 80, 200, 240])
    )
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.08, 0.2, 0.24])
    assert problems == []


def test_joined_streams_change_size_and_keep_time(tmp_path):
    parts = [write_clip(tmp_path / "a.ts", PICTURES), write_clip(tmp_path / "b.ts", LONG[:5])]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames, problems = read_clip(tmp_path / "both.ts")
    assert problems == []
    assert [frame.luma.shape for frame in frames] == [(72, 100)] * 5 + [(48, 64)] * 5
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / 25)


def test_streams_are_counted_among_the_video_streams(tmp_path):
    path = tmp_path / "a.mkv"
    with av.open(path, "w") as container:
        audio = container.add_stream("aac", rate=8000, layout="mono")
        streams = [container.add_stream("ffv1", rate=25, width=width, height=72) for width in (50, 100)]
        write_silence(container, audio, 0.2)
        for stream in streams:
            container.mux(stream.encode(video_frame(PICTURES[0, :, : stream.codec_context.width])))
    assert [read_lumas(path, stream=number).shape[2] for number in (0, 1)] == [50, 100]
    with pytest.raises(SettingsError, match="no video stream 2; the file has 2"):
        open_clip(path, stream=2)


@pytest.mark.parametrize("cover", [False, True])
def test_audio_is_refused_by_name(tmp_path, cover):
    path = tmp_path / "a.mp4"
    with av.open(path, "w") as container:
        audio = container.add_stream("aac", rate=8000, layout="mono")
        if cover:
            art = container.add_stream("png", width=100, height=72, pix_fmt="gray")
            art.disposition = av.stream.Disposition.attached_pic
            container.mux(art.encode(video_frame(texture(), "gray")) + art.encode(None))
        write_silence(container, audio, 0.2)
    with pytest.raises(InputError, match="only audio and cover art" if cover else "only audio, no video"):
        open_clip(path)


def test_metadata_in_an_old_encoding_does_no_harm(tmp_path):
    path = write_clip(tmp_path / "a.avi", PICTURES)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert_array_equal(read_lumas(path), PICTURES)


@pytest.mark.parametrize(
    "name",
    ["a b.mp4", "12:30.mp4", "http:x.mp4", "100%d.mp4", "[1]*?.mp4", "видео 映像.MP4", "-x", "\udce9.mp4"],
)
def test_any_file_name_works(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.move(write_clip(tmp_path / "plain.mp4", PICTURES), name)
    assert_array_equal(read_lumas(name), PICTURES)


def test_no_path_opens_a_network_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{address}/a.ts\n#EXT-X-ENDLIST\n"
        (tmp_path / "a.m3u8").write_text(playlist)
        (tmp_path / "a.mp4").write_text(f"ffconcat version 1.0\nfile http://{address}/a.ts\n")
        for source in (
            f"http://{address}/a.mp4",
            f"tcp://{address}",
            tmp_path / "a.m3u8",
            tmp_path / "a.mp4",
        ):
            with pytest.raises(InputError, match="only local files"):
                open_clip(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "empty"),
        ("a.mp4", b"not a video" * 99, "not a video"),
        ("a.txt", b"some words\n" * 999, "not a video"),
        ("a.png", b"not a picture" * 99, "can be"),
        ("a.npy", b"\x93NUMPY\x01\x00\x04\x00{'a(", "not a .npy"),
        ("a.tif", b"II*\0\xff\xff\0\0", "not a TIFF"),
    ],
)
def test_unusable_files_get_one_line_with_their_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}") as caught:
        open_clip(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_raw_video_needs_its_size(tmp_path):
    path = tmp_path / "a.yuv"
    path.write_bytes(b"".join(picture.tobytes() + bytes(3600) for picture in PICTURES))
    assert_array_equal(read_lumas(path, size=(100, 72)), PICTURES)
    assert "size or pixel format is wrong" in read_clip(path, size="104x72")[1][0]
    with pytest.raises(InputError, match="smaller than one frame"):
        open_clip(path, size="1920x1080")
    with pytest.raises(InputError, match=r"0\.\.1023"):
        open_clip(path, size="100x72", pixel_format="yuv420p10le")
    with pytest.raises(LimitError, match=r"400\.0 megapixels"):
        open_clip(path, size="20000x20000")
    for options in ({}, {"size": "big"}, {"size": "0x4"}, {"size": "8x8", "pixel_format": "yuv9"}):
        with pytest.raises(SettingsError):
            open_clip(path, **options)
    with pytest.raises(SettingsError, match="only to raw video"):
        open_clip(write_clip(tmp_path / "a.mp4", PICTURES), size="100x72")


def test_y4m_on_standard_input(tmp_path, monkeypatch):
    data = write_clip(tmp_path / "a.y4m", PICTURES).read_bytes()

    def piped(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return "-"

    assert_array_equal(read_lumas(piped(data)), PICTURES)
    assert_array_equal(read_lumas(piped(data), frames="1:3"), PICTURES[1:3])
    frames, (problem,) = read_clip(piped(data[:-9]))
    assert len(frames) == 4 and "partway through a frame" in problem
    with pytest.raises(InputError, match="not a Y4M stream"):
        open_clip(piped(b"words" * 99))


@pytest.mark.parametrize(
    "pixel_format", ["yuv420p", "yuv411p", "yuv422p10le", "yuva444p", "gray", "gray16le"]
)
def test_piped_y4m_reads_like_the_file(tmp_path, monkeypatch, pixel_format):
    pictures = np.stack([texture(33, 50, seed) for seed in range(6)], -1).reshape(33, 50, 2, 3)
    options = {"pixel_format": pixel_format, "rate": 30, "container_options": {"strict": "-1"}}
    tags = {"color_range": 2, "sample_aspect_ratio": Fraction(4, 3)}
    path = write_clip(tmp_path / "a.y4m", pictures.transpose(2, 0, 1, 3), tags=tags, **options)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for piped, stored in zip(read_clip("-")[0], read_clip(path)[0], strict=True):
        assert repr(piped) == repr(stored)
        for found, expected in zip(piped.planes(), stored.planes(), strict=True):
            assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read_once(tmp_path):
    data = write_clip(tmp_path / "a.y4m", LONG).read_bytes()
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(data,), daemon=True)
    writer.start()
    assert_array_equal(read_lumas(tmp_path / "pipe", frames="100:"), LONG[100:])
    writer.join()


@pytest.mark.parametrize(
    ("name", "codec", "options", "skips"),
    [
        ("a.mp4", "libx264", {"g": "20", "bf": "3"}, True),
        ("a.mkv", "libx264", {"x264-params": "keyint=20:open-gop=1:b-adapt=0:bframes=5"}, True),
        ("a.mp4", "libx265", {"preset": "ultrafast", "x265-params": f"keyint=20:{QUIET_X265}"}, True),
        ("a.mkv", "ffv1", {"g": "12"}, True),
        ("a.y4m", "rawvideo", {}, True),
        ("a.mp4", "libx264", {"x264-params": "keyint=20:intra-refresh=1"}, False),
        ("a.ts", "libx264", {"g": "20"}, False),
        ("a.avi", "mpeg4", {"g": "20", "bf": "2"}, False),
    ],
)
def test_a_range_equals_that_part_of_the_whole(tmp_path, monkeypatch, name, codec, options, skips):
    path = write_clip(tmp_path / name, LONG, codec=codec, options=options)
    whole, problems = read_clip(path)
    assert [frame.index for frame in whole] == list(range(120)) and problems == []

    decoded = []
    times = Clock.times
    monkeypatch.setattr(Clock, "times", lambda *arguments: decoded.append(1) or times(*arguments))
    for start in (1, 19, 20, 21, 37, 39, 40, 41, 78, 118):
        decoded.clear()
        part, problems = read_clip(path, frames=(start, start + 4))
        assert problems == []
        for found, expected in zip(part, whole[start : start + 4], strict=True):
            assert (found.index, found.time, found.duration) == (
                expected.index,
                expected.time,
                expected.duration,
            )
            assert_array_equal(found.luma, expected.luma)
        assert len(decoded) <= (30 if skips else start + 4)
    with pytest.raises(InputError, match="ends before frame 120"):
        open_clip(path, frames="120:")


@pytest.mark.parametrize("name", ["phone_editlist_hevc10.mp4", "av1_hdr10.mp4", "multi_video_streams.mp4"])
def test_ranges_of_real_files(corpus, name):
    with open_clip(corpus / "formats" / name, frames=":72") as clip:
        expected = [(frame.index, frame.time, frame.luma.tobytes()) for frame in clip if frame.index >= 70]
    part, problems = read_clip(corpus / "formats" / name, frames="70:72")
    assert [(frame.index, frame.time, frame.luma.tobytes()) for frame in part] == expected and not problems


def test_closing_from_another_thread_ends_the_frames(tmp_path):
    clip = open_clip(write_clip(tmp_path / "a.mp4", LONG))
    reader = threading.Thread(target=list, args=(clip,))
    reader.start()
    clip.close()
    reader.join()
    assert list(clip) == [] and clip.problems == []


def test_huge_frames_are_refused_from_their_header(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W10000 H9000 F25:1 C420\nFRAME\n")
    with pytest.raises(LimitError, match=r"90\.0 megapixels"):
        open_clip(tmp_path / "a.y4m")


@pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")
def test_abandoned_clips_leave_no_files_or_threads(tmp_path):
    path = write_clip(tmp_path / "a.mp4", LONG, options={"g": "10"})
    process = psutil.Process()
    read_clip(path)
    gc.collect()
    gc.disable()
    try:
        before = process.num_fds(), process.num_threads()
        kept = []
        for _ in range(50):
            kept.append(next(open_clip(path, threads=4, frames="50:")))
            with open_clip(path, threads=4) as clip:
                kept += [clip, next(clip)]
        assert process.num_fds() <= before[0] and process.num_threads() <= before[1] + 4
    finally:
        gc.enable()
