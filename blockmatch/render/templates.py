"""What `register` measures frames against: one frame, or the mean of many."""

import functools
from collections.abc import Sequence

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.motion.aligning.alignment import Move, Pair
from blockmatch.motion.aligning.detail import Detail, centre_of, flattened, matrix_of
from blockmatch.motion.camera import camera_fit
from blockmatch.motion.warping import warp_plane
from blockmatch.render.channels import channels_of
from blockmatch.render.stage import Job

_MOST_FRAMES, _MOST_BYTES = 50, 200_000_000
_ROUNDS = 3


class Template:
    """The mean of frames that lie at known moves from it."""

    def __init__(self, placed: Sequence[tuple[Frame, Move]]) -> None:
        self._moves = {frame.index: move for frame, move in placed}
        if len(placed) == 1 and placed[0][1] == Move():
            self._gain, self._whole = 1, Detail(placed[0][0].luma, placed[0][0].mask)
            return
        # A mean has finer levels than its frames, so both are scaled up.
        self._gain = max(1, 0x7FFF // max(1, *(int(frame.luma.max()) for frame, _ in placed)))
        self._level = np.float32(placed[0][0].luma.mean())
        self._sums = functools.reduce(np.add, (self._part(frame) for frame, _ in placed))
        self._whole = self._mean(self._sums)

    def details(self, frame: Frame) -> tuple[Detail, Detail]:
        """Of the template and a frame. That is left out, or its own noise would hold it where it was put."""
        luma, own = frame.luma, self._whole
        if len(self._moves) > 1 and frame.index in self._moves:
            own = self._mean(self._sums - self._part(frame))
        if self._gain > 1:
            luma = np.minimum(luma.astype(np.uint16), 0xFFFF // self._gain) * self._gain
        return own, Detail(luma, frame.mask)

    def rough_move(self, frame: Frame) -> Move | None:
        """The likeliest move to a frame, even if it is too inexact to report."""
        own, other = self.details(frame)
        if fit := camera_fit(own, other, is_drift=True):
            return fit.move
        fits = Pair(own, other).fits() if own.bands and other.bands else []
        return max(fits, key=lambda fit: fit.score).move if fits else None

    def _part(self, frame: Frame) -> np.ndarray:
        """What a frame adds to the sums of samples and of frames."""
        (shift, turn), mask, shape = self._moves[frame.index], frame.mask, frame.luma.shape
        matrix = matrix_of(shift, 1 + turn, centre_of(shape))
        # Lighting stays put while the frames are moved, and would leave steps where they end.
        flat = flattened(frame.luma, mask)
        samples = frame.luma.astype(np.float32) if flat is None else flat + self._level
        counts = np.ones(shape, np.float32) if mask is None else mask.astype(np.float32)
        inside = warp_plane(counts, matrix, fill=0) > 0.5
        return np.stack([warp_plane(samples, matrix) * inside, inside])

    def _mean(self, sums: np.ndarray) -> Detail:
        mean, mask = sums[0] / np.maximum(sums[1], 1) * self._gain, sums[1] > 0.5
        return Detail(np.rint(mean).clip(0, 0xFFFF).astype(np.uint16), None if mask.all() else mask)


def mean_template(job: Job, fixed: Frame) -> Template:
    """Of the first frames, laid on the fixed one. Each round places them against the last round's mean."""
    size = sum(plane.nbytes for plane in channels_of(fixed))
    opening = job.opening(max(2, min(_MOST_FRAMES, _MOST_BYTES // size)))
    others, template = [frame for frame in opening if frame.index != fixed.index], Template([(fixed, Move())])
    for _ in range(_ROUNDS if others else 0):
        moves = zip(others, job.map(template.rough_move, others), strict=True)
        # If all are too noisy to place, they make a start where they lie.
        placed = [(frame, move) for frame, move in moves if move] or [(frame, Move()) for frame in others]
        # The mean of the others is the best witness of where the fixed frame lies among them.
        back = (Template(placed).rough_move(fixed) or Move()).inverse()
        template = Template([(fixed, Move()), *((frame, move.after(back)) for frame, move in placed)])
    return template
