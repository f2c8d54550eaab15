"""Reading a clip out of a TIFF file of any flavour."""

import bisect
import itertools
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from blockmatch.errors import BlockmatchError, InputError
from blockmatch.io.frame import Orientation
from blockmatch.io.read.axes import ALL_SERIES, ChoiceError, Layout, Selection
from blockmatch.io.read.reader import cause_of, list_some
from blockmatch.io.read.stack import Stack, is_display_table, look_up
from blockmatch.io.read.tiff_metadata import open_tiff, stated_by
from blockmatch.io.read.tiff_series import Series, count_tags, find_series, has_dangling_page
from blockmatch.util.luma import check_frame_size

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it would print becomes a problem

_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_x=True, flip_y=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_x=True, flip_y=True),
    8: Orientation(transpose=True, flip_y=True),
}
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)  # these decode YCbCr to RGB


class Part(NamedTuple):
    """A series and the cut through it that is read."""

    series: Series
    layout: Layout

    @property
    def _paged_axes(self) -> int:
        """How many leading axes run across pages. The rest lie within one."""
        shape, size = self.series.shape, self.series.keyframe.size
        return next(at for at in range(len(shape)) if math.prod(shape[at:]) == size)

    def pages_of(self, index: int) -> np.ndarray:
        """The number of the page that holds a frame; several where rows or colours have their own pages."""
        pages = np.zeros((), np.int64)
        for part, size in zip(self.layout.key(index), self.series.shape[: self._paged_axes], strict=False):
            pages = np.add.outer(pages * size, np.arange(size) if isinstance(part, slice) else part)
        return pages

    def frames_present(self) -> int:
        frames = range(self.layout.frame_count)
        return bisect.bisect_left(
            frames, self.series.page_count, key=lambda index: self.pages_of(index).max()
        )

    def read(self, index: int) -> np.ndarray:
        split, pages = self._paged_axes, self.pages_of(index)
        shape, key = self.series.shape[split:], self.layout.key(index)[split:]
        pieces = [self.series.read_page(int(page)).reshape(shape)[key] for page in pages.flat]
        picture = np.reshape(pieces, pages.shape + pieces[0].shape) if pages.ndim else pieces[0]
        return picture.transpose(self.layout.picture_order)


class TiffReader(Stack):
    """One series of a TIFF file, or several end to end. `parts` has their axes and sample type."""

    def __init__(self, path: Path, selection: Selection, in_sequence: bool = False) -> None:
        super().__init__()
        try:
            self._tiff = open_tiff(path)
            try:
                self._inspect(selection, in_sequence)
            except BaseException:
                self.close()
                raise
        except (BlockmatchError, PermissionError):
            raise
        except Exception as error:  # damaged tags surface as almost any exception
            raise InputError(f"not a TIFF file that can be read ({cause_of(error)})") from error

    def _inspect(self, selection: Selection, in_sequence: bool) -> None:
        tiff = self._tiff
        check_frame_size(tiff.pages.first.imagelength, tiff.pages.first.imagewidth)
        found = find_series(tiff)
        self.parts = _choose_parts(found, selection)
        for series, _ in self.parts:
            check_frame_size(series.keyframe.imagelength, series.keyframe.imagewidth)
        counts = (part.layout.frame_count for part in self.parts)
        *self._starts, self.stated_count = itertools.accumulate(counts, initial=0)
        self.frame_count = self._starts[-1] + self.parts[-1].frames_present()
        series, layout = self.parts[0]
        self.layout = layout
        self.ends_early = (series.kind == "plain" or len(self.parts) > 1) and has_dangling_page(tiff)
        first = tiff.pages.first
        if self.ends_early and not first.description and count_tags(tiff, first) > len(first.tags):
            # OME-TIFF keeps its description at the end.
            self._endings.append("has lost its description, so any channels or planes are read as frames")

        if layout.runs_through_depth and series.kind != "imagej":  # ImageJ calls any stack's frames slices
            if in_sequence:
                raise ChoiceError(
                    f"has {layout.frame_count} z planes; choose one from each file with --plane"
                )
            self._notes.append("has no time axis, so its z planes are read as frames")
        stated = stated_by(tiff, series, layout)
        self.stated_depth, self.pixel_size = stated.depth, stated.pixel_size
        self.set_timing(stated.interval, stated.times if len(self.parts) == 1 else ())
        if series.kind != "plain" and any(each.is_multifile for each in vars(tiff).get("series", ())):
            files = {page.parent.filehandle.path for each in tiff.series for page in each if page}
            self.other_files = tuple(map(Path, sorted(files)))

    def read(self, index: int, channel: int | None = None) -> np.ndarray:
        at = bisect.bisect_right(self._starts, index) - 1
        part = Part(self.parts[at].series, self.parts[at].layout.on_channel(channel))
        page = part.series.keyframe
        picture = _as_grey_or_rgb(part.read(index - self._starts[at]), page, page.is_imagej or page.is_ome)
        return _ORIENTATIONS.get(page.tags.valueof("Orientation"), Orientation()).apply(picture)

    def close(self) -> None:
        self._tiff.close()


def _choose_parts(found: list[Series], selection: Selection) -> list[Part]:
    if len(found) > 1:
        is_frame_by_frame = all(
            each.is_one_picture and each.kind == "shaped" and each.shape == found[0].shape for each in found
        )
        if isinstance(selection.series, int):
            selection.check("series", len(found))
            found = [found[selection.series]]
        elif selection.series != ALL_SERIES and not is_frame_by_frame:
            shapes = list_some([f"{each.name} {'x'.join(map(str, each.shape))}".strip() for each in found], 4)
            raise ChoiceError(
                f"has {len(found)} series ({shapes}); choose with --series (0 to {len(found) - 1}), "
                f"or join them with --series {ALL_SERIES}"
            )
        selection = selection._replace(series=None)
    return [Part(each, Layout.choose(each.axes, each.shape, selection)) for each in found]


def _as_grey_or_rgb(picture: np.ndarray, page: Any, is_measurement: bool) -> np.ndarray:
    """In a microscope's file, a palette or an inverted grey scale is only a way to show the samples."""
    model, bits = page.photometric, page.bitspersample
    if picture.ndim == 3:
        if model == PHOTOMETRIC.SEPARATED and picture.shape[2] >= 4 and picture.dtype.kind == "u":
            light = ~picture
            return np.rint(light[..., :3] * (light[..., 3:4] / np.iinfo(light.dtype).max)).astype(light.dtype)
        if model == PHOTOMETRIC.RGB or (
            model == PHOTOMETRIC.YCBCR and page.compression in _JPEG_COMPRESSIONS
        ):
            return picture[..., :4]
        picture = picture[..., 0]  # grey before alpha, or lightness before colour
    if model == PHOTOMETRIC.PALETTE and not is_measurement and page.colormap is not None:
        colours = page.colormap.T
        if not is_display_table(colours):
            return look_up(picture, colours)
    if isinstance(bits, int) and bits < 8:
        picture = (picture.astype(np.uint16) * 255 // ((1 << bits) - 1)).astype(np.uint8)
    is_inverted = model == PHOTOMETRIC.MINISWHITE and not is_measurement and picture.dtype == np.uint8
    return ~picture if is_inverted else picture
