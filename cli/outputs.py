"""What the commands that write files share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .terminal import note, say

_FILES_LISTED = 4


def search_from(search: Mapping[str, Any]) -> dict[str, Any]:
    """The search options as the library takes them, for jobs that choose their own default preset."""
    given = dict(search)
    if given.get("radius", "").removeprefix("-").isdecimal():
        given["radius"] = int(given["radius"])
    return given


def report_written(paths: Sequence[Path], kind: str, problems: Sequence[str]) -> None:
    for problem in problems:
        note(f"warning: {problem}")
    if len(paths) > _FILES_LISTED:
        say(f"Wrote {len(paths)} files, {paths[0]} to {paths[-1]} ({kind})")
    else:
        say(f"Wrote {', '.join(map(str, paths))} ({kind})")
