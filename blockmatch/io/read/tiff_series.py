"""A TIFF file's series of pictures: as tifffile finds them or, after damage, as the header states."""

import json
import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from blockmatch.io.read.axes import guess_axes
from blockmatch.util.luma import check_frame_size

_MOST_UNLABELLED_CHANNELS = 4
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


@dataclass(frozen=True)
class Series:
    """An array stored as equal pages, in C order."""

    axes: str
    shape: tuple[int, ...]
    keyframe: Any  # the page whose tags stand for all
    page_count: int  # up to the last page that is there
    read_page: Callable[[int], np.ndarray]
    kind: str = "plain"  # or tifffile's name for the flavour
    name: str = ""
    number: int = 0  # among all the series that tifffile found

    @property
    def area(self) -> int:
        return math.prod(size for axis, size in zip(self.axes, self.shape, strict=True) if axis in "YX")

    @property
    def is_one_picture(self) -> bool:
        return all(size == 1 or axis in "YXSC" for axis, size in zip(self.axes, self.shape, strict=True))


def find_series(tiff: tifffile.TiffFile) -> list[Series]:
    """Return the file's series, without thumbnails."""
    found: Sequence[Any] = ()
    is_page_by_page = False
    with suppress(Exception):  # pages that differ or are damaged fail in many ways
        is_page_by_page = _is_written_page_by_page(tiff)
        found = () if is_page_by_page else tiff.series
    kind = found[0].kind if found else "generic"
    if kind in ("generic", "uniform") or (kind == "shaped" and has_dangling_page(tiff)):
        series = ([] if is_page_by_page else _as_stated(tiff)) or _plain_series(tiff, found)
    else:
        series = [_from_tifffile(tiff, each, number) for number, each in enumerate(found)]
    series = [each for each in series if not each.keyframe.is_reduced] or series
    main = max(series, key=lambda each: (not each.is_one_picture, each.area))
    if not main.is_one_picture:
        series = [each for each in series if not (each.is_one_picture and each.area < main.area)]
    return [_with_channels_named(tiff, each) for each in series]


