"""`blockmatch register`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from blockmatch.errors import SettingsError

from .options import Input, source_from, with_options
from .rendering import RENDERING, SAVING, Output, save


@with_options(reading=RENDERING, saving=SAVING)
def register(
    inputs: Input,
    output: Output,
    reading: dict[str, Any],
    saving: dict[str, Any],
    fixed_frame: Annotated[
        int | None, typer.Option(help="The frame that stays put. Default: the first.")
    ] = None,
    model: Annotated[
        Literal["shift", "rigid", "similarity", "local"], typer.Option(help="The motion to undo.")
    ] = "shift",
    template: Annotated[
        Literal["frame", "mean"],
        typer.Option(help="Match the fixed frame, or for noisy data a mean of frames."),
    ] = "frame",
    csv: Annotated[Path | None, typer.Option(help="Write each frame's drift to this file.")] = None,
) -> None:
    """Align a stack's frames to one of them."""
    if csv and csv.resolve() == Path(output).resolve():
        raise SettingsError("--csv and --output need different files")

    from blockmatch.io.write.csv_file import CsvFile
    from blockmatch.io.write.safe_write import SafeOutput
    from blockmatch.render import registering

    video = registering.register(source_from(inputs), fixed_frame, model, template=template, **reading)
    if csv is None:
        save(video, output, saving)
        return
    overwrite = bool(saving.get("overwrite"))
    with SafeOutput(csv, overwrite=overwrite, inputs=video.paths) as table, CsvFile(table.path) as rows:
        save(video, output, saving)
        for drift in video.drift:
            rows.write(drift._asdict())
