"""`blockmatch overlay`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from .options import READING, SEARCH, Input, Overwrite, search_from, source_from, with_options
from .outputs import report_written
from .terminal import progress_bar


@with_options(search=SEARCH, reading=READING)
def overlay(
    inputs: Input,
    search: dict[str, Any],
    reading: dict[str, Any],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A .mp4, .mov, .mkv, .gif or .png, or a folder for PNGs."
        ),
    ],
    style: Annotated[
        Literal["arrows", "color", "residual", "compare", "blocks"], typer.Option(help="What to draw.")
    ] = "arrows",
    scale: Annotated[
        float | None,
        typer.Option(
            help="Pixels per frame of a full arrow or a pure colour, or the error that is drawn as white."
        ),
    ] = None,
    vectors: Annotated[
        Path | None, typer.Option(help="Draw from this exported .npz instead of searching.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the motion as arrows or colours, or show the blocks or the prediction's error.

    It searches with the motion preset, or as predict does for the compare and blocks styles.
    """
    from blockmatch.drawing.clips import Overlay

    with Overlay(
        source_from(inputs), output, style=style, scale=scale, overwrite=overwrite, vectors=vectors,
        options=search_from(search) | reading,
    ) as job, progress_bar(job.run.clip.name, job.run.expected_steps) as advance:  # fmt: skip
        paths = job.write(advance)
    report_written(paths, style, job.run)
