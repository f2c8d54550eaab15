"""How the content of each block moves on screen, which is what pictures of a field show."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.search.confidence import TRUSTED
from blockmatch.search.field import MotionField

_ROUND_SCALES = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)


class ScreenMotion(NamedTuple):
    motion: np.ndarray  # (rows, cols, 2): pixels right and down per frame, or since the fixed frame
    trusted: np.ndarray  # (rows, cols) bool
    step: int
    frame_shape: tuple[int, int]
    unit: str

    @property
    def speeds(self) -> np.ndarray:
        return np.hypot(self.motion[..., 0], self.motion[..., 1])


def screen_motion(field: MotionField, reference_offsets: Sequence[int] | None = None) -> ScreenMotion:
    """`reference_offsets` count frames from this one to each reference, which by default are neighbours."""
    settings, trusted = field.settings, field.confidence >= TRUSTED
    if settings.fixed_frame is not None:
        return ScreenMotion(-field.vectors, trusted, settings.step, field.frame_shape, "px")
    if reference_offsets is None:
        offsets = (field.references + 1) * (1 if settings.direction == "next" else -1)
    else:
        offsets = np.asarray(reference_offsets)[field.references]
    if settings.long_term:  # a match with a frame from long ago says nothing of present motion
        trusted &= abs(offsets) <= settings.refs
    motion = field.vectors / offsets[..., None].astype(np.float32)
    return ScreenMotion(motion, trusted, settings.step, field.frame_shape, "px/frame")


def fitted_scale(motions: Iterable[ScreenMotion]) -> float:
    """A round speed that few trusted blocks exceed, even in the faster frames."""
    peaks = [np.percentile(each.speeds[each.trusted], 98) for each in motions if each.trusted.any()]
    speed = max(1.0, float(np.percentile(peaks, 90)) if peaks else 0)
    decade = 10 ** math.floor(math.log10(speed))
    return next(step * decade for step in _ROUND_SCALES if step * decade >= speed)
