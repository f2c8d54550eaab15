"""What `stabilize`, `register`, `interpolate` and `denoise` share. Each command is:

@with_options(reading=RENDERING, saving=SAVING)
def denoise(inputs: Input, output: Output, reading: dict[str, Any], saving: dict[str, Any], sigma: ...):
    from blockmatch.render import denoising

    save(denoising.denoise(source_from(inputs), sigma=sigma, **reading), output, saving)
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import READING, SEARCH, Shared
from .outputs import report_reading, report_written
from .terminal import note, progress_bar, say

if TYPE_CHECKING:
    from blockmatch.render.video import Video

RENDERING = {**READING, "threads": SEARCH["threads"]._replace(panel="Options")}
SAVING = {
    "quality": Shared(int, "Options", "Of .mp4 and .mov, from 1 to 100. Default: 70."),
    "overwrite": Shared(bool, "Options", "Replace an existing output."),
}

Output = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="OUT",
        help="A .mp4 or .mov; a lossless .mkv, .y4m, .tif or .npy; a folder; or - for Y4M on stdout.",
    ),
]  # fmt: skip


def save(video: "Video", output: str, saving: Mapping[str, Any]) -> None:
    """Write a video with a progress bar, and print what its stages report."""
    with progress_bar(video.name, video.frame_count) as advance:
        paths = video.save(output, advance=advance, **saving)
    for line in video.summary:
        (say if paths else note)(line)  # standard output may hold the video
    if paths:
        report_written(paths, f"{video.frames_made} frames", video)
    else:
        report_reading(video.problems, video.notes)
