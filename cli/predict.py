"""`blockmatch predict`."""

import contextlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from .options import READING, SEARCH, Input, Overwrite, settings_from, source_from, with_options
from .terminal import note, print_table, progress_bar, say

_COLUMNS = {
    "psnr": ("PSNR dB", ".2f"),
    "gap": ("gap dB", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "ms_per_frame": ("ms/frame", ".2f"),
    "comparisons_per_block": ("comparisons/block", ",.1f"),
    "vector_bits_per_pixel": ("vector bits/pixel", ".4f"),
}
_CUTS_LISTED = 12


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
    ssim: Annotated[bool, typer.Option("--ssim", help="Report SSIM as well.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Predict each frame from its references, and score it against exact matching."""
    settings = settings_from(search)

    from blockmatch.io.csv_file import CsvFile
    from blockmatch.io.safe_write import SafeOutput
    from blockmatch.pipeline import Run
    from blockmatch.report.summary import Summary, frame_row

    compared = [settings] if baseline == "none" else [settings, settings.baseline(baseline)]
    run = Run(source_from(inputs), compared, **reading)
    summary = Summary(run, ssim)
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(run)
            rows = None
            if csv:
                output = stack.enter_context(SafeOutput(csv, overwrite=overwrite, inputs=run.clip.paths))
                rows = stack.enter_context(CsvFile(output.path))
            advance = stack.enter_context(progress_bar(run.clip.name, run.expected_steps))
            for steps, ssims in run.map(lambda steps: (steps, summary.measure(steps))):
                summary.add(steps, ssims)
                if rows:
                    rows.write(frame_row(steps, ssim))
                advance()
    except KeyboardInterrupt:
        _show(summary.as_dict() | {"interrupted": True}, as_json)
        raise
    _show(summary.as_dict() | {"interrupted": False}, as_json)


def _show(summary: dict[str, Any], as_json: bool) -> None:
    from blockmatch.report.tally import without_infinities

    for problem in summary["input"]["problems"]:
        note(f"warning: {problem}")
    if as_json:
        print(json.dumps(without_infinities(summary), allow_nan=False))
    elif summary["results"]:
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    clip, settings, results = summary["input"], summary["settings"], summary["results"]
    say(
        f"{clip['name']}: {clip['width']}x{clip['height']}, {clip['bit_depth']}-bit; {summary['kind']} of "
        f"{summary['predicted_frames']} frames; block {settings['block']}, radius {settings['radius']}"
    )
    for segment in clip["segments"][1:]:
        say("From frame {first_frame}: a new segment of {width}x{height}, {bit_depth}-bit".format(**segment))
    columns = {key: column for key, column in _COLUMNS.items() if key in results[0]}
    still = "repeat last frame" if settings["forecast"] else "no motion"
    rows = [
        [still if result["method"] == "none" else result["method"]]
        + [format(result[key], form) for key, (_, form) in columns.items()]
        for result in results
    ]
    print_table(["method", *(title for title, _ in columns.values())], rows)
    if cuts := summary["cuts"]:
        more = f" and {len(cuts) - _CUTS_LISTED} more" if len(cuts) > _CUTS_LISTED else ""
        say(f"Scene cuts at frames: {', '.join(map(str, cuts[:_CUTS_LISTED]))}{more}")
    if "srs" in summary:
        say(summary["srs"]["guarantee"])
