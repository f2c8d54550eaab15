"""The Middlebury colours for motion: hue is the direction, and white is still."""

import itertools

import numpy as np

_CORNERS = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)], float)
_RUNS = (15, 6, 4, 11, 13, 6)  # more hues where the eye tells more apart
_BEYOND_SCALE = 0.75
_UNKNOWN = 0.5  # grey

HUES = np.concatenate(
    [
        np.linspace(start, end, run, endpoint=False)
        for (start, end), run in zip(itertools.pairwise(_CORNERS), _RUNS, strict=True)
    ]
)


def hue_positions(motion: np.ndarray) -> np.ndarray:
    """Where each (right, down) pair lies in `HUES`, with a fraction."""
    # Adding 0 turns -0 into 0, which would otherwise give straight right two colours.
    angles = np.arctan2(-(motion[..., 1] + 0.0), -motion[..., 0])
    return ((angles / np.pi + 1) / 2 * (len(HUES) - 1)).clip(0)


def motion_colours(motion: np.ndarray, scale: float) -> np.ndarray:
    """uint8 RGB for (..., 2) motion. It is pure at length `scale`, darker beyond, and grey for NaN."""
    positions = hue_positions(motion)
    hues = np.stack([np.interp(positions, np.arange(len(HUES)), channel) for channel in HUES.T], axis=-1)
    lengths = np.hypot(motion[..., :1], motion[..., 1:]) / scale
    colours = np.where(lengths <= 1, 1 - lengths * (1 - hues), hues * _BEYOND_SCALE)
    return np.rint(255 * np.where(np.isnan(lengths), _UNKNOWN, colours)).astype(np.uint8)
