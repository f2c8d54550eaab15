"""What the commands that write files share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .terminal import note, say

if TYPE_CHECKING:
    from blockmatch.render.video import Video
    from blockmatch.stream.run import Run

_FILES_LISTED = 4


def report_reading(problems: Sequence[str], notes: Sequence[str]) -> None:
    for line in (*(f"warning: {problem}" for problem in problems), *(f"note: {each}" for each in notes)):
        note(line)


def report_written(paths: Sequence[Path], kind: str, run: "Run | Video") -> None:
    report_reading(run.problems, run.notes)
    if len(paths) > _FILES_LISTED:
        say(f"Wrote {len(paths)} files, {paths[0]} to {paths[-1]} ({kind})")
    else:
        say(f"Wrote {', '.join(map(str, paths))} ({kind})")
