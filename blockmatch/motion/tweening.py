"""Pictures between two frames.

Flow is grown once for the pair, down to a quarter of the frame's size. For each new picture it is carried to
that moment and refined there at half size, so that the two frames agree on every pixel.
"""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.flow.between import blend_between, carry_flow, measure_errors, weigh_stillness
from blockmatch.kernels.flow.pyramid import MARGIN, double_flow
from blockmatch.motion.dense_flow import FLOW_SEARCH
from blockmatch.motion.flow import NO_SEEDS, Effort, Seeds, begin_level, empty_planes, half_pyramid, refine
from blockmatch.motion.warping import padded, subsampling
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field
from blockmatch.util.buffers import aligned_empty

_EFFORTS = (  # at half size, a quarter, and less
    Effort(0, 0, 1, 2, 0.5, 3.0, 0.2),
    Effort(1, 4, 1, 3, 0.6, 5.0, 0.2),
    Effort(2, 4, 1, 3, 0.6, 5.0, 0.2),
)
_WELL_EXPLAINED = 0.1  # of the plainer frame's variance


class KeyFrame:
    """A frame made ready for the pairs on both sides of it."""

    def __init__(self, luma: np.ndarray, planes: Sequence[np.ndarray], bit_depth: int) -> None:
        self.luma, self.bit_depth = luma, bit_depth
        self.prepared = PreparedFrame(luma, bit_depth, FLOW_SEARCH.block)
        self.padded_luma = padded(luma)
        self.steps = [subsampling(plane.shape, luma.shape) for plane in planes]
        self.padded = [
            self.padded_luma if plane is luma else padded(_at_least_half(plane, steps, luma.shape))
            for plane, steps in zip(planes, self.steps, strict=True)
        ]


class Tweens:
    """The motion between two frames of one layout. Any thread may ask for a picture."""

    def __init__(self, first: KeyFrame, second: KeyFrame) -> None:
        self._first, self._second, seeds = first, second, NO_SEEDS
        if min(first.luma.shape) >= FLOW_SEARCH.block:
            seeds = Seeds.of(find_field(first.prepared, [second.prepared], FLOW_SEARCH, Context()))
        levels = half_pyramid(first.luma, second.luma, first.padded_luma, second.padded_luma)
        coarser = None
        for level, views in reversed(list(enumerate(levels, 1))[1:]):
            effort = _EFFORTS[min(level, len(_EFFORTS)) - 1]
            begin_level(views, level, coarser, seeds, effort)
            refine(views, effort)
            coarser = views
        self._half, self._quarter = levels[:2]
        (self._errors,) = empty_planes(self._quarter.shape, 1)
        measure_errors(self._quarter, 0.0, self._errors)

    def is_well_explained(self) -> bool:
        """Whether the flow leaves so little of the change that the frames surely show one scene."""
        (width, height, pitch), first, second, _, _ = self._quarter
        inside = np.s_[MARGIN : MARGIN + height : 2, MARGIN : MARGIN + width : 2]
        first, second, errors = (each.reshape(-1, pitch)[inside] for each in (first, second, self._errors))
        return bool(errors.mean() <= _WELL_EXPLAINED * min(first.var(), second.var()))

    def at(self, phase: float) -> list[np.ndarray]:
        """The planes at a moment from 0, the first frame, to 1."""
        first, second = self._first, self._second
        u, v, scratch, coarse_leans = empty_planes(self._quarter.shape, 4)
        carried = self._quarter._replace(u=u, v=v)
        carry_flow(self._quarter, phase, self._errors, carried, scratch, coarse_leans)
        u, v, stills, errors, leans = empty_planes(self._half.shape, 5)
        double_flow(carried.shape, coarse_leans, self._half.shape, leans)
        half = self._half._replace(u=u, v=v)
        begin_level(half, 1, carried, NO_SEEDS, _EFFORTS[0])
        refine(half, _EFFORTS[0], phase=phase)
        measure_errors(half, phase, errors)
        weigh_stillness(half, errors, stills)
        planes, peak = [], 2.0**first.bit_depth - 1
        for earlier, later, steps in zip(first.padded, second.padded, first.steps, strict=True):
            down, across = (min(step, 2) for step in steps)
            height, width = -(-first.luma.shape[0] // down), -(-first.luma.shape[1] // across)
            out = aligned_empty(height * width + LANES, earlier.dtype)
            blend_between(earlier, later, width, height, across, down, half, stills, leans, phase, peak, out)
            planes.append(out[:-LANES].reshape(height, width)[:: steps[0] // down, :: steps[1] // across])
        return planes


def _at_least_half(plane: np.ndarray, steps: tuple[int, int], frame_shape: tuple[int, ...]) -> np.ndarray:
    """Enlarge chroma such as that of 4:1:1 to half the frame's size."""
    for axis, step in enumerate(steps):
        if step > 2:
            plane = plane.take(np.arange(-(-frame_shape[axis] // 2)) * 2 // step, axis)
    return plane
