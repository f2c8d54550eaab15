"""`blockmatch export`."""

import contextlib
from typing import Annotated, Any, Literal

import typer

from blockmatch.errors import InputError, OutputError, SettingsError

from .options import READING, SEARCH, Overwrite, search_from, with_options
from .outputs import report_reading, report_written
from .terminal import note, progress_bar


@with_options(search=SEARCH, reading=READING)
def export(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="One input as for predict, or several clips.")
    ],
    search: dict[str, Any],
    reading: dict[str, Any],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A file, or a folder for several clips or frames."
        ),
    ],
    named: Annotated[
        Literal["npz", "csv", "ffmpeg-csv", "mv-extractor", "flo", "kitti", "camera"] | None,
        typer.Option("--format", help="Default: by the output's extension (.npz, .csv, .npy, .flo, .png)."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Share the work among this Dask cluster's workers.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Save motion vectors, dense flow or camera motion."""
    from blockmatch.exporting.clips import Export, choose_format, export_settings, outputs_in
    from blockmatch.io.read.files import find_clips
    from blockmatch.io.write.output_sets import make_folder, target_for
    from blockmatch.stream.cluster import connect

    target, clips = target_for(output, overwrite, ()), find_clips(inputs)
    is_batch, inputs = len(clips) > 1, list(map(str, clips))
    if is_batch and target.path.suffix and not target.is_folder:
        raise SettingsError(
            f"several clips need a folder as the output, not {output}; end its name with a slash"
        )
    name = choose_format(target._replace(is_folder=target.is_folder or is_batch), named)
    settings = export_settings(name, search_from(search))

    def save(source: str | list[str], path: str, client: Any) -> None:
        with (
            Export(source, path, name, settings, overwrite=overwrite, client=client, reading=reading) as job,
            progress_bar(job.run.clip.name, job.run.expected_steps) as advance,
        ):
            paths = job.write(advance)
        report_reading((), job.notes)
        report_written(paths, name, job.run)

    with connect(scheduler) if scheduler else contextlib.nullcontext() as client:
        if not is_batch:
            save(clips[0], output, client)
            return
        outputs, failures = outputs_in(target.path, inputs, name), 0
        make_folder(target.path)
        for source, path in zip(inputs, outputs, strict=True):
            try:
                save(source, path, client)
            except (InputError, OutputError, SettingsError) as error:  # one bad clip must not cost the rest
                note(f"error: {error}" if source in str(error) else f"error: {source}: {error}")
                failures += 1
    if failures:
        raise InputError(f"{failures} of {len(inputs)} clips were not exported")
