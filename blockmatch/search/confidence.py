"""How far each vector can be trusted."""

from collections.abc import Sequence

import numpy as np

from blockmatch.costs import COSTS
from blockmatch.kernels.block.confidence import LONGEST_SHIFT, rival_costs
from blockmatch.kernels.block.window import COST
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.picture.planes import Source
from blockmatch.search.grid import Grid
from blockmatch.search.tones import Tones
from blockmatch.settings import Settings

TRUSTED = 0.25  # from here up, about nine vectors in ten are right to a pixel

# A shift along a straight edge costs this little beside one across it, even if it misses the edge's angle.
_EDGE_TO_TEXTURE = 0.03, 0.12


def confidence_of(
    variant: Variant, sources: Sequence[Source], matches: np.ndarray, chosen: np.ndarray,
    settings: Settings, grid: Grid, mask: np.ndarray | None,
) -> np.ndarray:  # fmt: skip
    """The margin by which each match beats its look-alikes. It is 0 where no reference is `chosen`.

    Texture that is faint beside the first reference's range of tones, under its `mask`, does not count.
    """
    (rivals, steepest), shape = np.zeros((2, *grid.shape)), grid.frame_shape
    if settings.is_split:  # a large block may take some cells beyond the border, where all places look alike
        matches, corners = matches.copy(), grid.corners()
        limits = 1 - grid.block - corners, np.subtract(shape[::-1], 1) - corners
        matches[..., :COST] = matches[..., :COST].clip(*(limit * settings.subpel for limit in limits))
    # A pattern that repeats less often than the window is wide leaves no doubt.
    longest = min(LONGEST_SHIFT, 2 * settings.reach(*shape))
    for number, source in enumerate(sources):
        rival_costs(
            variant, source, shape[1], shape[0], grid.spacing, settings.subpel, longest,
            matches, chosen == number, rivals, steepest,
        )  # fmt: skip
    # As multiples of the squared error, so that every cost gives the same scale.
    cost, (planes, stride, origin, *_) = COSTS[settings.cost], sources[0]
    # The padded copy, since by now the frame's owner may have changed it.
    luma = planes[origin : origin + shape[0] * stride].reshape(-1, stride)[:, : shape[1]]
    power, unit_cost = 2 / cost.power, cost.of_level(Tones(luma, mask).level, grid.block)
    rivals, steepest, costs = ((each / unit_cost) ** power for each in (rivals, steepest, matches[..., COST]))
    margin = np.maximum(rivals - costs, 0) / (rivals + costs + 1)
    roundness = np.interp(rivals / (steepest + 1), _EDGE_TO_TEXTURE, (0, 1))
    return (margin * roundness).astype(np.float32)
