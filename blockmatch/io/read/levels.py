"""From a reader's stored samples to the frames of a clip, through one mapping for all of them."""

import time
from collections.abc import Callable, Hashable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import ArrayPicture, Form, Frame, StoredFrame
from blockmatch.io.read.axes import Selection
from blockmatch.io.read.formats import selected_frames
from blockmatch.io.read.reader import NO_END, Reader
from blockmatch.util.luma import as_picture
from blockmatch.util.mapping import SampleMapping, SampleRange, needs_mapping, range_of
from blockmatch.util.masks import without_nan

_FAR_BELOW_PEAK = 1 << 14
_SLOW_SCAN = 0.1  # seconds

_scanned: dict[Hashable, SampleRange | None] = {}


def scan_range(
    open_reader: Callable[[], Reader], selection: Selection, files: list[Path], extra: int | None = None
) -> SampleRange | None:
    """Read a whole clip for its range. Jobs open a file once per range of frames, so slow scans are kept."""
    stats = ((file.absolute(), file.stat()) for file in files if file.exists())
    key = (selection, extra, *((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats))
    if key in _scanned:
        return _scanned[key]
    started = time.monotonic()
    with closing(open_reader()) as reader:
        frames = selected_frames(reader, selection, 0, NO_END)
        stored = (frame for frame in frames if isinstance(frame, StoredFrame))
        found = range_of(
            as_picture(each.samples if extra is None else _extras_of(each)[extra]) for each in stored
        )
    if files and time.monotonic() - started > _SLOW_SCAN:
        _scanned[key] = found
    return found


def _extras_of(stored: StoredFrame) -> tuple[np.ndarray, ...]:
    has_alpha = np.shape(stored.samples)[2:] == (4,)
    return (np.asarray(stored.samples)[..., 3],) if has_alpha else stored.extras


class Levels:
    """`scan` gives the range of the whole clip, or of an extra. It is None for frames that come once."""

    def __init__(
        self, bit_depth: int | None, scan: Callable[..., SampleRange | None] | None, selection: Selection
    ) -> None:
        self._bit_depth, self._selection = bit_depth, selection
        self._of_extras: dict[int, Levels] = {}
        self._scan = scan
        self._unmapped: np.ndarray | None = None
        self.mapping: SampleMapping | None = None
        self.largest_sample: int | None = None

    def frame_of(self, item: Frame | StoredFrame) -> Frame:
        frame = item if isinstance(item, Frame) else self._convert(item)
        if frame.bit_depth == 16:
            samples = frame.picture.samples if isinstance(frame.picture, ArrayPicture) else frame.luma
            self.largest_sample = max(self.largest_sample or 0, int(samples.max()))
        return frame

    def _convert(self, stored: StoredFrame) -> Frame:
        samples, depth = as_picture(stored.samples), self._bit_depth or stored.stated_depth
        if self.mapping is None and needs_mapping(samples.dtype):
            scanned = self._scan() if self._scan else None
            self.mapping = SampleMapping.fitting(scanned or _likely_range(samples.dtype, depth), depth)
            if self._unmapped is not None:
                self.mapping.apply(self._unmapped)  # refuses a clip whose frames would be in different units
        known = None
        if self.mapping is None:
            self._unmapped = samples[:1, :1].copy()
            if depth and not self._bit_depth and (largest := int(samples.max())) >> depth:
                raise InputError(
                    f"the header says {depth} bits, but frame {stored.index} has a sample of {largest}; "
                    "give --bit-depth 16"
                )
        else:
            depth = self.mapping.bit_depth if needs_mapping(samples.dtype) else depth
            samples, known = without_nan(samples, self.mapping.offset)
            samples = self.mapping.apply(samples)
        frame = Frame.from_array(samples, stored.index, stored.time, stored.duration, depth)
        if known is not None:
            frame = replace(frame, mask=known, known=known)
        return self._with_all(frame, stored) if self._selection.keeps_all else frame

    def _with_all(self, frame: Frame, stored: StoredFrame) -> Frame:
        """Each extra has a mapping of its own, since channels may differ in their units."""
        extras = []
        for number, samples in enumerate(_extras_of(stored)):
            if number not in self._of_extras:
                scan = self._scan and partial(self._scan, number)
                self._of_extras[number] = Levels(frame.bit_depth, scan, self._selection)
            extras.append(self._of_extras[number].frame_of(replace(stored, samples=samples, extras=())))
        picture, shape = as_picture(stored.samples), np.shape(stored.samples)
        axes = stored.axes or ("YX1" if shape[2:] == (1,) else "YXS"[: len(shape)])
        form = Form(axes, picture.dtype.newbyteorder("="), self.mapping, self._selection.channel or 0)
        return replace(
            frame, extras=tuple(extras), form=form, stored=picture.copy() if self.mapping else None
        )

    def notes(self) -> list[str]:
        return sample_notes(self.mapping, None if self._bit_depth else self.largest_sample)


def sample_notes(mapping: SampleMapping | None, largest_sample: int | None) -> list[str]:
    """Say how samples were mapped, and whether PSNR's peak is far above them."""
    are_floats = mapping is not None and mapping.dtype.kind == "f"
    lines = [mapping.describe()] if mapping and (are_floats or not mapping.is_plain) else []
    if largest_sample is not None and largest_sample < _FAR_BELOW_PEAK:
        line = f"the peak used is 65535, but the largest {'level' if lines else 'sample'} is {largest_sample}"
        depth = max(8, largest_sample.bit_length() + largest_sample.bit_length() % 2)
        lines.append(
            line if are_floats else f"{line}; if the samples have {depth} bits, give --bit-depth {depth}"
        )
    return lines


def _likely_range(dtype: np.dtype, bit_depth: int | None) -> SampleRange:
    """What to assume of samples that cannot be scanned."""
    dtype = dtype.newbyteorder("=")
    if dtype.kind == "i" and dtype.itemsize <= 2 and bit_depth is None:
        return SampleRange(dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return SampleRange(dtype, 0, 1)
