import gc
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image

import blockmatch as bm
from blockmatch.report.summary import Extras
from blockmatch.search import capacity
from blockmatch.search.grid import Grid
from blockmatch.stream.totals import Score, Totals
from tests.clips import moving_texture, read_lumas, texture, truncate, write_clip

FRAMES = moving_texture(8) + np.random.default_rng(0).integers(0, 12, (8, 72, 100), np.uint8)


def outcome(steps):
    return {step.index: (step.field.vectors.tobytes(), step.predicted.tobytes()) for step in steps}


@pytest.mark.parametrize("settings", [{}, {"refs": 3}, {"direction": "both", "subpel": 4}], ids=str)
def test_threads_never_change_the_result(settings):
    results = [outcome(bm.predict(FRAMES, threads=threads, **settings)) for threads in (1, 2, 8)]
    assert results[0] == results[1] == results[2]


def test_a_range_and_a_pair_equal_the_whole_run():
    whole = outcome(bm.predict(FRAMES))
    assert outcome(bm.predict(FRAMES, frames="3:6")) == {4: whole[4], 5: whole[5]}
    field = bm.estimate(FRAMES[4], FRAMES[3])
    assert (field.vectors.tobytes(), bm.compensate(FRAMES[3], field).tobytes()) == whole[4]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"refs": 2}, {1: (0,), 2: (1, 0), 3: (2, 1)}),
        ({"refs": 2, "direction": "next"}, {0: (1, 2), 1: (2, 3), 2: (3,)}),
        ({"refs": 2, "direction": "both"}, {1: (0, 2, 3), 2: (1, 0, 3)}),
        ({"fixed_frame": 2}, {0: (2,), 1: (2,), 3: (2,)}),
        ({"fixed_frame": 0, "frames": "2:4"}, {2: (0,), 3: (0,)}),
    ],
    ids=str,
)
def test_references(settings, expected):
    assert {step.index: step.reference_frames for step in bm.predict(FRAMES[:4], **settings)} == expected


def test_the_reference_is_named():
    a, b = texture(seed=1), texture(seed=2)
    *_, step = bm.predict([a, b, a], refs=2)
    assert not step.field.costs.any()
    assert {step.reference_frames[number] for number in step.field.references.ravel()} == {0}


def test_the_codec_does_not_matter(tmp_path):
    for name in ("a.mp4", "a.mkv", "a.y4m"):
        assert outcome(bm.predict(write_clip(tmp_path / name, FRAMES))) == outcome(bm.predict(FRAMES))


@pytest.mark.parametrize(
    ("levels", "options", "expected"),
    [
        ((512, 513), {"pixel_format": "yuv420p10le"}, 60.20),
        ((100, 101), {"tags": {"color_range": 1}}, 48.13),
        ((100, 101), {"tags": {"color_range": 2}}, 48.13),
    ],
)
def test_depth_and_range_are_kept(levels, options, expected, tmp_path):
    (step,) = bm.predict(
        write_clip(tmp_path / "a.mkv", [np.full((32, 32), level) for level in levels], **options)
    )
    assert step.psnr == pytest.approx(expected, abs=0.005)


def test_a_clip_turned_clockwise_moves_down(tmp_path):
    (step,) = bm.predict(write_clip(tmp_path / "a.mp4", moving_texture(2, step=(3, 0)), rotation=-90))
    assert step.field.vectors[3, 2].tolist() == [0, -3]


def test_times_are_kept(tmp_path):
    clip = write_clip(tmp_path / "a.mkv", FRAMES[:5], times_ms=[0, 40, 80, 200, 240])
    assert [step.time for step in bm.predict(clip)] == pytest.approx([0.04, 0.08, 0.2, 0.24])


def test_a_size_change_starts_a_segment():
    steps = list(bm.predict([*FRAMES[:2], *FRAMES[:3, :40]]))
    assert [(step.index, step.segment) for step in steps] == [(1, 0), (3, 1), (4, 1)]


def test_a_single_frame_is_refused():
    with pytest.raises(bm.InputError, match="only 1 frame"):
        list(bm.predict(FRAMES[:1]))


def test_damage_gives_results_and_a_warning(tmp_path):
    with pytest.warns(bm.DamageWarning):
        assert 0 < len(list(bm.predict(truncate(write_clip(tmp_path / "a.mkv", FRAMES))))) < 7


def test_abandoned_clips_leave_nothing_open(tmp_path):
    clip, process = write_clip(tmp_path / "a.mp4", FRAMES), psutil.Process()
    next(bm.predict(clip, threads=2))
    before = threading.active_count(), len(process.open_files())
    for _ in range(50):
        next(bm.predict(clip, threads=2))
        bm.predict(clip)
    assert (threading.active_count(), len(process.open_files())) == before


def test_an_endless_source_is_read_only_a_little_ahead():
    def frames():
        for number in range(10**9):
            read.append(number)
            yield FRAMES[number % 8]

    read = []
    next(bm.predict(frames(), threads=2))
    assert len(read) <= 5


