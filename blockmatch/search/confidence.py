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
_GRAINY = 0.5  # and this much where neighbouring pixels are unrelated
_PATTERN_SHARE = 0.15  # of the blocks
_WHITE, _FAINT = 0.75, 30  # a ratio of variances, and a deviation in levels
_CHANGED = 1.5  # times what noise alone costs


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
    level = Tones(luma, mask).level
    power, unit_cost = 2 / cost.power, cost.of_level(level, grid.block)
    rivals, steepest, costs = ((each / unit_cost) ** power for each in (rivals, steepest, matches[..., COST]))
    margin = np.maximum(rivals - costs, 0) / (rivals + costs + 1)
    roundness = rivals / (steepest + 1)
    confidence = (margin * np.interp(roundness, _EDGE_TO_TEXTURE, (0, 1))).astype(np.float32)
    is_still = np.maximum(abs(matches[..., 0]), abs(matches[..., 1])) <= settings.subpel // 2
    if _has_sensor_pattern(luma, grid, level, costs, confidence >= TRUSTED, is_still, roundness > _GRAINY):
        confidence[is_still] = 0
    return confidence


def _has_sensor_pattern(
    luma: np.ndarray, grid: Grid, level: float, costs: np.ndarray,
    is_trusted: np.ndarray, is_still: np.ndarray, is_grainy: np.ndarray,
) -> bool:  # fmt: skip
    """Whether faint, fine grain stays put while the picture changes all over."""
    is_grain = is_trusted & is_still & is_grainy
    if len(grain := np.flatnonzero(is_grain)) <= _PATTERN_SHARE * is_grain.size:
        return False
    quiet = grain[np.argsort(costs.ravel()[grain], kind="stable")[: len(grain) // 2 + 1]]
    if not _is_faint_noise(luma, grid, quiet, level):
        return False
    noise = costs.flat[quiet[len(quiet) // 2]]
    has_changed = np.where(is_still, costs > _CHANGED * noise + 1, is_trusted)
    places, still_things = np.argwhere(has_changed), is_trusted & ~is_grain & ~has_changed
    return bool(len(places) > still_things.sum() and (2 * np.ptp(places, axis=0) > grid.shape).all())


def _is_faint_noise(luma: np.ndarray, grid: Grid, blocks: np.ndarray, level: float) -> bool:
    """Whether, in a sample of these blocks, neighbours differ about as much as pixels farther apart."""
    (xs, ys), sample = grid.starts(), blocks[:: len(blocks) // 8 + 1].tolist()
    pixels = np.array(
        [luma[ys[n // len(xs)] :, xs[n % len(xs)] :][: grid.block, : grid.block] for n in sample], float
    )
    near, far = (np.square(pixels[..., apart:] - pixels[..., :-apart]).mean() for apart in (1, 3))
    return bool(_WHITE * far < near < 2 * (_FAINT * level) ** 2)
