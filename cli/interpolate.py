"""`blockmatch interpolate`."""

from typing import Annotated, Any

import typer

from .options import Input, source_from, with_options
from .rendering import RENDERING, SAVING, Output, save


@with_options(reading=RENDERING, saving=SAVING)
def interpolate(
    inputs: Input,
    output: Output,
    reading: dict[str, Any],
    saving: dict[str, Any],
    factor: Annotated[
        str | None,
        typer.Option(metavar="N", help="Slow the clip down this many times. Default: 2, or 1 with --fps."),
    ] = None,
    fps: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="The output's frame rate, such as 60 or 60000/1001."),
    ] = None,
) -> None:
    """Make slow motion or another frame rate, with new frames that follow the motion."""
    from blockmatch.render import interpolate

    save(interpolate.interpolate(source_from(inputs), factor, fps=fps, **reading), output, saving)
