"""Finding a clip's dissolves, with no search."""

from typing import Unpack

from blockmatch.io.clip import Reading, Source, open_clip
from blockmatch.motion.dissolves import Dissolves
from blockmatch.stream.reading import warn_of
from blockmatch.util.signatures import spelled_out


@spelled_out
def dissolves(source: Source, **reading: Unpack[Reading]) -> list[tuple[int, int]]:
    """The numbers of the first and last mixed frame of each dissolve, or fade to or from a blank.

    Example:
        >>> bm.dissolves("samples/sample.mp4")
        []
    """
    found = Dissolves()
    with open_clip(source, **reading) as clip:
        for frame in clip:
            found.add(frame.index, frame.luma, frame.mask)
    warn_of(clip.problems)
    return found.spans()
