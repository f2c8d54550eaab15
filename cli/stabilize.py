"""`blockmatch stabilize`."""

from typing import Annotated, Any

import typer

from .options import Input, source_from, with_options
from .rendering import RENDERING, SAVING, Output, save


@with_options(reading=RENDERING, saving=SAVING)
def stabilize(
    inputs: Input,
    output: Output,
    reading: dict[str, Any],
    saving: dict[str, Any],
    smoothing: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How far each way the camera's path is smoothed. Default: 1, or 40 frames if longer.",
        ),
    ] = None,
    max_zoom: Annotated[
        float, typer.Option(help="The most that frames are enlarged to hide their borders.")
    ] = 1.2,
) -> None:
    """Remove shake, and keep pans."""
    from blockmatch.render import stabilizing

    save(
        stabilizing.stabilize(source_from(inputs), smoothing=smoothing, max_zoom=max_zoom, **reading),
        output,
        saving,
    )
