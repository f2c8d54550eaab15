import av
import cv2
import numpy as np
import pytest
from blockmatch_cli.main import main
from skimage import data

import blockmatch as bm
from blockmatch.io.clip import open_clip
from blockmatch.motion.warping import warp_plane
from blockmatch.render import stabilizing
from blockmatch.render.moving import moved_frame
from tests.scenes import as_bytes, view

PHOTO, OTHER = data.camera(), data.astronaut()[..., 1]


def shaken(count=50, pan=0j, picture=PHOTO, shake=2, seed=0):
    moves = np.random.default_rng(seed).normal(0, shake, (count, 3))
    shifts = pan * (np.arange(count) - count / 2) + moves[:, 0] + 1j * moves[:, 1]
    return as_bytes(
        [view(picture, shift, turn / 8, side=160) for shift, turn in zip(shifts, moves[:, 2], strict=True)]
    )


def moves_of(frames):
    cameras = [step.camera for step in bm.predict(np.stack(list(frames)), preset="fast")]
    return np.array([complex(each.dx, each.dy) if each else np.nan for each in cameras])


@pytest.mark.parametrize("pan", [0j, 2 - 1j])
def test_shake_goes_and_a_pan_stays(pan):
    moves = moves_of(bm.stabilize(shaken(pan=pan)))
    assert abs(moves - moves.mean()).max() < 0.2
    assert moves.mean() == pytest.approx(pan, abs=0.1 + 0.15 * abs(pan))  # which the zoom speeds up


@pytest.mark.parametrize("limit", [1.2, 1.03])
def test_no_border_shows_and_the_zoom_is_reported(limit):
    frames = shaken().clip(0, 200)
    frames[:, [0, -1]] = frames[:, :, [0, -1]] = 255  # a border would repeat these
    video = bm.stabilize(frames, max_zoom=limit)
    assert (np.stack(list(video))[:, 2:-2, 2:-2] < 250).all()
    assert f"of the limit {limit}" in video.summary[0]
    assert ("held back" in video.summary[0]) == (limit < 1.1)


def test_a_steady_clip_passes_untouched():
    frames = shaken(6, shake=0)
    assert (np.stack(list(bm.stabilize(frames))) == frames).all()


def test_each_shot_is_steadied_as_if_alone():
    first, second = shaken(12, pan=3), shaken(12, picture=OTHER, seed=1)
    video = bm.stabilize(np.concatenate([first, second]))
    assert (np.stack(list(video)) == np.stack([*bm.stabilize(first), *bm.stabilize(second)])).all()
    assert "2 shots" in video.summary[0]


def test_it_rides_over_frames_of_unknown_motion():
    frames = shaken(40, pan=1)
    video = bm.stabilize(list(frames[:20]) + [np.full_like(frames[0], 90)] * 3 + list(frames[20:]))
    moves = moves_of(video)
    assert "on 2 of 43 frames" in video.summary[1]
    assert abs(np.r_[moves[:19], moves[23:]] - 1).max() < 0.4


def test_less_smoothing_follows_more_closely():
    frames = shaken(30)
    assert moves_of(bm.stabilize(frames, smoothing=0.1)).std() > 5 * moves_of(bm.stabilize(frames)).std()


def test_colour_and_depth_move_together():
    grey = shaken(8).astype(np.uint16)
    steady = np.stack(list(bm.stabilize(np.stack([grey * 256, grey * 128, grey * 64], axis=-1))))
    assert (steady.shape, steady.dtype) == ((8, 160, 160, 3), np.uint16)
    assert np.median(abs(steady[..., 0] / 4 - steady[..., 2])) < 1


@pytest.mark.parametrize("degrees", [2, 40])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p"])
def test_chroma_moves_as_it_does_in_any_warp(degrees, layout, tmp_path):
    colour = cv2.GaussianBlur(data.astronaut()[:96, :128], (0, 0), 2)
    planes = av.VideoFrame.from_ndarray(colour, "rgb24").reformat(format=layout).planes
    header = f"YUV4MPEG2 W128 H96 F25:1 C{layout[3:6]}\nFRAME\n".encode()
    (tmp_path / "in.y4m").write_bytes(header + b"".join(map(bytes, planes)))
    with open_clip(tmp_path / "in.y4m") as clip:
        frame, matrix = next(clip), cv2.getRotationMatrix2D((50, 40), degrees, 0.8)
    for before, after in zip(frame.planes(), moved_frame(frame, matrix).planes(), strict=True):
        assert abs(after - warp_plane(before, matrix, (96, 128)).astype(int)).max() <= 2


def test_threads_and_reading_twice_change_nothing(monkeypatch):
    frames = shaken(20)
    once = np.stack(list(bm.stabilize(frames, threads=1)))
    assert (np.stack(list(bm.stabilize(iter(frames), threads=3))) == once).all()
    monkeypatch.setattr(stabilizing, "_HELD_BYTES", 1)
    assert (np.stack(list(bm.stabilize(frames, threads=2))) == once).all()


def test_it_looks_only_so_far_ahead():
    def endless():
        while True:
            read.append(None)
            yield PHOTO[:64, :64]

    read = []
    next(iter(bm.stabilize(endless(), smoothing=0.2, threads=1)))
    assert len(read) < 20


@pytest.mark.parametrize("shape", [(1, 40, 40), (3, 1, 1), (3, 10, 200)])
def test_next_to_nothing_comes_back_as_it_was(shape):
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert (np.stack(list(bm.stabilize(frames))) == frames).all()


@pytest.mark.parametrize("option", [["--smoothing", "0"], ["--smoothing", "nan"], ["--max-zoom", "0.5"]])
def test_the_command(option, tmp_path, capsys):
    np.save(clip := tmp_path / "clip.npy", frames := shaken(6))
    arguments = ["stabilize", str(clip), "-o", str(output := tmp_path / "out.npy")]
    assert main([*arguments, *option]) == 2
    assert (capsys.readouterr().err.count("\n"), output.exists()) == (1, False)
    assert main(arguments) == 0
    assert (np.load(output) == np.stack(list(bm.stabilize(frames)))).all()


@pytest.mark.parametrize("shape", [(1, 52), (52, 1), (33, 33), (33, 131)])
def test_awkward_sizes_come_back_whole(shape):
    frames = [PHOTO[100 + 2 * number :, 50 + 3 * number :][: shape[0], : shape[1]] for number in range(3)]
    assert [frame.shape for frame in bm.stabilize(frames)] == [shape] * 3
