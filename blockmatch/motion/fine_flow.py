"""Flow with sharp boundaries, grown in both directions at once.

Where the two disagree, a pixel is hidden or mismatched. It then takes the vector of trusted pixels that look
like it, and has no say in the refinement.
"""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.flow.boundaries import median_flow, weigh_trust
from blockmatch.kernels.flow.patches import Views
from blockmatch.motion.flow import Effort, Seeds, begin_level, empty_planes, pyramid, refine

_EFFORTS = (  # finest level first
    Effort(1, 4, 3, 5, 4.0, 3.0, 0.05),
    Effort(2, 4, 3, 5, 1.0, 0.2, 0.05),
    Effort(2, 3, 3, 5, 1.0, 0.05, 0.05),
)
_TOLERANCES = 0.5, 1.0, 1.0  # pixels by which a round trip may miss, at those levels
_MEDIAN_STEPS = 64, 32, 16, 8, 4, 2, 1
_BYTES_PER_PIXEL = 64


def grow_both_ways(
    first: np.ndarray, second: np.ndarray, seeds: Sequence[Seeds], finished: int
) -> list[Views]:
    """The flow forwards and backwards, from seeds for each. The last level refines the first `finished`."""
    levels = pyramid(first, second, _BYTES_PER_PIXEL)
    coarser: Sequence[Views | None] = None, None
    while levels:
        views, level = levels.pop(), len(levels)
        rank = min(level, len(_EFFORTS) - 1) if any(coarser) else -1
        ways = [views, Views(views.shape, views.second, views.first, *empty_planes(views.shape, 2))]
        count = len(ways) if level else finished
        for way, each in enumerate(ways):
            begin_level(each, level, coarser[way], seeds[way], _EFFORTS[rank])
        trusts = empty_planes(views.shape, count)
        trusts[:] = 0
        for way, trust in enumerate(trusts):
            weigh_trust(ways[way], ways[1 - way], _TOLERANCES[rank], trust)
        for way, trust in enumerate(trusts):
            ways[way] = _sharpened(ways[way], trust, _EFFORTS[rank])
        coarser = ways
    return ways


def _sharpened(views: Views, trust: np.ndarray, effort: Effort) -> Views:
    spare_u, spare_v, spare_trust = planes = empty_planes(views.shape, 3)
    planes[:] = 0
    spare = views._replace(u=spare_u, v=spare_v)
    for step in _MEDIAN_STEPS:
        median_flow(views, trust, step, spare, spare_trust)
        views, trust, spare, spare_trust = spare, spare_trust, views, trust
    refine(views, effort, trust)
    median_flow(views, trust, 1, spare, spare_trust)
    return spare
