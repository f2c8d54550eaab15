"""`blockmatch denoise`."""

from typing import Annotated, Any

import typer

from .options import Input, source_from, with_options
from .rendering import RENDERING, SAVING, Output, save


@with_options(reading=RENDERING, saving=SAVING)
def denoise(
    inputs: Input,
    output: Output,
    reading: dict[str, Any],
    saving: dict[str, Any],
    sigma: Annotated[
        float | None,
        typer.Option(
            help="The noise's standard deviation in the source's own units, such as levels of 0 to 255. "
            "Default: estimated."
        ),
    ] = None,
) -> None:
    """Remove noise: merge frames along the motion, and filter what remains."""
    from blockmatch.render import denoising

    save(denoising.denoise(source_from(inputs), sigma, **reading), output, saving)