def test_short_memory_lowers_the_frames_in_flight_and_then_refuses(monkeypatch):
    monkeypatch.setattr("blockmatch.util.memory.available_bytes", lambda: 10**9)
    assert 1 <= capacity.frames_at_once([bm.Settings(stride=1)], (2160, 3840), 8, 1, 64) < 8
    with pytest.raises(bm.LimitError, match=r"need 2\.\d+ GB"):
        capacity.frames_at_once(
            [bm.PRESETS["fast"]], (4320, 7680), 8, 1, 1, Extras(foreground=True).bytes_per_pixel
        )
    with pytest.raises(bm.LimitError, match=r"need \d\.\d+ GB"):
        bm.estimate(np.zeros((2160, 3840), np.uint8), [np.zeros((2160, 3840), np.uint8)] * 16, stride=1)


def test_the_two_averages():
    totals = Totals([Score(1, 8, mse=1), Score(2, 8, mse=100)])
    assert (round(totals.psnr, 2), round(totals.as_dict()["mean_psnr"], 2)) == (31.10, 38.13)
    totals.add(Score(3, 8, mse=0))
    assert (round(totals.as_dict()["mean_psnr"], 2), totals.as_dict()["perfect_frames"]) == (38.13, 1)


@pytest.mark.parametrize("threads", [1, 2])
def test_changing_a_step_affects_no_other(threads):
    def spoilt(steps):
        for step in steps:
            yield step
            for array in (step.frame, step.references[-1].luma, step.predicted, step.field.vectors):
                array[:20] = 0

    settings = {"preset": "fast", "refs": 2, "threads": threads}
    assert outcome(spoilt(bm.predict(FRAMES, **settings))) == outcome(bm.predict(FRAMES, **settings))


def test_motion_across_a_lost_frame_is_not_one_frames_motion(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number, frame in enumerate(moving_texture(7)):
        Image.fromarray(frame).save(folder / f"{number}.png")
    (folder / "3.png").write_bytes(b"")
    with pytest.warns(bm.DamageWarning):
        steps = list(bm.predict(folder, preset="fast"))
        forecasts = list(bm.predict(folder, preset="fast", forecast=True))
        flows = bm.export(folder, tmp_path / "flow", format="flo")
    assert [(step.index, step.reference_frames) for step in steps if not step.camera.is_known] == [(4, (2,))]
    assert [step.index for step in forecasts] == [2, 6]
    assert [int(path.stem) for path in flows] == [0, 1, 4, 5]


def test_damage_is_warned_of_where_it_is_met(tmp_path):
    for number, frame in enumerate(moving_texture(9)):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    (tmp_path / "2.png").write_bytes(b"")
    steps = bm.predict(tmp_path, preset="fast", threads=1)
    assert next(steps).index == 1
    with pytest.warns(bm.DamageWarning, match="2.png"):
        assert next(steps).index == 3


def test_a_step_pickles(tmp_path):
    step = next(bm.predict(write_clip(tmp_path / "a.mp4", FRAMES), preset="fast"))
    again = pickle.loads(pickle.dumps(step))
    assert (again.psnr, again.camera) == (step.psnr, step.camera)
    assert np.array_equal(again.source.rgb(), step.source.rgb())
    assert np.array_equal(again.predicted_planes()[1], step.predicted_planes()[1])


@pytest.mark.parametrize("is_streamed", [False, True])
def test_kept_fields_hold_only_their_own_data(is_streamed):
    frames = moving_texture(41, 256, 512, step=(1, 0))
    expected = bm.estimate(frames[1], frames[0], preset="fast").confidence
    next(bm.predict(frames, preset="fast"))
    tracemalloc.start()
    if is_streamed:
        fields = [step.field for step in bm.predict(frames, preset="fast")]
    else:
        fields = [bm.estimate(frames[n + 1], frames[n], preset="fast") for n in range(40)]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < frames.nbytes / 4
    assert np.array_equal(fields[0].confidence, expected)


@pytest.mark.parametrize("shape", [(32, 48), (37, 48), (32, 53), (43, 61)])
@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "predictive"},
        {"method": "predictive", "smoothness": 9, "skip_still": True},
        {"method": "predictive", "any_exposure": True},
        {"method": "srs12", "radius": "full"},
        {
            "method": lambda now, before, settings: np.full((*Grid.of(settings, now.shape).shape, 2), 99),
            "radius": "full",
        },
    ],
)
def test_the_error_from_the_costs_is_that_of_the_picture(shape, depth, options):
    frames = np.random.default_rng(0).integers(0, 1 << depth, (3, *shape)).astype(f"u{depth // 8}")
    frames[1] = np.roll(frames[0], (3, -2), (0, 1)) // 2
    for step in bm.predict(frames, **options):
        expected = bm.compensate(frames[step.index - 1], step.field)
        step.field.vectors[:] = 7
        assert np.array_equal(step.predicted, expected)
        assert step.mse == np.square(expected - frames[step.index].astype(np.int64)).sum() / expected.size


def test_changing_a_step_spares_the_decoder(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", moving_texture(8, 64, 128))  # rows that need no padding
    for step, real in zip(bm.predict(path, threads=1), read_lumas(path)[1:], strict=True):
        assert np.array_equal(step.frame, real)
        for array in (step.frame, step.source.planes()[0], step.references[0].luma, step.predicted):
            array[:] = 0


def test_steps_are_scored_side_by_side(monkeypatch):
    both_inside = threading.Barrier(2, timeout=60)
    steps = list(bm.predict(FRAMES[:3], preset="fast"))
    monkeypatch.setattr("blockmatch.stream.step.structural_similarity", lambda *_: both_inside.wait())
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda step: step.ssim, steps)) == [0, 1]
    assert sorted(step.ssim for step in steps) == [0, 1]
