"""Expanding wildcards on Windows, whose shells leave that to the program."""

import glob
from pathlib import Path


def expand_wildcards(argument: str) -> list[str]:
    """The paths that match, or else the argument as it is.

    A pattern of images stays one clip, as it does in quotes elsewhere. Typer's own expansion would split it,
    and would take the brackets in a file's name for a wildcard.
    """
    if "*" not in argument and "?" not in argument:
        return [argument]
    from blockmatch.io.read.files import IMAGE_SUFFIXES

    paths = sorted(glob.glob(argument.replace("[", "[[]"), recursive=True))  # noqa: PTH207
    images = sum(Path(path).suffix.lower() in IMAGE_SUFFIXES for path in paths)
    return paths if paths and 2 * images <= len(paths) else [argument]
