"""Levelling a sensor's hot pixels, whether alone, in clusters or in lines."""

import numpy as np

from blockmatch.kernels.block.walk import CROSS
from blockmatch.kernels.core.jit import inlined, kernel

THICKEST = 4  # pixels from the middle of a cluster to the picture around it
STEEP = 2.5  # a lens blurs the edge of anything real to less than this ratio between neighbours
FLICKER = 0.5  # of a hot pixel's height, by which the picture under it may change


@inlined
def _is_inside(is_bright: np.ndarray, x: int, y: int) -> bool:
    return 0 <= y < is_bright.shape[0] and 0 <= x < is_bright.shape[1]


@inlined
def _around(luma: np.ndarray, is_bright: np.ndarray, x: int, y: int) -> float:
    """The mean of the nearest other pixel each way, or NaN if there is none."""
    total, count = 0.0, 0
    for way in range(len(CROSS)):
        for distance in range(1, THICKEST + 1):
            u, v = x + distance * CROSS[way, 0], y + distance * CROSS[way, 1]
            if _is_inside(is_bright, u, v) and not is_bright[v, u]:
                total, count = total + luma[v, u], count + 1
                break
    return total / count


@kernel
def level_clusters(lumas: np.ndarray, is_bright: np.ndarray, places: np.ndarray, darkest: float) -> bool:
    """Level each group of bright pixels that is thin, and steep all round in all of the (n, H, W) `lumas`.

    `places` are the flat indices of those pixels. Returns whether any were levelled.
    """
    width, is_seen, has_any = is_bright.shape[1], np.zeros(is_bright.shape, np.bool_), False
    group = np.empty((len(places), 2), np.int64)
    for place in places:
        y, x = place // width, place % width
        if is_seen[y, x]:
            continue
        group[0, 0], group[0, 1], is_seen[y, x] = x, y, True
        count, done, is_hot = 1, 0, True
        while done < count:
            x, y, done = group[done, 0], group[done, 1], done + 1
            is_hot = is_hot and not np.isnan(_around(lumas[0], is_bright, x, y))
            for luma in lumas:
                is_hot = is_hot and abs(float(luma[y, x]) - lumas[0, y, x]) < FLICKER * (luma[y, x] - darkest)
            for way in range(len(CROSS)):
                u, v = x + CROSS[way, 0], y + CROSS[way, 1]
                if not _is_inside(is_bright, u, v) or is_seen[v, u]:
                    continue
                if is_bright[v, u]:
                    group[count, 0], group[count, 1], is_seen[v, u], count = u, v, True, count + 1
                else:
                    for luma in lumas:
                        is_hot = is_hot and luma[y, x] - darkest > STEEP * (luma[v, u] - darkest)
        for number in range(count if is_hot else 0):
            x, y, has_any = group[number, 0], group[number, 1], True
            for luma in lumas:
                luma[y, x] = _around(luma, is_bright, x, y) + 0.5
    return has_any