def has_dangling_page(tiff: tifffile.TiffFile) -> bool:
    """Whether the chain of pages breaks off instead of extension."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != struct.pack(tiff.tiff.offsetformat, 0)


def shaped_description(page: Any) -> dict[str, Any]:
    """What tifffile, as a writer, recorded about the array that starts at this page."""
    text = page.shaped_description or ""
    return json.loads(text) if text.startswith("{") else {}


def _is_lone_page(tiff: tifffile.TiffFile) -> bool:
    """Whether the file ends properly with its first page, whatever stack its description was copied from."""
    page = tiff.pages.first
    if len(tiff.pages) > 1 or has_dangling_page(tiff):
        return False
    end = page.dataoffsets[0] + page.nbytes
    return not page.is_final or page.offset >= end or tiff.filehandle.size < end + 16


def _is_written_page_by_page(tiff: tifffile.TiffFile) -> bool:
    """Whether tifffile would make a series of each page, which takes it quadratic time."""
    if not tiff.is_shaped or len(tiff.pages) < 2:
        return False
    pages = [tiff.pages[number].aspage() for number in (0, len(tiff.pages) // 2, -1)]
    return all(
        math.prod(about.get("shape", [0])) == page.size and "C" not in about.get("axes", "")
        for page in pages
        for about in [shaped_description(page)]
    )


def _from_tifffile(tiff: tifffile.TiffFile, found: Any, number: int) -> Series:
    axes, shape, keyframe = found.axes, tuple(found.shape), found.keyframe
    if found.is_truncated or (found.kind == "imagej" and found.dataoffset):
        count, read_page = _back_to_back(tiff, keyframe)
    else:
        count = len(found)
        while count and _is_absent(found[count - 1]):
            count -= 1

        def read_page(page: int) -> np.ndarray:
            return _decode(found[page])

    if found.kind == "scanimage":
        axes, shape = _scanimage_axes(tiff, axes, shape, count)
    if found.kind == "shaped" and "axes" not in shaped_description(keyframe) and shape[-1] <= 4:
        axes = guess_axes(shape) if "S" not in axes else axes
    return Series(axes, shape, keyframe, count, read_page, found.kind, found.name, number)


def _as_stated(tiff: tifffile.TiffFile) -> list[Series]:
    """The arrays that the pages describe, when too little is left of them for tifffile to accept."""
    series: list[Series] = []
    start, present = 0, len(tiff.pages)
    if not (tiff.is_imagej or tiff.is_shaped) or _is_lone_page(tiff):
        return []
    while start < present:
        try:
            first = tiff.pages[start].aspage()
            axes, shape = _stated_shape(first, tiff.imagej_metadata)
            pages, rest = divmod(math.prod(shape), first.size)
        except Exception:  # the page at which the file breaks off, or one that no description covers
            return series if start == present - 1 else []
        if rest or not pages or len(axes) != len(shape) or (tiff.is_imagej and pages < present):
            return []
        count, read_page = _pages_from(tiff, first, pages)
        series.append(Series(axes, shape, first, count, read_page, "imagej" if tiff.is_imagej else "shaped"))
        start += pages
    return series


def _stated_shape(first: Any, imagej: dict[str, Any] | None) -> tuple[str, tuple[int, ...]]:
    if imagej:
        sizes = [imagej.get(name, 1) for name in ("frames", "slices", "channels")]
        if math.prod(sizes) == 1:
            sizes[0] = imagej.get("images", 1)
        return "TZC" + first.axes, (*sizes, *first.shape)
    about = shaped_description(first)
    return about.get("axes", first.axes.rjust(len(about["shape"]), "Q")), tuple(about["shape"])


def _pages_from(tiff: tifffile.TiffFile, first: Any, pages: int) -> tuple[int, Callable[[int], np.ndarray]]:
    """Count and read what is left of a run of pages. Their samples may outlast their tags."""
    count = min(pages, len(tiff.pages) - first.index)
    if first.is_final and count < pages:
        following = first.dataoffsets[0] + first.nbytes
        second = None
        with suppress(Exception):
            second = tiff.pages[first.index + 1].dataoffsets[0]
        if second == following or (
            second is None and _link_after(tiff, first) not in range(following, following + 16)
        ):
            return _back_to_back(tiff, first)
    return count, lambda number: _decode(tiff.pages[first.index + number].aspage())


def _link_after(tiff: tifffile.TiffFile, page: Any) -> int:
    """Where a page says that the next one's tags are."""
    layout = tiff.tiff
    tiff.filehandle.seek(page.offset + layout.tagnosize + count_tags(tiff, page) * layout.tagsize)
    return int(struct.unpack(layout.offsetformat, tiff.filehandle.read(layout.offsetsize))[0])


def count_tags(tiff: tifffile.TiffFile, page: Any) -> int:
    """How many tags a page lists, including those whose values are lost."""
    tiff.filehandle.seek(page.offset)
    return int(struct.unpack(tiff.tiff.tagnoformat, tiff.filehandle.read(tiff.tiff.tagnosize))[0])


def _plain_series(tiff: tifffile.TiffFile, found: Sequence[Any]) -> list[Series]:
    """Pages in the order stored, as one series for each size and type."""
    groups: dict[Any, tuple[Any, list[int]]] = {}
    if found and found[0].kind == "uniform":
        groups[None] = tiff.pages.first, list(range(len(tiff.pages)))
    else:
        tiff.pages.cache = tiff.pages.useframes = False
        latest: list[int] = []
        for number in range(len(tiff.pages)):
            with suppress(Exception):  # a damaged page stays with those before it, and is reported when read
                page = tiff.pages[number].aspage()
                if page.is_mask:
                    continue
                if page.size and page.dataoffsets:
                    latest = groups.setdefault((page.shape, page.dtype, page.is_reduced), (page, []))[1]
            latest.append(number)

    def series_of(first: Any, numbers: list[int]) -> Series:
        def read_page(at: int) -> np.ndarray:
            return _decode(tiff.pages[numbers[at]].aspage())

        return Series("I" + first.axes, (len(numbers), *first.shape), first, len(numbers), read_page)

    return [series_of(*group) for group in groups.values()]


