"""Masks, which say where pixels count: those that users give, and those that NaN samples imply."""

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.errors import InputError, SettingsError
from blockmatch.util.luma import as_picture


def as_mask(mask: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    """A new (H, W) bool array, true where any channel is neither 0 nor NaN. It must have one of `shapes`."""
    try:
        picture = as_picture(mask)
    except InputError as error:
        raise SettingsError(str(error).replace("a frame", "a mask")) from error
    counts = np.ascontiguousarray(np.atleast_3d((picture != 0) & ~np.isnan(picture)).any(axis=2))
    if shapes and counts.shape not in shapes:
        sizes = " or ".join(dict.fromkeys(f"{width}x{height}" for height, width in shapes))
        raise SettingsError(f"the mask is {counts.shape[1]}x{counts.shape[0]}, but the frames are {sizes}")
    if not counts.any():
        raise SettingsError("the mask is empty: it must be true, or not black, where pixels count")
    return counts


def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Where two masks count. None stands for everywhere."""
    return second if first is None else first if second is None else first & second


def without_nan(picture: np.ndarray, blank: float = 0) -> tuple[np.ndarray, np.ndarray | None]:
    """A picture with its NaN filled smoothly from the samples around, and a mask of the other pixels.

    The mask is None if there is no NaN. A picture of nothing else becomes `blank`.
    """
    if picture.dtype.kind != "f" or not np.isnan(picture.max()):
        return picture, None
    is_known = ~np.isnan(picture.reshape(*picture.shape[:2], -1)).any(axis=2)
    if not is_known.any():
        return np.full_like(picture, blank), is_known
    weights = is_known.reshape(is_known.shape + (1,) * (picture.ndim - 2))
    with np.errstate(invalid="ignore"):  # infinities are refused later
        filled = _filled(np.where(weights, picture, 0).astype(np.float64), weights.astype(np.float64))
    filled = filled.clip(np.nanmin(picture), np.nanmax(picture)).astype(picture.dtype)
    return np.where(np.isnan(picture), filled, picture), is_known


def _filled(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each gap takes the mean of the smallest square of a quadtree that holds any samples."""
    means = sums / np.maximum(weights, 1)
    if weights.all():
        return means
    height, width = sums.shape[:2]
    coarse = _filled(_halved(sums), _halved(weights))
    return np.where(weights > 0, means, coarse.repeat(2, 0).repeat(2, 1)[:height, :width])


def _halved(values: np.ndarray) -> np.ndarray:
    even = np.pad(values, [(0, size % 2 * (axis < 2)) for axis, size in enumerate(values.shape)])
    rows = even[::2] + even[1::2]
    return rows[:, ::2] + rows[:, 1::2]
