import numpy as np
import pytest
from blockmatch_cli.main import main
from numpy.testing import assert_array_equal

import blockmatch as bm
from blockmatch.stream import matching
from tests.clips import write_clip
from tests.clusters import noisy_frames


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_clip(
        tmp_path_factory.mktemp("clip") / "a.mp4", noisy_frames(200, 32, 32), options={"g": "10"}
    )


@pytest.mark.parametrize(
    "options", [{}, {"refs": 3}, {"direction": "both"}, {"every": 2}, {"fixed_frame": 5}]
)
def test_only_the_chosen_frames_are_searched(video, options, monkeypatch):
    whole = {step.index: step for step in bm.predict(video, preset="fast", **options)}
    searches, real = [], matching.find_field
    monkeypatch.setattr(matching, "find_field", lambda *given: searches.append(1) or real(*given))
    steps = list(bm.predict(video, preset="fast", frames=[150, 2, 4, 30, 150], **options))
    assert [step.index for step in steps] == [2, 4, 30, 150] and len(searches) == 4
    for step in steps:
        assert (step.time, step.reference_frames) == (
            whole[step.index].time,
            whole[step.index].reference_frames,
        )
        assert_array_equal(step.predicted, whole[step.index].predicted)


@pytest.mark.parametrize("frames", [[3, 7], np.array([7, 3]), "3,7"])
def test_any_source_and_spelling(frames):
    assert [step.index for step in bm.predict(iter(noisy_frames(9)), preset="fast", frames=frames)] == [3, 7]


def test_saved_vectors_take_a_list(video, tmp_path):
    saved = bm.load(bm.export(video, tmp_path / "a.npz", preset="fast", frames=[3, 7, 120])[0])
    assert [step.index for step in saved.steps(video, frames=[3, 120])] == [3, 120]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frames": []}, "whole numbers"),
        ({"frames": [3, 200]}, "ends before frame 200"),
        ({"frames": [3], "every": 2}, "not among"),
        ({"frames": [3], "long_term": True}, "every earlier frame"),
    ],
)
def test_impossible_lists(video, options, cause):
    with pytest.raises(bm.BlockmatchError, match=cause):
        list(bm.predict(video, preset="fast", **options))


def test_the_command_reports_on_a_list(video, tmp_path):
    assert main(["predict", str(video), "--frames", "3,90", "--report", str(tmp_path / "r.html")]) == 0
    assert "--frames 3,90" in (tmp_path / "r.html").read_text("utf-8")
