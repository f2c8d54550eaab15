"""How distinct a match is: the cost of its closest look-alike nearby in the reference."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH, stage_block
from blockmatch.kernels.block.window import NO_COST, Pair, Window, block_start, cost_at, stored_match
from blockmatch.kernels.core.dot import sum_byte_gaps
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import I32, Code, Memory, Value, join, stack_array, vector_code
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.picture.planes import Source

# Two pixels each way catch flat ground and straight edges; longer shifts catch repeating patterns.
NEAR = np.array([(2, 0), (0, 2), (2, 1), (2, -1), (1, 2), (-1, 2), (2, 2), (2, -2)])
_SHORTEST_FAR_SHIFT, LONGEST_SHIFT = 3, 32
# Slanted shifts are too many for every block, so one block seeks them for each region of the frame.
REGIONS = 4  # along each side; even, so that all of a region's blocks shift the same way
_ALL_REGIONS = REGIONS**2


@vector_code
def _rough_cost(
    code: Code, variant: Variant, planes: Memory, at: Value, other: Value, stride: Value
) -> Value:
    """The SAD of four rows of two blocks, and of their first 16 columns at most."""
    lanes, rows = (
        min(16, 1 << (variant.size.bit_length() - 1)),
        [variant.size * (2 * n + 1) // 8 for n in range(4)],
    )
    a, b = (join([planes.load(start + stride * row, lanes) for row in rows]) for start in (at, other))
    return (sum_byte_gaps(a, b) if variant.bits == 8 else a.gap(b).to(I32)).reduce("add")


@inlined
def _repeat_cost(window: Window, way_x: int, way_y: int, longest: int) -> int:
    """The cost of the far shift along one axis that looks best at a glance."""
    planes, stride = window.pair.reference, window.pair.stride
    at, best = window.y * stride + window.x, NO_COST
    for length in range(_SHORTEST_FAR_SHIFT, longest + 1):
        best = min(
            best,
            _rough_cost(window.variant, planes, at, at + length * (way_y * stride + way_x), stride) << 8
            | length,
        )
    return cost_at(window, (best & 255) * way_x, (best & 255) * way_y)


@inlined
def _slanted_repeat(window: Window, way_x: int, way_y: int, longest: int) -> int:
    """The far shift off both axes that looks best at a glance, as `down << 8 | across`."""
    planes, stride = window.pair.reference, window.pair.stride
    at, best = window.y * stride + window.x, NO_COST
    for down in range(1, longest + 1):
        for across in range(1 if down >= _SHORTEST_FAR_SHIFT else _SHORTEST_FAR_SHIFT, longest + 1):
            other = at + down * way_y * stride + across * way_x
            best = min(
                best, _rough_cost(window.variant, planes, at, other, stride) << 16 | down << 8 | across
            )
    return best & 0xFFFF


@inlined
def _region(start: int, size: int, length: int) -> int:
    return min(max((2 * start + size) * REGIONS // (2 * length), 0), REGIONS - 1)


@lean_kernel
def rival_costs(
    variant: Variant, source: Source, width: int, height: int, spacing: int, subpel: int, longest: int,
    matches: np.ndarray, chosen: np.ndarray, rivals: np.ndarray, steepest: np.ndarray,
) -> None:  # fmt: skip
    """Compare each `chosen` block's match with itself shifted by up to `longest` pixels.

    `rivals` gets the least cost, and `steepest` the greatest among the near shifts. A rival that is as good
    as the match itself ends that block's comparisons.
    """
    staged, planes, stride = stack_array(STAGED_LENGTH, np.int16), source.planes, source.stride
    margin = source.origin // (stride + 1)
    itself = Pair(planes, planes, stride, height + 2 * margin, stride, 0, 0, spacing, 0)
    slants = stack_array(_ALL_REGIONS, np.int64)
    for region in range(_ALL_REGIONS):
        slants[region] = 0
    for row in range(matches.shape[0]):
        for col in range(matches.shape[1]):
            if chosen[row, col]:
                match = stored_match(matches, row, col)
                x = block_start(col, spacing, variant.size, width) + (match.dx + subpel // 2) // subpel
                y = block_start(row, spacing, variant.size, height) + (match.dy + subpel // 2) // subpel
                window = Window(variant, itself, staged, x + margin, y + margin, 0, 0, 0, 0)
                stage_block(variant, staged, planes, window.y * stride + window.x, stride)
                # Shift towards the middle, which also keeps every read inside the margin.
                way_x, way_y = (
                    1 if 2 * x + variant.size < width else -1,
                    1 if 2 * y + variant.size < height else -1,
                )
                rival, highest = NO_COST, 0
                for shift in range(len(NEAR)):
                    cost = cost_at(window, NEAR[shift, 0] * way_x, NEAR[shift, 1] * way_y)
                    rival, highest = min(rival, cost), max(highest, cost)
                    if rival <= match.cost:
                        break
                if rival > match.cost and longest >= _SHORTEST_FAR_SHIFT:
                    region = _region(y, variant.size, height) * REGIONS + _region(x, variant.size, width)
                    if not slants[region]:
                        slants[region] = _slanted_repeat(window, way_x, way_y, longest)
                    rival = min(
                        rival,
                        cost_at(window, (slants[region] & 255) * way_x, (slants[region] >> 8) * way_y),
                        _repeat_cost(window, way_x, 0, longest),
                        _repeat_cost(window, 0, way_y, longest),
                    )
                rivals[row, col], steepest[row, col] = rival, highest
