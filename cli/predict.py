"""`blockmatch predict`."""

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from blockmatch.errors import SettingsError
from blockmatch.settings import resolve_settings

from .ahead import compiling_ahead
from .options import READING, SEARCH, Input, Overwrite, search_from, source_from, with_options
from .outputs import report_reading
from .terminal import print_table, progress_bar, say

if TYPE_CHECKING:
    from blockmatch.report.run_report import RunReport
    from blockmatch.report.summary import Summary
    from blockmatch.stream.run import Run
    from blockmatch.stream.step import Step

_COLUMNS = {
    "psnr": ("PSNR dB", ".2f"),
    "u_psnr": ("U dB", ".2f"),
    "v_psnr": ("V dB", ".2f"),
    "gap": ("gap dB", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "ms_per_frame": ("ms/frame", ".2f"),
    "comparisons_per_block": ("comparisons/block", ",.1f"),
    "vector_bits_per_pixel": ("vector bits/pixel", ".4f"),
}
_FRAMES_LISTED = 12


@with_options(search=SEARCH, reading=READING)
def predict(
    inputs: Input,
    search: dict[str, Any],
    reading: dict[str, Any],
    baseline: Annotated[
        Literal["exact", "full", "none"], typer.Option(help="The search to compare with.")
    ] = "exact",
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")] = False,
    csv: Annotated[Path | None, typer.Option(help="Write a row per frame to this file.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the predicted video; .y4m and .mkv are lossless."),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    ssim: Annotated[bool, typer.Option("--ssim", help="Report SSIM as well.")] = False,
    yuv: Annotated[bool, typer.Option("--yuv", help="Report the PSNR of U and V beside that of Y.")] = False,
    camera: Annotated[bool, typer.Option("--camera", help="Add camera motion to the CSV or JSON.")] = False,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Add moving objects to the CSV or JSON.")
    ] = False,
    residual_atoms: Annotated[
        int | None, typer.Option(help="Code the residual with up to this many atoms a patch.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict each frame from its references, and score it against exact matching."""
    settings = resolve_settings(**search_from(search))
    if (camera or foreground) and not (csv or as_json):
        raise SettingsError("--camera and --foreground give figures per frame, so add --csv FILE or --json")
    paths = [path.resolve() for path in (csv, output, report) if path]
    if len(set(paths)) < len(paths):
        raise SettingsError("--csv, --output and --report need different files")

    from blockmatch.report.summary import Extras, Summary
    from blockmatch.stream.matching import Search
    from blockmatch.stream.run import Run

    compared = [settings] if baseline == "none" else [settings, settings.baseline(baseline)]
    extras = Extras(ssim, camera, foreground, residual_atoms, yuv)
    searches = Search(*compared, scratch_per_pixel=extras.bytes_per_pixel)
    with Run(source_from(inputs), searches, reading) as run:
        summary = Summary(run, searches, extras, as_json and (camera or foreground))
        page = None
        if report:
            from blockmatch.report.run_report import RunReport

            page = RunReport(report, run, searches, inputs, overwrite=overwrite)
        try:
            _stream(run, summary, page, csv, output, overwrite)
        except KeyboardInterrupt:
            _show(summary.as_dict() | {"interrupted": True}, as_json)
            raise
    try:
        _show(summary.as_dict() | {"interrupted": False}, as_json)
    finally:  # a pipe that closes early must not cost the report
        if page:
            page.write()


def _stream(
    run: "Run",
    summary: "Summary",
    page: "RunReport | None",
    csv: Path | None,
    output: Path | None,
    overwrite: bool,
) -> None:
    from blockmatch.io.write.csv_file import CsvFile
    from blockmatch.io.write.safe_write import SafeOutput

    def finish(steps: "tuple[Step, ...]") -> Any:
        return summary.score(steps), steps[0].predicted_planes() if output else None

    with contextlib.ExitStack() as stack:
        rows = video = None
        if csv:
            table = stack.enter_context(SafeOutput(csv, overwrite=overwrite, inputs=run.clip.paths))
            rows = stack.enter_context(CsvFile(table.path))
        if output:
            from blockmatch.io.write.predicted_video import PredictedVideo
            from blockmatch.io.write.run_record import RunIdentity

            identity = RunIdentity(
                run.origin.source, run.origin.reading, run.matcher.compared[:1], "prediction"
            )
            video = stack.enter_context(PredictedVideo(output, run.clip, overwrite=overwrite, run=identity))
        stack.enter_context(compiling_ahead(run.matcher.compared, run.matcher.compared[0].threads, cuts=True))
        advance = stack.enter_context(progress_bar(run.clip.name, run.expected_steps))
        for frame, finished in run.frames(finish):
            summary.dissolves.add(frame.index, frame.luma, frame.mask)
            scored, planes = finished or (None, None)
            if video:
                video.write(frame, planes)
            if scored:
                row = summary.add(scored)
                if rows:
                    rows.write(row)
                if page:
                    page.add(scored)
                advance()


def _show(summary: dict[str, Any], as_json: bool) -> None:
    from blockmatch.stream.totals import without_infinities

    report_reading(summary["input"]["problems"], summary["input"]["notes"])
    if as_json:
        print(json.dumps(without_infinities(summary), allow_nan=False))
    elif summary["results"]:
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    from blockmatch.report.guarantee import parameters_in_words

    clip, results = summary["input"], summary["results"]
    say(
        f"{clip['name']}: {clip['width']}x{clip['height']}, {clip['bit_depth']}-bit; {summary['kind']} of "
        f"{summary['predicted_frames']} frames; {summary['description']}"
    )
    if "srs" in summary:
        say(f"{results[0]['label']}: {parameters_in_words(summary['srs'])}")
    for segment in clip["segments"][1:]:
        say("From frame {first_frame}: a new segment of {width}x{height}, {bit_depth}-bit".format(**segment))
    columns = {
        key: column for key, column in _COLUMNS.items() if all(each.get(key) is not None for each in results)
    }
    rows = [
        [result["label"]] + [format(result[key], form) for key, (_, form) in columns.items()]
        for result in results
    ]
    print_table(["method", *(title for title, _ in columns.values())], rows)
    if results[0].get("u_psnr", 0) is None:
        say("There is no PSNR of U and V, since some or all of the frames have no colour.")
    dissolves = [f"{first}-{last}" for first, last in summary["dissolves"]]
    for title, found in (("Scene cuts at", summary["cuts"]), ("Dissolves over", dissolves)):
        if found:
            say(f"{title} frames: {_listed(found)}")
    if held := summary["held_back_frames"]:
        advice = "a larger --radius" if summary["settings"]["radius"] == "auto" else "--radius auto"
        say(
            f"Much of the motion presses against the radius of {results[0]['widest_radius']}, as at frames "
            f"{_listed(held)}. The gap does not show that loss; {advice} can follow it."
        )
    if residual := summary.get("residual"):
        line = "Residual coded with up to {atoms} atoms a patch: {psnr:.2f} dB, a gain of {gain:.2f} dB"
        say(f"{line} for {{bits_per_pixel:.3f}} more bits a pixel".format(**residual))
    if "measured" in summary:
        say(summary["measured"])
    if "srs" in summary:
        say(summary["srs"]["guarantee"])


def _listed(frames: list[Any]) -> str:
    from blockmatch.io.read.reader import list_some

    return list_some(list(map(str, frames)), _FRAMES_LISTED)
