"""Seeing past small, sharp marks that stay put, such as a scale bar, a time stamp, a reticle or dust."""

import numpy as np

from blockmatch.kernels.flow import align
from blockmatch.motion.aligning.alignment import Fit, Move, Pair
from blockmatch.motion.aligning.detail import Detail
from blockmatch.util.masks import both
from blockmatch.util.opencv import serial_opencv

_FEW, _SWAYING = 0.2, 0.25  # marks lie in so few of the tiles, and hold so much of the detail
_ALIKE, _STILL = 0.8, 0.28  # a correlation, and pixels
_ABOVE_NOISE = 8  # times its variance, in a mark's squared slope
_WINDOW, _LINE, _MARGIN = (5, 5), (5, 49), (9, 9)  # pixels
_WIDE, _MATCHED = 0.12, 0.5  # of the diagonal, in the radius of what moves; and of the detail that is left


def past_marks(pair: Pair, fit: Fit | None) -> tuple[Pair, Fit] | None:
    """The frames without their marks, and the move of the rest, if that is spread out and moves as one."""
    if (fit and fit.support > _FEW) or not _may_be_marked(pair):
        return None
    marks = _marks(pair.current, pair.reference)
    if not 0 < marks.mean() < _FEW:
        return None
    details = [Detail(each.luma, both(each.mask, ~marks)) for each in (pair.current, pair.reference)]
    if not all(each.bands for each in details):
        return None
    rest = (clear := Pair(*details)).best_fit()
    if rest and abs(rest.move.shift) > _STILL and rest.matches[0].radius > _WIDE and rest.share > _MATCHED:
        return clear, rest
    return None


def _may_be_marked(pair: Pair) -> bool:
    band = pair.bands[0][0]
    _, tiles = pair.tiles_under(0, Move())
    detail = (tiles[:, align.ENERGY] - band.noise).clip(0)
    is_mark = (tiles[:, align.CORRELATION] > _ALIKE) & (abs(align.corrections(tiles)) * band.scale < _STILL)
    return bool(is_mark.mean() < _FEW and detail[is_mark].sum() > _SWAYING * detail.sum())


@serial_opencv()
def _marks(current: Detail, reference: Detail) -> np.ndarray:
    """Steep pixels that have not moved, and those as steep in line with them, as a clock's last digit is."""
    import cv2

    def grown(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        return cv2.dilate(mask.view(np.uint8), np.ones(shape, np.uint8)).view(bool)

    first, second = current.luma.astype(np.float32), reference.luma.astype(np.float32)
    slopes = [cv2.blur(np.square(np.gradient(each)).sum(axis=0), _WINDOW) for each in (first, second)]
    least, change = np.minimum(*slopes), cv2.blur(np.square(first - second), _WINDOW)
    is_still = (change < _STILL**2 * least) & (least > _ABOVE_NOISE * current.variance)
    if not is_still.any():
        return is_still
    is_steep = np.maximum(*slopes) > np.median(least[is_still]) / 3
    return grown(is_still | (is_steep & grown(is_still, _LINE)), _MARGIN)
