"""Showing samples whose container says little about their range, such as a dim 16-bit stack."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from blockmatch.io.frame import LIMITED_RANGE, UNSPECIFIED, Colour, Frame

_SAMPLES = 2**14  # of each frame
_TAIL = 0.1  # percent at each end that may be dead or hot pixels
_MOST_CLIPPED = 1.5  # times the fitted span
_DIM = 64  # 8-bit grey frames that span fewer levels are stretched


class Contrast(NamedTuple):
    """The levels to show as black and white. By default, frames are shown as their tags say."""

    black: float = 0
    white: float = 0
    keeps_hdr: bool = False  # for a file that carries the tags

    @classmethod
    def fitting(cls, frames: Sequence[Frame], keeps_hdr: bool = False) -> "Contrast":
        """For frames of one depth."""
        if is_graded(frames[0]):
            return cls(keeps_hdr=keeps_hdr)
        blacks, whites = zip(*map(_range_of, frames), strict=True)
        black, white = min(blacks), max(whites)
        return cls(black, white) if frames[0].bit_depth > 8 or white - black < _DIM else cls()

    def widened_for(self, frame: Frame) -> "Contrast":
        """For a frame far brighter than those that it was fitted to. Doubling keeps it steady."""
        if not self.stretches:
            return self
        span = self.white - self.black
        if (excess := (_range_of(frame)[1] - self.black) / span) <= _MOST_CLIPPED:
            return self
        return Contrast(self.black, self.black + span * 2 ** math.ceil(math.log2(excess)))

    @property
    def stretches(self) -> bool:
        return self.white > self.black

    def gain(self, frame: Frame) -> float:
        """Shown levels for each of the frame's."""
        return 255 / (self.white - self.black) if self.stretches else 2.0 ** (8 - frame.bit_depth)

    def rgb(self, frame: Frame, planes: Sequence[np.ndarray] | None = None) -> np.ndarray:
        """Show the frame, or other planes that are laid out like its own."""
        from blockmatch.io.write.picture_writers import rgb_of_planes, rgb_to_watch

        if not self.stretches:
            return rgb_to_watch(frame, planes, self.keeps_hdr)
        (luma, *chroma), gain, middle = planes or frame.planes(), self.gain(frame), 2 ** (frame.bit_depth - 1)
        luma = _bytes(luma, gain, -self.black * gain)
        if not chroma:
            return cv2.cvtColor(luma, cv2.COLOR_GRAY2RGB)
        chroma = [_bytes(plane, gain, 128 - middle * gain) for plane in chroma]
        like = dataclasses.replace(frame, bit_depth=8, colour=Colour(matrix=frame.colour.matrix))
        return rgb_of_planes([luma, *chroma], like)


def is_graded(frame: Frame) -> bool:
    """Whether this is ordinary colour footage, whose levels are those that its makers meant."""
    is_tagged = frame.colour.range == LIMITED_RANGE or frame.colour.transfer != UNSPECIFIED
    if frame.is_rgb:  # whose chroma would have to be worked out
        return is_tagged or frame.bit_depth == 8
    luma, *chroma = frame.planes()
    return bool(chroma) and (is_tagged or frame.bit_depth == 8 or chroma[0].shape != luma.shape)


def _bytes(plane: np.ndarray, gain: float, offset: float) -> np.ndarray:
    return cv2.addWeighted(plane, gain, plane, 0, offset, dtype=cv2.CV_8U)


def _range_of(frame: Frame) -> tuple[float, float]:
    """The extremes, unless they lie far beyond nearly all samples."""
    counted = ... if frame.mask is None or not frame.mask.any() else frame.mask
    samples, *chroma = (plane[counted] for plane in frame.planes())
    if chroma:  # blue and red too, which would otherwise be clipped
        middle = np.float32(2 ** (frame.bit_depth - 1))
        samples = np.stack(
            [samples, samples + 1.772 * (chroma[0] - middle), samples + 1.402 * (chroma[1] - middle)]
        )
    some = samples.ravel()[:: math.ceil(samples.size / _SAMPLES) | 1]
    low, high = np.percentile(some, (_TAIL, 100 - _TAIL)).tolist()
    room = (high - low) / 4 or math.inf
    return max(float(samples.min()), low - room), min(float(samples.max()), high + room)
