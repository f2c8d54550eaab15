"""What `overwrite` removes from a set of files, and what it must leave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import blockmatch as bm
from tests.clips import moving_texture, write_clip

LONG, SHORT = moving_texture(7, 48, 64), moving_texture(3, 48, 64, seed=1)
THREE_SIZES = [*SHORT, *moving_texture(3, 32, 48), *SHORT]


@pytest.fixture(autouse=True)
def _beside_two_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(Path("long.mkv"), LONG)
    write_clip(Path("short.mkv"), SHORT)


def export(source, output="out", **options):
    defaults = {"format": "mv-extractor"} if output == "out" else {}
    return bm.export(source, output, **{"preset": "fast", "overwrite": True} | defaults | options)


def overlay(source, output="out", **options):
    return bm.overlay(source, output, preset="fast", overwrite=True, **options)


def outputs():
    found = [*Path().glob("out*"), *Path().glob("out/*")]
    return {path for path in found if path.is_file() and not path.name.startswith(".")}


@pytest.mark.parametrize(
    ("write", "output"), [(export, "out"), (export, "out.npy"), (overlay, "out"), (overlay, "out.png")]
)
def test_another_clips_files_go_and_ranges_add_up(write, output):
    first = write("long.mkv", output, frames=":4")
    second = write(Path("long.mkv").absolute(), output, frames="3:", threads=1)
    assert outputs() == {*first, *second}
    assert set(write("short.mkv", output)) == outputs()
    assert len(list(Path().rglob(".*"))) == 1


@pytest.mark.parametrize("change", [{"block": 8}, {"format": "flo"}, {"bit_depth": 8}])
def test_other_options_make_another_run(change):
    export("long.mkv")
    assert set(export("long.mkv", frames=":3", **change)) == outputs()


def test_another_style_is_another_run():
    overlay("long.mkv")
    assert set(overlay("long.mkv", frames=":3", style="residual")) == outputs()


def test_new_content_under_the_same_name_is_another_run():
    export("long.mkv")
    shutil.copy("short.mkv", "long.mkv")
    assert set(export("long.mkv")) == outputs()


def test_arrays_are_recognised_and_generators_are_not():
    assert {*export(LONG, frames=":4"), *export(LONG.copy(), frames="3:")} == outputs()
    assert set(export(LONG[::-1], frames=":3")) == outputs()
    export(iter(LONG))
    assert set(export(iter(SHORT))) == outputs()


def test_a_single_picture_and_a_numbered_set_replace_each_other():
    for source, frames in (("long.mkv", None), ("short.mkv", ":2"), ("long.mkv", None)):
        assert set(overlay(source, "out.png", frames=frames)) == outputs()


def test_a_users_own_and_edited_files_stay():
    *_, linked, edited = export("long.mkv")
    edited.write_bytes(edited.read_bytes()[:-1] + b"!")
    linked.symlink_to(linked.rename("moved.npy").absolute())
    theirs = [Path("out/000099.npy"), Path("out/notes.txt")]
    for path in theirs:
        shutil.copy("out/000004.npy", path)
    assert {*export("short.mkv"), *theirs, edited, linked} == outputs()


def test_an_earlier_runs_files_stay_while_they_are_the_input():
    pictures = overlay("long.mkv")
    assert {*export(pictures), *pictures} == outputs()


def test_a_record_reaches_only_its_own_set():
    export("long.mkv")
    (record,) = Path("out").glob(".*")
    content = json.loads(record.read_text())
    shutil.copy("out/000006.npy", "000006.npy")
    content["sha256"]["../000006.npy"] = content["sha256"]["000006.npy"]
    record.write_text(json.dumps(content))
    export("short.mkv")
    assert Path("000006.npy").exists()


def test_a_spoilt_record_removes_nothing():
    earlier = export("long.mkv")
    next(Path("out").glob(".*")).write_text("[1")
    export("short.mkv")
    assert outputs() == set(earlier)


def test_an_emptied_folder_needs_no_overwrite():
    for path in export("long.mkv"):
        path.unlink()
    assert set(export("long.mkv", overwrite=False)) == outputs()


@pytest.mark.parametrize("output", ["out", "out.npz"])
def test_a_failure_removes_nothing(output):
    def failing():
        yield from SHORT
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in export(THREE_SIZES, output)}
    with pytest.raises(KeyboardInterrupt):
        export(failing(), output)
    assert {path: path.read_bytes() for path in outputs()} == before


def test_earlier_segments_go_unless_they_were_edited():
    assert len(export(THREE_SIZES, "out.npz")) == 3
    assert set(export(THREE_SIZES, "out.npz", frames=":6")) == outputs()
    assert set(export(LONG, "out.npz")) == outputs() and not list(Path().glob(".*"))
    edited = export(THREE_SIZES, "out.npz")[2]
    np.savez(edited, mine=1)
    assert {*export(LONG, "out.npz"), edited} == outputs()


def test_earlier_segments_need_overwrite():
    export(THREE_SIZES, "out.npz")[0].unlink()
    with pytest.raises(bm.OutputError, match=r"segment1.*--overwrite"):
        export(LONG, "out.npz", overwrite=False)
