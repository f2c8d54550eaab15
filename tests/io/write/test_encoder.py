import ctypes
import functools
import platform
from fractions import Fraction

import av
import numpy as np
import pytest

import blockmatch as bm
from blockmatch.io.clip import open_clip
from blockmatch.io.frame import Colour, Frame
from blockmatch.io.write.encoder import MP4, Encoder, Stamp
from blockmatch.io.write.predicted_video import PredictedVideo
from tests.clips import moving_texture, read_clip, video_frame

RATES = [
    1 / Fraction(1 / 30), 1 / Fraction(0.1234567891), Fraction(1, 5), Fraction(1, 7200),
    Fraction(1, 86400 * 30), Fraction(600), Fraction(2000), Fraction(250_000), Fraction(5_000_000),
]  # fmt: skip


def rewritten(path, times, rate):
    pictures = moving_texture(len(times), 48, 64)
    with open_clip(pictures) as clip:
        clip.rate = rate
        with PredictedVideo(path, clip) as video:
            for index, time in enumerate(times):
                video.write(Frame.from_array(pictures[index], index, time, float(1 / rate)))
    frames, problems = read_clip(path)
    assert [frame.index for frame in frames] == list(range(len(times))) and problems == []
    assert abs(frames[-1].luma.astype(int) - pictures[-1]).mean() < 12
    return np.array([frame.time for frame in frames])


@pytest.mark.parametrize("ending", [".mkv", ".y4m", ".mp4", ".mov", ".gif"])
@pytest.mark.parametrize("rate", RATES, ids=lambda rate: f"{float(rate):g}")
def test_any_rate_gives_every_frame_at_its_time(tmp_path, ending, rate):
    times = np.arange(12) / float(rate)
    found = rewritten(tmp_path / f"a{ending}", times, rate)
    if ending == ".gif":
        assert np.diff(found) == pytest.approx(np.diff(times).clip(0.02, 655.35), abs=0.011)
    else:
        assert found == pytest.approx(times, abs=0.04 / float(rate))


def test_fast_matroska_states_its_rate_and_length(tmp_path):
    rewritten(tmp_path / "a.mkv", np.arange(20) / 2000, Fraction(2000))
    with av.open(tmp_path / "a.mkv") as container:
        stream = container.streams.video[0]
        assert float(stream.average_rate) == float(stream.guessed_rate) == 2000
        assert container.duration == 10_000
        assert stream.metadata["DURATION"] == "00:00:00.010000000"


def test_a_pause_too_long_for_mp4_is_shortened(tmp_path):
    found = rewritten(tmp_path / "a.mp4", [0, 0.04, 86400, 86400.04], Fraction(25))
    assert np.diff(found) == pytest.approx([0.04, 5965.23, 0.04], abs=0.005)


@pytest.mark.parametrize("ending", [".mp4", ".mov", ".mkv"])
def test_a_missing_encoder_is_named_before_the_work(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libx264"})
    monkeypatch.setattr("blockmatch.drawing.clips.Overlay.write", None)
    with pytest.raises(bm.OutputError, match="no libx264 encoder"):
        bm.overlay(moving_texture(3), tmp_path / f"a{ending}")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="fills fresh memory through glibc")
def test_the_bytes_do_not_depend_on_stale_memory(tmp_path):
    perturb, files = functools.partial(ctypes.CDLL(None).mallopt, -6), set()
    try:
        for filling in (0, 1, 0x7F, 0x80, 0xBF, 0xC0, 0xFE, 0xFF):
            perturb(filling)
            with Encoder(tmp_path / "a.mp4", MP4, Fraction(25)) as encoder:
                for index, picture in enumerate(moving_texture(8, 130, 300)):
                    stamp = Stamp(index, index / 25, 0.04, Fraction(1), Colour())
                    encoder.write(video_frame(picture), stamp)
            files.add((tmp_path / "a.mp4").read_bytes())
    finally:
        perturb(0)
    assert len(files) == 1
