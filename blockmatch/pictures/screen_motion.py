"""How the content of each block moves on screen, which is what pictures of a field show."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_ROUND_SCALES = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)


class ScreenMotion(NamedTuple):
    motion: (
        np.ndarray
    )  # (rows, cols, 2): pixels right and down per frame, or since the fixed frame; NaN if masked
    trusted: np.ndarray  # (rows, cols) bool
    centres: np.ndarray  # (rows, cols, 2): x and y
    spacing: int  # between blocks
    frame_shape: tuple[int, int]
    unit: str

    @property
    def speeds(self) -> np.ndarray:
        return np.hypot(self.motion[..., 0], self.motion[..., 1])


def fitted_scale(motions: Iterable[ScreenMotion]) -> float:
    """A round speed that few trusted blocks exceed, even in the faster frames."""
    peaks = [np.percentile(each.speeds[each.trusted], 98) for each in motions if each.trusted.any()]
    speed = max(1.0, float(np.percentile(peaks, 90)) if peaks else 0)
    decade = 10 ** math.floor(math.log10(speed))
    return next(step * decade for step in _ROUND_SCALES if step * decade >= speed)
