"""Pictures between two frames.

Flow is grown once for the pair, down to a quarter of the frame's size. For each new picture it is carried to
that moment, where it moves overlapping windows of both frames.
"""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.flow.between import carry_flow, measure_errors
from blockmatch.kernels.flow.pyramid import MARGIN, halve_picture
from blockmatch.kernels.flow.windows import FIELDS, SIDE, Layout, blend_windows, place_windows
from blockmatch.motion.dense_flow import FLOW_SEARCH
from blockmatch.motion.flow import (
    NO_SEEDS,
    Effort,
    Seeds,
    begin_level,
    empty_planes,
    halved,
    plane_shape,
    refine,
    sample_range,
    with_coarser,
)
from blockmatch.motion.warping import subsampling
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field

_EFFORT = Effort(1, 4, 1, 3, 0.6, 5.0, 0.2)
_WELL_EXPLAINED = 0.1  # of the plainer frame's variance


class KeyFrame:
    """A frame made ready for the pairs on both sides of it."""

    def __init__(self, luma: np.ndarray, planes: Sequence[np.ndarray], bit_depth: int) -> None:
        self.prepared = prepared = PreparedFrame(luma, bit_depth, FLOW_SEARCH.block)
        self.planes = [prepared if plane is luma else prepared.with_luma(plane) for plane in planes]
        self.darkest, self.span = sample_range(luma)
        self.half_shape = plane_shape((prepared.height + 1) // 2, (prepared.width + 1) // 2)
        (self.half,) = empty_planes(self.half_shape, 1)
        halve_picture(
            prepared.planes(), prepared.origin, prepared.stride, 0.0, 1.0, self.half_shape, self.half
        )


class Tweens:
    """The motion between two frames of one layout. Any thread may ask for a picture."""

    def __init__(self, first: KeyFrame, second: KeyFrame) -> None:
        self._first, self._second, seeds = first, second, NO_SEEDS
        if min(first.prepared.luma.shape) >= FLOW_SEARCH.block:
            seeds = Seeds.of(find_field(first.prepared, [second.prepared], FLOW_SEARCH, Context()))
        self._gain = 255 / max(first.span, second.span)
        self._quarter = halved(first.half_shape, first.half, second.half, first.darkest, self._gain)
        coarser = None
        for level, views in reversed(list(enumerate(with_coarser([self._quarter]), 2))):
            begin_level(views, level, coarser, seeds, _EFFORT)
            refine(views, _EFFORT)
            coarser = views
        (self._errors,) = empty_planes(self._quarter.shape, 1)
        measure_errors(self._quarter, self._errors)

    def is_well_explained(self) -> bool:
        """Whether the flow leaves so little of the change that the frames surely show one scene."""
        (width, height, pitch), first, second, _, _ = self._quarter
        inside = np.s_[MARGIN : MARGIN + height : 2, MARGIN : MARGIN + width : 2]
        first, second, errors = (each.reshape(-1, pitch)[inside] for each in (first, second, self._errors))
        return bool(errors.mean() <= _WELL_EXPLAINED * min(first.var(), second.var()))

    def at(self, phase: float) -> list[np.ndarray]:
        """The planes at a moment from 0, the first frame, to 1."""
        first, second, (width, height, _) = self._first, self._second, self._quarter.shape
        u, v, scratch, bare = empty_planes(self._quarter.shape, 4)
        carried = self._quarter._replace(u=u, v=v)
        carry_flow(self._quarter, phase, self._errors, carried, scratch, bare)
        guesses = np.empty(((height + 1) // 2, (width + 1) // 2, 2, FIELDS), np.float32)
        place_windows(carried, bare, phase, guesses)

        def blended(earlier: PreparedFrame, later: PreparedFrame) -> np.ndarray:
            down, across = subsampling(earlier.luma.shape, first.prepared.luma.shape)
            layout = Layout(earlier.width, earlier.height, across, down)
            out = np.empty(earlier.luma.size + LANES, earlier.luma.dtype)
            ring = np.zeros(2 * SIDE * earlier.stride, np.float32)
            blend_windows(
                earlier.source(), later.source(), layout, guesses, earlier is first.prepared,
                phase, self._gain, 2.0**earlier.bit_depth - 1, ring, out,
            )  # fmt: skip
            return out[:-LANES].reshape(earlier.luma.shape)

        if first.planes[0] is not first.prepared:  # colours, which the luma judges the guesses for
            blended(first.prepared, second.prepared)
        return list(map(blended, first.planes, second.planes))
