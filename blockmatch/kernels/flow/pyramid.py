"""Float planes for dense flow, and moving between their sizes.

A plane is flat float32 with a margin on every side. Pictures repeat their edges there; flow holds any
finite numbers.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.floats import LANES, as_floats, blend
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, vector_code
from blockmatch.kernels.picture.planes import Source

MARGIN = 16


class Shape(NamedTuple):
    width: int
    height: int
    pitch: int  # a multiple of twice LANES


@inlined
def address(shape: Shape, x: int, y: int) -> int:
    return (y + MARGIN) * shape.pitch + x + MARGIN


@inlined
def repeat_edges(shape: Shape, plane: np.ndarray, depth: int) -> None:
    width, height, pitch = shape
    for y in range(height):
        line = plane[address(shape, -MARGIN, y) :]
        first, last, beyond = line[MARGIN], line[MARGIN + width - 1], line[MARGIN + width :]
        for x in range(MARGIN):
            line[x] = first
        for x in range(pitch - MARGIN - width):
            beyond[x] = last
    for y in range(depth):
        for inside, outside in ((0, -1 - y), (height - 1, height + y)):
            line, copy = plane[address(shape, -MARGIN, inside) :], plane[address(shape, -MARGIN, outside) :]
            for x in range(pitch):
                copy[x] = line[x]


@lean_kernel
def fill_picture(shape: Shape, samples: np.ndarray, darkest: float, gain: float, plane: np.ndarray) -> None:
    for y in range(shape.height):
        source, line = samples[y * shape.width :], plane[address(shape, 0, y) :]
        for x in range(shape.width):
            line[x] = (np.float32(source[x]) - np.float32(darkest)) * np.float32(gain)
    repeat_edges(shape, plane, MARGIN)


def _shrunk(plane: Memory, at: Value, pitch: Value, weights: tuple[int, ...]) -> Value:
    """A span of a picture as many times smaller as there are `weights`, which are half of the filter."""

    def filtered(taps: list[Value]) -> Value:
        first, *others = ((taps[n] + taps[-1 - n]) * weight for n, weight in enumerate(weights))
        return sum(others, first)

    step, taps = len(weights), list[Value]()
    for across in (-step // 2, step // 2):
        starts = [at + pitch * (down - step // 2) + across for down in range(2 * step)]
        sums = filtered([as_floats(plane.load(start, step * LANES)) for start in starts])
        taps += [sums.pick(range(tap, step * LANES, step)) for tap in range(step)]
    return filtered(taps) * (0.25 / sum(weights) ** 2)


@vector_code
def _halve_span(code: Code, out: Memory, to: Value, plane: Memory, at: Value, pitch: Value) -> None:
    out.store(to, _shrunk(plane, at, pitch, (1, 3)))


@vector_code
def _quarter_span(
    code: Code, out: Memory, to: Value, plane: Memory, at: Value, pitch: Value, darkest: Value, gain: Value
) -> None:
    out.store(to, (_shrunk(plane, at, pitch, (1, 2, 4, 5)) - darkest) * gain)


@lean_kernel
def quarter_picture(source: Source, darkest: float, gain: float, quarter: Shape, out: np.ndarray) -> None:
    """Shrink a padded frame. `quarter` rounds its sides up."""
    for y in range(quarter.height):
        for x in range(0, quarter.width, LANES):
            at = source.origin + 4 * (y * source.stride + x)
            _quarter_span(out, address(quarter, x, y), source.planes, at, source.stride, darkest, gain)
    repeat_edges(quarter, out, MARGIN)


@lean_kernel
def halve_picture(shape: Shape, plane: np.ndarray, half: Shape, out: np.ndarray) -> None:
    """Filter by 1, 3, 3, 1 each way. `half` rounds odd sides up."""
    for y in range(half.height):
        for x in range(0, half.width, LANES):
            _halve_span(out, address(half, x, y), plane, address(shape, 2 * x, 2 * y), shape.pitch)
    repeat_edges(half, out, MARGIN)


@vector_code
def _double_span(code: Code, out: Memory, to: Value, plane: Memory, near: Value, far: Value) -> None:
    """`near` and `far` are in the two rows that the span lies between."""
    line = blend(plane.load(near - 1, LANES), plane.load(far - 1, LANES), 0.25)
    closest = line.pick(1 + lane // 2 for lane in range(LANES))
    out.store(to, blend(closest, line.pick(lane // 2 + 2 * (lane % 2) for lane in range(LANES)), 0.25) * 2.0)


@lean_kernel
def double_flow(half: Shape, plane: np.ndarray, shape: Shape, out: np.ndarray) -> None:
    """Enlarge one component of a flow bilinearly, and double its values."""
    repeat_edges(half, plane, 1)
    for y in range(shape.height):
        near, far = address(half, 0, y // 2), address(half, 0, y // 2 + 2 * (y % 2) - 1)
        for x in range(0, shape.width, LANES):
            _double_span(out, address(shape, x, y), plane, near + x // 2, far + x // 2)
    repeat_edges(shape, out, MARGIN)


@lean_kernel
def interleave(shape: Shape, u: np.ndarray, v: np.ndarray, limit: float, out: np.ndarray) -> None:
    """Write the flat (height, width, 2) result, with neither component beyond `limit`."""
    most = np.float32(limit)
    for y in range(shape.height):
        across, down, line = u[address(shape, 0, y) :], v[address(shape, 0, y) :], out[2 * y * shape.width :]
        for x in range(shape.width):
            line[2 * x], line[2 * x + 1] = max(-most, min(across[x], most)), max(-most, min(down[x], most))
