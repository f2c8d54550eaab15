"""How distinct a match is: the cost of its closest look-alike nearby in the reference."""

import numpy as np

from blockmatch.kernels.cost import STAGED_LENGTH, stage_block
from blockmatch.kernels.jit import lean_kernel
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.planes import Source
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import NO_COST, Pair, Site, block_start, cost_at, stored_match

# Two pixels each way catch flat ground and straight edges; the longer shifts catch repeating patterns.
_NEAR = [(2, 0), (0, 2), (2, 1), (2, -1), (1, 2), (-1, 2), (2, 2), (2, -2)]
_FAR = [shift for length in range(3, 33) for shift in ((length, 0), (0, length))]
SHIFTS, NEAR_SHIFTS = np.array(_NEAR + _FAR), len(_NEAR)


@lean_kernel
def rival_costs(
    kind: Kind, source: Source, width: int, height: int, step: int, subpel: int, shifts: int,
    matches: np.ndarray, chosen: np.ndarray, rivals: np.ndarray, steepest: np.ndarray,
) -> None:  # fmt: skip
    """Compare each `chosen` block's match with itself under the first `shifts` of SHIFTS.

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
                for shift in range(shifts):
                    cost = cost_at(site, SHIFTS[shift, 0] * way_x, SHIFTS[shift, 1] * way_y)
                    rival, highest = min(rival, cost), max(highest, cost if shift < NEAR_SHIFTS else 0)
                    if rival <= match.cost:
                        break
                rivals[row, col], steepest[row, col] = rival, highest