def _back_to_back(tiff: tifffile.TiffFile, first: Any) -> tuple[int, Callable[[int], np.ndarray]]:
    """Count and read pages that follow the first without tags of their own, as in ImageJ files above 4 GB."""
    file, start = tiff.filehandle, first.dataoffsets[0]

    def read_page(number: int) -> np.ndarray:
        return file.read_array(tiff.byteorder + first.dtype.char, first.size, start + number * first.nbytes)

    return (file.size - start) // first.nbytes, read_page


def _is_absent(page: Any) -> bool:
    return page is None or not any(page.dataoffsets) or not any(page.databytecounts)


def _decode(page: Any) -> np.ndarray:
    if _is_absent(page):  # tifffile would give zeros
        raise OSError("not in the file")
    check_frame_size(page.keyframe.imagelength, page.keyframe.imagewidth)
    file = page.parent.filehandle
    if (
        max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > file.size
        and page.keyframe.compression != 1
    ):
        raise OSError("cut short")  # some codecs would make up the rest
    was_closed = file.closed  # as the other files of a set are
    file.open()
    try:
        return page.asarray(maxworkers=1)
    finally:
        if was_closed:
            file.close()


def _scanimage_axes(
    tiff: tifffile.TiffFile, axes: str, shape: tuple[int, ...], pages: int
) -> tuple[str, tuple[int, ...]]:
    """tifffile takes every recording for a slow z stack. Most are one plane, or fast volumes, over time."""
    settings = (tiff.scanimage_metadata or {}).get("FrameData", {})
    if "SI.hChannels.channelSave" not in settings:
        return axes, shape
    channels, planes = np.size(settings["SI.hChannels.channelSave"]), 1
    slices = settings.get("SI.hStackManager.actualNumSlices", settings.get("SI.hStackManager.numSlices", 1))
    if settings.get("SI.hStackManager.enable", True):
        if settings.get("SI.hFastZ.enable"):
            with_flyback = ("SI.hStackManager.numFramesPerVolumeWithFlyback", "SI.hFastZ.numFramesPerVolume")
            planes = next(filter(None, map(settings.get, with_flyback)), slices)
        elif slices > 1:
            return axes, shape
    return "TZCYX", (-(-pages // (planes * channels)), planes, channels, *shape[-2:])


def _are_channels_frames(tiff: tifffile.TiffFile, series: Series) -> bool:
    """Whether many anonymous channels are frames, which is how tifffile labels a stack given no axes."""
    sizes = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if size > 1}
    if set(sizes) - set("YXS") != {"C"} or sizes["C"] <= _MOST_UNLABELLED_CHANNELS:
        return False
    if series.kind == "ome":
        channels = (tiff.ome_metadata or "").split("<Channel ")[1:]
        return not any(word in tag.partition(">")[0] for tag in channels for word in ("Name=", "Wavelength="))
    return series.kind == "imagej" and not {"LUTs", "Ranges"} & set(tiff.imagej_metadata or ())


def _with_channels_named(tiff: tifffile.TiffFile, series: Series) -> Series:
    """Several samples in a pixel that is not colour are channels, unless they are grey and alpha."""
    if _are_channels_frames(tiff, series):
        return replace(series, axes=series.axes.replace("C", "Q"))
    page = series.keyframe
    if page.photometric in _GREY and not (page.samplesperpixel == 2 and any(page.extrasamples)):
        return replace(series, axes=series.axes.replace("S", "C"))
    return series
