"""Writing stacks a frame at a time, when their length is not known beforehand."""

import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.lib import format as npy

from blockmatch.io.read.reader import PixelSize

_IMAGEJ_TYPES = ("uint8", "uint16", "float32")
_OME_TYPES = (*_IMAGEJ_TYPES, "int8", "int16", "int32", "uint32", "float64")
_CLASSIC_BYTES = 2**31  # half of what a classic TIFF file holds, since the length is an estimate


class NpyFile:
    def __init__(self, path: Path) -> None:
        self._file, self._count = path.open("wb"), 0

    def write(self, array: np.ndarray) -> None:
        if not self._count:
            self._first = array
            self._write_header()
        self._file.write(array.data)
        self._count += 1

    def _write_header(self) -> None:
        """NumPy pads it so that the first axis can grow in place."""
        shape, kind = (self._count, *self._first.shape), self._first.dtype.str
        self._file.seek(0)
        npy.write_array_header_1_0(self._file, {"descr": kind, "fortran_order": False, "shape": shape})

    def close(self) -> None:
        with self._file:
            if self._count:
                self._write_header()


def tiff_bytes(pixels: np.ndarray, is_colour: bool) -> bytes:
    """Of one (H, W, C) picture."""
    buffer = io.BytesIO()
    if is_colour or pixels.shape[2] == 1:
        tifffile.imwrite(
            buffer, pixels if is_colour else pixels[..., 0], photometric="rgb" if is_colour else "minisblack"
        )
    else:
        tifffile.imwrite(
            buffer, np.moveaxis(pixels, 2, 0), photometric="minisblack", metadata={"axes": "CYX"}
        )
    return buffer.getvalue()


class TiffStack:
    """An ImageJ hyperstack, or OME-TIFF if asked. Types that those lack get tifffile's own description."""

    def __init__(
        self, path: Path, first: np.ndarray, is_colour: bool, count: int | None, interval: float,
        bit_depth: int | None, pixel_size: PixelSize | None, is_ome: bool,
    ) -> None:  # fmt: skip
        """Pictures are (H, W, C), like `first`. `bit_depth` is for samples that do not fill their type."""
        self._is_colour, self._interval, self._bit_depth = is_colour, interval, bit_depth
        is_sound = (
            pixel_size
            and re.fullmatch("[A-Za-zµ]+", pixel_size.unit)
            and all(1e-9 < each < 1e9 for each in pixel_size[:2])
        )
        self._size = pixel_size if is_sound else None
        self.is_ome = is_ome and first.dtype.name in _OME_TYPES
        is_big = not count or count * first.nbytes > _CLASSIC_BYTES
        self._writer = tifffile.TiffWriter(path, bigtiff=is_big, ome=False, shaped=False)
        self._times: list[float] = []

    def write(self, pixels: np.ndarray, time: float) -> None:
        self._last = pixels
        for page in [pixels] if self._is_colour else np.moveaxis(pixels, 2, 0):
            self._writer.write(
                page, photometric="rgb" if self._is_colour else "minisblack", contiguous=True, metadata=None,
                description="-" * 8, resolutionunit="none",
                resolution=(1 / self._size.across, 1 / self._size.down) if self._size else (1, 1),
            )  # fmt: skip
        self._times.append(time)

    def close(self) -> None:
        with self._writer:
            if self._times:
                self._writer.overwrite_description(self._description().encode())  # type: ignore[arg-type]

    def _description(self) -> str:
        height, width, channels = self._last.shape
        dtype, count = self._last.dtype, len(self._times)
        axes = "TYXS" if self._is_colour else "TCYX" if channels > 1 else "TYX"
        sizes = {"T": count, "C": channels, "S": channels, "Y": height, "X": width}
        shape = tuple(sizes[axis] for axis in axes)
        about: dict[str, Any] = {"SignificantBits": self._bit_depth} if self._bit_depth else {}
        unit = self._size.unit if self._size else ""
        if self.is_ome:
            planes, samples = (1, channels) if self._is_colour else (channels, 1)
            times = [time - self._times[0] for time in self._times for _ in range(planes)]
            for axis, length in zip("XY", self._size or (), strict=False):
                about |= {f"PhysicalSize{axis}": length, f"PhysicalSize{axis}Unit": unit}
            xml = tifffile.OmeXml(UUID="00000000-0000-0000-0000-000000000000")
            stored = count * planes, 1, 1, height, width, samples
            xml.addimage(
                dtype,
                shape,
                stored,
                axes=axes,
                TimeIncrement=self._interval,
                Plane={"DeltaT": times},
                **about,
            )
            return xml.tostring(declaration=True)
        about |= {"unit": unit.replace("µ", "u")} if unit else {}
        if dtype.name in (_IMAGEJ_TYPES[:1] if self._is_colour else _IMAGEJ_TYPES):
            return tifffile.imagej_description(
                shape, axes=axes, rgb=self._is_colour, finterval=self._interval, **about
            )
        return json.dumps({"shape": shape, "axes": axes, "TimeIncrement": self._interval, **about})
