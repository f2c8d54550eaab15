"""The structural similarity of two planes."""

import math

import numpy as np

from blockmatch.errors import InputError
from blockmatch.kernels.picture.ssim import LEAST_WIDTH, REACH, WINDOW, sum_ssim
from blockmatch.search.prepared import read_only_flat


def structural_similarity(
    a: np.ndarray, b: np.ndarray, bit_depth: int, mask: np.ndarray | None = None
) -> float:
    """SSIM as its authors define it: the mean over whole 11x11 Gaussian windows.

    Given a bool `mask` of the same shape, only windows whose centre is true count. With none, it is NaN.
    """
    height, width = a.shape
    if min(height, width) < WINDOW:
        raise InputError(f"SSIM needs frames of at least {WINDOW} pixels a side")
    if b.shape != a.shape or (mask is not None and mask.shape != a.shape):
        raise InputError("SSIM needs two frames, and any mask, of one size")
    pitch = max(width, LEAST_WIDTH)
    if pitch > width:
        a, b = (np.pad(plane, ((0, 0), (0, pitch - width))) for plane in (a, b))
    # With no mask, one row stands for all.
    centres = np.zeros((1 if mask is None else height - 2 * REACH, pitch), np.uint8)
    centres[:, : width - 2 * REACH] = True if mask is None else mask[REACH:-REACH, REACH:-REACH]
    windows = np.count_nonzero(centres) * (height - 2 * REACH) // len(centres)
    total = sum_ssim(read_only_flat(a), read_only_flat(b), 2.0**bit_depth - 1, centres.ravel(), pitch)
    return total / int(windows) if windows else math.nan
