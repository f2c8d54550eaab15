import csv
import json
import tracemalloc

import cv2
import numpy as np
import pytest

import blockmatch as bm
from blockmatch.exporting.layouts import kitti_samples, vector_table
from tests.clips import moving_texture, texture, write_clip

CLIP = moving_texture(4)


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_npz_opens_with_plain_numpy(tmp_path):
    clip = write_clip(tmp_path / "in.mkv", moving_texture(5), times_ms=[0, 40, 80, 200, 240])
    with np.load(bm.export(clip, tmp_path / "out.npz")[0]) as file:
        assert file["format_version"] == 2
        assert file["frames"].tolist() == [1, 2, 3, 4]
        assert file["times"].tolist() == [0.04, 0.08, 0.2, 0.24]
        assert file["reference_frames"].tolist() == [[0], [1], [2], [3]]
        assert file["vectors"].shape == (4, 5, 7, 2)
        assert file["costs"].shape == file["references"].shape == file["confidence"].shape == (4, 5, 7)
        assert np.unique(file["vectors"][file["costs"] == 0], axis=0).tolist() == [[-3, 2]]
        assert bm.Settings(**json.loads(file["settings"].item())) == bm.Settings()


def test_a_returning_frame_names_its_reference(tmp_path):
    frames = [texture(), texture(seed=1), texture()]
    saved = bm.load(bm.export(frames, tmp_path / "out.npz", refs=2)[0])
    assert (saved.reference_frames[1][saved.references[1]] == 0).all()
    assert not saved.costs[1].any()
    assert {row["source"] for row in rows_of(bm.export(frames, tmp_path / "out.csv", refs=2)[0])[35:]} == {
        "-2"
    }


def test_each_size_gets_its_own_npz(tmp_path):
    paths = bm.export([*CLIP, *moving_texture(2, 48, 64)], tmp_path / "out.npz")
    assert [(path.name, bm.load(path).frames.tolist()) for path in paths] == [
        ("out.npz", [1, 2, 3]),
        ("out.segment1.npz", [5]),
    ]


def test_ffmpegs_csv_counts_from_block_centres(tmp_path):
    lines = bm.export(CLIP, tmp_path / "out.csv")[0].read_text().splitlines()
    assert (
        lines[0] == "framenum,source,blockw,blockh,srcx,srcy,dstx,dsty,flags,motion_x,motion_y,motion_scale"
    )
    assert lines[1 + 7 + 2] == "2,-1,16,16,37,26,40,24,0x0,-3,2,1"
    assert len(lines) == 1 + 3 * 35


def test_fractions_of_a_pixel_are_scaled_and_cut_towards_zero():
    field = bm.estimate(CLIP[1], CLIP[0], preset="motion")
    field.vectors[:] = -2.75, 1.5
    assert vector_table(field, [-1])[0].tolist() == [-1, 16, 16, 6, 9, 8, 8, -11, 6, 4]


def test_both_directions_give_two_lines_a_block(tmp_path):
    rows = rows_of(bm.export(CLIP, tmp_path / "out.csv", direction="both")[0])
    assert [(row["source"], row["srcx"], row["srcy"]) for row in rows[18:20]] == [
        ("-1", "37", "26"),
        ("1", "43", "22"),
    ]


@pytest.mark.parametrize(("direction", "counts"), [("previous", [0, 35, 35]), ("next", [35, 35, 0])])
def test_mv_extractors_arrays_cover_every_frame(tmp_path, direction, counts):
    paths = bm.export(CLIP, tmp_path / "out", format="mv-extractor", direction=direction, frames="1:")
    assert [path.name for path in paths] == ["000001.npy", "000002.npy", "000003.npy"]
    arrays = [np.load(path) for path in paths]
    assert [(array.shape, array.dtype) for array in arrays] == [((count, 10), np.int32) for count in counts]
    if direction == "previous":
        assert arrays[1][9].tolist() == [-1, 16, 16, 37, 26, 40, 24, -3, 2, 1]


def test_opencv_reads_the_flow_files(tmp_path):
    flo, kitti = (bm.export(CLIP, tmp_path / name, format=name) for name in ("flo", "kitti"))
    assert [path.name for path in flo] == ["000000.flo", "000001.flo", "000002.flo"]
    flow = cv2.readOpticalFlow(str(flo[0]))
    assert np.array_equal(flow, bm.flow(CLIP[0], CLIP[1]))
    assert abs(flow[24:48, 24:72] - (3, -2)).max() < 0.1
    stored = cv2.imread(str(kitti[0]), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert stored.dtype == np.uint16 and (stored[..., 2] == 1).all()
    assert abs((stored[..., :2] - 32768.0) / 64 - flow).max() <= 1 / 120


def test_flow_lies_on_the_earlier_frames_grid(tmp_path):
    frames = np.stack([texture(96, 160)] * 2)
    frames[0, 32:64, 32:64] = frames[1, 32:64, 64:96] = np.random.default_rng(0).integers(0, 256, (32, 32))
    (path,) = bm.export(frames, tmp_path / "pair.flo", method="exact")
    assert path.name == "pair.flo"
    assert cv2.readOpticalFlow(str(path))[48, 48] == pytest.approx([32, 0], abs=0.2)


def test_flow_too_long_for_kitti_is_marked_invalid():
    flow = np.float32([[(-512, 511.9), (512, 0), (0, -600)]])
    assert kitti_samples(flow)[0].tolist() == [[0, 65530, 1], [32768, 32768, 0], [32768, 32768, 0]]


def test_the_camera_csv_has_no_motion_across_a_cut(tmp_path):
    frames = [*moving_texture(5, 144, 176), *moving_texture(5, 144, 176, seed=1)]
    rows = rows_of(bm.export(frames, tmp_path / "out.csv", format="camera")[0])
    cut = rows.pop(4)
    assert (cut["frame"], cut["cut"], cut["dx"], cut["zoom"]) == ("5", "1", "", "")
    for row in rows:
        assert [float(row[name]) for name in ("cut", "dx", "dy", "zoom")] == pytest.approx(
            [0, 3, -2, 1], abs=0.1
        )


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("out.txt", {}, "does not imply a format"),
        ("out.npz", {"format": "flo"}, r"end in \.flo"),
        ("out", {"format": "json"}, "format must be"),
        ("out.flo", {"direction": "previous"}, "direction cannot be previous"),
        ("out.png", {"refs": 2}, "refs cannot be 2"),
        ("out.flo", {"forecast": True}, "forecast cannot be"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, output, options, cause):
    with pytest.raises(bm.SettingsError, match=cause):
        bm.export(CLIP, tmp_path / output, **options)


def test_threads_do_not_change_the_file(tmp_path):
    assert len({bm.export(CLIP, tmp_path / f"{n}.npz", threads=n)[0].read_bytes() for n in (1, 2, 8)}) == 1


@pytest.mark.parametrize("output", ["out.npz", "out.csv"])
def test_memory_does_not_grow_with_the_clip(tmp_path, output):
    pair = moving_texture(2, 288, 352)

    def peak(count):
        tracemalloc.start()
        frames = (pair[index % 2] for index in range(count))
        bm.export(frames, tmp_path / output, preset="fast", threads=1, overwrite=True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(300) - peak(100) < 200 * 1000  # a frame's record is over 8,000 bytes
