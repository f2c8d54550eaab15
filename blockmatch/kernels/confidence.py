"""How distinct a match is: the cost of its closest look-alike nearby in the reference."""

import math

import numpy as np

from blockmatch.kernels.cost import STAGED_LENGTH, stage_block
from blockmatch.kernels.jit import inlined, lean_kernel
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.planes import Source
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import NO_COST, Pair, Site, block_start, cost_at, stored_match

# Two pixels each way catch flat ground and straight edges; longer shifts catch repeating patterns.
NEAR = np.array([(2, 0), (0, 2), (2, 1), (2, -1), (1, 2), (-1, 2), (2, 2), (2, -2)])
LONGEST_SHIFT = 32


@inlined
def _repeat_cost(site: Site, way_x: int, way_y: int, longest: int, is_squared: bool, rival: int) -> int:
    """The least cost along one axis, or `rival`.

    Distance changes by about a one-pixel shift's at most from one shift to the next, so a shift far above
    the rival lets us stride on.
    """
    one_pixel = math.sqrt(cost_at(site, way_x, way_y)) if is_squared else cost_at(site, way_x, way_y)
    length, pace = 3, 0.75 / max(one_pixel, 1)  # with a margin, since the block's content shifts too
    while length <= longest:
        cost = cost_at(site, length * way_x, length * way_y)
        rival = min(rival, cost)
        length += 1 + int((math.sqrt(cost) - math.sqrt(rival) if is_squared else cost - rival) * pace)
    return rival


@lean_kernel
def rival_costs(
    kind: Kind, source: Source, width: int, height: int, step: int, subpel: int, longest: int,
    is_squared: bool, matches: np.ndarray, chosen: np.ndarray, rivals: np.ndarray, steepest: np.ndarray,
) -> None:  # fmt: skip
    """Compare each `chosen` block's match with itself shifted by up to `longest` pixels.

    `rivals` gets the least cost, and `steepest` the greatest among the near shifts. A rival that is as good
    as the match itself ends that block's comparisons.
    """
    staged, planes, stride = stack_array(STAGED_LENGTH, np.int16), source.planes, source.stride
    margin = source.origin // (stride + 1)
    itself = Pair(planes, planes, stride, height + 2 * margin, stride, 0, 0, step, 0)
    for row in range(matches.shape[0]):
        for col in range(matches.shape[1]):
            if chosen[row, col]:
                match = stored_match(matches, row, col)
                x = block_start(col, step, kind.size, width) + (match.dx + subpel // 2) // subpel
                y = block_start(row, step, kind.size, height) + (match.dy + subpel // 2) // subpel
                site = Site(kind, itself, staged, x + margin, y + margin, 0, 0, 0, 0)
                stage_block(kind, staged, planes, site.y * stride + site.x, stride)
                # Shift towards the middle, which also keeps every read inside the margin.
                way_x, way_y = 1 if 2 * x + kind.size < width else -1, 1 if 2 * y + kind.size < height else -1
                rival, highest = NO_COST, 0
                for shift in range(len(NEAR)):
                    cost = cost_at(site, NEAR[shift, 0] * way_x, NEAR[shift, 1] * way_y)
                    rival, highest = min(rival, cost), max(highest, cost)
                    if rival <= match.cost:
                        break
                else:
                    rival = _repeat_cost(site, way_x, 0, longest, is_squared, rival)
                    rival = _repeat_cost(site, 0, way_y, longest, is_squared, rival)
                rivals[row, col], steepest[row, col] = rival, highest
