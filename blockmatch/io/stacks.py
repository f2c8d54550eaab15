"""Reading the multi-frame images that FFmpeg cannot: TIFF stacks and animated WebP."""

import io
import logging
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.WebPImagePlugin import WebPImageFile

from blockmatch.errors import BlockmatchError, InputError
from blockmatch.io.frame import Frame, Orientation
from blockmatch.io.reader import Reader, cause_of, list_some
from blockmatch.luma import check_frame_size

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it would print becomes a problem

_TIFF_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_x=True, flip_y=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_x=True, flip_y=True),
    8: Orientation(transpose=True, flip_y=True),
}
_GREY_OR_RGB = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)


class TiffReader(Reader):
    """The pages of a TIFF file, without its thumbnails."""

    def __init__(self, path: Path, bit_depth: int | None) -> None:
        self._path = path
        self._bit_depth = bit_depth
        self._lost: list[str] = []
        self._problems: list[str] = []
        self._pillow: Image.Image | None = None
        with ExitStack() as files:
            try:
                self._tiff = tifffile.TiffFile(files.enter_context(path.open("rb")))
                self._inspect()
            except BlockmatchError:
                raise
            except Exception as error:  # damaged tags surface as almost any exception
                raise InputError(f"not a TIFF file that can be read ({cause_of(error)})") from error
            self._files = files.pop_all()

    def _inspect(self) -> None:
        tiff = self._tiff
        first = tiff.pages.first
        check_frame_size(first.imagelength, first.imagewidth)
        if tiff.is_imagej or tiff.is_ome:
            series = tiff.series[0]
            axes = [
                f"{size} {tifffile.TIFF.AXES_NAMES[axis]}"
                for axis, size in zip(series.axes, series.shape, strict=True)
                if axis not in "YXS" and size > 1
            ]
            if len(axes) > 1:
                raise InputError(f"is a hyperstack ({' by '.join(axes)}); save one series of frames from it")
        self.frame_count = self._page_count = len(tiff.pages)
        imagej = tiff.imagej_metadata or {}
        # Above 4 GB, ImageJ describes only the first page and stores the others straight after it.
        self._unlisted = self._page_count == 1 and imagej.get("images", 1) > 1 and first.is_contiguous
        if self._unlisted:
            self.frame_count = self._page_count = imagej["images"]
        if imagej.get("finterval", 0) > 0 and imagej.get("tunit", "sec") in ("s", "sec"):
            self.rate = 1 / Fraction(str(imagej["finterval"]))

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        index = -1
        for number in range(self._page_count):
            if self._is_thumbnail(number):
                continue
            index += 1
            if index >= stop:
                return
            if index >= start and (array := self._read(number, index)) is not None:
                yield Frame.from_array(array, index, *self.times(index), self._bit_depth)
        if not self._unlisted and self._has_dangling_page():
            self._problems.append(f"is cut short; anything after frame {index} is lost")

    def _is_thumbnail(self, number: int) -> bool:
        try:
            return self._page_count > 1 and not self._unlisted and self._page(number).is_reduced
        except Exception:  # reading the page will report it
            return False

    def _page(self, number: int) -> Any:
        return self._tiff.pages[number].aspage()

    def _has_dangling_page(self) -> bool:
        file, layout = self._tiff.filehandle, self._tiff.tiff
        file.seek(self._tiff.pages.next_page_offset or 0)
        return file.read(layout.offsetsize) != struct.pack(layout.offsetformat, 0)

    def _read(self, number: int, index: int) -> np.ndarray | None:
        try:
            return self._decode(number)
        except BlockmatchError:
            raise
        except Exception as error:  # each codec has its own exceptions
            self._lost.append(f"{index} ({cause_of(error)})")
            return None

    def _decode(self, number: int) -> np.ndarray:
        page = self._page(0 if self._unlisted else number)
        check_frame_size(page.imagelength, page.imagewidth)
        if self._unlisted:
            offset = page.dataoffsets[0] + number * page.nbytes
            dtype = self._tiff.byteorder + page.dtype.char
            return self._tiff.filehandle.read_array(dtype, page.size, offset).reshape(page.shape)
        if (
            page.photometric not in _GREY_OR_RGB
            or page.compression not in tifffile.TIFF.DECOMPRESSORS
            or page.bitspersample % 8
        ):
            return self._decode_with_libtiff(page, number)
        array = page.asarray(maxworkers=1)
        if "S" in page.axes:
            array = np.moveaxis(array, page.axes.index("S"), -1)
            array = array if page.photometric == tifffile.PHOTOMETRIC.RGB else array[..., 0]
        return _TIFF_ORIENTATIONS.get(page.tags.valueof("Orientation"), Orientation()).apply(array)

    def _decode_with_libtiff(self, page: Any, number: int) -> np.ndarray:
        """Decode LZW, JPEG, palettes, CMYK and the like. Both libraries turn the page upright."""
        if page.samplesperpixel > 1 and page.bitspersample > 8:  # Pillow would cut these to 8 bits
            import cv2

            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
            return cv2.imreadmulti(str(self._path), number, 1, flags=flags)[1][0][..., ::-1]
        self._pillow = image = self._pillow or self._files.enter_context(Image.open(self._path))
        image.seek(number)
        return np.asarray(image if image.mode[0] in "IF" or image.mode == "L" else image.convert("RGB"))

    def problems(self) -> list[str]:
        lost = [f"is damaged: cannot read frame {list_some(self._lost, 2)}"] if self._lost else []
        return lost + self._problems

    def close(self) -> None:
        self._tiff.close()
        self._files.close()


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
            self._image = WebPImageFile(io.BytesIO(_whole_chunks(data) if self._cut_short else data))
            self._image.load()
        except (OSError, EOFError, SyntaxError) as error:
            raise InputError("the WebP animation is cut short or damaged") from error
        self.frame_count = self._image.n_frames
        if self._image.info["duration"]:
            self.rate = Fraction(1000, self._image.info["duration"])

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        milliseconds = 0.0
        for index in range(min(stop, self._image.n_frames)):
            try:
                self._image.seek(index)
                self._image.load()
            except (OSError, EOFError):
                self._problems.append(f"is damaged; anything after frame {index - 1} is lost")
                return
            shown = self._image.info["duration"] or float(1000 / self.rate)
            if index >= start:
                pixels = np.asarray(self._image)
                yield Frame.from_array(pixels, index, milliseconds / 1000, shown / 1000, self._bit_depth)
            milliseconds += shown
        if self._cut_short and stop > self._image.n_frames:
            self._problems.append(f"is cut short; anything after frame {self._image.n_frames - 1} is lost")

    def problems(self) -> list[str]:
        return self._problems

    def close(self) -> None:
        self._image.close()


def _whole_chunks(data: bytes) -> bytes:
    """Make a valid WebP file from the start of one. The decoder refuses all of a file that ends early."""
    end = 12
    while (length := int.from_bytes(data[end + 4 : end + 8], "little")) <= len(data) - end - 8:
        end += 8 + length + length % 2
    return b"RIFF" + (end - 8).to_bytes(4, "little") + data[8:end]
