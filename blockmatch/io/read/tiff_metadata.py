"""The times, depth and pixel size that each flavour of TIFF states."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import tifffile

from blockmatch.io.read.axes import Layout
from blockmatch.io.read.reader import PixelSize
from blockmatch.io.read.tiff_series import Series, shaped_description

_UNITS = {
    1e-12: "ps",
    1e-9: "ns nsec nanosecond",
    1e-6: "us usec µs µsec μs μsec \\u00b5s \\u00b5sec microsecond",
    1e-3: "ms msec millisec millisecond",
    1: "s sec second",
    60: "m min minute",
    3600: "h hr hour",
    86400: "d day",
}
_SECONDS_IN = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}


class Stated(NamedTuple):
    interval: float | None = None  # seconds
    times: Sequence[float] = ()
    depth: int | None = None
    pixel_size: PixelSize | None = None


def open_tiff(path: Path) -> tifffile.TiffFile:
    """Open a file. One whose OME description is kept in another file gets it from there."""
    tiff = tifffile.TiffFile(path)
    with suppress(Exception):  # without its description, the file is plain pages
        if "BinaryOnly" in (xml := tiff.ome_metadata or ""):
            name = ElementTree.fromstring(xml).findall("{*}BinaryOnly")[0].attrib["MetadataFile"]
            other = path.with_name(name)
            if other.suffix.lower().startswith(".tif"):
                described = tifffile.TiffFile(other)
            else:
                described = tifffile.TiffFile(path, omexml=other.read_text("utf-8"))
            tiff.close()
            return described
    return tiff


def stated_by(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    """Each fact from the first part of the header that has it."""
    found = [Stated()]
    for source in (_ome, _micromanager, _scanimage, _lsm, _description, _tags, _imagej_scale):
        with suppress(LookupError, TypeError, ValueError, ArithmeticError, SyntaxError):  # absent or garbled
            found.append(source(tiff, series, layout))
    return Stated._make(next(filter(None, values), values[0]) for values in zip(*found, strict=True))


def _seconds(values: Mapping[str, Any], name: str, unit_name: str = "") -> float | None:
    unit = str(values.get(unit_name or f"{name}Unit", "s")).strip().lower()
    seconds = _SECONDS_IN.get(unit) or _SECONDS_IN.get(unit.removesuffix("s"))
    return float(values[name]) * seconds if name in values and seconds else None


def _ome(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    images = [image for image in images if image.find("{*}Pixels/{*}TiffData") is not None]
    named = [image for image in images if image.get("Name") == series.name]
    image = named[0] if len(named) == 1 else images[series.number + layout.place_on("R")]
    pixels = image.findall("{*}Pixels")[0]
    by_frame = {
        int(plane.get("TheT", 0)): _seconds(plane.attrib, "DeltaT")
        for plane in pixels.iterfind("{*}Plane")
        if all(int(plane.get(f"The{axis}", 0)) == layout.place_on(axis) for axis in "CZ")
    }
    known = itertools.takewhile(lambda time: time is not None, map(by_frame.get, itertools.count()))
    times = [time or 0.0 for time in known]
    across, down = (float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY")
    size = PixelSize(across, down, pixels.get("PhysicalSizeXUnit", "µm")) if across and down else None
    return Stated(
        _seconds(pixels.attrib, "TimeIncrement"), times, int(pixels.get("SignificantBits", 0)), size
    )


def _micromanager(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    summary = (tiff.micromanager_metadata or {})["Summary"]
    return Stated(float(summary.get("Interval_ms", 0)) / 1000, (), int(summary.get("BitDepth", 0)))


def _scanimage(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    settings = (tiff.scanimage_metadata or {})["FrameData"]
    if layout.axes.startswith("TZ") and layout.shape[1] > 1:
        return Stated(1 / settings["SI.hRoiManager.scanVolumeRate"])
    return Stated(settings.get("SI.hScan2D.logAverageFactor", 1) / settings["SI.hRoiManager.scanFrameRate"])


def _lsm(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    about = tiff.lsm_metadata or {}
    return Stated(about["TimeIntervall"], list(about.get("TimeStamps", ())))


def _description(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    """ImageJ's keys. tifffile's own description may hold those or OME's."""
    about = tiff.imagej_metadata or shaped_description(series.keyframe)
    interval = _seconds(about, "finterval", "tunit") or _seconds(about, "TimeIncrement")
    if not interval and about.get("fps"):
        interval = 1 / float(about["fps"])
    return Stated(interval, (), int(about.get("SignificantBits", 0)))


def _imagej_scale(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    unit, (across, down) = str((tiff.imagej_metadata or {})["unit"]), series.keyframe.resolution
    is_micron = unit in ("um", "micron", "microns", "\\u00B5m")
    return Stated(pixel_size=PixelSize(1 / across, 1 / down, "µm" if is_micron else unit))


def _tags(tiff: tifffile.TiffFile, series: Series, layout: Layout) -> Stated:
    page = series.keyframe
    largest = page.tags.valueof("MaxSampleValue", 0)
    largest = max(largest) if isinstance(largest, tuple) else int(largest)
    # Some writers put the page's own largest sample there, which is no depth.
    is_peak = largest >= 1023 and not largest & (largest + 1)
    return Stated(depth=min(page.bitspersample, largest.bit_length() if is_peak else 16))
