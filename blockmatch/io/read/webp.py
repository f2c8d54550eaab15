"""Reading animated WebP, which FFmpeg cannot."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import imageio.v3 as iio

from blockmatch.errors import InputError
from blockmatch.io.frame import Frame
from blockmatch.io.read.reader import Reader
from blockmatch.util.luma import check_frame_size


class WebpReader(Reader):
    """An animated WebP file. Each frame is painted over the one before, so none can be skipped."""

    def __init__(self, path: Path, bit_depth: int | None) -> None:
        self._bit_depth = bit_depth
        self._problems: list[str] = []
        data = path.read_bytes()
        # Pillow allocates the canvas as it opens the file.
        check_frame_size(*(int.from_bytes(data[at : at + 3], "little") + 1 for at in (27, 24)))
        self._cut_short = len(data) < 8 + int.from_bytes(data[4:8], "little")
        try:
            self._file = iio.imopen(_whole_chunks(data) if self._cut_short else data, "r", plugin="pillow")
            self._file.read(index=0)  # a frame's duration is known once it is read
            self.frame_count = self._count = self._file.properties(index=...).shape[0]  # type: ignore[arg-type]
        except (OSError, EOFError, SyntaxError) as error:
            raise InputError("the WebP animation is cut short or damaged") from error
        if first_shown := self._file.metadata(index=0)["duration"]:
            self.rate = Fraction(1000, first_shown)

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        milliseconds = 0.0
        for index in range(min(stop, self._count)):
            try:
                pixels = self._file.read(index=index)
            except (OSError, EOFError):
                self._problems.append(f"is damaged; anything after frame {index - 1} is lost")
                return
            shown = self._file.metadata(index=index)["duration"] or float(1000 / self.rate)
            if index >= start:
                yield Frame.from_array(pixels, index, milliseconds / 1000, shown / 1000, self._bit_depth)
            milliseconds += shown
        if self._cut_short and stop > self._count:
            self._problems.append(f"is cut short; anything after frame {self._count - 1} is lost")

    def problems(self) -> list[str]:
        return self._problems

    def close(self) -> None:
        self._file.close()


def _whole_chunks(data: bytes) -> bytes:
    """Make a valid WebP file from the start of one. The decoder refuses all of a file that ends early."""
    end = 12
    while (length := int.from_bytes(data[end + 4 : end + 8], "little")) <= len(data) - end - 8:
        end += 8 + length + length % 2
    return b"RIFF" + (end - 8).to_bytes(4, "little") + data[8:end]
