"""Reading Y4M from standard input.

FFmpeg is not given the pipe: it would read through a callback, in which PyAV swallows Ctrl-C.
"""

import re
import sys
from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import FULL_RANGE, LIMITED_RANGE, Frame, Orientation
from blockmatch.io.read.ffmpeg.pixels import INTERLACED_NOTE, FrameMaker, plane_view
from blockmatch.io.read.reader import DEFAULT_RATE, Reader
from blockmatch.util.luma import check_frame_size

_HINT = "pipe in the output of: ffmpeg -i VIDEO -f yuv4mpegpipe -"
_LONGEST_LINE = 1024
_SITINGS = {"420mpeg2": 1, "420jpeg": 2, "420paldv": 3}
_FIELD_ORDERS = {"t": 2, "b": 3}


class PipedReader(Reader):
    """A Y4M stream: a line of tags, then each frame as a FRAME line and its bare planes."""

    def __init__(self, bit_depth: int | None) -> None:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError(f"nothing is piped in; {_HINT}")
        self._pipe = sys.stdin.buffer
        self._problems: list[str] = []
        line = self._pipe.readline(_LONGEST_LINE)
        words = line.decode("ascii", "replace").split()
        if words[:1] != ["YUV4MPEG2"]:
            raise InputError(f"not a Y4M stream; {_HINT}")
        tags = {word[0]: word[1:] for word in words[1:]}
        if not all(re.fullmatch(r"[1-9]\d{0,8}", tags.get(side, "")) for side in "WH"):
            raise InputError("the Y4M header gives no frame size")
        self._width, self._height = int(tags["W"]), int(tags["H"])
        check_frame_size(self._height, self._width)
        self._format = _pixel_format(_colour_space(words))
        self._is_interlaced = tags.get("I") in ("t", "b", "m")
        ranges = {"XCOLORRANGE=FULL": FULL_RANGE, "XCOLORRANGE=LIMITED": LIMITED_RANGE}
        self._range = next((ranges[word] for word in words if word in ranges), 0)
        self.rate = _ratio(tags.get("F", "")) or DEFAULT_RATE
        self._maker = FrameMaker(
            Orientation(), _ratio(tags.get("A", "")) or Fraction(1), bit_depth,
            siting=y4m_siting(line), field_order=_FIELD_ORDERS.get(tags.get("I", ""), 0),
        )  # fmt: skip

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        for index in range(stop):
            if self.cancelled or not (line := self._pipe.readline(_LONGEST_LINE)):
                return
            marked = b"FRAME".startswith(line[:5])
            if not marked or (picture := self._read_picture()) is None:
                cause = "ends partway through a frame" if marked else "is damaged"
                self._problems.append(f"{cause}; anything from frame {index} on is lost")
                return
            if index >= start:
                yield self._maker.make(picture, index, *self.times(index))

    def _read_picture(self) -> av.VideoFrame | None:
        picture = av.VideoFrame(self._width, self._height, self._format.name)
        picture.color_range = self._range
        for plane in picture.planes:
            rows = plane_view(plane, np.dtype("<u2" if self._format.name.endswith("le") else "u1"))
            data = self._pipe.read(rows.nbytes)
            if len(data) < rows.nbytes:
                return None
            rows[:] = np.frombuffer(data, rows.dtype).reshape(rows.shape)
        return picture

    def problems(self) -> list[str]:
        return self._problems

    def notes(self) -> list[str]:
        return [INTERLACED_NOTE] if self._is_interlaced else []


def y4m_siting(head: bytes) -> int:
    """FFmpeg's code for the chroma siting that a Y4M header gives."""
    return _SITINGS.get(_colour_space(head.partition(b"\n")[0].decode("ascii", "replace").split()), 0)


def _colour_space(words: list[str]) -> str:
    """The C tag, or else the extension that older tools write in its place."""
    stated = [word[1:] for word in words if word.startswith("C")]
    older = [word.removeprefix("XYSCSS=").lower() for word in words if word.startswith("XYSCSS=")]
    return (stated or older or ["420"])[-1]


def _pixel_format(tag: str) -> av.VideoFormat:
    name = "yuva444p" if tag == "444alpha" else ""
    if match := re.fullmatch(r"(mono|4\d\d)(?:jpeg|mpeg2|paldv|p?(\d+))?", tag):
        layout, bits = match.groups()
        name = ("gray" if layout == "mono" else f"yuv{layout}p") + (f"{bits}le" if bits else "")
    try:
        return av.VideoFormat(name)
    except ValueError as error:
        raise InputError(f"unknown Y4M colour space {tag!r}") from error


def _ratio(text: str) -> Fraction | None:
    match = re.fullmatch(r"([1-9]\d{0,11}):([1-9]\d{0,11})", text)
    return Fraction(int(match[1]), int(match[2])) if match else None
