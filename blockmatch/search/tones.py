"""A frame's own scale of brightness, which frees thresholds from the samples' offset, gain and depth."""

import math

import numpy as np

_SAMPLES = 2048
_TAIL = 0.005  # the share at each end that may be dead or hot pixels
_LEVELS = 200  # the usual range of a well exposed 8-bit frame


class Tones:
    """A sorted sample of the pixels that count."""

    def __init__(self, luma: np.ndarray, mask: np.ndarray | None = None) -> None:
        step = math.isqrt(luma.size // _SAMPLES) | 1  # odd, so that it keeps step with few patterns
        sample = luma[step // 2 :: step, step // 2 :: step]
        if mask is not None and (counted := mask[step // 2 :: step, step // 2 :: step]).any():
            sample = sample[counted]
        self.sorted = np.sort((sample if sample.size else luma).astype(np.float32), axis=None)

    @property
    def usual_range(self) -> tuple[float, float]:
        """Its darkest sample and its span, which is at least 1."""
        tail = int(_TAIL * len(self.sorted))
        darkest = float(self.sorted[tail])
        return darkest, max(float(self.sorted[-1 - tail]) - darkest, 1)

    @property
    def level(self) -> float:
        """What one level would be, were the frame well exposed at 8 bits."""
        return self.usual_range[1] / _LEVELS
