"""A prediction's squared error."""

from typing import Any

import numpy as np

from blockmatch.kernels.core.dot import dot_words
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import I8, I16, I32, I64, Code, Memory, Value, Variable, vector_code
from blockmatch.kernels.picture.planes import Source

_RUN = 1024


@vector_code
def _run_error(code: Code, a: Memory, b: Memory, at: Value) -> Value:
    total = Variable(code.zeros(I32 if a.element == I8 else I64, 16))
    lanes = 32 if a.element == I8 else 16
    with code.loop(_RUN // lanes) as span:
        first, second = a.load(at + span * lanes, lanes), b.load(at + span * lanes, lanes)
        if a.element == I8:
            difference = first.to(I16) - second.to(I16)
            total.value += dot_words(difference, difference)
        else:
            gap = first.gap(second).to(I32)
            total.value += (gap * gap).to(I64)
    return total.value.reduce("add")


@lean_kernel
def squared_error(a: np.ndarray, b: np.ndarray) -> int:
    """The exact sum of squared differences of two flat arrays of one type."""
    total: Any = 0
    whole = len(a) - len(a) % _RUN
    for at in range(0, whole, _RUN):
        total += _run_error(a, b, at)
    for at in range(whole, len(a)):
        total += (np.int64(a[at]) - np.int64(b[at])) ** 2
    return total


@lean_kernel
def tiled_error(
    real: np.ndarray, width: int, source: Source, block: int, vectors: np.ndarray, costs: np.ndarray
) -> int:
    """The squared error of a flat picture's whole-pixel matches, which have `costs` and do not overlap.

    A block that sticks out was matched flush with the edge, so what is left of it is compared again.
    """
    total: Any = 0
    height = len(real) // width
    for row in range(costs.shape[0]):
        top, bottom = row * block, min((row + 1) * block, height)
        whole = width // block if bottom - top == block else 0
        for col in range(whole):
            total += costs[row, col]
        for col in range(whole, costs.shape[1]):
            left = col * block
            moved = source.origin + int(vectors[row, col, 1]) * source.stride + int(vectors[row, col, 0])
            for y in range(top, bottom):
                here, there = y * width + left, moved + y * source.stride + left
                for x in range(min(block, width - left)):
                    gap = np.int64(real[np.uint64(here + x)]) - np.int64(source.planes[np.uint64(there + x)])
                    total += gap * gap
    return total
