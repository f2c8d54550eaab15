"""Pictures that follow the flow between two frames.

Flow is grown once for the pair, from block matches to a quarter of the frame's size. For each new
picture it is carried to that moment, where it moves overlapping windows of both frames.
"""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.flow.between import measure_errors, place_windows
from blockmatch.kernels.flow.pyramid import quarter_picture
from blockmatch.kernels.flow.spots import EDGE, Spot, lone_spots, smooth_ground
from blockmatch.kernels.flow.windows import FIELDS, SIDE, Layout, blend_windows
from blockmatch.kernels.picture.thumbnail import least_variance
from blockmatch.motion.dense_flow import FLOW_SEARCH
from blockmatch.motion.flow import (
    NO_SEEDS,
    Effort,
    Seeds,
    begin_level,
    empty_planes,
    empty_views,
    halved,
    inner_plane,
    refine,
)
from blockmatch.motion.warping import subsampling
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame, read_only
from blockmatch.search.stages import find_field

_EFFORT = Effort(1, 4, 1, 3, 0.6, 5.0, 0.2)
_WELL_MATCHED, _FEW_STRAYS = 0.15, 0.4  # of the plainer frame's variance, and of the blocks


class KeyFrame:
    """A frame made ready for the pairs on both sides of it."""

    def __init__(self, luma: np.ndarray, planes: Sequence[np.ndarray], bit_depth: int) -> None:
        self.prepared = prepared = PreparedFrame(luma, bit_depth, FLOW_SEARCH.block)
        self.planes = [prepared if plane is luma else prepared.with_luma(plane) for plane in planes]
        (self.darkest, span), (least, most) = prepared.tones().usual_range, prepared.extremes()
        self.whole_span = most - least
        self.span = max(span, self.whole_span / 64)  # the sample may have missed all that is bright

    @property
    def arrays(self) -> list[np.ndarray]:
        """The luma, and then each plane that is not the luma."""
        return [self.prepared.luma, *(each.luma for each in self.planes if each is not self.prepared)]

    def with_arrays(self, arrays: Sequence[np.ndarray]) -> "KeyFrame":
        return KeyFrame(arrays[0], arrays[-len(self.planes) :], self.prepared.bit_depth)


def match_blocks(first: KeyFrame, second: KeyFrame) -> tuple[Seeds, bool]:
    """Seeds for the flow, and whether the blocks fit and agree too well for there to be a cut."""
    if min(first.prepared.luma.shape) < FLOW_SEARCH.block:
        return NO_SEEDS, False
    field = find_field(first.prepared, [second.prepared], FLOW_SEARCH, Context())
    seeds, error = Seeds.of(field), field.costs.sum() / (field.costs.size * FLOW_SEARCH.block**2)
    fits = error < _WELL_MATCHED * least_variance(
        read_only(first.prepared.luma), read_only(second.prepared.luma)
    )
    return seeds, bool(fits and np.count_nonzero(np.isnan(seeds.vectors)) < _FEW_STRAYS * seeds.vectors.size)


class Tweens:
    """The motion between two frames of one layout. Any thread may ask for a picture."""

    def __init__(self, first: KeyFrame, second: KeyFrame, seeds: Seeds) -> None:
        self._first, self._second = first, second
        self._gain = 255 / max(first.span, second.span)
        self._quarter = quarter = empty_views(*(-(-side // 4) for side in first.prepared.luma.shape))
        for frame, plane in ((first, quarter.first), (second, quarter.second)):
            quarter_picture(frame.prepared.source(), first.darkest, self._gain, quarter.shape, plane)
        eighth = halved(quarter)  # the blocks stand in for any coarser level
        for level, views, coarser in ((3, eighth, None), (2, quarter, eighth)):
            begin_level(views, level, coarser, seeds, _EFFORT)
            refine(views, _EFFORT)
        (self._errors,) = empty_planes(self._quarter.shape, 1)
        measure_errors(self._quarter, self._errors)

    def ground(self) -> tuple[np.ndarray, list[Spot]]:
        """At a quarter of the size: the (2, h, w) flow without its small things, and where those show."""
        shape, _, _, *flows = quarter = self._quarter
        unit = (self._gain * max(self._first.whole_span, self._second.whole_span, 1) / 255) ** 2
        if inner_plane(shape, self._errors).max() <= EDGE * unit:  # the flow has missed nothing
            return np.empty(0), []
        u, v, errors = planes = empty_planes(shape, 3)
        for flow, ground in zip(flows, (u, v), strict=True):
            smooth_ground(shape, flow, ground)
        measure_errors(quarter._replace(u=u, v=v), errors)
        inner = inner_plane(shape, planes)
        return inner[:2], lone_spots(inner[2], unit)

    def at(self, phase: float) -> list[np.ndarray]:
        """The planes at a moment from 0, the first frame, to 1."""
        first, second, (width, height, _) = self._first, self._second, self._quarter.shape
        guesses = np.empty(((height + 1) // 2, (width + 1) // 2, 2, FIELDS), np.float32)
        place_windows(self._quarter, self._errors, phase, guesses)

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
