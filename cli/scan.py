"""`blockmatch scan`."""

import contextlib
from collections import Counter
from typing import Annotated, Any

import typer

from blockmatch.errors import InputError

from .options import READING, Overwrite, with_options
from .terminal import note, progress_bar, say


@with_options(reading=READING)
def scan(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Videos, folders (at any depth) and patterns.")
    ],
    reading: dict[str, Any],
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="A .csv or .jsonl file.")],
    shots: Annotated[bool, typer.Option("--shots", help="Write a row for each shot, not each clip.")] = False,
    threads: Annotated[int | None, typer.Option(help="Default: all usable cores.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Share the clips among this Dask cluster's workers.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Tabulate each clip's camera motion, subject motion and cuts. Run it again to resume."""
    from blockmatch.scanning.library import Scan
    from blockmatch.stream.cluster import connect

    labels, failures = Counter[str](), 0
    with connect(scheduler) if scheduler else contextlib.nullcontext() as client:
        job = Scan(inputs, shots, threads, client, reading)
        with (
            progress_bar("Scanning", len(job.clips)) as advance,
            contextlib.closing(job.write(output, overwrite)) as clips,
        ):
            for rows in clips:
                for kind in ("error", "warning"):
                    if rows[0][kind]:
                        note(f"{kind}: {rows[0]['clip']}: {rows[0][kind]}")
                failures += bool(rows[0]["error"])
                labels.update(row["label"] for row in rows if row["label"])
                advance()
    if job.resumed:
        note(f"note: {job.resumed} of {len(job.clips)} clips were done by an earlier scan")
    counts = ", ".join(f"{count} {label}" for label, count in labels.most_common())
    say(f"Wrote {output} ({'shots' if shots else 'clips'}: {counts or 'none'})")
    if failures:
        raise InputError(f"{failures} of {len(job.clips)} clips could not be scanned")
