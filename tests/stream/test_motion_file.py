import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.io import array_archive
from tests.clips import moving_texture, texture

# Never write this file again: it stands for those that users have. It was made from `old_clip()`.
VERSION_1 = Path(__file__).with_name("version_1.npz")


def old_clip():
    y, x = np.indices((40, 56))
    return np.stack(
        [((x - 3 * n) ** 2 * 7 + (y + 2 * n) ** 2 * 11 + (x - 3 * n) * (y + 2 * n)) % 251 for n in range(3)]
    ).astype(np.uint8)


def changed_copy(path, save=np.savez, **changes):
    with np.load(VERSION_1) as file:
        arrays = dict(file)
    for name, change in changes.items():
        arrays[name] = change(arrays[name]) if callable(change) else change
    save(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_a_version_1_file_still_opens():
    saved = bm.load(VERSION_1)
    assert (saved.frames.tolist(), saved.times.tolist()) == ([1, 2], [0.04, 0.08])
    assert saved.reference_frames.tolist() == [[0, -1], [1, 0]]
    assert (saved.frame_shape, saved.bit_depth, saved.settings.method) == ((40, 56), 8, "exact")
    assert saved[-1].vectors[0, 1].tolist() == [-3, 2]
    assert saved[-1].confidence[0, 1] > 0.9
    assert saved.cuts is saved.digests is None
    for step in saved.steps(old_clip()):
        assert (step.predicted[:16, 16:48] == step.frame[:16, 16:48]).all()


@pytest.mark.parametrize(
    "chosen",
    [
        {}, {"preset": "motion", "overlap": 4}, {"refs": 3}, {"direction": "next", "refs": 2},
        {"direction": "both", "refs": 2}, {"mix": 3}, {"fixed_frame": 6, "frames": "1:4"}, {"fixed_frame": 2},
        {"fixed_frame": 0}, {"long_term": True}, {"forecast": True}, {"frames": "2:5"},
    ],
    ids=str,
)  # fmt: skip
def test_the_source_and_the_file_rebuild_the_prediction_byte_for_byte(tmp_path, chosen):
    clip = moving_texture(7) + np.random.default_rng(0).integers(0, 9, (7, 72, 100), np.uint8)
    clip[4] = texture(seed=3)
    saved = bm.load(bm.export(clip, tmp_path / "motion.npz", **chosen)[0])
    for row, (step, again) in enumerate(zip(bm.predict(clip, **chosen), saved.steps(clip), strict=True)):
        assert (again.index, again.reference_frames, again.mse) == (
            step.index,
            step.reference_frames,
            step.mse,
        )
        assert again.predicted.tobytes() == step.predicted.tobytes()
        references = [clip[index] for index in saved.reference_frames[row] if index >= 0]
        assert bm.compensate(references, saved[row]).tobytes() == step.predicted.tobytes()
        for name in ("vectors", "costs", "references", "confidence"):
            np.testing.assert_array_equal(getattr(saved[row], name), getattr(step.field, name), strict=True)


def test_a_range_of_the_saved_frames():
    assert [step.index for step in bm.load(VERSION_1).steps(old_clip(), frames="2:")] == [2]


@pytest.mark.parametrize(
    ("clip", "reading", "cause"),
    [
        (moving_texture(3), {}, "frame 0 is 100x72 at 8 bits, not 56x40"),
        (old_clip().astype(np.uint16), {}, "at 16 bits"),
        (old_clip()[:2], {}, "only 1 of the 2"),
        (old_clip(), {"frames": "5:9"}, "none in this range"),
    ],
)
def test_the_wrong_source_is_named(clip, reading, cause):
    with pytest.raises(bm.InputError, match=cause):
        list(bm.load(VERSION_1).steps(clip, **reading))


def test_settings_may_come_and_go_and_the_file_may_be_saved_again(tmp_path):
    text = json.dumps({"method": "exact", "refs": 2, "from_a_later_release": 1})
    path = changed_copy(
        tmp_path / "a.npz", np.savez_compressed, settings=text, extra=np.ones(3),
        vectors=lambda vectors: np.asfortranarray(vectors, ">f8"),
    )  # fmt: skip
    steps = zip(bm.load(path).steps(old_clip()), bm.load(VERSION_1).steps(old_clip()), strict=True)
    assert [np.array_equal(new.predicted, old.predicted) for new, old in steps] == [True, True]


def test_large_arrays_are_mapped_and_still_checked(tmp_path, monkeypatch):
    expected = bm.load(VERSION_1)
    monkeypatch.setattr(array_archive, "_MAPPED_FROM", 300)
    mapped = bm.load(VERSION_1)
    assert isinstance(mapped.vectors, np.memmap)
    assert np.array_equal(mapped.vectors, expected.vectors)
    assert np.array_equal(pickle.loads(pickle.dumps(mapped))[1].costs, expected[1].costs)
    data = bytearray(VERSION_1.read_bytes())
    data[data.index(expected.vectors.tobytes())] ^= 1
    (tmp_path / "a.npz").write_bytes(data)
    with pytest.raises(bm.InputError, match="CRC"):
        bm.load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3, "vectors": None}, "version 3, newer .* upgrade"),
        ({"format_version": None}, "has no format_version"),
        ({"vectors": lambda array: array[:, :2]}, "vectors has the shape"),
        ({"vectors": lambda array: array * np.nan}, "vectors holds the impossible value nan"),
        ({"vectors": lambda array: array * 1e30}, "vectors holds the impossible"),
        ({"vectors": lambda array: array.astype(object)}, "pickled"),
        ({"references": lambda array: array - 1}, "references holds the impossible"),
        ({"references": np.ones_like}, "does not list"),
        ({"references": lambda array: array + 0.5}, "cannot be of type float"),
        ({"reference_frames": [[1, -1], [1, 0]]}, "its own reference"),
        ({"reference_frames": [[-1, 0], [1, 0]]}, "before a frame number"),
        ({"frames": [3, 3]}, "rising order"),
        ({"times": [0.0]}, "times has the shape"),
        ({"frame_shape": [10**6, 10**6]}, "megapixels"),
        ({"frame_shape": [-40, 56]}, "too small"),
        ({"bit_depth": 40}, "bit depth"),
        ({"settings": "{"}, "damaged"),
        ({"settings": "[]"}, "not a JSON object"),
        ({"settings": '{"block": 0}'}, "block must be"),
        ({"settings": '{"block": 8, "refs": 2}'}, "has the shape"),
        ({"settings": '{"mix": 2, "refs": 2}'}, "has no mix_vectors"),
    ],
)
def test_an_inconsistent_or_newer_file_is_refused(tmp_path, changes, cause):
    with pytest.raises(bm.InputError, match=rf"a\.npz: .*{cause}"):
        bm.load(changed_copy(tmp_path / "a.npz", **changes))


