from fractions import Fraction

import av
import numpy as np
import pytest

import blockmatch as bm
from blockmatch.io.write.predicted_video import PredictedVideo
from blockmatch.stream.matching import Search
from blockmatch.stream.run import Run
from tests.clips import moving_texture, read_clip, write_clip


def write_prediction(source, path, **reading):
    with (
        Run(source, Search(bm.Settings(method="exact")), reading) as run,
        PredictedVideo(path, run.clip) as video,
    ):
        steps = []
        for frame, step in run.frames(lambda steps: steps[0]):
            video.write(frame, step and step.predicted_planes())
            steps += [step] if step else []
    return steps, video.paths


def colour_clip(path, layout="yuv420p", shape=(72, 100), **options):
    rgb = np.stack([moving_texture(5, *shape, step=(4, -2), seed=seed) for seed in range(3)], axis=-1)
    return write_clip(path, rgb, pixel_format=layout, **options)


def ffmpeg_errors(predicted, source):
    """The luma MSE of each frame by FFmpeg's psnr filter, which pairs frames by their times."""
    with av.open(predicted) as first, av.open(source) as second:
        graph = av.filter.Graph()
        buffers = [graph.add_buffer(template=each.streams.video[0]) for each in (first, second)]
        psnr, sink = graph.add("psnr"), graph.add("buffersink")
        for number, buffer in enumerate(buffers):
            buffer.link_to(psnr, 0, number)
        psnr.link_to(sink)
        graph.configure()
        for buffer, container in zip(buffers, (first, second), strict=True):
            for frame in (*container.decode(video=0), None):
                buffer.push(frame)
        return [float(sink.pull().metadata["lavfi.psnr.mse.y"]) for _ in range(5)]


@pytest.mark.parametrize("extension", [".y4m", ".mkv"])
@pytest.mark.parametrize(
    ("layout", "rate"), [("yuv420p", 24), ("yuv444p", 25), ("yuv420p10le", Fraction(30000, 1001))]
)
def test_ffmpegs_psnr_filter_confirms_our_figure(tmp_path, extension, layout, rate):
    clip = colour_clip(tmp_path / "in.mp4", layout, rate=rate)
    steps, (path,) = write_prediction(clip, tmp_path / f"out{extension}")
    assert ffmpeg_errors(path, clip) == pytest.approx([0, *(step.mse for step in steps)], rel=1e-5)


@pytest.mark.parametrize("extension", [".y4m", ".mkv"])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "gray", "yuv420p10le"])
def test_every_plane_comes_back_at_an_odd_size(tmp_path, extension, layout):
    steps, (path,) = write_prediction(
        colour_clip(tmp_path / "in.mkv", layout, (73, 101)), tmp_path / f"out{extension}"
    )
    expected = [steps[0].references[0].planes(), *(step.predicted_planes() for step in steps)]
    for frame, planes in zip(read_clip(path)[0], expected, strict=True):
        assert all(np.array_equal(*pair) for pair in zip(frame.planes(), planes, strict=True))


@pytest.mark.parametrize("extension", [".mkv", ".mp4"])
def test_the_prediction_is_in_colour(tmp_path, extension):
    steps, (path,) = write_prediction(
        colour_clip(tmp_path / "in.mkv", "yuv411p"), tmp_path / f"out{extension}"
    )
    shown, real = (
        frame.rgb()[16:48, 16:80].astype(int) for frame in (read_clip(path)[0][1], steps[0].source)
    )
    assert abs(shown - real).mean() < 10 < abs(shown[..., 0] - shown[..., 2]).mean()


@pytest.mark.parametrize("extension", [".y4m", ".mkv"])
def test_the_range_is_kept(tmp_path, extension):
    clip = colour_clip(tmp_path / "in.mp4", tags={"color_range": 2})
    frame = read_clip(write_prediction(clip, tmp_path / f"out{extension}")[1][0])[0][0]
    assert frame.colour.range == 2


def test_each_size_gets_its_own_file(tmp_path):
    _, paths = write_prediction([*moving_texture(3), *moving_texture(2, 48, 64)], tmp_path / "out.y4m")
    assert [(path.name, len(read_clip(path)[0])) for path in paths] == [
        ("out.y4m", 3),
        ("out.segment1.y4m", 2),
    ]


def test_what_cannot_be_written_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(bm.SettingsError, match="lossless"):
        write_prediction(moving_texture(2), tmp_path / "out.avi")
    with pytest.raises(bm.OutputError, match="no folder"):
        write_prediction(moving_texture(2), tmp_path / "missing" / "out.mkv")
    with pytest.raises(bm.InputError, match="11-bit"):
        write_prediction(moving_texture(2).astype(np.uint16), tmp_path / "out.mkv", bit_depth=11)
    assert list(tmp_path.iterdir()) == []
