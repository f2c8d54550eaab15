"""Dense flow grown from block matches."""

import numpy as np

from blockmatch.search.field import MotionField


def flow_from_field(field: MotionField, current: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(H, W, 2) float32: where each pixel of the luma `current` lies in `reference`, less its own place."""
    rows, cols = (np.arange(extent) // field.settings.step for extent in current.shape)
    return field.vectors[rows[:, None], cols]
