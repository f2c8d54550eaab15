"""The overlay and export commands, and the rules that all their outputs follow."""

import os
from pathlib import Path

import numpy as np
import pytest
from blockmatch_cli.main import main
from PIL import Image

import blockmatch as bm
from blockmatch.stream import matching
from tests.clips import moving_texture, read_clip, truncate, write_clip
from tests.clusters import two_workers

OUTPUTS = [
    "overlay -o out.mp4", "overlay -o out.gif", "overlay -o out.png", "overlay -o out", "export -o out.npz",
    "export -o out.csv", "export -o out.csv --format camera", "export -o out.flo",
    "export -o out --format mv-extractor",
]  # fmt: skip


@pytest.fixture(autouse=True)
def _beside_a_clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(Path("in.mkv"), moving_texture(5))


def run(line):
    return main(line.split())


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("command", OUTPUTS)
def test_an_existing_output_needs_overwrite_and_fails_before_the_work(command, capsys, monkeypatch):
    assert run(f"{command} in.mkv") == 0
    assert capsys.readouterr().out.startswith("Wrote ")
    before = everything()
    assert run(f"{command} in.mkv --overwrite") == 0
    assert everything() == before
    monkeypatch.delattr(matching, "find_field")
    assert run(f"{command} in.mkv") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run(f"{command.replace('out', 'missing/out')} in.mkv") == 1
    assert "no folder missing" in capsys.readouterr().err
    assert everything() == before


@pytest.mark.parametrize("command", OUTPUTS)
def test_an_interrupt_leaves_the_earlier_output_and_nothing_else(command, monkeypatch):
    assert run(f"{command} in.mkv --frames :4") == 0
    before, searches, search = everything(), [], matching.find_field

    def interrupted(*arguments):
        searches.append(None)
        if len(searches) > 2:
            raise KeyboardInterrupt
        return search(*arguments)

    monkeypatch.setattr(matching, "find_field", interrupted)
    assert run(f"{command} in.mkv --overwrite --threads 1") == 130
    assert everything() == before


@pytest.mark.parametrize("command", OUTPUTS)
def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(command, capsys):
    resource = pytest.importorskip("resource")
    assert run(f"{command} in.mkv --frames :4") == 0
    before, limits = everything(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        status = run(f"{command} in.mkv --overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: cannot write out")
    assert everything() == before


def test_inputs_are_never_overwritten(capsys):
    Path("shots").mkdir()
    for index, frame in enumerate(moving_texture(3)):
        Image.fromarray(frame).save(f"shots/{index:06d}.png")
    assert run("export in.mkv -o saved.npz") == 0
    Path("link.mp4").symlink_to("saved.npz")
    before = everything()
    for line in (
        "overlay in.mkv -o in.mkv", "overlay shots -o shots", "export shots -o shots --format kitti",
        "overlay in.mkv --vectors saved.npz -o link.mp4",
    ):  # fmt: skip
        assert run(f"{line} --overwrite") == 1
        assert "is an input" in capsys.readouterr().err
    assert everything() == before


def test_overlay_draws_from_saved_vectors():
    assert run("export in.mkv -o saved.npz --radius 8") == 0
    assert run("overlay in.mkv --vectors saved.npz --style compare -o out.mp4") == 0
    assert [frame.luma.shape for frame in read_clip("out.mp4")[0]] == [(144, 200)] * 5
    assert run("overlay in.mkv --vectors saved.npz --radius 8 -o other.mp4") == 2


def test_many_clips_go_to_a_folder_and_a_bad_one_costs_only_itself(capsys):
    Path("bad.mp4").write_text("not video")
    truncate(write_clip(Path("short.mkv"), moving_texture(10)))
    assert run("export in.mkv bad.mp4 short.mkv -o saved") == 1
    assert sorted(os.listdir("saved")) == ["in.npz", "short.npz"]  # noqa: PTH208
    errors = capsys.readouterr().err
    assert all(part in errors for part in ("error: bad.mp4", "warning: short.mkv", "1 of 3 clips"))
    assert run("export in.mkv short.mkv -o flow --format flo") == 0
    assert len(list(Path("flow/in").glob("*.flo"))) == 4
    assert run("export in.mkv short.mkv -o one.npz") == 2


def test_clips_of_one_name_are_kept_apart():
    Path("more").mkdir()
    write_clip(Path("more/in.mkv"), moving_texture(3))
    assert run("export in.mkv more/in.mkv -o saved") == 0
    assert {path.name: len(bm.load(path)) for path in Path("saved").iterdir()} == {
        "in.mkv.npz": 4,
        "more_in.mkv.npz": 2,
    }
    assert run("export in.mkv in.mkv -o twice") == 2


def test_two_stills_are_a_pair_and_two_animations_are_two_clips():
    first, second = map(Image.fromarray, moving_texture(2))
    first.save("a.png")
    second.save("b.png")
    assert run("export a.png b.png -o pair.npz") == 0
    assert np.load("pair.npz")["vectors"][0, 1, 2].tolist() == [-3, 2]
    for name in ("a.tif", "b.gif"):
        first.save(name, save_all=True, append_images=[second.copy()])
    assert run("export a.tif b.gif -o saved") == 0
    assert sorted(path.name for path in Path("saved").iterdir()) == ["a.npz", "b.npz"]


@pytest.mark.parametrize(
    "line",
    [
        "overlay in.mkv",
        "overlay in.mkv -o out.avi",
        "overlay in.mkv -o out.mp4 --scale 0",
        "export in.mkv -o out",
        "export in.mkv -o -",
    ],
)
def test_wrong_usage_is_one_line(line, capsys):
    assert run(line) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert list(everything()) == ["in.mkv"]


def test_a_cluster_writes_the_same_files():
    write_clip(Path("long.mkv"), moving_texture(20))
    with two_workers() as client:
        for name in ("npz", "mv-extractor", "camera"):
            command = f"export in.mkv long.mkv --format {name} --overwrite -o"
            assert (
                run(f"{command} here") == run(f"{command} there --scheduler {client.scheduler.address}") == 0
            )
        bm.export("long.mkv", "here/long.flo", frames="8:10")
        bm.export("long.mkv", "there/long.flo", frames="8:10", client=client)
    files = everything()
    here, there = (
        {name[len(side) :]: files[name] for name in files if name.startswith(side)}
        for side in ("here", "there")
    )
    assert here == there
    assert len(here) > 30
