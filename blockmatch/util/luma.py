"""Turning arrays into the luma samples that every search works on."""

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.errors import InputError, LimitError, SettingsError

MAX_PIXELS = 64_000_000

_BT601_WEIGHTS = (19595, 38470, 7471)  # 0.299, 0.587 and 0.114 in 65536ths
_STRIP_PIXELS = 1 << 16  # converting in strips keeps the wide sums in cache
_UINT8 = np.dtype(np.uint8)


def check_frame_size(height: int, width: int) -> None:
    """Refuse a frame above the size limit."""
    if height * width > MAX_PIXELS:
        raise LimitError(
            f"a {width}x{height} frame has {height * width / 1e6:.1f} megapixels; "
            f"the limit is {MAX_PIXELS // 10**6}"
        )


def check_bit_depth(bit_depth: int | None) -> None:
    """Refuse a depth that is neither None nor 8 to 16."""
    if bit_depth is not None and not (isinstance(bit_depth, int | np.integer) and 8 <= bit_depth <= 16):
        raise SettingsError(f"bit depth must be a whole number from 8 to 16, not {bit_depth!r}")


def as_luma(array: ArrayLike, bit_depth: int | None = None) -> tuple[np.ndarray, int]:
    """Return a picture's luma and its bit depth.

    The luma is 2-D and C-contiguous: uint8 at 8 bits, uint16 above. Colour becomes BT.601 luma and
    alpha is dropped. The input is never changed, and comes back as it is if it already has that form.
    """
    if (
        type(array) is np.ndarray
        and array.dtype is _UINT8
        and array.ndim == 2
        and bit_depth in (None, 8)
        and 0 < array.size <= MAX_PIXELS
        and array.flags.c_contiguous
    ):
        return array, 8
    samples, depth = as_samples(array, bit_depth)
    if samples.ndim == 3:
        return _bt601_luma(samples), depth
    return np.require(samples, requirements=["C", "A"]), depth


def as_samples(array: ArrayLike, bit_depth: int | None = None) -> tuple[np.ndarray, int]:
    """Like `as_luma`, but keeps colour as (H, W, 3) and leaves the strides alone."""
    check_bit_depth(bit_depth)
    picture = as_picture(array)
    depth = _depth_of(picture.dtype, bit_depth)
    peak = (1 << depth) - 1
    dtype = np.uint8 if depth == 8 else np.uint16

    if picture.dtype.kind in "fb":
        _check_range(picture, 1, "float samples")
        scaled = np.multiply(picture, peak, dtype=np.result_type(picture.dtype, np.float32))
        return np.rint(scaled, out=scaled).astype(dtype), depth
    if picture.dtype.kind == "i" or 8 * picture.itemsize > depth:
        _check_range(picture, peak, f"{depth}-bit samples")
    return picture.astype(dtype, copy=False), depth


def as_picture(array: ArrayLike) -> np.ndarray:
    """Return a grey (H, W) or RGB (H, W, 3) view of any real numbers."""
    try:
        picture = np.asarray(array)
    except (TypeError, ValueError) as error:
        raise InputError(f"a frame must be an array of numbers, not this {type(array).__name__}") from error
    if picture.dtype.kind not in "uifb":
        found = picture.dtype if picture.ndim else type(array).__name__
        raise InputError(f"a frame must be an array of real numbers, not {found}")
    if picture.size == 0:
        raise InputError(f"a frame of shape {picture.shape} is empty")
    if picture.ndim != 2 and not (picture.ndim == 3 and picture.shape[2] in (1, 3, 4)):
        raise InputError(
            f"a frame must have shape (H, W), or (H, W, C) with C of 1, 3 or 4, not {picture.shape}"
        )
    check_frame_size(*picture.shape[:2])
    if picture.ndim == 2:
        return picture
    return picture[..., 0] if picture.shape[2] == 1 else picture[..., :3]


def _depth_of(dtype: np.dtype, bit_depth: int | None) -> int:
    if dtype == np.uint8 and bit_depth not in (None, 8):
        raise SettingsError(f"the samples have 8 bits, so the bit depth cannot be {bit_depth}")
    if bit_depth is not None:
        return int(bit_depth)
    if dtype == np.uint8 or dtype.kind == "b":
        return 8
    if dtype.kind == "f" or (dtype.kind == "u" and dtype.itemsize == 2):
        return 16
    raise InputError(f"{dtype.name} samples have no known peak: give the bit depth, or use uint8 or uint16")


def _check_range(picture: np.ndarray, peak: int, what: str) -> None:
    highest = picture.max()
    if np.isnan(highest):
        raise InputError("a frame contains NaN")
    lowest = 0 if picture.dtype.kind == "u" else picture.min()
    if lowest < 0 or highest > peak:
        raise InputError(f"{what} must lie in 0..{peak}, but one is {(lowest if lowest < 0 else highest)!s}")


def _bt601_luma(rgb: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    luma = np.empty((height, width), rgb.dtype)
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip = rgb[top : top + rows]
        total = np.full(strip.shape[:2], 1 << 15, np.uint32)
        for channel, weight in enumerate(_BT601_WEIGHTS):
            total += strip[..., channel] * np.uint32(weight)
        luma[top : top + rows] = total >> 16
    return luma
