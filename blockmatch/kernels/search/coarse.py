"""The coarse pyramid level: a quarter-size byte picture, searched exhaustively 32 positions at a time."""

import numpy as np

from blockmatch.kernels.block.window import Window
from blockmatch.kernels.core.dot import dot_bytes, dot_words
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import I8, I16, I32, Code, Memory, Value, Variable, join, vector_code

SHRINK = 4
COARSE_BLOCK = 16  # every block is represented by the 16x16 pixels around its centre
_REACH = 32  # in coarse pixels; further matches are left to the neighbours' vectors


def _shrunk(frame: Memory, at: Value, stride: Value, shift: Value, lanes: int) -> Value:
    """The means of a row of 4x4 cells, brought down to 8 bits."""
    rows = [frame.load(at + stride * row, SHRINK * lanes) for row in range(SHRINK)]
    if frame.element == I8:
        parts = [dot_bytes(row, row.like(1)) for row in rows]
    else:
        narrowed = [row >> shift for row in rows]
        parts = [(row.view(I32) + (row.view(I32) >> 16)).to(I16) for row in narrowed]
    columns = sum(parts[1:], parts[0])
    return (dot_words(columns, columns.like(1)) >> 4).op("smin", 255).to(I8)


@vector_code
def _shrink_span(
    code: Code, out: Memory, to: Value, frame: Memory, at: Value, stride: Value, shift: Value
) -> None:
    out.store(to, _shrunk(frame, at, stride, shift, 16))


@lean_kernel
def shrink(padded: np.ndarray, stride: int, rows: int, shift: int, out: np.ndarray) -> None:
    """`stride` is a multiple of 64, and `out` has a quarter of it."""
    for row in range(rows // SHRINK):
        for x in range(0, stride, 64):
            _shrink_span(out, (row * stride + x) // SHRINK, padded, row * SHRINK * stride + x, stride, shift)


@vector_code
def _best_of_strip(
    code: Code, frame: Memory, at: Value, width: Value, shift: Value,
    coarse: Memory, first: Value, stride: Value, rows: Value, cols: Value,
) -> Value:  # fmt: skip
    """Saturated SAD << 16 | row << 8 | column of the best among up to 32 columns of positions."""
    side = COARSE_BLOCK // SHRINK
    block = join([_shrunk(frame, at + width * (SHRINK * row), width, shift, side) for row in range(side)])
    none = code.zeros(I8, 32)
    lowest, lowest_row = Variable(none.like(-1)), Variable(none)
    with code.loop(rows) as row:
        sums = []
        for y in range(side):
            total = none
            for x in range(side):
                pixels = coarse.load(first + stride * (row + y) + x, 32)
                total = total.op("uadd.sat", pixels.gap(block.pick([y * side + x] * 32)))
            sums.append(total)
        total = sums[0].op("uadd.sat", sums[1]).op("uadd.sat", sums[2].op("uadd.sat", sums[3]))
        lowest_row.value = lowest.value.at_most(total).select(lowest_row.value, none.like(row))
        lowest.value = lowest.value.op("umin", total)
    column = code.zeros(I32, 32).like(list(range(32)))
    keys = (lowest.value.to(I32) << 16) | (lowest_row.value.to(I32) << 8) | column
    return column.at_most(cols - 1).select(keys, keys.like(-1)).reduce("umin")


@inlined
def coarse_vector(window: Window, coarse: np.ndarray, shift: int) -> tuple[int, int]:
    """The block's best vector at the coarse level, in whole pixels. The frame is at least 16x16."""
    pair, inset = window.pair, (window.variant.size - COARSE_BLOCK) // 2
    x = max(0, min(window.x + inset, pair.width - COARSE_BLOCK)) & -SHRINK
    y = max(0, min(window.y + inset, pair.height - COARSE_BLOCK)) & -SHRINK
    left, right = -min(-window.left // SHRINK, _REACH), min(window.right // SHRINK, _REACH)
    top, bottom = -min(-window.top // SHRINK, _REACH), min(window.bottom // SHRINK, _REACH)
    stride, margin = pair.stride // SHRINK, pair.origin // (pair.stride + 1)
    first = ((y + margin) // SHRINK + top) * stride + (x + margin) // SHRINK
    lowest, dx, dy = 2**32, 0, 0
    for strip in range(left, max(right, left + 1), 32):  # a last strip of one column is not worth its time
        rows, cols = bottom - top + 1, right - strip + 1
        key = _best_of_strip(
            pair.current, y * pair.width + x, pair.width, shift, coarse, first + strip, stride, rows, cols
        )
        if key < lowest:
            lowest, dx, dy = key, strip + (key & 255), top + (key >> 8 & 255)
    return dx * SHRINK, dy * SHRINK
