"""The part of a clip that is read: `crop`, `resize`, `every` and `mask`."""

import hashlib
import math
import os
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.checks import check_whole, is_whole
from blockmatch.errors import BlockmatchError, InputError, SettingsError
from blockmatch.io.frame import ArrayPicture, Box, ConvertedPicture, Frame, Picture, StoredFrame, View
from blockmatch.io.read.axes import Selection
from blockmatch.io.read.formats import TIFF_SUFFIXES, open_file
from blockmatch.io.read.reader import cause_of
from blockmatch.util.luma import as_luma
from blockmatch.util.masks import as_mask, both

VIEWING = ("crop", "resize", "every", "mask")  # the options of a `Viewer`

Crop = tuple[int, int, int, int] | str
Mask = ArrayLike | str | os.PathLike[str]


class Viewer:
    """Checks the options at once, and again against each size of frame that it is given."""

    def __init__(self, crop: Crop | None, resize: int | None, every: int | None, mask: Mask | None) -> None:
        check_whole("resize", resize, 1)
        check_whole("every", every, 1, 10**9)
        self._crop, self._resize, self.every = parse_crop(crop), resize, int(every or 1)
        self.mask = None if mask is None else read_mask(mask)
        self._views: dict[tuple[int, ...], View] = {}

    def apply(self, frame: Frame) -> Frame:
        if self._crop is None and self._resize is None and self.every == 1 and self.mask is None:
            return frame
        if (whole := frame.luma.shape) not in self._views:
            self._views[whole] = self._view_of(*whole)
        view = self._views[whole]
        if view.shape != whole:
            frame = _reframed(frame, view)
        return replace(
            frame, duration=frame.duration * self.every, mask=both(view.mask, frame.mask), view=view,
            every=math.lcm(frame.every, self.every),
        )  # fmt: skip

    def _view_of(self, height: int, width: int) -> View:
        box = self._crop or Box(0, 0, width, height)
        if box.x + box.width > width or box.y + box.height > height:
            raise SettingsError(f"the crop {box} reaches outside the {width}x{height} frames")
        scale = min(1, (self._resize or np.inf) / max(box.width, box.height))
        shape = max(1, round(box.height * scale)), max(1, round(box.width * scale))
        view = View((height, width), box, shape)
        if self.mask is None:
            return view
        mask = as_mask(self.mask, (height, width), (box.height, box.width), shape)
        if mask.shape != shape:
            mask = _mask_in(
                view if mask.shape == view.whole else replace(view, box=Box(0, 0, *box[2:])), mask
            )
        if not mask.any():
            raise SettingsError("nothing is left of the mask after cropping and resizing")
        mask.flags.writeable = False  # every frame shares it
        return replace(view, mask=mask)

    def notes(self) -> list[str]:
        lines = [view.describe() for view in self._views.values() if view.shape != view.whole]
        if self.every > 1:
            lines.append(f"one frame in {self.every} is read, so motion is over {self.every} frames")
        return lines


