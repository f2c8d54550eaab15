import csv
import json
import signal
import subprocess
import sys
import time
from fractions import Fraction

import av
import numpy as np
import pytest
from blockmatch_cli.main import main

import blockmatch as bm
from tests.clips import moving_texture, read_lumas, truncate, video_frame, write_clip

COMMAND = [sys.executable, "-m", "blockmatch_cli"]


@pytest.fixture
def clip(tmp_path):
    return str(write_clip(tmp_path / "[red] a: 100% é.mkv", moving_texture(6)))


def summary_of(capsys, *arguments):
    assert main(["predict", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def test_the_table(clip, capsys):
    assert main(["predict", clip]) == 0
    title, parameters, _, *rows, measured, guarantee = capsys.readouterr().out.splitlines()
    assert title.startswith(f"{clip}: 100x72")
    assert [row.split()[0] for row in rows] == ["srs12", "exact", "no"]
    assert "radius auto (64 used)" in title
    assert parameters.startswith("srs12 assisted: c 4, c' 1") and parameters.endswith("stride 4")
    assert "of blocks got the optimum" in measured
    assert "multiples of 4 with probability" in guarantee


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ("--preset published", "srs12 as published"),
        ("--no-assist", "srs12 unassisted"),
        ("--subpel 2 --overlap 4", "srs12 assisted, half pixels, overlap 4"),
        ("--preset best", "predictive (preset best), quarter pixels, overlap 4"),
    ],
)
def test_the_row_says_what_ran(clip, capsys, options, label):
    assert summary_of(capsys, clip, *options.split())["results"][0]["label"] == label


def test_json(clip, capsys):
    summary = summary_of(capsys, clip, "--frames", "1:5", "--baseline", "full", "--radius", "7", "--ssim")
    assert summary["input"].items() >= {"frames": 4, "width": 100, "height": 72, "bit_depth": 8}.items()
    method, baseline, still = summary["results"]
    assert [method["method"], baseline["method"], still["method"]] == ["srs12", "full", "none"]
    assert baseline["comparisons_per_block"] == pytest.approx(225, rel=0.01)
    assert method["psnr"] > still["psnr"] + 5
    assert method["ssim"] > still["ssim"]


def test_a_perfect_prediction_is_valid_json(tmp_path, capsys):
    np.save(tmp_path / "still.npy", moving_texture(3, step=(0, 0)))
    result = summary_of(capsys, tmp_path / "still.npy")["results"][0]
    assert (result["psnr"], result["mean_psnr"], result["gap"], result["perfect_frames"]) == (
        None,
        None,
        0,
        2,
    )


def test_csv_has_a_row_per_frame_and_overwrites_only_when_told(clip, tmp_path):
    arguments = ["predict", clip, "--csv", str(tmp_path / "a.csv")]
    assert [main(arguments), main(arguments), main([*arguments, "--overwrite"])] == [0, 1, 0]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(int(row["frame"]), float(row["psnr"])) for row in rows] == [
        (s.index, s.psnr) for s in bm.predict(clip)
    ]


def test_ffmpeg_agrees_on_the_psnr(clip, capsys):
    graph = av.filter.Graph()
    inputs = [
        graph.add_buffer(width=100, height=72, format="gray", time_base=Fraction(1, 25)) for _ in range(2)
    ]
    meter, sink = graph.add("psnr"), graph.add("buffersink")
    for number, buffer in enumerate(inputs):
        buffer.link_to(meter, 0, number)
    meter.link_to(sink)
    graph.configure()
    errors = []
    for step in bm.predict(clip):
        for buffer, picture in zip(inputs, (step.predicted, step.frame), strict=True):
            frame = video_frame(picture, "gray")
            frame.pts = step.index
            buffer.push(frame)
        errors.append(float(sink.pull().metadata["lavfi.psnr.mse.y"]))
    assert summary_of(capsys, clip)["results"][0]["mse"] == pytest.approx(np.mean(errors), rel=1e-5)


def test_damage_is_reported_in_json(clip, tmp_path, capsys):
    assert summary_of(capsys, truncate(write_clip(tmp_path / "cut.mkv", moving_texture(9))))["input"][
        "problems"
    ]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["missing\x1b[2J\n.mp4"], 1),
        ([__file__], 1),
        (["CLIP", "--frames", "0:1"], 1),
        (["CLIP", "--csv", "CLIP", "--overwrite"], 1),
        (["CLIP", "--csv", "no/such/folder.csv"], 1),
        (["CLIP", "--block", "3"], 2),
        (["CLIP", "--radius", "far"], 2),
        (["CLIP", "--frames", "5:2"], 2),
        (["CLIP", "--method", "exact", "--no-assist"], 2),
        (["CLIP", "--bogus"], 2),
        ([], 2),
    ],
    ids=str,
)
def test_failures_are_one_line(arguments, status, clip, capsys):
    assert main(["predict", *(clip if each == "CLIP" else each for each in arguments)]) == status
    out, error = capsys.readouterr()
    assert out == ""
    assert error.startswith("error: ")
    assert error.removesuffix("\n").isprintable()


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from blockmatch_cli.main import main; main(['--help']); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_prints_the_summary_so_far_and_leaves_no_file(tmp_path):
    process = subprocess.Popen(
        [*COMMAND, "predict", "-", "--json", "--csv", tmp_path / "a.csv"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        stdout=subprocess.PIPE,
    )
    process.stdin.write(b"YUV4MPEG2 W100 H72 F25:1 Cmono\n")
    process.stdin.write(b"".join(b"FRAME\n" + frame.tobytes() for frame in moving_texture(200)))
    process.stdin.flush()  # returns once all but a pipe's worth has been read
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    summary = json.loads(process.stdout.read())
    assert summary["interrupted"]
    assert summary["predicted_frames"] > 50
    assert not list(tmp_path.iterdir())
    process.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_indexes_that_cannot_fit_under_a_memory_cap_are_refused(tmp_path):
    np.save(tmp_path / "4k.npy", np.zeros((2, 2160, 3840), np.uint8))
    script = 'ulimit -v 4000000; exec "$@"'
    arguments = [
        *COMMAND,
        "predict",
        tmp_path / "4k.npy",
        "--refs",
        "16",
        "--dims",
        "40",
        "--stride",
        "1",
        "--threads",
        "1",
    ]
    result = subprocess.run(["bash", "-c", script, "-", *arguments], capture_output=True, text=True)
    assert result.returncode == 1
    assert "GB of memory" in result.stderr


def test_every_output_at_once(clip, tmp_path, capsys):
    video, page = tmp_path / "predicted.y4m", tmp_path / "run.html"
    summary = summary_of(
        capsys, clip, "--output", video, "--report", page, "--camera", "--foreground", "--residual-atoms", 2
    )
    assert np.array_equal(read_lumas(video)[1:], [step.predicted for step in bm.predict(clip)])
    assert "srs12" in page.read_text()
    assert [round(row["camera_dx"]) for row in summary["per_frame"]] == [3] * 5
    assert summary["residual"]["psnr"] > summary["results"][0]["psnr"]


@pytest.mark.parametrize("options", [[], ["--method", "srs12"]], ids=str)
def test_a_forecast_is_named_and_beats_repeating(options, clip, capsys):
    summary = summary_of(capsys, clip, "--forecast", *options)
    assert (summary["kind"], summary["predicted_frames"]) == ("forecast", 4)
    assert summary["results"][0]["psnr"] > summary["results"][-1]["psnr"] + 3