def test_a_header_that_claims_terabytes_is_refused_unread(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(changed_copy(tmp_path / "a.npz", frames=None), "a") as archive:
        archive.writestr("frames.npy", header.getvalue())
    with pytest.raises(bm.InputError, match="size that its header states"):
        bm.load(tmp_path / "a.npz")


@settings(max_examples=400)
@given(place=st.integers(0, VERSION_1.stat().st_size - 1), flip=st.integers(0, 255))
def test_any_damage_is_refused_or_harmless(tmp_path, place, flip):
    data = bytearray(VERSION_1.read_bytes())
    data[place] ^= flip
    (tmp_path / "a.npz").write_bytes(data if flip else data[:place])
    try:
        saved = bm.load(tmp_path / "a.npz")
    except bm.InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.array_equal(saved.vectors, bm.load(VERSION_1).vectors)


def test_other_things_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("framenum,source\n")
    for path, cause in [
        (tmp_path / "none.npz", "cannot be read"),
        (tmp_path, "cannot be read"),
        (__file__, "not a motion file"),
        (tmp_path / "a.csv", "export to a .npz"),
        (3, "expected the path"),
    ]:
        with pytest.raises(bm.InputError, match=cause):
            bm.load(path)


def test_a_mapped_file_can_be_saved_over_from_its_own_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(array_archive, "_MAPPED_FROM", 300)
    saved = bm.load(path := changed_copy(tmp_path / "a.npz"))
    changed_copy(path, costs=saved.costs, vectors=saved.vectors)
    assert np.array_equal(bm.load(path).vectors, bm.load(VERSION_1).vectors)
    path.write_bytes(b"")
    assert np.array_equal(saved.vectors, bm.load(VERSION_1).vectors)


def test_edited_vectors_replay_as_they_compensate(tmp_path):
    saved = bm.load(changed_copy(tmp_path / "a.npz", vectors=lambda vectors: vectors + 0.5))
    step = next(saved.steps(old_clip()))
    assert np.array_equal(step.predicted, bm.compensate(old_clip()[0], saved[0]))
    assert not np.array_equal(step.predicted, next(bm.load(VERSION_1).steps(old_clip())).predicted)


@pytest.mark.parametrize("changed", [0, 2])
def test_another_clip_of_the_same_size_and_length_is_refused(tmp_path, changed):
    clip = moving_texture(3)
    saved = bm.load(bm.export(clip, tmp_path / "a.npz", preset="fast")[0])
    clip[changed, 5, 5] ^= 1
    with pytest.raises(bm.InputError, match=f"frame {changed} is not the picture"):
        list(saved.steps(clip))


def test_cuts_are_stored(tmp_path):
    clip = [*moving_texture(2), texture(seed=5)]
    assert bm.load(bm.export(clip, tmp_path / "a.npz", preset="fast")[0]).cuts.tolist() == [False, True]