def parse_crop(crop: Crop | None) -> Box | None:
    if crop is None:
        return None
    values: Any = crop
    if isinstance(crop, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*(,\s*[0-9]{1,9}\s*){3}", crop):
        values = [int(each) for each in crop.split(",")]
    if not (
        isinstance(values, tuple | list) and len(values) == 4 and all(map(is_whole, values, (0, 0, 1, 1)))
    ):
        raise SettingsError(f"crop must be X,Y,W,H in whole pixels, such as 0,0,640,360, not {crop!r}")
    return Box(*map(int, values))


def mask_path(mask: Mask | None) -> Path | None:
    return Path(mask) if isinstance(mask, str | os.PathLike) else None


def read_mask(mask: Mask) -> np.ndarray:
    if (path := mask_path(mask)) is None:
        return as_mask(mask)  # type: ignore[arg-type]
    try:
        return as_mask(_picture_in(path))
    except (BlockmatchError, OSError, ValueError) as error:
        kind = SettingsError if isinstance(error, SettingsError) else InputError
        raise kind(f"the mask {path} cannot be used ({cause_of(error)})") from error


def _picture_in(path: Path) -> ArrayLike:
    if not path.is_file():
        raise InputError("no such file")
    with closing(open_file(path, Selection(), threads=1, in_sequence=True)) as reader:
        is_jpeg = path.suffix.lower().startswith((".jp", ".jf"))
        frames = list(reader.frames(0, 1 if is_jpeg else 2))
    if len(frames) != 1:
        raise InputError("it must be one picture")
    if path.suffix.lower() in TIFF_SUFFIXES:
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            if tiff.pages.first.bitspersample == 1:  # bool arrays are saved with true shown as black
                return tiff.pages.first.asarray()
    if isinstance(frame := frames[0], StoredFrame):
        return frame.samples
    if isinstance(frame.picture, ArrayPicture) and not is_jpeg:
        return frame.picture.samples
    return frame.rgb() > 127  # lossy files ring around every edge


def identity_of(reading: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The reading options that bear on results, with a mask's content in place of its name."""
    options = {name: value for name, value in reading.items() if value is not None and name != "threads"}
    if "mask" in options:
        mask = read_mask(options["mask"])
        options["mask"] = mask.shape, hashlib.sha256(mask.data).hexdigest()
    if "crop" in options:
        options["crop"] = str(parse_crop(options["crop"]))
    return sorted(options.items())


def samples_in(view: View, samples: np.ndarray) -> np.ndarray:
    """New uint8 or uint16 samples, (H, W) or (H, W, C), from those of the whole frame."""
    x, y, width, height = view.box
    if (height, width) == view.shape:
        return samples[y : y + height, x : x + width].copy()
    from blockmatch.kernels.picture.area import area_means

    if samples.ndim == 2:
        return area_means(samples, view.box, view.shape)
    return np.stack([area_means(each, view.box, view.shape) for each in np.moveaxis(samples, 2, 0)], axis=2)


def _mask_in(view: View, mask: np.ndarray) -> np.ndarray:
    """A resized pixel counts if half of what it covers does."""
    return samples_in(view, mask.view(np.uint8)).view(bool)


def _reframed(frame: Frame, view: View) -> Frame:
    picture: Picture
    if isinstance(frame.picture, ArrayPicture):
        picture = ArrayPicture(samples_in(view, frame.picture.samples), frame.bit_depth)
        luma = as_luma(picture.samples, frame.bit_depth)[0]
    else:
        picture, luma = _ViewedPicture(frame.picture, view), samples_in(view, frame.luma)
    keeps_fields = view.box.y % 2 == 0 and view.box.height == view.shape[0]
    mask, known = (None if each is None else _mask_in(view, each) for each in (frame.mask, frame.known))
    x, y, width, height = view.box
    is_exact = frame.stored is not None and (height, width) == view.shape
    return replace(
        frame,
        extras=tuple(_reframed(extra, view) for extra in frame.extras),
        stored=np.asarray(frame.stored)[y : y + height, x : x + width] if is_exact else None,
        luma=luma,
        picture=picture,
        mask=mask,
        known=known,
        field_order=frame.field_order * keeps_fields,
    )


@dataclass(frozen=True, eq=False)
class _ViewedPicture:
    whole: Picture
    view: View

    def rgb(self) -> np.ndarray:
        return samples_in(self.view, self.whole.rgb())

    def chroma(self) -> tuple[np.ndarray, ...]:
        return tuple(map(self._chroma_in, self.whole.chroma()))

    def _chroma_in(self, plane: np.ndarray) -> np.ndarray:
        """The subsampling stays. A crop that starts between two chroma samples takes their mean."""
        from blockmatch.kernels.picture.area import area_means

        (x, y, width, height), (rows, cols) = self.view.box, self.view.shape
        down, across = (round(whole / part) for whole, part in zip(self.view.whole, plane.shape, strict=True))
        shape = -(-rows // down), -(-cols // across)
        left, top = x / across, y / down
        wide = min(shape[1] * width / cols, plane.shape[1] - left)
        high = min(shape[0] * height / rows, plane.shape[0] - top)
        return area_means(plane, (left, top, wide, high), shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConvertedPicture, (self.rgb(), self.chroma())  # far smaller than the whole picture
