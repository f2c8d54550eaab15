"""What the commands that write files share."""

from collections.abc import Sequence
from pathlib import Path

from .terminal import note, say

_FILES_LISTED = 4


def report_written(paths: Sequence[Path], kind: str, problems: Sequence[str]) -> None:
    for problem in problems:
        note(f"warning: {problem}")
    if len(paths) > _FILES_LISTED:
        say(f"Wrote {len(paths)} files, {paths[0]} to {paths[-1]} ({kind})")
    else:
        say(f"Wrote {', '.join(map(str, paths))} ({kind})")
